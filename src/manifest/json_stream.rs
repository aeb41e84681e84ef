//! Builds nodes from a JSON file. The YAML parser cannot do that, since kubectl accepts several JSON values in a row,
//! and escapes that YAML lacks.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::node::{Entry, Mapping, Node};
use super::yaml::MAX_DEPTH;
use crate::object::{Document, Json};

/// One node for each value in the text, or `None` if the text is not JSON throughout.
pub fn parse(text: &str) -> Option<Vec<Arc<Node>>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut documents = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let document = Document::parse(value.ok()?.get()).ok()?;
        documents.push(build_node(text, document.root(), 0)?);
    }
    Some(documents)
}

fn build_node(text: &str, json: Json<'_>, depth: usize) -> Option<Arc<Node>> {
    if depth > MAX_DEPTH {
        return None;
    }
    let node = if json.is_array() {
        let mut items = Vec::new();
        for item in json.items() {
            items.push(build_node(text, item, depth + 1)?);
        }
        Node::Sequence(items)
    } else if json.is_object() {
        Node::Mapping(build_mapping(text, json, depth)?)
    } else {
        Node::Scalar(serde_json::from_str(json.text()).ok()?)
    };
    Some(Arc::new(node))
}

fn build_mapping(text: &str, object: Json<'_>, depth: usize) -> Option<Mapping> {
    let mut entries = Vec::new();
    let mut previous_end = offset_in(text, object);
    for (key, value) in object.members() {
        // A key starts at the first quote after the value before it.
        let start = previous_end + text[previous_end..].find('"')?;
        let end = offset_in(text, value) + value.text().len();
        entries.push(Entry {
            key: key.into_owned(),
            is_merge: false,
            value: build_node(text, value, depth + 1)?,
            span: start..end,
        });
        previous_end = end;
    }
    Some(Mapping {
        entries,
        is_flow: true,
    })
}

/// The byte offset of `json` in `text`. A `Json` borrows from the text that it was parsed from, so the difference
/// between the two addresses is the offset.
fn offset_in(text: &str, json: Json<'_>) -> usize {
    json.text().as_ptr().addr() - text.as_ptr().addr()
}
