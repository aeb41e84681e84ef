//! Turns the transition rules in a CRD's schemas into constraints, and keeps nothing else of it.

use memchr::memmem;

use super::cel;
use super::node::{MAX_DEPTH, Member, Next, Schema};
use crate::model::{Constraint, Transitions};
use crate::object::diff::{Comparison, Dialect, Exception};
use crate::object::{Json, Pattern, Segment};

#[derive(Clone, Debug, Default)]
pub struct TransitionRules {
    versions: Vec<(String, Vec<Constraint>)>,
}

impl TransitionRules {
    pub fn from_spec(spec: Json<'_>) -> Self {
        let learn = |version: Json<'_>| {
            let rows = constraints(version);
            (!rows.is_empty()).then(|| (version.get("name").string().into_owned(), rows))
        };
        Self {
            versions: spec.get("versions").items().filter_map(learn).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn constraints_of(&self, version: &str) -> &[Constraint] {
        self.versions
            .iter()
            .find(|(name, _)| name == version)
            .map_or(&[], |(_, rows)| rows)
    }
}

fn constraints(version: Json<'_>) -> Vec<Constraint> {
    let (mut found, old_self) = (Vec::new(), memmem::Finder::new("oldSelf"));
    // With this subresource, the API server puts back the live status before it runs any rule.
    let resets_status = version.at("subresources.status").is_present();
    Schema::of_version(version).walk(&mut Vec::new(), &mut |path, schema| {
        // The API server pairs old and new items only in lists of type map.
        let is_unpaired = matches!(path.last(), Some(Segment::AnyItem(keys)) if keys.is_empty());
        if is_unpaired || old_self.find(schema.json().text().as_bytes()).is_none() {
            return Next::Skip;
        }
        for validation in schema.json().get("x-kubernetes-validations").items() {
            let rule = validation.get("rule").string();
            // With optionalOldSelf, the same text means something else.
            if rule.contains("oldSelf") && !validation.get("optionalOldSelf").is_true() {
                let tables = cel::truth_tables(&rule).into_iter();
                found.extend(tables.filter_map(|(keys, table)| {
                    constraint(schema, path, &keys, table, resets_status)
                }));
            }
        }
        Next::Enter
    });
    found.shrink_to_fit();
    found
}

fn constraint(
    schema: Schema<'_>,
    path: &[Segment],
    keys: &[String],
    table: Transitions,
    resets_status: bool,
) -> Option<Constraint> {
    let parent: Vec<_> = path
        .iter()
        .cloned()
        .chain(keys.iter().map(|key| Segment::Key(key.as_str().into())))
        .collect();
    let mut field: Vec<_> = parent
        .iter()
        .cloned()
        .chain(table.key.as_deref().map(|key| Segment::Key(key.into())))
        .collect();
    if !matches!(field.first()?, Segment::Key(key) if !(resets_status && key == "status")) {
        return None;
    }
    // In a map, unlike in an object, CEL counts a null as present.
    let schema = keys
        .iter()
        .map(String::as_str)
        .chain(table.key.as_deref())
        .try_fold(schema, |schema, key| match schema.member(key) {
            Member::Known(property) if schema.values().is_none() => Some(property),
            _ => None,
        })?;
    let mut exceptions = Vec::new();
    if table.compares_values() {
        schema.walk(&mut field, &mut |path, schema| {
            let exception = if path.len() >= MAX_DEPTH {
                Some(Exception::Opaque)
            } else {
                looser_equality(schema)
            };
            let next = if matches!(exception, Some(Exception::Opaque | Exception::Set)) {
                Next::Skip
            } else {
                Next::Enter
            };
            exceptions.extend(exception.map(|exception| (Pattern(path.to_vec()), exception)));
            next
        });
    }
    Some(Constraint {
        paths: vec![Pattern(parent)],
        transitions: Some(table),
        comparison: Comparison {
            dialect: Dialect::Custom,
            exceptions,
        },
        ..Constraint::default()
    })
}

/// Where CEL takes two values for equal although their JSON differs.
fn looser_equality(schema: Schema<'_>) -> Option<Exception> {
    let has_spellings = |json: Json<'_>| {
        matches!(
            &*json.get("format").string(),
            "duration" | "date" | "date-time" | "datetime" | "byte"
        )
    };
    let [kind, list_type, items] = schema
        .json()
        .pick(["type", "x-kubernetes-list-type", "items"]);
    let plain_items = !has_spellings(items)
        && ["string", "integer"]
            .iter()
            .any(|kind| items.get("type").is(kind));
    // CEL's equality passes over a null property, and one whose name looks escaped.
    let has_hidden_property = schema.properties().any(|(name, _)| name.contains("__"));
    let has_nullable_property = schema
        .properties()
        .any(|(_, property)| property.is_nullable());
    match &*list_type.string() {
        _ if has_spellings(schema.json()) || schema.is_resource() || has_hidden_property => {
            Some(Exception::Opaque)
        }
        _ if kind.is("number") => Some(Exception::Float),
        "set" if plain_items => Some(Exception::Set),
        "set" => Some(Exception::Opaque),
        "map" => Some(Exception::Keyed(schema.item_keys())),
        _ if schema.keeps_unknown() || has_nullable_property => Some(Exception::Counted),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn fields(schema: &Value, subresources: &Value) -> Vec<String> {
        let version = json!({"name": "v1", "subresources": subresources, "schema": {"openAPIV3Schema": schema}});
        let field = |row: &Constraint| {
            let key = row
                .transitions
                .as_ref()
                .unwrap()
                .key
                .as_deref()
                .map(|key| Segment::Key(key.into()));
            Pattern(row.paths[0].0.iter().cloned().chain(key).collect()).to_string()
        };
        TransitionRules::from_spec(parse(json!({"versions": [version]})))
            .constraints_of("v1")
            .iter()
            .map(field)
            .collect()
    }

    fn ruled(rule: &str) -> Value {
        json!({"x-kubernetes-validations": [{"rule": rule}]})
    }

    #[test]
    fn learns_only_where_the_api_server_has_an_old_value() {
        let fixed = ruled("self == oldSelf");
        let optional = json!({"x-kubernetes-validations": [{"rule": "self == oldSelf", "optionalOldSelf": true}]});
        let schema = json!({"properties": {
            "atomic": {"items": fixed}, "keyed": {"items": fixed, "x-kubernetes-list-map-keys": ["id"]},
            "map": {"additionalProperties": fixed}, "metadata": fixed, "optional": optional, "status": fixed,
        }});
        assert_eq!(
            fields(&schema, &json!({"status": {}})),
            ["keyed[*]", "map.*"]
        );
        assert_eq!(
            fields(&schema, &Value::Null),
            ["keyed[*]", "map.*", "status"]
        );
    }

    #[test]
    fn a_rule_at_the_root_reaches_the_spec_and_not_the_metadata() {
        let mut schema =
            ruled("self.spec.a == oldSelf.spec.a && self.metadata.name == oldSelf.metadata.name");
        schema["properties"] =
            json!({"metadata": {"properties": {"name": {}}}, "spec": {"properties": {"a": {}}}});
        assert_eq!(fields(&schema, &Value::Null), ["spec", "spec.a"]);
    }
}
