//! What a custom resource would lose if it were stored under another version's schema, with no conversion webhook.

use crate::object::{Json, Path};

const MAX_DEPTH: usize = 64;

/// A field of `object` that `schema` does not know.
pub fn pruned_field(object: Json<'_>, schema: Json<'_>) -> Option<Path> {
    first_unknown(object, schema, &Path::default(), |object| {
        let items = object.items().map(|item| (None, item));
        object.members().map(|(key, value)| (Some(key.into_owned()), value)).chain(items).collect()
    })
}

/// A field that objects of the schema `old` may have, and that `new` does not know.
pub fn dropped_property(old: Json<'_>, new: Json<'_>) -> Option<Path> {
    first_unknown(old, new, &Path::default(), |schema| {
        let [properties, values, items] = schema.pick(["properties", "additionalProperties", "items"]);
        let mut children: Vec<_> = properties.members().map(|(key, child)| (Some(key.into_owned()), child)).collect();
        children.extend((values.is_present() || keeps_unknown(schema)).then(|| (Some("*".to_owned()), values)));
        children.extend(items.is_present().then_some((None, items)));
        children
    })
}

/// Gives the children of a value, each with its key unless it is a list item.
type Children = for<'a> fn(Json<'a>) -> Vec<(Option<String>, Json<'a>)>;

fn first_unknown(value: Json<'_>, schema: Json<'_>, path: &Path, children: Children) -> Option<Path> {
    let [properties, values, items] = schema.pick(["properties", "additionalProperties", "items"]);
    let is_resource = path.0.is_empty() || schema.get("x-kubernetes-embedded-resource").is_true();
    children(value).into_iter().enumerate().find_map(|(index, (key, child))| {
        let (path, known) = match key.as_deref() {
            Some("apiVersion" | "kind" | "metadata") if is_resource => return None,
            Some(key) => {
                (path.clone().key(key), Some(properties.get(key)).filter(|p| p.is_present()).unwrap_or(values))
            }
            None => (path.clone().item(index, index), items),
        };
        if known.is_object() && path.0.len() < MAX_DEPTH {
            first_unknown(child, known, &path, children)
        } else {
            (known.is_absent() && !keeps_unknown(schema)).then_some(path)
        }
    })
}

fn keeps_unknown(schema: Json<'_>) -> bool {
    schema.get("x-kubernetes-preserve-unknown-fields").is_true()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn finds_what_only_the_old_schema_holds() {
        let schema = |item| {
            parse(
                json!({"properties": {"list": {"items": item}, "free": {"x-kubernetes-preserve-unknown-fields": true}}}),
            )
        };
        let (old, new) = (schema(json!({"properties": {"a": {}, "b": {}}})), schema(json!({"properties": {"a": {}}})));
        assert_eq!(dropped_property(old, new).unwrap().to_string(), "list[0].b");
        assert_eq!(dropped_property(new, old), None);
        let object = |item| parse(json!({"metadata": {"name": "a"}, "free": {"x": [1]}, "list": [{}, item]}));
        assert_eq!(pruned_field(object(json!({"b": 1})), new).unwrap().to_string(), "list[1].b");
        assert_eq!(pruned_field(object(json!({"a": 1})), new), None);
    }
}
