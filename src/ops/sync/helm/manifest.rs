//! The manifest in one of Helm's records: YAML documents, which are edited one by one so that the others keep their
//! text.

use serde_json::Value;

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
pub fn parse(document: &str) -> Option<Value> {
    let parsed = parse_yaml(document).ok()?;
    let object = parsed.nodes.first()?.to_value();
    if object.text("kind").is_empty() {
        return None;
    }
    Some(object)
}

/// The objects of a manifest, with the items of a `List` in its place.
pub fn objects(manifest: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for object in documents(manifest).into_iter().filter_map(parse) {
        if object["kind"] == "List" {
            objects.extend_from_slice(object.items("items"));
        } else {
            objects.push(object);
        }
    }
    objects
}

/// The document's API version and kind. `stuck` needs them for every document of every release, so the usual layout is
/// read without a YAML parser.
pub fn type_of(document: &str) -> Option<ObjectType> {
    let api_version = plain_top_level_value(document, "\napiVersion: ");
    let kind = plain_top_level_value(document, "\nkind: ");
    if let Some(api_version) = api_version
        && let Some(kind) = kind
    {
        return Some(ObjectType::new(api_version, kind));
    }
    let object = parse(document)?;
    Some(ObjectType::new(
        object.text("apiVersion"),
        object.text("kind"),
    ))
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
    fn documents_keep_their_text_and_show_their_types_in_any_layout() {
        let documents = documents(MANIFEST);
        assert_eq!(documents.concat(), MANIFEST);
        let types: Vec<_> = documents.into_iter().map(type_of).collect();
        let secret = ObjectType::new("v1", "Secret");
        let deployment = ObjectType::new("apps/v1", "Deployment");
        assert_eq!(types, [Some(secret), None, Some(deployment)]);
    }
}
