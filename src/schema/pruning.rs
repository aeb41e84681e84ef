//! What a custom resource loses when it is stored under another version's schema. The API server prunes each field
//! that the schema does not describe. The CRD rules warn of that, and `migrate` stops before it happens.

use std::collections::HashMap;

use super::node::{MAX_DEPTH, Member, Next, Schema};
use crate::object::{Json, Path, Pattern, Segment};

/// The first field of `object` that `schema` prunes.
pub fn pruned_field(object: Json<'_>, schema: Schema<'_>) -> Option<Path> {
    pruned_below(object, schema, &Path::default())
}

fn pruned_below(value: Json<'_>, schema: Schema<'_>, path: &Path) -> Option<Path> {
    if path.depth() >= MAX_DEPTH {
        return None;
    }
    for (index, item) in value.items().enumerate() {
        let item_path = path.clone().item(index, index);
        if let Some(pruned) = pruned_below(item, schema.items(), &item_path) {
            return Some(pruned);
        }
    }
    value.members().find_map(|(key, member)| {
        let member_path = path.clone().key(&key);
        match schema.member(&key) {
            Member::Known(member_schema) => pruned_below(member, member_schema, &member_path),
            Member::Kept => None,
            Member::Pruned => Some(member_path),
        }
    })
}

/// The first field that objects of the schema `old` may have, and that `new` prunes.
pub fn dropped_property(old: Schema<'_>, new: Schema<'_>) -> Option<Pattern> {
    dropped_below(old, new, &[])
}

fn dropped_below(old: Schema<'_>, new: Schema<'_>, path: &[Segment]) -> Option<Pattern> {
    let is_same_text = old.json().text() == new.json().text();
    if is_same_text && old.keeps_unknown() == new.keeps_unknown() {
        return None;
    }
    dropped_declared_field(old, new, path).or_else(|| dropped_unknown_field(old, new, path))
}

/// Finds a dropped field among those that `old` describes.
fn dropped_declared_field(old: Schema<'_>, new: Schema<'_>, path: &[Segment]) -> Option<Pattern> {
    old.children().find_map(|(segment, old_child)| {
        let in_new = member_at(new, &segment);
        let child_path = extended(path, segment);
        match in_new {
            Member::Kept => None,
            Member::Known(new_child) if path.len() < MAX_DEPTH => {
                dropped_below(old_child, new_child, &child_path)
            }
            // What is too deep to compare counts as dropped.
            Member::Known(_) | Member::Pruned => Some(Pattern(child_path)),
        }
    })
}

/// Finds a dropped field among those that `old` preserves without describing them, under
/// `x-kubernetes-preserve-unknown-fields`.
fn dropped_unknown_field(old: Schema<'_>, new: Schema<'_>, path: &[Segment]) -> Option<Pattern> {
    if !old.keeps_unknown() {
        return None;
    }
    if prunes_unknown(new) {
        return Some(Pattern(extended(path, Segment::AnyKey)));
    }
    // `old` preserved anything inside a field that only `new` describes, whereas `new` may prune inside that field.
    new.children()
        .filter(|(segment, _)| is_kept_undescribed(old, segment))
        .find_map(|(segment, child)| first_pruning_node(child, extended(path, segment)))
}

/// What `schema` does with the values at one segment below it.
fn member_at<'a>(schema: Schema<'a>, segment: &Segment) -> Member<'a> {
    match segment {
        Segment::Key(key) => schema.member(key),
        Segment::AnyItem(_) | Segment::Index(_) => Member::Known(schema.items()),
        Segment::AnyKey => schema.unnamed_member(),
    }
}

/// Whether a schema that preserves unknown fields has no description of the values at this segment.
fn is_kept_undescribed(schema: Schema<'_>, segment: &Segment) -> bool {
    match segment {
        Segment::Key(key) => matches!(schema.member(key), Member::Kept),
        Segment::AnyKey => schema.values().is_none(),
        Segment::AnyItem(_) | Segment::Index(_) => schema.items().json().is_absent(),
    }
}

/// Whether the schema describes an object that keeps only the properties which it names.
fn prunes_unknown(schema: Schema<'_>) -> bool {
    schema.json().get("type").is("object") && matches!(schema.unnamed_member(), Member::Pruned)
}

/// The pattern of the unknown fields in the first node, at `path` or below, that prunes them.
fn first_pruning_node(schema: Schema<'_>, mut path: Vec<Segment>) -> Option<Pattern> {
    let mut found = None;
    schema.walk(&mut path, &mut |path, node| {
        if found.is_some() {
            return Next::Skip;
        }
        if prunes_unknown(node) {
            found = Some(Pattern(extended(path, Segment::AnyKey)));
            return Next::Skip;
        }
        Next::Enter
    });
    found
}

