//! Turns the transition rules in a CRD's schemas into constraints. A transition rule is a CEL rule that mentions
//! `oldSelf`, such as `self == oldSelf`. The engine keeps these constraints for each CRD, and none of its schemas.

use memchr::memmem;

use super::cel::{self, TruthTable};
use super::node::{MAX_DEPTH, Member, Next, Schema};
use crate::model::Constraint;
use crate::object::diff::{Comparison, Dialect, Exception};
use crate::object::{Json, Pattern, Segment};

/// The constraints that a CRD's transition rules put on its objects.
#[derive(Clone, Debug, Default)]
pub struct TransitionRules {
    /// Only the versions that have constraints are listed.
    versions: Vec<VersionRules>,
}

#[derive(Clone, Debug)]
struct VersionRules {
    name: String,
    constraints: Vec<Constraint>,
}

impl TransitionRules {
    /// Reads the rules from a CRD's `spec`.
    pub fn from_spec(spec: Json<'_>) -> Self {
        let mut versions = Vec::new();
        for version in spec.get("versions").items() {
            let constraints = constraints_in_version(version);
            if !constraints.is_empty() {
                let name = version.get("name").string().into_owned();
                versions.push(VersionRules { name, constraints });
            }
        }
        Self { versions }
    }

    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn constraints_of(&self, version: &str) -> &[Constraint] {
        match self.versions.iter().find(|rules| rules.name == version) {
            Some(rules) => &rules.constraints,
            None => &[],
        }
    }
}

/// The constraints from the transition rules of `version`, which is an item of a CRD's `spec.versions`.
fn constraints_in_version(version: Json<'_>) -> Vec<Constraint> {
    let has_status_subresource = version.at("subresources.status").is_present();
    let old_self = memmem::Finder::new("oldSelf");
    let mut constraints = Vec::new();
    Schema::of_version(version).walk(&mut Vec::new(), &mut |path, schema| {
        // Schemas can be megabytes long. Searching the text first lets the walk skip most of each one.
        let mentions_old_self = old_self.find(schema.json().text().as_bytes()).is_some();
        if !mentions_old_self || is_item_without_old_value(path) {
            return Next::Skip;
        }
        for table in truth_tables_on(schema) {
            let field = FieldPath::of(path, &table);
            // With a status subresource, the API server restores the live status before it runs any rule.
            let is_reset = has_status_subresource && field.top_level_key() == Some("status");
            // A table about the whole object has no top-level key. It is skipped, since a constraint must name a field.
            if field.top_level_key().is_none() || is_reset {
                continue;
            }
            if let Some(field_schema) = schema_of_field(schema, &table) {
                constraints.push(constraint(field, field_schema, table));
            }
        }
        Next::Enter
    });
    constraints.shrink_to_fit();
    constraints
}

/// Whether the path ends at a list item that has no `oldSelf`. The API server pairs old and new items only in lists of
/// type map, which are the lists with keys.
fn is_item_without_old_value(path: &[Segment]) -> bool {
    matches!(path.last(), Some(Segment::AnyItem(keys)) if keys.is_empty())
}

/// The tables of the transition rules that are written on this node of the schema.
fn truth_tables_on(schema: Schema<'_>) -> Vec<TruthTable> {
    let mut tables = Vec::new();
    for validation in schema.json().get("x-kubernetes-validations").items() {
        let rule = validation.get("rule").string();
        // With optionalOldSelf, `oldSelf` is an optional and not the value, so the same text means something else.
        if rule.contains("oldSelf") && !validation.get("optionalOldSelf").is_true() {
            tables.extend(cel::truth_tables(&rule));
        }
    }
    tables
}

/// Where the field of a truth table is, from the top of the object.
struct FieldPath {
    /// The path that the constraint gets: the field's parent if the table has a key, and otherwise the field itself.
    constraint: Vec<Segment>,
    field: Vec<Segment>,
}

impl FieldPath {
    /// `rule_path` leads to the value that the table's rule calls `self`.
    fn of(rule_path: &[Segment], table: &TruthTable) -> Self {
        let mut constraint = rule_path.to_vec();
        for key in &table.parents {
            constraint.push(Segment::Key(key.as_str().into()));
        }
        let mut field = constraint.clone();
        if let Some(key) = table.transitions.key.as_deref() {
            field.push(Segment::Key(key.into()));
        }
        Self { constraint, field }
    }

    /// The property of the object, such as `spec`, that holds the field.
    fn top_level_key(&self) -> Option<&str> {
        match self.field.first()? {
            Segment::Key(key) => Some(key),
            _ => None,
        }
    }
}

/// The schema of a table's field, if only declared properties lead to it from the node that has the rule.
fn schema_of_field<'a>(rule_schema: Schema<'a>, table: &TruthTable) -> Option<Schema<'a>> {
    let mut schema = rule_schema;
    for key in &table.parents {
        schema = schema_of_property(schema, key)?;
    }
    match &table.transitions.key {
        Some(key) => schema_of_property(schema, key),
        None => Some(schema),
    }
}

fn schema_of_property<'a>(parent: Schema<'a>, key: &str) -> Option<Schema<'a>> {
    // Members of a map are skipped. CEL counts a null in a map as present, and the tables assume that it is absent.
    let is_map = parent.values().is_some();
    match parent.member(key) {
        Member::Known(property) if !is_map => Some(property),
        _ => None,
    }
}

