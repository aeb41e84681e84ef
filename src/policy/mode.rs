use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, VariantNames};

/// What the guard does with its findings.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, EnumString, VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    /// Repair metadata and omissions, and deny real changes.
    #[default]
    Repair,
    /// As `repair`, but keep the live value of a real change where the object stays valid.
    Strip,
    /// Deny every finding.
    Reject,
    /// Report findings and change nothing.
    Audit,
    /// Ignore the write.
    Off,
}
