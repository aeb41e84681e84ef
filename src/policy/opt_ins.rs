//! Repairs beyond the default ones, which an annotation or the setting `optIns` can ask for.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, VariantNames};

use super::nullable::default_if_null;
use super::selectors::{Glob, KindSelector, any_selects, selects_namespace};
use crate::object::Kind;

/// Opt-ins for many objects at once.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct OptIn {
    /// All namespaces, if left out.
    #[serde(deserialize_with = "default_if_null")]
    namespaces: Vec<Glob>,
    /// All kinds, if left out.
    #[serde(deserialize_with = "default_if_null")]
    kinds: Vec<KindSelector>,
    #[serde(deserialize_with = "default_if_null")]
    pub keep: Vec<Keep>,
    pub stale_resource_version: Option<Stale>,
}

impl OptIn {
    pub fn covers(&self, kind: Kind<'_>, namespace: &str) -> bool {
        let covers_kind = self.kinds.is_empty() || any_selects(&self.kinds, kind);
        covers_kind && selects_namespace(&self.namespaces, namespace)
    }
}

/// A failure that the owner of an object wants synced past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, EnumString, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Keep {
    /// Keep the live labels and annotations of volumeClaimTemplates.
    ClaimTemplateMetadata,
    /// Keep the size of a PVC that has grown beyond Git.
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