fn constraint(path: FieldPath, field_schema: Schema<'_>, table: TruthTable) -> Constraint {
    let exceptions = if table.transitions.compares_values() {
        equality_exceptions(field_schema, path.field)
    } else {
        Vec::new()
    };
    Constraint {
        paths: vec![Pattern(path.constraint)],
        transitions: Some(table.transitions),
        comparison: Comparison {
            dialect: Dialect::Custom,
            exceptions,
        },
        ..Constraint::default()
    }
}

/// The places inside a field at which CEL treats two values as equal although their JSON differs.
fn equality_exceptions(
    field_schema: Schema<'_>,
    mut field_path: Vec<Segment>,
) -> Vec<(Pattern, Exception)> {
    let mut exceptions = Vec::new();
    field_schema.walk(&mut field_path, &mut |path, schema| {
        // The walk stops at this depth, so nothing is known of how the values below it are compared.
        let exception = if path.len() >= MAX_DEPTH {
            Some(Exception::Opaque)
        } else {
            equality_exception(schema)
        };
        let Some(exception) = exception else {
            return Next::Enter;
        };
        let covers_children = matches!(exception, Exception::Opaque | Exception::Set);
        exceptions.push((Pattern(path.to_vec()), exception));
        if covers_children {
            Next::Skip
        } else {
            Next::Enter
        }
    });
    exceptions
}

/// How CEL's equality differs from that of JSON, for the values of one node.
fn equality_exception(schema: Schema<'_>) -> Option<Exception> {
    let json = schema.json();
    // When CEL compares two objects, it skips a property whose name contains `__`, which looks like an escape.
    let has_skipped_property = schema.properties().any(|(name, _)| name.contains("__"));
    if has_several_spellings(json) || schema.is_resource() || has_skipped_property {
        return Some(Exception::Opaque);
    }
    if json.get("type").is("number") {
        return Some(Exception::Float);
    }

    let list_type = json.get("x-kubernetes-list-type");
    if list_type.is("set") {
        let has_plain_items = is_compared_as_text(json.get("items"));
        return Some(if has_plain_items {
            Exception::Set
        } else {
            Exception::Opaque
        });
    }
    if list_type.is("map") {
        return Some(Exception::Keyed(schema.item_keys()));
    }

    // CEL also skips a property that is null, or that is unknown and present on only one side.
    let has_nullable_property = schema
        .properties()
        .any(|(_, property)| property.is_nullable());
    if schema.keeps_unknown() || has_nullable_property {
        return Some(Exception::SharedKeysOnly);
    }
    None
}

/// Whether CEL parses the strings of this schema, so that `1h` equals `60m`.
fn has_several_spellings(schema: Json<'_>) -> bool {
    let format = schema.get("format").string();
    matches!(
        &*format,
        "duration" | "date" | "date-time" | "datetime" | "byte"
    )
}

/// Whether two values of this schema are equal exactly if their JSON is.
fn is_compared_as_text(schema: Json<'_>) -> bool {
    let value_type = schema.get("type");
    (value_type.is("string") || value_type.is("integer")) && !has_several_spellings(schema)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    /// The fields that get a constraint in a CRD version with this schema.
    fn constrained_fields(schema: &Value, subresources: &Value) -> Vec<String> {
        let version = json!({"name": "v1", "subresources": subresources, "schema": {"openAPIV3Schema": schema}});
        let rules = TransitionRules::from_spec(parse(json!({"versions": [version]})));
        rules.constraints_of("v1").iter().map(field_of).collect()
    }

    fn field_of(constraint: &Constraint) -> String {
        let mut field = constraint.paths[0].clone();
        let transitions = constraint.transitions.as_ref().unwrap();
        if let Some(key) = transitions.key.as_deref() {
            field.0.push(Segment::Key(key.into()));
        }
        field.to_string()
    }

    fn schema_with_rule(rule: &str) -> Value {
        json!({"x-kubernetes-validations": [{"rule": rule}]})
    }

    #[test]
    fn learns_only_where_the_api_server_has_an_old_value() {
        let fixed = schema_with_rule("self == oldSelf");
        let optional = json!({"x-kubernetes-validations": [{"rule": "self == oldSelf", "optionalOldSelf": true}]});
        let schema = json!({"properties": {
            "atomic": {"items": fixed}, "keyed": {"items": fixed, "x-kubernetes-list-map-keys": ["id"]},
            "map": {"additionalProperties": fixed}, "metadata": fixed, "optional": optional, "status": fixed,
        }});
        assert_eq!(
            constrained_fields(&schema, &json!({"status": {}})),
            ["keyed[*]", "map.*"]
        );
        assert_eq!(
            constrained_fields(&schema, &Value::Null),
            ["keyed[*]", "map.*", "status"]
        );
    }

    #[test]
    fn a_rule_at_the_root_reaches_the_spec_and_not_the_metadata() {
        let mut schema = schema_with_rule(
            "self.spec.a == oldSelf.spec.a && self.metadata.name == oldSelf.metadata.name",
        );
        schema["properties"] =
            json!({"metadata": {"properties": {"name": {}}}, "spec": {"properties": {"a": {}}}});
        assert_eq!(
            constrained_fields(&schema, &Value::Null),
            ["spec", "spec.a"]
        );
    }
}
