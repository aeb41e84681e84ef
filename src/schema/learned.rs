//! Turns the transition rules in a CRD's schemas into rows, and keeps nothing else of it.

use memchr::memmem;

use super::cel;
use crate::model::constraint::{Changed, Constraint};
use crate::object::diff::{Comparison, Dialect, Exception};
use crate::object::{Json, Pattern, Segment};

const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Learned {
    versions: Vec<(String, Vec<Constraint>)>,
}

impl Learned {
    pub fn from_spec(spec: Json<'_>) -> Self {
        let learn = |version: Json<'_>| {
            let mut walk = Walk::default();
            walk.learn(version.at("schema.openAPIV3Schema"));
            walk.rows.shrink_to_fit();
            (!walk.rows.is_empty()).then(|| (version.get("name").string().into_owned(), walk.rows))
        };
        Self { versions: spec.get("versions").items().filter_map(learn).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn rows(&self, version: &str) -> &[Constraint] {
        self.versions.iter().find(|(name, _)| name == version).map_or(&[], |(_, rows)| rows)
    }
}

#[derive(Default)]
struct Walk {
    path: Vec<Segment>,
    rows: Vec<Constraint>,
}

impl Walk {
    fn learn(&mut self, schema: Json<'_>) {
        if self.path.len() >= MAX_DEPTH || memmem::find(schema.text().as_bytes(), b"oldSelf").is_none() {
            return;
        }
        for validation in schema.get("x-kubernetes-validations").items() {
            // With optionalOldSelf, the same text means something else.
            if !validation.get("optionalOldSelf").is_true() {
                let row = cel::recognise(&validation.get("rule").string()).and_then(|found| self.row(schema, found));
                self.rows.extend(row);
            }
        }
        for (segment, child) in children(schema) {
            // The API server pairs old and new items only in lists of type map.
            if !matches!(&segment, Segment::AnyItem(keys) if keys.is_empty()) {
                self.path.push(segment);
                self.learn(child);
                self.path.pop();
            }
        }
    }

    fn row(&self, mut schema: Json<'_>, transition: cel::Transition) -> Option<Constraint> {
        let cel::Transition { field, added, omitted, changed } = transition;
        let mut path = self.path.clone();
        if let Some(field) = field {
            schema = schema.get("properties").get(&field);
            if schema.is_absent() || schema.get("nullable").is_true() {
                return None;
            }
            path.push(Segment::Key(field.into()));
        }
        // The server puts back the live status, and shows a rule little of the metadata.
        if !matches!(path.first()?, Segment::Key(key) if !matches!(&**key, "status" | "metadata")) {
            return None;
        }
        let mut comparison = Comparison { dialect: Dialect::Custom, exceptions: Vec::new() };
        if changed != Changed::Accepted {
            collect_exceptions(schema, &mut path, &mut comparison.exceptions);
        }
        Some(Constraint { paths: vec![Pattern(path)], added, omitted, changed, comparison, ..Constraint::default() })
    }
}

fn children(schema: Json<'_>) -> impl Iterator<Item = (Segment, Json<'_>)> {
    let [properties, values, items] = schema.pick(["properties", "additionalProperties", "items"]);
    let named = properties.members().map(|(name, child)| (Segment::Key(name.into()), child));
    let unnamed = [(Segment::AnyKey, values), (Segment::AnyItem(map_keys(schema)), items)];
    named.chain(unnamed.into_iter().filter(|(_, child)| child.is_object()))
}

fn map_keys(schema: Json<'_>) -> Box<[Box<str>]> {
    schema.get("x-kubernetes-list-map-keys").items().map(|key| key.string().into()).collect()
}

/// Notes where CEL's equality is looser than that of JSON.
fn collect_exceptions(schema: Json<'_>, path: &mut Vec<Segment>, exceptions: &mut Vec<(Pattern, Exception)>) {
    let has_spellings = |schema: Json<'_>| {
        matches!(&*schema.get("format").string(), "duration" | "date" | "date-time" | "datetime" | "byte")
    };
    let [list_type, items, embedded] =
        schema.pick(["x-kubernetes-list-type", "items", "x-kubernetes-embedded-resource"]);
    let plain_items = !has_spellings(items) && ["string", "integer"].iter().any(|kind| items.get("type").is(kind));
    let exception = match &*list_type.string() {
        _ if has_spellings(schema) || embedded.is_true() || path.len() >= MAX_DEPTH => Some(Exception::Opaque),
        "set" if plain_items => Some(Exception::Set),
        "set" => Some(Exception::Opaque),
        "map" => Some(Exception::Keyed(map_keys(schema))),
        _ if schema.get("x-kubernetes-preserve-unknown-fields").is_true() => Some(Exception::Counted),
        _ => None,
    };
    let is_leaf = matches!(exception, Some(Exception::Opaque | Exception::Set));
    exceptions.extend(exception.map(|exception| (Pattern(path.clone()), exception)));
    if !is_leaf {
        for (segment, child) in children(schema) {
            path.push(segment);
            collect_exceptions(child, path, exceptions);
            path.pop();
        }
    }
}
