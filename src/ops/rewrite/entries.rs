//! Changes to the entries of `metadata.managedFields`.

use serde_json::{Map, Value, json};

use crate::cluster::FIELD_MANAGER;

/// The entries with each naming one of the `lasting` API versions, unless they all do already. The first stands in for
/// those that do not last.
pub(super) fn relabelled(entries: &Value, lasting: &[String]) -> Option<Value> {
    let lasts = |name: &Value| lasting.iter().any(|version| name == version);
    let entries = entries
        .as_array()
        .filter(|all| !all.iter().all(|entry| lasts(&entry["apiVersion"])))?;
    let mut merged = Vec::<Map<String, Value>>::new();
    for mut entry in entries.iter().filter_map(Value::as_object).cloned() {
        if !entry.get("apiVersion").is_some_and(lasts) {
            entry.insert("apiVersion".into(), lasting.first()?.as_str().into());
        }
        // A manager has one entry for each version that it has updated. Of two that look alike, the API server drops one.
        let is_twin = |other: &&mut Map<_, _>| {
            ["manager", "operation", "subresource", "apiVersion"]
                .iter()
                .all(|key| other.get(*key) == entry.get(*key))
        };
        match merged.iter_mut().find(is_twin) {
            Some(twin) => absorb(twin, entry),
            None => merged.push(entry),
        }
    }
    Some(Value::from_iter(merged))
}

fn absorb(entry: &mut Map<String, Value>, mut other: Map<String, Value>) {
    if let Some(fields) = other.remove("fieldsV1") {
        unite(entry.entry("fieldsV1").or_insert(json!({})), fields);
    }
    if let Some(time) = other
        .remove("time")
        .filter(|time| time.as_str() > entry.get("time").and_then(Value::as_str))
    {
        entry.insert("time".into(), time);
    }
}

fn unite(fields: &mut Value, other: Value) {
    let (Value::Object(fields), Value::Object(other)) = (fields, other) else {
        return;
    };
    for (key, theirs) in other {
        let ours = fields.entry(key).or_insert_with(|| theirs.clone());
        // A leaf is `{}`. Once it has children, the key `.` says that it is in the set itself.
        let was_leaf = (*ours == json!({})) != (theirs == json!({}));
        unite(ours, theirs);
        if was_leaf {
            unite(ours, json!({".": {}}));
        }
    }
}

/// The entries without our claim on anything but metadata, if there is such a claim.
///
/// Whoever writes an object comes to own the defaults that the API server adds to it. An apply that is not forced
/// could then never set those fields.
pub(super) fn without_our_defaults(entries: &Value) -> Option<Value> {
    let mut kept = entries.as_array()?.clone();
    kept.retain_mut(|entry| {
        let is_ours = entry["manager"] == FIELD_MANAGER;
        entry
            .get_mut("fieldsV1")
            .and_then(Value::as_object_mut)
            .filter(|_| is_ours)
            .is_none_or(|fields| {
                fields.retain(|key, _| key == "f:metadata");
                !fields.is_empty()
            })
    });
    Some(Value::from(kept)).filter(|kept| kept != entries && *kept != json!([]))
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
        let lasting = ["a.b/v2", "a.b/v3"].map(String::from);
        let entries = relabelled(&json!([next, new, old, status]), &lasting).unwrap();

        let united = json!({"f:spec": {"f:a": {}, "f:b": {".": {}, "f:c": {}}, "f:d": {}}});
        status["apiVersion"] = json!("a.b/v2");
        assert_eq!(
            entries,
            json!([next, entry("operator", "a.b/v2", "2", &united), status])
        );
        assert_eq!(relabelled(&entries, &lasting), None);
        assert_eq!(relabelled(&Value::Null, &lasting), None);
    }

    #[test]
    fn gives_up_defaults_and_nothing_else() {
        let (tier, note) = (
            json!({"f:spec": {"f:tier": {}}}),
            json!({"f:metadata": {"f:annotations": {}}}),
        );
        let [theirs, default] =
            ["helm", FIELD_MANAGER].map(|manager| entry(manager, "a.b/v1", "1", &tier));
        assert_eq!(
            without_our_defaults(&json!([theirs, default])),
            Some(json!([theirs]))
        );
        assert_eq!(
            without_our_defaults(&json!([theirs, entry(FIELD_MANAGER, "a.b/v1", "1", &note)])),
            None
        );
    }
}
