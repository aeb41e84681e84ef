//! How the configuration names users, namespaces, kinds and fields.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::object::{Kind, Pattern};

/// A name in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob(WildMatch);

impl Glob {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

/// Whether any of the globs matches `name`. An empty name matches no glob, not even `*`, so a list of namespaces never
/// matches an object that has no namespace.
pub(super) fn any_matches(globs: &[Glob], name: &str) -> bool {
    !name.is_empty() && globs.iter().any(|glob| glob.matches(name))
}

/// Whether the list selects this namespace. An empty list selects every namespace.
pub(super) fn selects_namespace(namespaces: &[Glob], namespace: &str) -> bool {
    namespaces.is_empty() || any_matches(namespaces, namespace)
}

impl TryFrom<String> for Glob {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() {
            Err("a name must not be empty")
        } else {
            Ok(Self(WildMatch::new(&text)))
        }
    }
}

/// `Kind` in any group, or `Kind.group`, where the core group is `core`. Both parts are globs.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct KindSelector {
    name: WildMatch,
    group: WildMatch,
}

impl KindSelector {
    pub fn matches(&self, kind: Kind<'_>) -> bool {
        let group = match kind.group {
            "" => "core",
            named => named,
        };
        self.name.matches(kind.name) && self.group.matches(group)
    }
}

pub(super) fn any_selects(selectors: &[KindSelector], kind: Kind<'_>) -> bool {
    selectors.iter().any(|selector| selector.matches(kind))
}

impl TryFrom<String> for KindSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (name, group) = text.split_once('.').unwrap_or((&text, "*"));
        // Require a capital letter, since a resource name such as `deployments` would silently match nothing.
        let capitalised = name.starts_with(|c: char| c.is_ascii_uppercase() || c == '*');
        if !capitalised || group.is_empty() || text.contains(['/', ' ']) {
            return Err(format!(
                "{text:?} is no kind; write Kind or Kind.group, such as Secret or Deployment.apps"
            ));
        }
        Ok(Self {
            name: WildMatch::new(name),
            group: WildMatch::new(group),
        })
    }
}

/// The path of a field to freeze.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct FieldSelector(pub Pattern);

impl TryFrom<String> for FieldSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let pattern: Pattern = text.parse().map_err(|error| format!("{error}"))?;
        let path = pattern.to_string();
        if is_maintained_by_api_server(&path) {
            return Err(format!(
                "`{path}` cannot be frozen, because the API server maintains it"
            ));
        }
        Ok(Self(pattern))
    }
}

/// Whether the path covers metadata that the API server maintains. Freezing such a field would refuse every write, or
/// override every resourceVersion precondition.
fn is_maintained_by_api_server(path: &str) -> bool {
    let mut keys = path.split(['.', '[']);
    if keys.next() != Some("metadata") {
        return false;
    }
    matches!(
        keys.next(),
        None | Some(
            "resourceVersion" | "generation" | "managedFields" | "uid" | "creationTimestamp" | "*"
        )
    )
}

/// Gives each of these types the JSON Schema of a string, which is how the file spells them.
macro_rules! written_as_string {
    ($($selector:ty),*) => {$(
        impl JsonSchema for $selector {
            fn schema_name() -> Cow<'static, str> {
                stringify!($selector).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                schemars::json_schema!({"type": "string", "minLength": 1})
            }
        }
    )*};
}

written_as_string!(Glob, KindSelector, FieldSelector);
