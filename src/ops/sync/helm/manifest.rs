//! The manifest in one of Helm's records: YAML documents, which are edited one by one so that the others keep their
//! text.

use std::fmt::Write as _;

use serde_json::{Value, json};

use crate::cluster::Fields;
use crate::manifest::parse_yaml;

/// An API version and a kind, as a manifest has them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectType {
    pub api_version: String,
    pub kind: String,
}

/// The documents, each with the separator before it. Joined, they are the manifest again.
pub fn documents(manifest: &str) -> Vec<&str> {
    let mut documents = Vec::new();
    let mut start = 0;
    for (line_end, _) in manifest.match_indices("\n---") {
        documents.push(&manifest[start..=line_end]);
        start = line_end + 1;
    }
    documents.push(&manifest[start..]);
    documents
}

/// `None` if the document holds only comments, or is no object.
fn parse(document: &str) -> Option<Value> {
    let parsed = parse_yaml(document).ok()?;
    let object = parsed.nodes.first()?.to_value();
    if object.text("kind").is_empty() {
        return None;
    }
    Some(object)
}

/// The objects of a manifest, with the items of a list in its place.
pub fn objects(manifest: &str) -> Vec<Value> {
    let parsed = documents(manifest).into_iter().filter_map(parse);
    parsed.flat_map(flatten).collect()
}

/// The items of a `List`, or of a typed list such as `SecretList`, at any depth. Any other object is its own only item.
fn flatten(object: Value) -> Vec<Value> {
    let is_list = object["kind"] == "List" || object["items"].is_array();
    let Some(item_kind) = object.text("kind").strip_suffix("List").filter(|_| is_list) else {
        return vec![object];
    };
    let mut objects = Vec::new();
    for item in object.items("items").iter().filter(|item| item.is_object()) {
        // The items of a typed list may leave out their type.
        let mut item = item.clone();
        if item["kind"].is_null() {
            item["kind"] = json!(item_kind);
            item["apiVersion"] = object["apiVersion"].clone();
        }
        objects.extend(flatten(item));
    }
    objects
}

/// The manifest with each object replaced by what `change` returns, or left out if that is `None`. A list in which
/// something changes becomes one document for each item, which is the same to Helm.
pub fn edit(manifest: &str, change: impl Fn(Value) -> Option<Value>) -> String {
    let mut edited = String::new();
    for document in documents(manifest) {
        let before = objects(document);
        let after: Vec<Value> = before.iter().cloned().filter_map(&change).collect();
        if after == before {
            edited.push_str(document);
            continue;
        }
        for object in after {
            // Writing to a String cannot fail.
            let _ = writeln!(edited, "---\n{object}");
        }
    }
    edited
}

/// The types of the objects in a document, which can be a list.
pub fn types_in(document: &str) -> Vec<ObjectType> {
    match type_of(document) {
        Some(found) if found.kind.ends_with("List") => {
            objects(document).iter().map(ObjectType::of).collect()
        }
        found => found.into_iter().collect(),
    }
}

/// The document's API version and kind. `stuck` needs them for every document of every release, so the usual layout is
/// read without a YAML parser.
fn type_of(document: &str) -> Option<ObjectType> {
    let api_version = plain_top_level_value(document, "\napiVersion: ");
    let kind = plain_top_level_value(document, "\nkind: ");
    if let Some(api_version) = api_version
        && let Some(kind) = kind
    {
        return Some(ObjectType::new(api_version, kind));
    }
    let object = parse(document)?;
    Some(ObjectType::of(&object))
}

fn plain_top_level_value<'a>(document: &'a str, line_start: &str) -> Option<&'a str> {
    let (_, rest) = document.split_once(line_start)?;
    let value = rest.lines().next()?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"./-".contains(&byte);
    if value.is_empty() || !value.bytes().all(is_plain) {
        return None;
    }
    Some(value)
}

impl ObjectType {
    pub fn of(object: &Value) -> Self {
        Self::new(object.text("apiVersion"), object.text("kind"))
    }

    fn new(api_version: &str, kind: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "---\n# Source: a\napiVersion: v1\nkind: Secret\ndata:\n  kind: b\n---\n# nothing\n\
                            ---\n{apiVersion: 'apps/v1', kind: Deployment}\n";

    #[test]
    fn an_edit_reaches_the_items_of_lists_and_keeps_the_text_of_other_documents() {
        let secret =
            |name| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
        let typed = json!({"apiVersion": "v1", "kind": "SecretList", "items": [{"metadata": {"name": "a"}}]});
        let list =
            json!({"apiVersion": "v1", "kind": "List", "items": [secret("a"), typed, secret("b")]});
        assert_eq!(
            types_in(&list.to_string()),
            vec![ObjectType::new("v1", "Secret"); 3]
        );
        let without_a = |object: Value| (object != secret("a")).then_some(object);
        assert_eq!(
            edit(&format!("{MANIFEST}---\n{list}\n"), without_a),
            format!("{MANIFEST}---\n{}\n", secret("b"))
        );
    }

    #[test]
    fn documents_keep_their_text_and_show_their_types_in_any_layout() {
        let documents = documents(MANIFEST);
        assert_eq!(documents.concat(), MANIFEST);
        let types: Vec<_> = documents.into_iter().map(type_of).collect();
        let secret = ObjectType::new("v1", "Secret");
        let deployment = ObjectType::new("apps/v1", "Deployment");
        assert_eq!(types, [Some(secret), None, Some(deployment)]);
    }
}
