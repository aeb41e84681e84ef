//! One Kubernetes object in a file. The `file` module finds these, and the `render` and `check` modules pair and
//! compare them.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::node::Node;
use crate::object::text::object_name;
use crate::object::{Kind, Path, PathStep};

pub struct Manifest {
    pub(super) node: Arc<Node>,
    /// A JSON pointer to the object, from the list of the file's documents.
    pub(super) pointer: String,
    pub api_version: String,
    pub identity: Identity,
}

/// The fields that identify the object which a manifest describes. The API version is not among them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub group: String,
    pub kind: String,
    /// This is empty if the manifest names no namespace.
    pub namespace: String,
    pub name: String,
}

impl Manifest {
    pub fn to_value(&self) -> Value {
        let mut value = self.node.to_value();
        // An item of a typed list, such as a `PodList`, may lack these two.
        value["apiVersion"] = self.api_version.as_str().into();
        value["kind"] = self.identity.kind.as_str().into();
        value
    }

    /// The string that these keys lead to, if it is one.
    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.node.at(keys)?.as_str()
    }

    /// The byte offset in the file at which the field is written or, if it is not there, the nearest of its parents.
    pub fn offset_of(&self, path: &Path) -> usize {
        let mut node = &*self.node;
        let mut offset = node.first_key_offset().unwrap_or(0);
        for step in path.steps() {
            match step {
                PathStep::Key(key) => {
                    let Some(found) = node.find(key) else { break };
                    node = &found.entry.value;
                    offset = found.entry.span.start;
                }
                PathStep::Item { sent: index, .. } => {
                    let Some(item) = node.items().get(*index) else {
                        break;
                    };
                    node = item;
                    // Only keys record their offset, so a scalar item is reported at the key of its list.
                    offset = item.first_key_offset().unwrap_or(offset);
                }
            }
        }
        offset
    }
}

impl Identity {
    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }

    /// Whether the kind, namespace or name has a template placeholder. A quoted `"{{ name }}"` parses as valid YAML.
    pub(super) fn is_templated(&self) -> bool {
        self.kind.contains("{{") || self.namespace.contains("{{") || self.name.contains("{{")
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_name(&self.kind, &self.namespace, &self.name))
    }
}
