//! Read-only access to JSON text, without building a tree.

use std::borrow::Cow;
use std::fmt;

use super::scan::{self, Span, SyntaxError};

/// JSON text that is known to be well-formed.
pub struct Document<'a> {
    text: &'a str,
    spans: Vec<Span>,
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        let spans = scan::index(text.as_bytes())?;
        Ok(Self { text, spans })
    }

    pub fn root(&self) -> Json<'_> {
        let offset = scan::skip_space(self.text.as_bytes(), 0);
        Json { text: self.text[offset..].trim_end(), offset, spans: &self.spans }
    }
}

/// A value inside a [`Document`], or the absence of one. As in Kubernetes, `null` counts as absent.
///
/// Every accessor is total: asking a string for a key, say, gives an absent value.
#[derive(Clone, Copy, Default)]
pub struct Json<'a> {
    text: &'a str,
    offset: usize,
    /// The document's spans, from the first that may lie inside this value.
    spans: &'a [Span],
}

impl<'a> Json<'a> {
    pub const ABSENT: Json<'static> = Json::literal("");
    pub const FALSE: Json<'static> = Json::literal("false");
    pub const EMPTY_OBJECT: Json<'static> = Json::literal("{}");
    pub const EMPTY_ARRAY: Json<'static> = Json::literal("[]");

    const fn literal(text: &'a str) -> Self {
        Self { text, offset: 0, spans: &[] }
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
            Some(b'{' | b'[') => scan::skip_space(bytes, 1) == bytes.len() - 1,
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
        self.members().find(|(name, _)| name == key).map_or(Json::ABSENT, |(_, value)| value)
    }

    /// Several keys in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut values = [Json::ABSENT; N];
        for (name, value) in self.members() {
            if let Some(slot) = keys.iter().position(|key| *key == name) {
                values[slot] = value;
            }
        }
        values
    }

    /// Follows keys that are joined by dots.
    pub fn at(self, keys: &str) -> Self {
        keys.split('.').fold(self, Self::get)
    }

    pub fn item(self, index: usize) -> Self {
        self.items().nth(index).unwrap_or_default()
    }

    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut children = Children::of(self, '{');
        std::iter::from_fn(move || Some((children.key()?, children.value()?)))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut children = Children::of(self, '[');
        std::iter::from_fn(move || children.value())
    }
}

impl fmt::Debug for Json<'_> {
    /// Gives the size alone, since the text may be a Secret's.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.text.len())
    }
}

#[inline]
fn unquote(quoted: &str) -> Cow<'_, str> {
    let inner = &quoted[1..quoted.len() - 1];
    if inner.as_bytes().contains(&b'\\') { unescape(quoted, inner) } else { Cow::Borrowed(inner) }
}

/// A lone surrogate is valid JSON and no Rust string. It stays escaped.
#[cold]
fn unescape<'a>(quoted: &str, inner: &'a str) -> Cow<'a, str> {
    serde_json::from_str(quoted).map_or(Cow::Borrowed(inner), Cow::Owned)
}

struct Children<'a> {
    parent: Json<'a>,
    /// The bracket, colon or comma that comes before the next child.
    at: usize,
}

impl<'a> Children<'a> {
    fn of(parent: Json<'a>, opener: char) -> Self {
        Self { parent, at: if parent.text.starts_with(opener) { 0 } else { parent.text.len() } }
    }

    #[inline]
    fn start(&self) -> Option<usize> {
        let bytes = self.parent.text.as_bytes();
        Some(scan::skip_space(bytes, self.at + 1)).filter(|start| start + 1 < bytes.len())
    }

    #[inline]
    fn take(&mut self, start: usize, end: usize) -> Option<&'a str> {
        self.at = scan::skip_space(self.parent.text.as_bytes(), end);
        self.parent.text.get(start..end)
    }

    #[inline]
    fn key(&mut self) -> Option<Cow<'a, str>> {
        let start = self.start()?;
        self.take(start, scan::string_end(self.parent.text.as_bytes(), start)).map(unquote)
    }

    #[inline]
    fn value(&mut self) -> Option<Json<'a>> {
        let start = self.start()?;
        let offset = self.parent.offset + start;
        let mut spans = self.parent.spans;
        if spans.first().is_some_and(|span| (span.start as usize) < offset) {
            spans = &spans[spans.partition_point(|span| (span.start as usize) < offset)..];
        }
        let end = match spans.split_first() {
            Some((span, inner)) if span.start as usize == offset => {
                spans = inner;
                span.end as usize - self.parent.offset
            }
            _ => scan::value_end(self.parent.text.as_bytes(), start),
        };
        self.parent.spans = spans;
        Some(Json { text: self.take(start, end)?, offset, spans })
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
            json.members().map(|(key, value)| (key.into_owned(), rebuild(value))).collect()
        } else if json.is_array() {
            json.items().map(rebuild).collect()
        } else {
            json.as_str().map_or_else(|| serde_json::from_str(json.text()).unwrap(), |s| s.into_owned().into())
        }
    }

    #[test]
    fn accessors_are_total() {
        let root = testing::parse(r#" {"a\u002eb": {"c": [ ]}, "n": null, "s": "\ud800"} "#);
        assert!(root.get("a.b").get("c").is_blank());
        assert!(root.get("n").is_absent());
        assert!(root.get("s").get("x").item(3).is_absent());
        assert_eq!(root.get("s").string(), r"\ud800");
    }

    proptest! {
        #![proptest_config(testing::seeded(500))]

        #[test]
        fn reads_what_serde_json_wrote(value in testing::any_json()) {
            for text in [value.to_string(), format!("{value:#}")] {
                prop_assert_eq!(&rebuild(Document::parse(&text).unwrap().root()), &value);
            }
        }
    }
}
