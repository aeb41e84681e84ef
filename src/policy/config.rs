//! The configuration file, as a type. The doc comments on its fields become the descriptions in the
//! published JSON Schema.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::deletions::Deletions;
use super::frozen::Frozen;
use super::managers::Managers;
use super::mode::{Mode, RuleModes};
use super::nullable::default_if_null;
use super::opt_ins::OptIn;
use super::selectors::{Glob, KindSelector, any_matches, any_selects};
use super::trash::Trash;
use super::yaml::{ConfigError, read_document};
use crate::model::{Class, Rule};
use crate::object::Kind;

/// The configuration of gitops-guard. Every key is optional.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub(super) mode: Mode,
    /// Modes for single rules. They win over `mode`.
    #[serde(deserialize_with = "default_if_null")]
    #[schemars(with = "HashMap<String, Mode>")]
    pub rules: RuleModes,
    #[serde(deserialize_with = "default_if_null")]
    pub managers: Managers,
    #[serde(deserialize_with = "default_if_null")]
    pub deletions: Deletions,
    #[serde(deserialize_with = "default_if_null")]
    pub trash: Trash,
    #[serde(deserialize_with = "default_if_null")]
    pub(super) overrides: Overrides,
    #[serde(deserialize_with = "default_if_null")]
    exclude: Exclude,
    /// More kinds whose deletion loses data, as Kind or Kind.group.
    #[serde(deserialize_with = "default_if_null")]
    data_kinds: Vec<KindSelector>,
    #[serde(deserialize_with = "default_if_null")]
    pub(super) opt_ins: Vec<OptIn>,
    #[serde(deserialize_with = "default_if_null")]
    pub frozen: Vec<Frozen>,
    /// Tells this configuration from any other, so that `doctor` can see whether a replica has it.
    #[serde(skip)]
    pub digest: String,
}

/// Which labels and annotations count. All do by default.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Overrides {
    /// The mode and deletions labels on a namespace.
    pub namespace_mode: bool,
    /// The mode and deletions annotations on an object.
    pub object_mode: bool,
    /// The keep, stale-resource-version and allow-recreate annotations.
    pub opt_ins: bool,
}

impl Default for Overrides {
    fn default() -> Self {
        Self {
            namespace_mode: true,
            object_mode: true,
            opt_ins: true,
        }
    }
}

/// Writes to any of these namespaces or kinds are left alone.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Exclude {
    #[serde(deserialize_with = "default_if_null")]
    namespaces: Vec<Glob>,
    #[serde(deserialize_with = "default_if_null")]
    kinds: Vec<KindSelector>,
}

