//! The configuration file.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Mode;
use super::deletions::{Deleters, DeletionMode};
use super::managers::Managers;
use super::nullable::default_if_null;
use super::opt_ins::{Keep, Stale};
use super::selectors::{FieldSelector, Glob, KindSelector};
use super::trash::Trash;
use crate::model::{Class, Rule};
use crate::object::Kind;

/// The configuration of gitops-guard. Every key is optional.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub(super) mode: Mode,
    /// Modes for single rules. They win over `mode`.
    #[serde(deserialize_with = "default_if_null")]
    pub(super) rules: HashMap<String, Mode>,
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

/// Deletes that lose data.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Deletions {
    pub mode: DeletionMode,
    pub applies_to: Deleters,
}

/// Which labels and annotations count. All do by default.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Overrides {
    /// The mode and deletions labels on a namespace.
    pub namespace_mode: bool,
    /// The mode and deletions annotations on an object.
    pub object_mode: bool,
    /// The keep, stale-resource-version and allow-recreate annotations, and the force annotations of Flux and flux-operator.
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
        within(&self.namespaces, namespace)
            && (self.kinds.is_empty() || any_selects(&self.kinds, kind))
    }
}

/// A field that may be set, and then neither changed nor removed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Frozen {
    /// Kind or Kind.group.
    kind: KindSelector,
    /// The field. It may have wildcards, and keys with dots go in brackets and quotes.
    pub path: FieldSelector,
    /// All namespaces, if left out.
    #[serde(default, deserialize_with = "default_if_null")]
    namespaces: Vec<Glob>,
    #[serde(default)]
    pub action: FreezeAction,
    #[serde(default)]
    pub applies_to: Audience,
    /// The next step to tell the sender.
    #[serde(default)]
    pub message: Option<String>,
}

impl Frozen {
    pub fn covers(&self, kind: Kind<'_>, namespace: &str) -> bool {
        self.kind.matches(kind) && within(&self.namespaces, namespace)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FreezeAction {
    /// Deny a write that changes the field.
    #[default]
    Reject,
    /// Put the live value back, and apply the rest.
    Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Audience {
    #[default]
    Gitops,
    Everyone,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0}")]
    Invalid(String),
    #[error("it holds {0} YAML documents, and a configuration is one")]
    SeveralDocuments(usize),
}

/// Reads the one document of a configuration file.
pub fn read_document<T: DeserializeOwned + Default>(text: &str) -> Result<T, ConfigError> {
    let options = serde_saphyr::options! { with_snippet: false };
    let documents =
        serde_saphyr::from_multiple_with_options::<T>(text, options).map_err(|error| {
            ConfigError::Invalid(format!("{error}{}", odd_space(text).unwrap_or_default()))
        })?;
    match documents.len() {
        0 | 1 => Ok(documents.into_iter().next().unwrap_or_default()),
        count => Err(ConfigError::SeveralDocuments(count)),
    }
}

/// Text that is pasted from a web page looks right, and YAML does not take its spaces for spaces.
fn odd_space(text: &str) -> Option<String> {
    let is_odd = |c: &char| (c.is_whitespace() && !c.is_ascii()) || *c == '\u{200b}';
    let find = |(index, line): (usize, &str)| {
        Some((index + 1, line.split('#').next()?.chars().find(is_odd)?))
    };
    let (line, space) = text.lines().enumerate().find_map(find)?;
    let name = if space == '\u{a0}' {
        "a no-break space"
    } else {
        "an unusual space"
    };
    Some(format!(
        "; line {line} has {name} (U+{:04X}), so type a plain one there",
        u32::from(space)
    ))
}

impl Policy {
    /// Takes any name under `rules`. The engine's `read_policy` knows which there are.
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        let digest = BASE64_STANDARD.encode(Sha256::digest(text.trim()));
        Ok(Self {
            digest,
            ..read_document(text)?
        })
    }

    /// For predicting the API server's answer, which no mode changes. Whoever applied an object counts as its author.
    pub fn for_prediction(self) -> Self {
        let overrides = Overrides {
            namespace_mode: false,
            object_mode: false,
            ..self.overrides
        };
        Self {
            mode: Mode::Repair,
            rules: HashMap::new(),
            managers: self.managers.with_all_presets(),
            overrides,
            frozen: Vec::new(),
            ..self
        }
    }

    pub fn excludes(&self, kind: Kind<'_>, namespace: &str) -> bool {
        let namespaces = &self.exclude.namespaces;
        any_selects(&self.exclude.kinds, kind)
            || (!namespaces.is_empty() && within(namespaces, namespace))
    }

    /// Whether the trash takes a volume of this class, whose claim was in this namespace.
    pub fn keeps_in_trash(&self, class: &str, namespace: &str) -> bool {
        self.trash.covers(class, namespace)
            && !self.excludes(Kind::VOLUME, "")
            && !self.excludes(Kind::CLAIM, namespace)
    }

    /// The mode of a rule where no label or annotation says otherwise.
    pub fn mode_of(&self, rule: &Rule) -> Mode {
        let general = if rule.class == Class::Trash {
            Mode::Repair
        } else {
            self.mode
        };
        self.rules.get(rule.id).copied().unwrap_or(general)
    }

    pub fn switches_off(&self, rule: &Rule) -> bool {
        self.rules.get(rule.id) == Some(&Mode::Off)
    }

    pub fn heeds_annotations(&self) -> bool {
        self.overrides.object_mode
    }

    pub fn heeds_labels(&self) -> bool {
        self.overrides.namespace_mode
    }

    pub fn names_data_kind(&self, kind: Kind<'_>) -> bool {
        any_selects(&self.data_kinds, kind)
    }
}

fn any_selects(selectors: &[KindSelector], kind: Kind<'_>) -> bool {
    selectors.iter().any(|selector| selector.matches(kind))
}

fn within(namespaces: &[Glob], namespace: &str) -> bool {
    namespaces.is_empty()
        || (!namespace.is_empty() && namespaces.iter().any(|glob| glob.matches(namespace)))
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
