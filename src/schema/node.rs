//! Navigates a CRD's structural schema, for the rest of the `schema` module. A [`Schema`] knows which node describes a
//! value, and what the API server does with a value that no node describes.

use std::borrow::Cow;

use crate::object::{Json, Segment};

/// A walk goes no deeper than this, which bounds the stack.
pub const MAX_DEPTH: usize = 64;

/// One node of a structural schema.
#[derive(Clone, Copy, Debug)]
pub struct Schema<'a> {
    json: Json<'a>,
    is_root: bool,
    /// Whether this describes the items of a list that preserves unknown fields. The items inherit that setting.
    in_preserving_list: bool,
}

/// What the API server does with a member of an object.
#[derive(Clone, Copy, Debug)]
pub enum Member<'a> {
    /// This schema describes the member.
    Known(Schema<'a>),
    /// No schema describes the member, and it is stored as it is, with all that it holds.
    Kept,
    /// No schema describes the member, and it is dropped.
    Pruned,
}

/// Whether a walk goes on into the node that it has just visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Enter,
    Skip,
}

impl<'a> Schema<'a> {
    /// The root node, from an `openAPIV3Schema`.
    pub fn root(json: Json<'a>) -> Self {
        Self {
            json,
            is_root: true,
            in_preserving_list: false,
        }
    }

    /// The root node, from an item of a CRD's `spec.versions`.
    pub fn of_version(version: Json<'a>) -> Self {
        Self::root(version.at("schema.openAPIV3Schema"))
    }

    fn inner(json: Json<'a>) -> Self {
        Self {
            json,
            is_root: false,
            in_preserving_list: false,
        }
    }

    /// The node's JSON, in which to read keywords such as `type`, `default` and `format`.
    pub fn json(self) -> Json<'a> {
        self.json
    }

    /// Whether the value is a Kubernetes object, which has an `apiVersion`, a `kind` and `metadata` whatever the schema
    /// says.
    pub fn is_resource(self) -> bool {
        self.is_root || self.json.get("x-kubernetes-embedded-resource").is_true()
    }

    pub fn keeps_unknown(self) -> bool {
        let keyword = self.json.get("x-kubernetes-preserve-unknown-fields");
        self.in_preserving_list || keyword.is_true()
    }

    pub fn is_nullable(self) -> bool {
        self.json.get("nullable").is_true()
    }

    pub fn properties(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.json
            .get("properties")
            .members()
            .map(|(name, json)| (name, Self::inner(json)))
    }

    /// The schema of a map's values. `additionalProperties: true` counts as a schema that describes no members.
    pub fn values(self) -> Option<Self> {
        let values = self.json.get("additionalProperties");
        if values.is_absent() {
            return None;
        }
        Some(Self::inner(values))
    }

    /// The schema of a list's items. If the list has none, this is a schema that describes no members.
    pub fn items(self) -> Self {
        Self {
            in_preserving_list: self.keeps_unknown(),
            ..Self::inner(self.json.get("items"))
        }
    }

    /// The properties that identify the items of a list of type map. Other lists have none.
    pub fn item_keys(self) -> Box<[Box<str>]> {
        self.json
            .get("x-kubernetes-list-map-keys")
            .items()
            .map(|key| key.string().into())
            .collect()
    }

    /// What the API server does with the member `key` of an object that this node describes.
    pub fn member(self, key: &str) -> Member<'a> {
        if self.is_standard_member(key) {
            return Member::Kept;
        }
        let property = self.json.get("properties").get(key);
        if property.is_present() {
            return Member::Known(Self::inner(property));
        }
        self.unnamed_member()
    }

    /// What the API server does with a member that is not among the `properties`.
    pub fn unnamed_member(self) -> Member<'a> {
        match self.values() {
            Some(schema) => Member::Known(schema),
            None if self.keeps_unknown() => Member::Kept,
            None => Member::Pruned,
        }
    }

    fn is_standard_member(self, key: &str) -> bool {
        matches!(key, "apiVersion" | "kind" | "metadata") && self.is_resource()
    }

    /// The nodes right below this one, each with the segment that leads to it. A resource's `apiVersion`, `kind` and
    /// `metadata` are left out.
    pub fn children(self) -> impl Iterator<Item = (Segment, Self)> {
        let mut children = Vec::new();
        for (name, property) in self.properties() {
            if !self.is_standard_member(&name) {
                children.push((Segment::Key(name.into()), property));
            }
        }
        if let Some(values) = self.values() {
            children.push((Segment::AnyKey, values));
        }
        if self.json.get("items").is_object() {
            children.push((Segment::AnyItem(self.item_keys()), self.items()));
        }
        children.into_iter()
    }

    /// Visits this node, which is at `path`, and those below it, parents first and down to [`MAX_DEPTH`].
    pub fn walk(self, path: &mut Vec<Segment>, visit: &mut dyn FnMut(&[Segment], Self) -> Next) {
        let next = visit(path, self);
        if next == Next::Skip || path.len() >= MAX_DEPTH {
            return;
        }
        for (segment, child) in self.children() {
            path.push(segment);
            child.walk(path, visit);
            path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Pattern;
    use crate::testing::parse;

    #[test]
    fn a_walk_meets_properties_values_and_items_and_can_skip() {
        let spec = json!({"properties": {
            "map": {"additionalProperties": {"items": {}}}, "metadata": {}, "skipped": {"title": "x", "items": {}},
        }});
        let schema = Schema::root(parse(json!({"properties": {"metadata": {}, "spec": spec}})));
        let mut seen = Vec::new();
        schema.walk(&mut Vec::new(), &mut |path, node| {
            seen.push(Pattern(path.to_vec()).to_string());
            if node.json().get("title").is_present() {
                Next::Skip
            } else {
                Next::Enter
            }
        });
        assert_eq!(
            seen,
            [
                "",
                "spec",
                "spec.map",
                "spec.map.*",
                "spec.map.*[*]",
                "spec.metadata",
                "spec.skipped"
            ]
        );
    }
}
