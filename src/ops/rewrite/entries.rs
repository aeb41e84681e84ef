//! The changes that a rewrite makes to the entries of `metadata.managedFields`.

use serde_json::{Map, Value, json};

use crate::cluster::FIELD_MANAGER;

type Entry = Map<String, Value>;

/// The API server tells two entries apart by these keys. Of two that agree in all of them, it drops one.
const IDENTIFYING_KEYS: [&str; 4] = ["manager", "operation", "subresource", "apiVersion"];

/// Rewrites each entry whose API version is not in `lasting` to the first version in `lasting`. `None` if no entry
/// needs that.
pub(super) fn moved_to_lasting_versions(entries: &Value, lasting: &[String]) -> Option<Value> {
    let entries = entries.as_array()?;
    let new_version = lasting.first()?;
    let is_lasting = |version: &Value| lasting.iter().any(|name| version == name);
    if entries.iter().all(|entry| is_lasting(&entry["apiVersion"])) {
        return None;
    }

    let mut moved: Vec<Entry> = Vec::new();
    for mut entry in entries.iter().filter_map(Value::as_object).cloned() {
        if !entry.get("apiVersion").is_some_and(is_lasting) {
            entry.insert("apiVersion".into(), new_version.as_str().into());
        }
        // A field manager has one entry for each version that it has updated, so two of its entries may now have the
        // same keys, and must be merged.
        match moved.iter_mut().find(|other| look_alike(other, &entry)) {
            Some(other) => merge_entry(other, entry),
            None => moved.push(entry),
        }
    }
    Some(moved.into())
}

fn look_alike(first: &Entry, second: &Entry) -> bool {
    IDENTIFYING_KEYS
        .iter()
        .all(|key| first.get(*key) == second.get(*key))
}

/// Gives `entry` the fields of both, and the later of their times.
fn merge_entry(entry: &mut Entry, mut other: Entry) {
    if let Some(other_fields) = other.remove("fieldsV1") {
        let fields = entry.entry("fieldsV1").or_insert(json!({}));
        merge_fields(fields, other_fields);
    }
    // The API server writes every time in UTC and in one format, so the texts sort as the times do.
    if let Some(other_time) = other.remove("time")
        && other_time.as_str() > entry.get("time").and_then(Value::as_str)
    {
        entry.insert("time".into(), other_time);
    }
}

/// Makes `fields` the union of two sets in the `FieldsV1` format.
fn merge_fields(fields: &mut Value, other: Value) {
    let (Value::Object(fields), Value::Object(other)) = (fields, other) else {
        return;
    };
    for (key, other_child) in other {
        let child = fields.entry(key).or_insert_with(|| other_child.clone());
        // A leaf is `{}`. Once it has children, the key `.` says that it is in the set itself.
        let leaf_gains_children = (*child == json!({})) != (other_child == json!({}));
        merge_fields(child, other_child);
        if leaf_gains_children {
            merge_fields(child, json!({".": {}}));
        }
    }
}

/// The entries after removing every field outside metadata from the command's own entry. `None` if there is nothing to
/// remove.
///
/// The field manager of a write becomes the owner of the defaults that the API server adds. A server-side apply without
/// force could then never set those fields.
pub(super) fn without_own_defaults(entries: &Value) -> Option<Value> {
    let entries = entries.as_array()?;
    let mut kept = Vec::new();
    for mut entry in entries.iter().cloned() {
        if entry["manager"] == FIELD_MANAGER
            && let Some(Value::Object(fields)) = entry.get_mut("fieldsV1")
        {
            fields.retain(|key, _| key == "f:metadata");
            if fields.is_empty() {
                continue;
            }
        }
        kept.push(entry);
    }
    // To the API server an empty list means "unchanged", so sending one would be of no use.
    if kept == *entries || kept.is_empty() {
        return None;
    }
    Some(kept.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, version: &str, time: &str, fields: &Value) -> Value {
        json!({"manager": manager, "operation": "Update", "apiVersion": version, "time": time, "fieldsV1": fields})
    }

    #[test]
    fn a_manager_that_wrote_through_two_versions_keeps_the_fields_of_both() {
        let old = entry(
            "operator",
            "a.b/v1",
            "2",
            &json!({"f:spec": {"f:a": {}, "f:b": {}}}),
        );
        let new = entry(
            "operator",
            "a.b/v2",
            "1",
            &json!({"f:spec": {"f:b": {"f:c": {}}, "f:d": {}}}),
        );
        let mut status = entry("operator", "a.b/v1", "1", &json!({"f:status": {}}));
        status["subresource"] = json!("status");
        let next = entry("operator", "a.b/v3", "1", &json!({"f:spec": {"f:e": {}}}));
        let lasting = ["a.b/v2".to_owned(), "a.b/v3".to_owned()];
        let entries =
            moved_to_lasting_versions(&json!([next, new, old, status]), &lasting).unwrap();

        let united = json!({"f:spec": {"f:a": {}, "f:b": {".": {}, "f:c": {}}, "f:d": {}}});
        status["apiVersion"] = json!("a.b/v2");
        assert_eq!(
            entries,
            json!([next, entry("operator", "a.b/v2", "2", &united), status])
        );
        assert_eq!(moved_to_lasting_versions(&entries, &lasting), None);
        assert_eq!(moved_to_lasting_versions(&Value::Null, &lasting), None);
    }

    #[test]
    fn gives_up_defaults_and_nothing_else() {
        let tier = json!({"f:spec": {"f:tier": {}}});
        let annotations = json!({"f:metadata": {"f:annotations": {}}});
        let of_helm = entry("helm", "a.b/v1", "1", &tier);
        let own_default = entry(FIELD_MANAGER, "a.b/v1", "1", &tier);
        let own_metadata = entry(FIELD_MANAGER, "a.b/v1", "1", &annotations);
        assert_eq!(
            without_own_defaults(&json!([of_helm, own_default])),
            Some(json!([of_helm]))
        );
        assert_eq!(without_own_defaults(&json!([of_helm, own_metadata])), None);
    }
}