impl Policy {
    /// Parses a configuration, and accepts any rule id under `rules`. The engine's `read_policy` also checks those ids.
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        let mut policy: Self = read_document(text)?;
        policy.digest = BASE64_STANDARD.encode(Sha256::digest(text.trim()));
        Ok(policy)
    }

    /// The configuration with which `check` predicts the API server's response. Modes and frozen fields are reset,
    /// since they do not change that response. All presets are on, so that Helm and kubectl count as GitOps managers
    /// too.
    pub fn for_prediction(self) -> Self {
        let overrides = Overrides {
            namespace_mode: false,
            object_mode: false,
            ..self.overrides
        };
        Self {
            mode: Mode::Repair,
            rules: RuleModes::default(),
            managers: self.managers.with_all_presets(),
            overrides,
            frozen: Vec::new(),
            ..self
        }
    }

    pub fn excludes(&self, kind: Kind<'_>, namespace: &str) -> bool {
        any_selects(&self.exclude.kinds, kind) || any_matches(&self.exclude.namespaces, namespace)
    }

    /// Whether the trash retains a volume of this storage class, whose claim was in this namespace.
    pub fn keeps_in_trash(&self, class: &str, namespace: &str) -> bool {
        self.trash.covers(class, namespace)
            && !self.excludes(Kind::VOLUME, "")
            && !self.excludes(Kind::CLAIM, namespace)
    }

    /// The mode of a rule where no label or annotation says otherwise.
    pub fn mode_of(&self, rule: &Rule) -> Mode {
        match self.rules.get(rule.id) {
            Some(own_mode) => own_mode,
            // The trash is enabled by its own setting, so the general mode does not apply to its rules.
            None if rule.class == Class::Trash => Mode::Repair,
            None => self.mode,
        }
    }

    pub fn switches_off(&self, rule: &Rule) -> bool {
        self.rules.get(rule.id) == Some(Mode::Off)
    }

    /// Whether the annotations `mode` and `deletions` on an object count.
    pub fn heeds_annotations(&self) -> bool {
        self.overrides.object_mode
    }

    /// Whether the labels `mode` and `deletions` on a namespace count.
    pub fn heeds_labels(&self) -> bool {
        self.overrides.namespace_mode
    }

    /// Whether `dataKinds` lists this kind.
    pub fn names_data_kind(&self, kind: Kind<'_>) -> bool {
        any_selects(&self.data_kinds, kind)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_gives_the_line_and_what_is_allowed() {
        for (text, expected) in [
            (
                "\nmode: repiar",
                [
                    "line 2",
                    "repiar",
                    "`repair`, `strip`, `reject`, `audit`, `off`",
                ],
            ),
            (
                "mode: audit\nmanagers:\n  user: [a]",
                ["line 3", "user", "fieldManagers"],
            ),
            (
                "frozen:\n- kind: Pod\n  path: a..b",
                ["line ", "an empty key", "spec.containers[*].image"],
            ),
            (
                "frozen:\n- {kind: Pod, path: metadata.resourceVersion}",
                ["line 2", "cannot be frozen", "API server"],
            ),
            (
                "deletions:\n  mode: deny",
                ["line 2", "deny", "`allow`, `warn`, `protect`"],
            ),
            (
                "deletions:\n\u{a0} mode: protect",
                ["line 2", "no-break space", "U+00A0"],
            ),
            (
                "# a\u{a0}b\nmode:\u{a0}audit",
                ["line 2 has", "no-break space", "plain one"],
            ),
            (
                "trash:\n  atLeast: 60",
                ["line 2", "\"60\" is no time", "30m, 12h or 7d"],
            ),
            (
                "trash:\n  atMost: 0s",
                ["line 2", "\"0s\" is no time", "a second"],
            ),
            (
                "dataKinds: [clusters]",
                ["line 1", "clusters", "Kind.group"],
            ),
            (
                "mode: audit\n---\nmode: off",
                ["2 YAML documents", "configuration", "one"],
            ),
        ] {
            let error = Policy::from_yaml(text).unwrap_err().to_string();
            assert!(
                expected.iter().all(|part| error.contains(part)),
                "{text:?} gave {error}"
            );
        }
    }

    #[test]
    fn an_empty_configuration_protects_data() {
        use crate::policy::{Deleters, DeletionMode};

        for text in [
            "",
            "deletions:\ntrash:",
            "{deletions: {}, trash: {atMost: 1d}}",
        ] {
            let policy = Policy::from_yaml(text).unwrap();
            assert_eq!(policy.deletions.mode, DeletionMode::Protect);
            assert_eq!(policy.deletions.applies_to, Deleters::Synced);
            assert!(policy.trash.enabled);
        }
    }

    #[test]
    fn takes_yaml_as_people_write_it() {
        for text in [
            "mode: off",
            "---\n---\nmode: off\r\n---\n",
            r#"{"mode": "off"}"#,
            "mode: off\nmanagers:\nfrozen:",
        ] {
            assert_eq!(Policy::from_yaml(text).unwrap().mode, Mode::Off, "{text:?}");
        }
        assert_eq!(
            Policy::from_yaml("# nothing yet\n").unwrap().mode,
            Mode::Repair
        );
        let merged =
            Policy::from_yaml("frozen:\n- &a {kind: Pod, path: a}\n- {<<: *a, path: b}").unwrap();
        assert_eq!(merged.frozen[1].path.0.to_string(), "b");
    }

    #[test]
    fn exclusions_match_by_namespace_or_kind() {
        let policy =
            Policy::from_yaml("exclude: {namespaces: ['*'], kinds: [Node.core, '*.example.com']}")
                .unwrap();
        assert!(policy.excludes(Kind::POD, "any"));
        assert!(policy.excludes(Kind::new("", "Node"), ""));
        assert!(policy.excludes(Kind::new("example.com", "Widget"), ""));
        assert!(!policy.excludes(Kind::new("longhorn.io", "Node"), ""));
    }
}
