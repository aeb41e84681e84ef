//! The one way through a CRD's structural schema. It knows which part describes a value, and what the API server
//! does with a value that no part describes.

use std::borrow::Cow;

use crate::object::{Json, Segment};

/// A walk goes no deeper than this, which bounds the stack.
pub const MAX_DEPTH: usize = 64;

/// One node of a structural schema.
#[derive(Clone, Copy, Debug)]
pub struct Schema<'a> {
    json: Json<'a>,
    is_root: bool,
    /// A list that preserves unknown fields does so for its items.
    in_preserving_list: bool,
}

/// What the API server does with a member of an object.
#[derive(Clone, Copy, Debug)]
pub enum Member<'a> {
    Known(Schema<'a>),
    /// Stored as it is, with all that it holds.
    Kept,
    Pruned,
}

/// Whether a walk goes on into the node that it has just visited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Enter,
    Skip,
}

impl<'a> Schema<'a> {
    /// From an `openAPIV3Schema`.
    pub fn root(json: Json<'a>) -> Self {
        Self {
            json,
            is_root: true,
            in_preserving_list: false,
        }
    }

    /// From an item of a CRD's `spec.versions`.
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

    /// For keywords such as `type`, `default` and `format`.
    pub fn json(self) -> Json<'a> {
        self.json
    }

    /// Whether the value has an `apiVersion`, a `kind` and `metadata`, whatever the schema says.
    pub fn is_resource(self) -> bool {
        self.is_root || self.json.get("x-kubernetes-embedded-resource").is_true()
    }

    pub fn keeps_unknown(self) -> bool {
        self.in_preserving_list
            || self
                .json
                .get("x-kubernetes-preserve-unknown-fields")
                .is_true()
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

    /// The schema of a map's values. `additionalProperties: true` is one that knows no members.
    pub fn values(self) -> Option<Self> {
        Some(self.json.get("additionalProperties"))
            .filter(|json| json.is_present())
            .map(Self::inner)
    }

    /// The schema of a list's items. Where there is none, it is one that knows no members.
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

    pub fn member(self, key: &str) -> Member<'a> {
        if self.is_standard_member(key) {
            return Member::Kept;
        }
        let property = Some(self.json.get("properties").get(key)).filter(|json| json.is_present());
        match property.map(Self::inner).or_else(|| self.values()) {
            Some(schema) => Member::Known(schema),
            None if self.keeps_unknown() => Member::Kept,
            None => Member::Pruned,
        }
    }

    fn is_standard_member(self, key: &str) -> bool {
        matches!(key, "apiVersion" | "kind" | "metadata") && self.is_resource()
    }

    /// The nodes right below this one, apart from a resource's `apiVersion`, `kind` and `metadata`.
    pub fn children(self) -> impl Iterator<Item = (Segment, Self)> {
        let named = self
            .properties()
            .filter(move |(name, _)| !self.is_standard_member(name));
        let items = self
            .json
            .get("items")
            .is_object()
            .then(|| (Segment::AnyItem(self.item_keys()), self.items()));
        named
            .map(|(name, child)| (Segment::Key(name.into()), child))
            .chain(self.values().map(|values| (Segment::AnyKey, values)))
            .chain(items)
    }

    /// Visits this node, which is at `path`, and those below it, parents first and down to [`MAX_DEPTH`].
    pub fn walk(self, path: &mut Vec<Segment>, visit: &mut dyn FnMut(&[Segment], Self) -> Next) {
        if visit(path, self) == Next::Enter && path.len() < MAX_DEPTH {
            for (segment, child) in self.children() {
                path.push(segment);
                child.walk(path, visit);
                path.pop();
            }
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
