//! A custom resource as the API server decodes it: pruned, and with its schema's defaults.

use serde_json::Value;

use super::node::{Member, Schema};

pub fn prune_and_default(value: &mut Value, schema: Schema<'_>) {
    match value {
        Value::Array(items) => {
            let schema = schema.items();
            items.iter_mut().for_each(|item| _ = settle(item, schema));
        }
        Value::Object(members) => {
            for (name, property) in schema.properties() {
                if !members.contains_key(&*name) {
                    members
                        .extend(default_of(property).map(|default| (name.into_owned(), default)));
                }
            }
            members.retain(|key, member| match schema.member(key) {
                Member::Known(schema) => settle(member, schema),
                Member::Kept => true,
                Member::Pruned => false,
            });
        }
        _ => {}
    }
}

/// Returns false for a null that the schema neither allows nor has a default for.
fn settle(value: &mut Value, schema: Schema<'_>) -> bool {
    if value.is_null() && !schema.is_nullable() && schema.json().is_object() {
        let Some(default) = default_of(schema) else {
            return false;
        };
        *value = default;
    }
    prune_and_default(value, schema);
    true
}

fn default_of(schema: Schema<'_>) -> Option<Value> {
    let default = Some(schema.json().get("default")).filter(|default| default.is_present())?;
    serde_json::from_str(default.text()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn stored(properties: &Value, mut object: Value) -> Value {
        prune_and_default(
            &mut object,
            Schema::root(parse(json!({"properties": properties}))),
        );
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
