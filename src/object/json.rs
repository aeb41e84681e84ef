//! Read-only access to JSON text, without building a tree. The rules read every object through this.
//!
//! A review can hold megabytes, of which the rules look at a few fields. So a value is only a slice of the text.

use std::borrow::Cow;
use std::fmt;

use super::scan::{self, Node, UnindexedChildren};
use super::syntax::{Container, SyntaxError};

/// JSON text that is known to be well-formed, with its index.
pub struct Document<'a> {
    text: &'a str,
    nodes: Vec<Node>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Ok(Self {
            nodes: scan::index(text)?,
            text: text.trim(),
        })
    }

    pub fn root(&self) -> Json<'_> {
        Json {
            text: self.text,
            nodes: &self.nodes,
        }
    }
}

/// A value inside a [`Document`], or the absence of one. As in Kubernetes, `null` counts as absent.
///
/// No accessor fails. Asking a string for a key, say, gives an absent value.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    /// The index nodes of the value's descendants. The slice is empty if the value has none, or if they were not
    /// indexed.
    nodes: &'a [Node],
}

impl<'a> Json<'a> {
    pub const ABSENT: Json<'static> = Json::literal("");
    pub const FALSE: Json<'static> = Json::literal("false");
    pub const EMPTY_OBJECT: Json<'static> = Json::literal("{}");
    pub const EMPTY_ARRAY: Json<'static> = Json::literal("[]");

    /// A value with no index. `text` must be well-formed.
    pub(super) const fn literal(text: &'a str) -> Self {
        Self { text, nodes: &[] }
    }

    /// The value as JSON text. The text of a missing value is empty, which distinguishes it from `null`.
    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn is_absent(self) -> bool {
        matches!(self.text, "" | "null")
    }

    pub fn is_present(self) -> bool {
        !self.is_absent()
    }

    pub fn is_object(self) -> bool {
        self.text.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.text.starts_with('[')
    }

    pub fn is_true(self) -> bool {
        self.text == "true"
    }

    /// Whether the value is absent, `""`, `[]` or `{}`.
    pub fn is_blank(self) -> bool {
        match self.text.strip_prefix(['{', '[']) {
            Some(after_bracket) => after_bracket.trim_start().starts_with(['}', ']']),
            None => self.is_absent() || self.text == r#""""#,
        }
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        if !self.text.starts_with('"') {
            return None;
        }
        if self.text.contains('\\') {
            return Some(unescaped(self.text));
        }
        Some(Cow::Borrowed(without_quotes(self.text)))
    }

    /// The string, or `""` for any other value.
    pub fn string(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    /// Whether the value is this string.
    pub fn is(self, string: &str) -> bool {
        self.as_str().is_some_and(|value| value == string)
    }

    pub fn as_integer(self) -> Option<i64> {
        self.text.parse().ok()
    }

    /// The member of an object that has this key.
    pub fn get(self, key: &str) -> Self {
        let mut members = self.children(Container::Object);
        match members.find(|member| member.key() == key) {
            Some(member) => member.value(),
            None => Json::ABSENT,
        }
    }

    /// Follows keys that are joined by dots, as in `spec.claimRef.name`.
    pub fn at(self, keys: &str) -> Self {
        keys.split('.').fold(self, Self::get)
    }

    pub fn item(self, position: usize) -> Self {
        self.items().nth(position).unwrap_or_default()
    }

    /// The keys and values of an object. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.children(Container::Object)
            .map(|member| (member.key(), member.value()))
    }

    /// The items of an array. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(Container::Array).map(|item| item.value())
    }

    /// The children of the value, if it is this sort of container.
    fn children(self, container: Container) -> Children<'a> {
        let first_byte = self.text.bytes().next();
        let source = if first_byte.and_then(Container::opened_by) != Some(container) {
            ChildSource::Index(&[])
        } else if self.nodes.is_empty() {
            ChildSource::Text(UnindexedChildren::of(container, self.text))
        } else {
            ChildSource::Index(self.nodes)
        };
        Children {
            parent_text: self.text,
            source,
        }
    }
}

