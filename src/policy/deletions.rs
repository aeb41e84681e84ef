//! The setting `deletions`: what becomes of a delete that loses data, and whose deletes count.

use schemars::JsonSchema;
use serde::Deserialize;
use strum::{EnumString, IntoStaticStr, VariantNames};

/// Deletes that lose data.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Deletions {
    pub mode: DeletionMode,
    pub applies_to: Deleters,
}

/// What becomes of a delete that loses data. The modes go from the laxest to the strictest.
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
    Warn,
    /// Refuse it.
    #[default]
    Protect,
}

/// Whose deletes are judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Deleters {
    /// The known accounts of GitOps tools, and other service accounts if a GitOps tool wrote the object.
    Gitops,
    /// Also anyone else, if a GitOps tool wrote the object.
    #[default]
    Synced,
    /// Anyone but the controllers of Kubernetes, whoever wrote the object.
    Everyone,
}
