//! What a custom resource loses when it is stored under another version's schema.

use std::collections::HashMap;

use super::node::{MAX_DEPTH, Member, Next, Schema};
use crate::object::{Json, Path, Pattern, Segment};

/// A field of `object` that `schema` prunes.
pub fn pruned_field(object: Json<'_>, schema: Schema<'_>) -> Option<Path> {
    pruned_below(object, schema, &Path::default())
}

fn pruned_below(value: Json<'_>, schema: Schema<'_>, path: &Path) -> Option<Path> {
    if path.0.len() >= MAX_DEPTH {
        return None;
    }
    let in_item =
        |(index, item)| pruned_below(item, schema.items(), &path.clone().item(index, index));
    value.items().enumerate().find_map(in_item).or_else(|| {
        value
            .members()
            .find_map(|(key, member)| match schema.member(&key) {
                Member::Known(schema) => pruned_below(member, schema, &path.clone().key(&key)),
                Member::Kept => None,
                Member::Pruned => Some(path.clone().key(&key)),
            })
    })
}

/// A field that objects of the schema `old` may have, and that `new` prunes.
pub fn dropped_property(old: Schema<'_>, new: Schema<'_>) -> Option<Pattern> {
    dropped_below(old, new, &[])
}

fn dropped_below(old: Schema<'_>, new: Schema<'_>, path: &[Segment]) -> Option<Pattern> {
    if old.json().text() == new.json().text() && old.keeps_unknown() == new.keeps_unknown() {
        return None;
    }
    let below = |segment: Segment| [path, &[segment]].concat();
    let in_child = |(segment, child)| {
        let counterpart = match &segment {
            Segment::Key(key) => new.member(key),
            Segment::AnyItem(_) | Segment::Index(_) => Member::Known(new.items()),
            Segment::AnyKey if new.keeps_unknown() && new.values().is_none() => Member::Kept,
            Segment::AnyKey => new.values().map_or(Member::Pruned, Member::Known),
        };
        match counterpart {
            Member::Kept => None,
            Member::Known(counterpart) if path.len() < MAX_DEPTH => {
                dropped_below(child, counterpart, &below(segment))
            }
            _ => Some(Pattern(below(segment))),
        }
    };
    old.children().find_map(in_child).or_else(|| {
        if !old.keeps_unknown() {
            return None;
        }
        if is_closed(new) {
            return Some(Pattern(below(Segment::AnyKey)));
        }
        let is_new = |segment: &Segment| match segment {
            Segment::Key(key) => matches!(old.member(key), Member::Kept),
            Segment::AnyKey => old.values().is_none(),
            Segment::AnyItem(_) | Segment::Index(_) => old.items().json().is_absent(),
        };
        new.children()
            .filter(|(segment, _)| is_new(segment))
            .find_map(|(segment, child)| first_closed(child, below(segment)))
    })
}

/// Whether it describes an object that keeps only the properties which it names.
fn is_closed(schema: Schema<'_>) -> bool {
    schema.json().get("type").is("object") && !schema.keeps_unknown() && schema.values().is_none()
}

fn first_closed(schema: Schema<'_>, mut path: Vec<Segment>) -> Option<Pattern> {
    let mut found = None;
    schema.walk(&mut path, &mut |path, node| {
        if found.is_none() && is_closed(node) {
            found = Some(Pattern([path, &[Segment::AnyKey]].concat()));
        }
        if found.is_none() {
            Next::Enter
        } else {
            Next::Skip
        }
    });
    found
}

/// A field of `before`, outside its metadata, that `after` lacks. An empty value is no loss.
pub fn lost_field(before: Json<'_>, after: Json<'_>) -> Option<Path> {
    lost_below(before, after, Path::default())
}

fn lost_below(before: Json<'_>, after: Json<'_>, path: Path) -> Option<Path> {
    if before.is_blank() || before.text() == after.text() {
        return None;
    }
    if after.is_absent() || path.0.len() >= MAX_DEPTH {
        return Some(path);
    }
    let (members, mut items) = (after.members().collect::<HashMap<_, _>>(), after.items());
    let in_item = |(index, item)| {
        lost_below(
            item,
            items.next().unwrap_or_default(),
            path.clone().item(index, index),
        )
    };
    before.items().enumerate().find_map(in_item).or_else(|| {
        let mut own = before
            .members()
            .filter(|(key, _)| key != "metadata" || !path.0.is_empty());
        own.find_map(|(key, member)| {
            lost_below(
                member,
                members.get(&key).copied().unwrap_or_default(),
                path.clone().key(&key),
            )
        })
    })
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
        let (a, ab) = (
            object(&json!({"a": {}})),
            object(&json!({"a": {}, "b": {}})),
        );
        let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let mut free_but_a = free.clone();
        free_but_a["properties"] = json!({"text": {"type": "string"}, "inner": a});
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
            (&free, &free_but_a, "spec.inner.*"),
            (&free_but_a, &free, ""),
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
