//! The crate's property tests use this file too.

use serde_json::Value;

/// Every value below `pointer`, with its own JSON pointer.
pub fn fields<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
    let children: Vec<_> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(key, child)| (escaped(key), child))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, child)| (index.to_string(), child))
            .collect(),
        _ => Vec::new(),
    };
    let with_descendants = |(key, child)| {
        let pointer = format!("{pointer}/{key}");
        [vec![(pointer.clone(), child)], fields(child, &pointer)].concat()
    };
    children.into_iter().flat_map(with_descendants).collect()
}
