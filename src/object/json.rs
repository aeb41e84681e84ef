//! Read-only access to JSON text, without building a tree.

use std::borrow::Cow;
use std::fmt;

use super::scan::{self, Node, SyntaxError};

/// JSON text that is known to be well-formed.
pub struct Document<'a> {
    text: &'a str,
    nodes: Vec<Node>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Ok(Self {
            nodes: scan::index(text.as_bytes())?,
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
/// Every accessor is total: asking a string for a key, say, gives an absent value.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    /// The index of what it holds. Empty if it was left out of the index.
    nodes: &'a [Node],
}

impl<'a> Json<'a> {
    /// Its empty text points at real memory. That of `""` does not, which makes `memcmp` slow on some processors.
    pub const ABSENT: Json<'static> = Json::literal("null".split_at(0).0);
    pub const FALSE: Json<'static> = Json::literal("false");
    pub const EMPTY_OBJECT: Json<'static> = Json::literal("{}");
    pub const EMPTY_ARRAY: Json<'static> = Json::literal("[]");

    /// `text` must be well-formed.
    pub(super) const fn literal(text: &'a str) -> Self {
        Self { text, nodes: &[] }
    }

    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn is_absent(self) -> bool {
        matches!(self.text.as_bytes().first(), None | Some(b'n'))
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
        let bytes = self.text.as_bytes();
        match bytes.first() {
            Some(b'{' | b'[') => scan::token(bytes, 1).at == bytes.len() - 1,
            Some(b'"') => bytes.len() == 2,
            _ => self.is_absent(),
        }
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.text.starts_with('"').then(|| unquote(self.text))
    }

    /// The string, or `""` for any other value.
    pub fn string(self) -> Cow<'a, str> {
        self.as_str().unwrap_or_default()
    }

    pub fn is(self, string: &str) -> bool {
        self.as_str().is_some_and(|value| value == string)
    }

    pub fn as_integer(self) -> Option<i64> {
        self.text.parse().ok()
    }

    pub fn get(self, key: &str) -> Self {
        if self.nodes.is_empty() || !self.is_object() {
            return self.get_by_reading(key);
        }
        let mut nodes = self.nodes;
        while let Some((node, rest)) = nodes.split_first() {
            if node.key_has_escape {
                return self.get_by_reading(key);
            }
            let own;
            (own, nodes) = rest.split_at(node.descendants as usize);
            if node.has_plain_key(self.text, key) {
                return node.value(self.text, own);
            }
        }
        Json::ABSENT
    }

    #[inline(never)]
    fn get_by_reading(self, key: &str) -> Self {
        self.children(b'{')
            .find(|child| child.key() == key)
            .map_or(Json::ABSENT, Child::value)
    }

    /// Several keys in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut values = [Json::ABSENT; N];
        for child in self.children(b'{') {
            let name = child.key();
            if let Some(slot) = keys
                .iter()
                .position(|key| same_key(key.as_bytes(), name.as_bytes()))
            {
                values[slot] = child.value();
            }
        }
        values
    }

    /// Follows keys that are joined by dots.
    pub fn at(self, keys: &str) -> Self {
        keys.split(['.']).fold(self, Self::get)
    }

    pub fn item(self, index: usize) -> Self {
        self.items().nth(index).unwrap_or_default()
    }

    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.children(b'{')
            .map(|child| (child.key(), child.value()))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        self.children(b'[').map(Child::value)
    }

    #[inline]
    fn children(self, opener: u8) -> impl Iterator<Item = Child<'a>> {
        let Self {
            text: parent,
            nodes: mut indexed,
        } = if self.text.as_bytes().first() == Some(&opener) {
            self
        } else {
            Json::ABSENT
        };
        let mut read_up_to = (indexed.is_empty() && !parent.is_empty()).then_some(0);
        std::iter::from_fn(move || {
            let Some((&node, rest)) = indexed.split_first() else {
                let node = scan::next_child(parent.as_bytes(), read_up_to?)?;
                read_up_to = Some(node.value[1] as usize);
                return Some(Child {
                    parent,
                    node,
                    nodes: &[],
                });
            };
            let nodes;
            (nodes, indexed) = rest.split_at(node.descendants as usize);
            Some(Child {
                parent,
                node,
                nodes,
            })
        })
    }
}

impl Default for Json<'_> {
    fn default() -> Self {
        Json::ABSENT
    }
}

impl fmt::Debug for Json<'_> {
    /// Gives the size alone, since the text may be a Secret's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.text.len())
    }
}

