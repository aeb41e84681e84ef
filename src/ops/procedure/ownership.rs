//! A create gives every field to its sender. This gives the fields of an object that a command has created again back
//! to the managers that had them.

use serde_json::{Value, json};

use super::objects::{items, locked};

pub fn managers(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

/// The entries that are worth saving. The status starts afresh.
pub fn lasting(object: &Value) -> Vec<Value> {
    managers(object)
        .iter()
        .filter(|entry| entry["subresource"] != "status")
        .cloned()
        .collect()
}

/// Whether an entry of managedFields is the command's own.
pub type IsOurs = fn(&Value) -> bool;

/// The patch that gives `successor` the managers of `saved`, but for what was applied since. `None` if it has them.
pub fn giving_back(saved: &Value, successor: &Value, is_ours: IsOurs) -> Option<Value> {
    let present = managers(successor);
    let applied = Vec::from_iter(
        present
            .iter()
            .filter(|entry| entry["operation"] == "Apply")
            .cloned(),
    );
    let entries = merged(
        &merged(&applied, managers(saved), is_ours),
        present,
        is_ours,
    );
    // An empty list would mean "unchanged", and one empty entry means "none".
    let entries = if entries.is_empty() {
        json!([{}])
    } else {
        json!(entries)
    };
    present
        .iter()
        .any(is_ours)
        .then(|| locked(successor, json!({"metadata": {"managedFields": entries}})))
}

/// One entry for each writer but the command itself.
pub fn merged(preferred: &[Value], others: &[Value], is_ours: IsOurs) -> Vec<Value> {
    let same_writer = |a: &Value, b: &Value| {
        ["manager", "operation", "subresource"]
            .iter()
            .all(|key| a[key] == b[key])
    };
    let rest = others
        .iter()
        .filter(|other| !preferred.iter().any(|entry| same_writer(entry, other)));
    preferred
        .iter()
        .chain(rest)
        .filter(|entry| !is_ours(entry))
        .cloned()
        .collect()
}
