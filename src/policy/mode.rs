//! The settings `mode` and `rules`: what the guard does with its findings.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_saphyr::Spanned;
use strum::{EnumString, VariantNames};

/// What the guard does with its findings.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, EnumString, VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    /// Repair metadata and omitted fields, and deny real changes.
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

/// The modes of individual rules. Each rule id is stored with its position in the file, so that the engine can point at
/// an id that names no rule.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct RuleModes(HashMap<Spanned<String>, Mode>);

impl RuleModes {
    pub fn get(&self, rule_id: &str) -> Option<Mode> {
        let (_, mode) = self.0.iter().find(|(id, _)| id.value == rule_id)?;
        Some(*mode)
    }

    pub fn ids(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.0.keys()
    }
}
