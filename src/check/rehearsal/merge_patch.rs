//! Builds the patch that the `applier` module sends for a client-side apply.
//!
//! kubectl sends a strategic merge patch, which merges the lists of built-in kinds by key. This is a JSON merge patch,
//! so it replaces a list that has changed.

use serde_json::{Map, Value};

use crate::object::Kind;

/// An object that the API server has.
#[derive(Clone, Copy)]
pub struct ExistingObject<'a> {
    pub stored: &'a Value,
    /// The manifest that was last applied to it.
    pub last_applied: &'a Value,
}

/// Returns the patch that applies `manifest`, and removes the fields that only the last applied manifest had.
pub fn three_way_patch(kind: Kind<'_>, existing: ExistingObject<'_>, manifest: Value) -> Value {
    let mut patch = manifest;
    if let Some(members) = patch.as_object_mut() {
        make_patch(members, existing);
    }
    // A Deployment's strategy has the patch strategy `retainKeys`, which clears whatever the manifest does not name.
    if kind == Kind::DEPLOYMENT
        && let Some(Value::Object(strategy)) = patch.pointer_mut("/spec/strategy")
    {
        strategy.entry("rollingUpdate").or_insert(Value::Null);
    }
    patch
}

/// Turns one map of the manifest into a patch. `existing` has the values at the same place.
fn make_patch(members: &mut Map<String, Value>, existing: ExistingObject<'_>) {
    let ExistingObject {
        stored,
        last_applied,
    } = existing;
    if let Some(earlier_members) = last_applied.as_object() {
        for key in earlier_members.keys() {
            members.entry(key).or_insert(Value::Null);
        }
    }

    // A list that has not changed is left out, since sending it would drop the items that others have added.
    members.retain(|key, value| {
        let is_unchanged_list =
            value.is_array() && *value == last_applied[key] && stored[key].is_array();
        !is_unchanged_list
    });

    for (key, value) in members {
        if let Some(nested) = value.as_object_mut() {
            let existing = ExistingObject {
                stored: &stored[key],
                last_applied: &last_applied[key],
            };
            make_patch(nested, existing);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_client_side_apply_removes_only_what_git_had() {
        let existing = ExistingObject {
            stored: &json!({"spec": {"gone": 1, "same": [1, 2], "other": [1], "default": 1}}),
            last_applied: &json!({"spec": {"gone": 1, "same": [1], "other": [1]}}),
        };
        let manifest =
            json!({"spec": {"same": [1], "other": [2], "strategy": {"type": "Recreate"}}});
        assert_eq!(
            three_way_patch(Kind::DEPLOYMENT, existing, manifest),
            json!({"spec": {"gone": null, "other": [2], "strategy": {"type": "Recreate", "rollingUpdate": null}}})
        );
    }
}
