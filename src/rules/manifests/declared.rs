//! The form in which the rules of this folder see an object from Git.

use serde_json::Value;

use crate::object::Kind;

/// An object as Git declares it, after rendering. It has no status, since no API server has seen it.
#[derive(Clone, Copy)]
pub struct DeclaredObject<'a> {
    pub kind: Kind<'a>,
    /// This is empty if the object is cluster-scoped, or if Git does not say.
    pub namespace: &'a str,
    pub name: &'a str,
    pub manifest: &'a Value,
}

#[cfg(test)]
impl<'a> DeclaredObject<'a> {
    pub fn for_test(kind: Kind<'a>, manifest: &'a Value) -> Self {
        let metadata = &manifest["metadata"];
        Self {
            kind,
            namespace: metadata["namespace"].as_str().unwrap_or_default(),
            name: metadata["name"].as_str().unwrap_or_default(),
            manifest,
        }
    }
}