impl Default for Json<'_> {
    fn default() -> Self {
        Json::ABSENT
    }
}

impl fmt::Debug for Json<'_> {
    /// Shows only the size, since the text may come from a Secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.text.len())
    }
}

/// The members of an object, or the items of an array.
struct Children<'a> {
    parent_text: &'a str,
    source: ChildSource<'a>,
}

enum ChildSource<'a> {
    /// The nodes of the remaining children, each followed by those of its descendants.
    Index(&'a [Node]),
    Text(UnindexedChildren<'a>),
}

impl<'a> Iterator for Children<'a> {
    type Item = Child<'a>;

    fn next(&mut self) -> Option<Child<'a>> {
        let parent_text = self.parent_text;
        match &mut self.source {
            ChildSource::Index(remaining) => {
                let (&node, after_node) = remaining.split_first()?;
                let (descendants, siblings) = after_node.split_at(node.descendants());
                *remaining = siblings;
                Some(Child {
                    parent_text,
                    node,
                    descendants,
                })
            }
            ChildSource::Text(unindexed) => Some(Child {
                parent_text,
                node: unindexed.next()?,
                descendants: &[],
            }),
        }
    }
}

struct Child<'a> {
    parent_text: &'a str,
    node: Node,
    descendants: &'a [Node],
}

impl<'a> Child<'a> {
    /// The child's key. Call this only for a member of an object, since an array item has no key.
    fn key(&self) -> Cow<'a, str> {
        let quoted = self.node.key.within(self.parent_text);
        if self.node.key_has_escape {
            unescaped(quoted)
        } else {
            Cow::Borrowed(without_quotes(quoted))
        }
    }

    fn value(&self) -> Json<'a> {
        Json {
            text: self.node.value.within(self.parent_text),
            nodes: self.descendants,
        }
    }
}

fn without_quotes(quoted: &str) -> &str {
    &quoted[1..quoted.len() - 1]
}

fn unescaped(quoted: &str) -> Cow<'_, str> {
    match serde_json::from_str(quoted) {
        Ok(string) => Cow::Owned(string),
        // A lone surrogate is valid in JSON and not in a Rust string, so a string that has one stays escaped.
        Err(_) => Cow::Borrowed(without_quotes(quoted)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{any_json, parse, seeded};

    /// Builds a tree out of what the accessors give.
    fn rebuild(json: Json) -> Value {
        if json.is_object() {
            let members = json.members();
            return members.map(|(key, value)| (key, rebuild(value))).collect();
        }
        if json.is_array() {
            return json.items().map(rebuild).collect();
        }
        match json.as_str() {
            Some(string) => Value::from(string),
            None => serde_json::from_str(json.text()).unwrap(),
        }
    }

    #[test]
    fn accessors_are_total() {
        let root = parse(r#" {"a\u002eb": {"c": [ ]}, "n": null, "s": "\ud800"} "#);
        assert_eq!(root.get("a.b").get("c").text(), "[ ]");
        assert!(root.get("a.b").get("c").is_blank());
        assert!(root.get("n").is_absent());
        assert!(root.get("s").get("x").item(3).is_absent());
        assert_eq!(root.get("s").string(), r"\ud800");
    }

    #[test]
    fn a_container_that_is_too_full_for_the_index_reads_the_same() {
        let value = json!({"a": [[[{"full": vec![[1, 2]; 3_000], "next": {"k": "v"}}]]], "b": 1});
        assert_eq!(rebuild(parse(format!("{value:#}"))), value);
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn reads_what_serde_json_wrote(value in any_json()) {
            let compact = value.to_string();
            let indented = format!("{value:#}");
            // A long text is indexed less deeply.
            let long = value.to_string() + &" ".repeat(9_000);
            for text in [compact, indented, long] {
                let document = Document::parse(&text).unwrap();
                prop_assert_eq!(&rebuild(document.root()), &value);
            }
        }
    }
}
