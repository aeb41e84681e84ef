use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, IntoStaticStr, VariantNames};

/// What becomes of a delete that loses data.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    JsonSchema,
    EnumString,
    IntoStaticStr,
    VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DeletionMode {
    /// Let it through, and record that someone has allowed it.
    Allow,
    /// Let it through, with a warning.
    #[default]
    Warn,
    /// Refuse it.
    Protect,
}
