//! Reads `metadata.managedFields`, the API server's record of which field manager set which field. The rules use it to
//! tell what came from Git from what a controller or a person added.
//!
//! An entry lists its fields in `fieldsV1`, a tree that mirrors the object. In that tree `f:name` means a member,
//! `k:{"name":"a"}` the list item with those keys, and `v:"a"` the list item with that value.

use std::borrow::Cow;

use super::{Document, Json, Path, PathStep, Side};

/// The structs that clients often send empty. A leaf of `fieldsV1` usually means an atomic value, which the field
/// manager owns as a whole. A leaf with one of these names only means that the struct was sent empty.
const STRUCTS_SENT_EMPTY: [&str; 6] = [
    "spec",
    "metadata",
    "resources",
    "securityContext",
    "labels",
    "annotations",
];

/// How a manager wrote its fields: by server-side apply, or by any other request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Apply,
    Update,
}

/// One item of managedFields.
#[derive(Debug)]
pub struct Entry<'a> {
    position: usize,
    pub manager: Cow<'a, str>,
    pub whole: Json<'a>,
}

/// The fields that identify an entry within its object, and that stay the same across a write. Each is JSON text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EntryIdentity<'a> {
    manager: &'a str,
    operation: &'a str,
    subresource: &'a str,
    api_version: &'a str,
}

pub fn entries(metadata: Json<'_>) -> Vec<Entry<'_>> {
    let items = metadata.get("managedFields").items();
    items
        .enumerate()
        .map(|(position, whole)| Entry {
            position,
            manager: whole.get("manager").string(),
            whole,
        })
        .collect()
}

impl<'a> Entry<'a> {
    pub fn operation(&self) -> Operation {
        if self.whole.get("operation").is("Apply") {
            Operation::Apply
        } else {
            Operation::Update
        }
    }

    /// When the manager last changed a field. The text is RFC 3339 in UTC, to the second, so later times sort later.
    pub fn time(&self) -> Cow<'a, str> {
        self.whole.get("time").string()
    }

    pub fn identity(&self) -> EntryIdentity<'a> {
        EntryIdentity {
            manager: self.whole.get("manager").text(),
            operation: self.whole.get("operation").text(),
            subresource: self.whole.get("subresource").text(),
            api_version: self.whole.get("apiVersion").text(),
        }
    }

    /// Where this entry is in its object.
    pub fn path(&self) -> Path {
        Path::of("metadata.managedFields").item(self.position, self.position)
    }

    pub fn fields(&self) -> Json<'a> {
        self.whole.get("fieldsV1")
    }

    /// Whether the entry owns the value at `path` in `object`, something inside that value, or an atomic value that
    /// contains it.
    pub fn owns(&self, object: Json<'_>, side: Side, path: &Path) -> bool {
        let listed = self.listed_along(object, side, path);
        if listed.len() == path.depth() {
            return true;
        }
        listed.last().is_some_and(ListedField::is_atomic)
    }

    /// The part of `fieldsV1` for the value at `path` in `object`. It is absent if the entry does not list that value.
    pub fn fields_at(&self, object: Json<'_>, side: Side, path: &Path) -> Json<'a> {
        let listed = self.listed_along(object, side, path);
        if listed.len() < path.depth() {
            return Json::ABSENT;
        }
        match listed.last() {
            Some(field) => field.children,
            None => self.fields(),
        }
    }

    /// The path to remove from the object so that this entry gives up its ownership of `path`. The removal includes
    /// each parent in `fieldsV1` that would be left empty, because an empty node means ownership of the parent itself.
    pub fn release_path(&self, object: Json<'_>, side: Side, path: &Path) -> Option<Path> {
        let listed = self.listed_along(object, side, path);
        if path.is_root() || listed.len() < path.depth() {
            return None;
        }
        let deepest_with_siblings = listed.iter().rposition(ListedField::has_siblings);
        let mut to_remove = self.path().key("fieldsV1");
        for field in &listed[..=deepest_with_siblings.unwrap_or(0)] {
            to_remove = to_remove.key(&field.key);
        }
        Some(to_remove)
    }

    /// The member of `fieldsV1` for each step of `path`, for as far as the entry lists them. `object` is needed
    /// because a path names a list item by its position, and `fieldsV1` by its content.
    fn listed_along(&self, object: Json<'_>, side: Side, path: &Path) -> Vec<ListedField<'a>> {
        let mut listed = Vec::new();
        let mut value = object;
        let mut parent = self.fields();
        for step in path.steps() {
            value = step.follow(value, side);
            let found = parent.members().find(|(key, _)| match step {
                PathStep::Key(name) => key.strip_prefix("f:") == Some(name.as_str()),
                PathStep::Item { .. } => names_item(key, value),
            });
            let Some((key, children)) = found else {
                break;
            };
            listed.push(ListedField {
                key,
                parent,
                children,
            });
            parent = children;
        }
        listed
    }
}

/// One member of the tree in `fieldsV1`.
struct ListedField<'a> {
    /// The member's key, such as `f:spec`.
    key: Cow<'a, str>,
    parent: Json<'a>,
    children: Json<'a>,
}

