//! What the owner of an object can ask for beyond the default repairs.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, VariantNames};

/// A failure that the owner of an object wants synced past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Keep {
    /// Keep the live labels and annotations of volume claim templates.
    ClaimTemplateMetadata,
    /// Keep the size of a claim that has grown beyond Git.
    ClaimSize,
    /// Drop the defaulted rollingUpdate block that is left over after a switch of strategy.
    RollingUpdate,
    /// Keep an injected caBundle when a dummy is sent over it.
    CaBundle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Stale {
    /// Let the last writer win. This loses what others wrote since the sender's read.
    Overwrite,
}
