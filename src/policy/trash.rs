//! The setting `trash`: which volumes are kept after their claim is gone, for how long, and where their Secrets are kept.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::nullable::default_if_null;
use super::selectors::{Glob, any_matches};
use crate::object::text::is_namespace_name;

/// Keeps a volume for a while after its PVC is deleted, so that it can be restored.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Trash {
    /// On by default.
    pub enabled: bool,
    /// The shortest time for which a volume is kept, as in 30m. The default is 1h.
    at_least: Period,
    /// The longest, unless atLeast is longer. In between, a volume is kept for as long as it had lived. The default is 7d.
    at_most: Period,
    #[serde(deserialize_with = "default_if_null")]
    except: Except,
    /// The namespace in which deleted Secrets are kept along with their volumes. If empty, none are kept. The chart sets
    /// its own namespace.
    #[serde(deserialize_with = "default_if_null")]
    secrets_in: NamespaceName,
}

impl Default for Trash {
    fn default() -> Self {
        Self {
            enabled: true,
            at_least: Period(Duration::from_hours(1)),
            at_most: Period(Duration::from_hours(7 * 24)),
            except: Except::default(),
            secrets_in: NamespaceName::default(),
        }
    }
}

/// Volumes of these storage classes, or of PVCs in these namespaces, are not kept. Names are globs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Except {
    #[serde(deserialize_with = "default_if_null")]
    storage_classes: Vec<Glob>,
    #[serde(deserialize_with = "default_if_null")]
    namespaces: Vec<Glob>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Period(Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        const SHORTEST: Duration = Duration::from_secs(1);
        const LONGEST: Duration = Duration::from_hours(10 * 366 * 24);
        match humantime::parse_duration(&text) {
            Ok(period) if (SHORTEST..=LONGEST).contains(&period) => Ok(Self(period)),
            _ => Err(format!(
                "{text:?} is no time between a second and ten years; write 30m, 12h or 7d"
            )),
        }
    }
}

/// The name of a namespace, or an empty string.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct NamespaceName(String);

impl TryFrom<String> for NamespaceName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || is_namespace_name(&text) {
            return Ok(Self(text));
        }
        Err(format!(
            "no namespace can be called {text:?}; write its name, or \"\" to keep no Secrets"
        ))
    }
}

impl Trash {
    /// The namespace that holds the copies of deleted Secrets. It is `None` if the guard makes no copies.
    pub fn secrets_in(&self) -> Option<&str> {
        let NamespaceName(name) = &self.secrets_in;
        (self.enabled && !name.is_empty()).then_some(name)
    }

    pub fn at_least(&self) -> Duration {
        self.at_least.0
    }

    /// The longest time for which a volume is kept.
    pub fn longest_time(&self) -> Duration {
        self.time_for(None)
    }

    /// How long the trash retains a volume of this age. A volume of unknown age gets the longest time.
    pub fn time_for(&self, age: Option<Duration>) -> Duration {
        let up_to_longest = age.unwrap_or(Duration::MAX).min(self.at_most.0);
        up_to_longest.max(self.at_least.0)
    }

    pub(super) fn covers(&self, class: &str, namespace: &str) -> bool {
        self.enabled
            && !any_matches(&self.except.storage_classes, class)
            && !any_matches(&self.except.namespaces, namespace)
    }
}