impl ListedField<'_> {
    /// Whether the manager owns the value as a whole, with all that is inside it.
    fn is_atomic(&self) -> bool {
        let Some(name) = self.key.strip_prefix("f:") else {
            return false;
        };
        self.children.is_blank() && !STRUCTS_SENT_EMPTY.contains(&name)
    }

    fn has_siblings(&self) -> bool {
        self.parent.members().nth(1).is_some()
    }
}

/// Whether `field`, a key in `fieldsV1`, identifies this list item.
fn names_item(field: &str, item: Json<'_>) -> bool {
    if let Some(json) = field.strip_prefix("k:")
        && let Ok(keys) = Document::parse(json)
    {
        let mut wanted = keys.root().members();
        return wanted.all(|(key, value)| is_same_scalar(value, item.get(&key)));
    }
    if let Some(json) = field.strip_prefix("v:")
        && let Ok(value) = Document::parse(json)
    {
        return is_same_scalar(value.root(), item);
    }
    false
}

/// Whether two scalars are equal. Strings are compared by content, however they are escaped.
fn is_same_scalar(a: Json<'_>, b: Json<'_>) -> bool {
    a.text() == b.text() || a.as_str().is_some_and(|string| b.is(&string))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn pod() -> Json<'static> {
        let container = json!({r#"k:{"name":"a"}"#: {".": {}, "f:args": {}, "f:resources": {}}});
        let fields =
            json!({"f:metadata": {"f:labels": {"f:x": {}}}, "f:spec": {"f:containers": container}});
        let spec = json!({"containers": [{"name": "injected"}, {"name": "a", "args": ["x"]}]});
        parse(json!({"metadata": {"managedFields": [{"fieldsV1": fields}]}, "spec": spec}))
    }

    #[test]
    fn finds_items_by_key_and_sees_through_empty_structs() {
        let owns = |path: Path| entries(pod().get("metadata"))[0].owns(pod(), Side::Live, &path);
        let container = |index| Path::of("spec.containers").item(index, 9);
        assert!(owns(container(1)));
        assert!(owns(container(1).key("args").item(0, 0)));
        assert!(!owns(container(0)));
        assert!(!owns(container(1).key("resources").key("limits")));
    }

    #[test]
    fn a_release_takes_the_parents_that_it_would_leave_empty() {
        let released = entries(pod().get("metadata"))[0].release_path(
            pod(),
            Side::Live,
            &Path::of("metadata.labels.x"),
        );
        assert_eq!(
            released.unwrap().to_string(),
            r#"metadata.managedFields[0].fieldsV1["f:metadata"]"#
        );
    }
}
