//! Gives a custom resource the form in which the API server would store it: pruned, and with its schema's defaults. The
//! `manifest` module does this to both sides of a comparison, so that a default equals its absence.

use serde_json::{Map, Value};

use super::node::{Member, Schema};

pub fn prune_and_default(value: &mut Value, schema: Schema<'_>) {
    match value {
        Value::Array(items) => {
            let item_schema = schema.items();
            for item in items {
                default_if_null(item, item_schema);
                prune_and_default(item, item_schema);
            }
        }
        Value::Object(members) => {
            add_missing_defaults(members, schema);
            prune_and_default_members(members, schema);
        }
        _ => {}
    }
}

fn add_missing_defaults(members: &mut Map<String, Value>, schema: Schema<'_>) {
    for (name, property) in schema.properties() {
        if !members.contains_key(&*name)
            && let Some(default) = default_of(property)
        {
            members.insert(name.into_owned(), default);
        }
    }
}

fn prune_and_default_members(members: &mut Map<String, Value>, schema: Schema<'_>) {
    members.retain(|key, member| match schema.member(key) {
        Member::Known(member_schema) => {
            default_if_null(member, member_schema);
            prune_and_default(member, member_schema);
            !is_forbidden_null(member, member_schema)
        }
        Member::Kept => true,
        Member::Pruned => false,
    });
}

fn default_if_null(value: &mut Value, schema: Schema<'_>) {
    if is_forbidden_null(value, schema)
        && let Some(default) = default_of(schema)
    {
        *value = default;
    }
}

fn is_forbidden_null(value: &Value, schema: Schema<'_>) -> bool {
    // With `additionalProperties: true`, the schema is a boolean and not an object, and it allows null.
    value.is_null() && !schema.is_nullable() && schema.json().is_object()
}

fn default_of(schema: Schema<'_>) -> Option<Value> {
    let default = schema.json().get("default");
    if default.is_absent() {
        return None;
    }
    serde_json::from_str(default.text()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn stored(properties: &Value, mut object: Value) -> Value {
        let schema = Schema::root(parse(json!({"properties": properties})));
        prune_and_default(&mut object, schema);
        object
    }

    #[test]
    fn a_null_gets_the_default_unless_it_is_allowed() {
        let properties = json!({
            "absent": {"default": {}, "properties": {"inner": {"default": 1}}},
            "null": {"default": 2}, "allowed": {"default": 3, "nullable": true}, "dropped": {},
        });
        assert_eq!(
            stored(
                &properties,
                json!({"null": null, "allowed": null, "dropped": null})
            ),
            json!({"absent": {"inner": 1}, "null": 2, "allowed": null})
        );
    }

    #[test]
    fn unknown_members_stay_only_where_the_schema_says_so() {
        let properties = json!({
            "free": {"x-kubernetes-preserve-unknown-fields": true, "items": {"properties": {"known": {}}}},
            "map": {"additionalProperties": true},
            "embedded": {"x-kubernetes-embedded-resource": true},
        });
        let sent = json!({
            "metadata": {"name": "a"}, "unknown": 1, "free": [{"known": {"a": 1}, "other": {"a": 1}}],
            "map": {"scalar": 1, "object": {"a": 1}}, "embedded": {"kind": "A", "spec": {}},
        });
        let kept = json!({
            "metadata": {"name": "a"}, "free": [{"known": {}, "other": {"a": 1}}],
            "map": {"scalar": 1, "object": {}}, "embedded": {"kind": "A"},
        });
        assert_eq!(stored(&properties, sent), kept);
    }
}
