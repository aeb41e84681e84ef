//! Finds the fields of a manifest that are missing from the object that a dry run would store.

use serde_json::Value;

use super::trial::Trial;
use crate::gitops::{Reconciler, UpdateStrategy, is_typed_by_clients};
use crate::object::{Kind, Path as FieldPath};

/// The most fields that are reported for one object.
const MAX_FIELDS: usize = 5;

/// Returns the fields of `sent` that `stored` lacks, if the object's GitOps tool lets that pass in silence.
pub fn fields(trial: &Trial<'_>, sent: &Value, stored: &Value) -> Vec<FieldPath> {
    let kind = trial.kind();
    let sync_policy = trial.after.sync_policy();
    let is_silent =
        sync_policy.reconciler == Reconciler::Application || sync_policy.drops_unknown_fields(kind);
    // Nothing compares a hook with its manifest.
    let is_updated = matches!(
        trial.after.update_strategy(),
        UpdateStrategy::InPlace | UpdateStrategy::RecreateIfRefused
    );
    if !is_silent || !is_updated {
        return Vec::new();
    }

    let mut sent = sent.clone();
    sync_policy.hide_ignored_differences(kind, stored, &mut sent);
    if let Some(members) = sent.as_object_mut() {
        // The tools normalise the metadata before they compare it, and a Secret's `stringData` is stored as `data`.
        members.remove("metadata");
        if kind == Kind::SECRET {
            members.remove("stringData");
        }
    }
    let mut search = Search {
        ignores_zero_values: is_typed_by_clients(kind),
        missing: Vec::new(),
    };
    search.compare(&sent, stored, &FieldPath::default());
    search.missing
}

struct Search {
    /// Whether the tool itself leaves out a `false`, a 0 and whatever is empty, before it compares.
    ignores_zero_values: bool,
    missing: Vec<FieldPath>,
}

impl Search {
    fn compare(&mut self, sent: &Value, stored: &Value, path: &FieldPath) {
        match (sent, stored) {
            (Value::Object(members), Value::Object(stored_members)) => {
                for (key, value) in members {
                    let field = path.clone().key(key);
                    match stored_members.get(key) {
                        Some(stored_value) => self.compare(value, stored_value, &field),
                        None => self.note_missing(value, field),
                    }
                }
            }
            (Value::Array(items), Value::Array(stored_items)) => {
                for (index, item) in items.iter().enumerate() {
                    if let Some(stored_item) = counterpart(items, stored_items, index) {
                        self.compare(item, stored_item, &path.clone().item(index, index));
                    }
                }
            }
            _ => {}
        }
    }

    fn note_missing(&mut self, value: &Value, field: FieldPath) {
        let is_ignored = value.is_null() || (self.ignores_zero_values && is_zero(value));
        if !is_ignored && self.missing.len() < MAX_FIELDS {
            self.missing.push(field);
        }
    }
}

/// Returns the stored version of a sent list item. If others have added to the list or reordered it, its items cannot
/// be told apart.
fn counterpart<'v>(sent: &[Value], stored: &'v [Value], index: usize) -> Option<&'v Value> {
    let item = stored.get(index)?;
    (sent.len() == stored.len() && item["name"] == sent[index]["name"]).then_some(item)
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(_) => *value == 0,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.values().all(is_zero),
    }
}
