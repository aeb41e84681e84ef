//! The setting `frozen`: fields that the administrator does not want changed.

use schemars::JsonSchema;
use serde::Deserialize;

use super::nullable::default_if_null;
use super::selectors::{FieldSelector, Glob, KindSelector, selects_namespace};
use crate::object::Kind;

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
        self.kind.matches(kind) && selects_namespace(&self.namespaces, namespace)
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
