//! JSON files. kubectl takes several values in a row, and escapes that YAML lacks.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::node::{Entry, Mapping, Node};
use super::yaml::MAX_DEPTH;
use crate::object::{Document, Json};

/// `None` if the text is not JSON throughout.
pub fn parse(text: &str) -> Option<Vec<Arc<Node>>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    values
        .map(|value| build(text, Document::parse(value.ok()?.get()).ok()?.root(), 0))
        .collect()
}

fn build(text: &str, json: Json<'_>, depth: usize) -> Option<Arc<Node>> {
    let start_of = |json: Json<'_>| json.text().as_ptr().addr() - text.as_ptr().addr();
    let node = if depth > MAX_DEPTH {
        return None;
    } else if json.is_array() {
        Node::Sequence(
            json.items()
                .map(|item| build(text, item, depth + 1))
                .collect::<Option<_>>()?,
        )
    } else if json.is_object() {
        let mut end = start_of(json);
        let entries = json.members().map(|(key, value)| {
            let start = end + text[end..].find('"')?;
            end = start_of(value) + value.text().len();
            let value = build(text, value, depth + 1)?;
            Some(Entry {
                key: key.into_owned(),
                is_merge: false,
                value,
                span: start..end,
            })
        });
        Node::Mapping(Mapping {
            entries: entries.collect::<Option<_>>()?,
            is_flow: true,
        })
    } else {
        Node::Scalar(serde_json::from_str(json.text()).ok()?)
    };
    Some(node.into())
}