/// Keys are short, so a call to `memcmp` would cost more than comparing them word by word.
#[inline]
pub(super) fn same_key(a: &[u8], b: &[u8]) -> bool {
    fn by_words<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.last_chunk::<N>() == b.last_chunk()
            && a.as_chunks::<N>()
                .0
                .iter()
                .zip(b.as_chunks().0)
                .all(|(a, b)| a == b)
    }
    match a.len() {
        length if length != b.len() => false,
        0..4 => by_words::<1>(a, b),
        4..8 => by_words::<4>(a, b),
        _ => by_words::<8>(a, b),
    }
}

#[inline]
fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = &quoted[1..quoted.len() - 1];
    if scan::plain_run_end(quoted.as_bytes(), 1) <= inner.len() {
        unescape(quoted, inner)
    } else {
        Cow::Borrowed(inner)
    }
}

/// A lone surrogate is valid JSON and no Rust string. It stays escaped.
#[cold]
fn unescape<'a>(quoted: &str, inner: &'a str) -> Cow<'a, str> {
    serde_json::from_str(quoted).map_or(Cow::Borrowed(inner), Cow::Owned)
}

#[derive(Clone, Copy)]
struct Child<'a> {
    parent: &'a str,
    node: Node,
    nodes: &'a [Node],
}

impl<'a> Child<'a> {
    #[inline]
    fn key(&self) -> Cow<'a, str> {
        self.node.key(self.parent)
    }

    #[inline]
    fn value(self) -> Json<'a> {
        self.node.value(self.parent, self.nodes)
    }
}

#[expect(
    clippy::inline_always,
    reason = "these are the inner loop of every lookup"
)]
impl Node {
    #[inline(always)]
    fn has_plain_key(&self, parent: &str, key: &str) -> bool {
        let [start, end] = self.key.map(|at| at as usize);
        end - start == key.len() + 2
            && same_key(&parent.as_bytes()[start + 1..][..key.len()], key.as_bytes())
    }

    #[inline(always)]
    fn key<'a>(&self, parent: &'a str) -> Cow<'a, str> {
        let [start, end] = self.key.map(|at| at as usize);
        let inner = &parent[start + 1..end - 1];
        if self.key_has_escape {
            unescape(&parent[start..end], inner)
        } else {
            Cow::Borrowed(inner)
        }
    }

    #[inline(always)]
    fn value<'a>(&self, parent: &'a str, nodes: &'a [Self]) -> Json<'a> {
        let [start, end] = self.value.map(|at| at as usize);
        Json {
            text: &parent[start..end],
            nodes,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::testing;

    fn rebuild(json: Json) -> Value {
        if json.is_object() {
            json.members()
                .map(|(key, value)| (key.into_owned(), rebuild(value)))
                .collect()
        } else if json.is_array() {
            json.items().map(rebuild).collect()
        } else {
            json.as_str().map_or_else(
                || serde_json::from_str(json.text()).unwrap(),
                |s| s.into_owned().into(),
            )
        }
    }

    #[test]
    fn keys_that_differ_in_any_one_byte_are_told_apart() {
        for key in (0..40).map(|length| vec![b'a'; length]) {
            assert!(same_key(&key, &key) && !same_key(&key, &[b'a'; 40]));
            for at in 0..key.len() {
                assert!(!same_key(
                    &key,
                    &[&key[..at], b"b", &key[at + 1..]].concat()
                ));
            }
        }
    }

    #[test]
    fn accessors_are_total() {
        let root = testing::parse(r#" {"a\u002eb": {"c": [ ]}, "n": null, "s": "\ud800"} "#);
        assert_eq!(root.get("a.b").get("c").text(), "[ ]");
        assert!(root.get("a.b").get("c").is_blank());
        assert!(root.get("n").is_absent());
        assert!(root.get("s").get("x").item(3).is_absent());
        assert_eq!(root.get("s").string(), r"\ud800");
    }

    #[test]
    fn a_container_that_is_too_full_for_the_index_reads_the_same() {
        let value = serde_json::json!({"a": [[[{"full": vec![[1, 2]; 3_000], "next": {"k": "v"}}]]], "b": 1});
        assert_eq!(rebuild(testing::parse(format!("{value:#}"))), value);
    }

    proptest! {
        #![proptest_config(testing::seeded(500))]

        #[test]
        fn reads_what_serde_json_wrote(value in testing::any_json()) {
            // A long text is indexed less deeply.
            for text in [value.to_string(), format!("{value:#}"), value.to_string() + &" ".repeat(9_000)] {
                prop_assert_eq!(&rebuild(Document::parse(&text).unwrap().root()), &value);
            }
        }
    }
}