fn extended(path: &[Segment], segment: Segment) -> Vec<Segment> {
    let mut extended = path.to_vec();
    extended.push(segment);
    extended
}

/// The first field of the object `before`, outside its metadata, that `after` lacks. An empty value is no loss.
pub fn lost_field(before: Json<'_>, after: Json<'_>) -> Option<Path> {
    lost_below(before, after, Path::default())
}

fn lost_below(before: Json<'_>, after: Json<'_>, path: Path) -> Option<Path> {
    if before.is_blank() || before.text() == after.text() {
        return None;
    }
    if after.is_absent() || path.depth() >= MAX_DEPTH {
        return Some(path);
    }
    lost_in_items(before, after, &path).or_else(|| lost_in_members(before, after, &path))
}

fn lost_in_items(before: Json<'_>, after: Json<'_>, path: &Path) -> Option<Path> {
    let mut items_after = after.items();
    for (index, item_before) in before.items().enumerate() {
        let item_after = items_after.next().unwrap_or(Json::ABSENT);
        let item_path = path.clone().item(index, index);
        if let Some(lost) = lost_below(item_before, item_after, item_path) {
            return Some(lost);
        }
    }
    None
}

fn lost_in_members(before: Json<'_>, after: Json<'_>, path: &Path) -> Option<Path> {
    let members_after: HashMap<_, _> = after.members().collect();
    let is_top_level = path.is_root();
    for (key, member_before) in before.members() {
        if is_top_level && key == "metadata" {
            continue;
        }
        let member_after = members_after.get(&key).copied().unwrap_or(Json::ABSENT);
        if let Some(lost) = lost_below(member_before, member_after, path.clone().key(&key)) {
            return Some(lost);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn with_spec(spec: &Value) -> Schema<'static> {
        Schema::root(parse(
            json!({"type": "object", "properties": {"spec": spec}}),
        ))
    }

    fn object(properties: &Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    #[test]
    fn finds_what_only_the_old_schema_holds() {
        let a = object(&json!({"a": {}}));
        let ab = object(&json!({"a": {}, "b": {}}));
        let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let mut free_with_properties = free.clone();
        free_with_properties["properties"] = json!({"text": {"type": "string"}, "inner": a});
        let map = |values: &Value| json!({"type": "object", "additionalProperties": values});
        for (old, new, dropped) in [
            (&ab, &a, "spec.b"),
            (&a, &ab, ""),
            (&json!({"items": ab}), &json!({"items": a}), "spec[*].b"),
            (&map(&ab), &map(&a), "spec.*.b"),
            (&map(&a), &a, "spec.*"),
            (&map(&a), &free, ""),
            (&ab, &map(&json!({})), ""),
            (&ab, &free, ""),
            (&free, &ab, "spec.*"),
            (&free, &free_with_properties, "spec.inner.*"),
            (&free_with_properties, &free, ""),
        ] {
            let found = dropped_property(with_spec(old), with_spec(new));
            assert_eq!(
                found.map(|path| path.to_string()).unwrap_or_default(),
                dropped,
                "{old} to {new}"
            );
        }
    }

    #[test]
    fn finds_the_field_that_an_object_would_lose() {
        let schema = with_spec(
            &json!({"items": {"properties": {"a": {"x-kubernetes-preserve-unknown-fields": true}}}}),
        );
        let pruned = |item| {
            pruned_field(
                parse(json!({"metadata": {"name": "a"}, "spec": [{}, item]})),
                schema,
            )
        };
        assert_eq!(pruned(json!({"b": 1})).unwrap().to_string(), "spec[1].b");
        assert_eq!(pruned(json!({"a": {"x": [1]}})), None);
    }

    #[test]
    fn a_loss_is_a_value_that_is_gone_and_not_one_that_came() {
        let before = json!({"metadata": {"generation": 1}, "spec": {"list": [1, {"metadata": 0}], "empty": {}}});
        let lost = |spec| {
            lost_field(parse(&before), parse(json!({"spec": spec}))).map(|path| path.to_string())
        };
        assert_eq!(lost(json!({"list": [1, {"metadata": 0, "new": 1}]})), None);
        assert_eq!(
            lost(json!({"list": [1, {}]})).unwrap(),
            "spec.list[1].metadata"
        );
        assert_eq!(lost(json!({"list": [1]})).unwrap(), "spec.list[1]");
    }
}
