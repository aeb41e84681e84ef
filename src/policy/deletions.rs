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

/// Whose deletes are judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Deleters {
    /// The known accounts of GitOps tools, and other service accounts if a GitOps tool wrote the object.
    #[default]
    Gitops,
    /// Also anyone else, if a GitOps tool wrote the object.
    Synced,
    /// Anyone but the controllers of Kubernetes, whoever wrote the object.
    Everyone,
}
