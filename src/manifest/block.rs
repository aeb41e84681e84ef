//! A quick reader for the YAML that most manifests keep to: blocks, one-line scalars and literal text, in ASCII.
//!
//! The general parser takes most of a plain check's time. This gives the same nodes, or leaves the whole file to it, as
//! it does for every error.

use std::sync::Arc;

use serde_json::Value;

use super::node::{Entry, Mapping, Node};
use super::scalar;

const MAX_DEPTH: usize = 64;
const MAX_KEY_BYTES: usize = 512;

/// A node, and the offset at which it ends.
type Ended = (Node, usize);

pub fn parse(text: &str) -> Option<Vec<Arc<Node>>> {
    // With no early exit, this compiles to vector instructions.
    if !text.bytes().fold(true, |plain, byte| plain & matches!(byte, b'\n' | b' '..=b'~')) {
        return None;
    }
    let (mut reader, mut documents) = (Reader { text, start: 0, at: 0, end: 0 }, Vec::new());
    reader.go_to(0);
    while !reader.is_done() {
        if reader.is_separator() {
            reader.next_line();
        } else if !documents.is_empty() {
            return None;
        }
        documents.push(reader.mapping(0)?.0.into());
    }
    Some(documents)
}

/// Stands at something that is no comment, in the line from `start` to `end`.
struct Reader<'a> {
    text: &'a str,
    start: usize,
    at: usize,
    end: usize,
}

impl<'a> Reader<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..self.end]
    }

    fn is_done(&self) -> bool {
        self.at == self.text.len()
    }

    fn is_separator(&self) -> bool {
        &self.text[self.start..self.end] == "---"
    }

    /// None at the end of a document.
    fn column(&self) -> Option<usize> {
        (!self.is_done() && !self.is_separator()).then_some(self.at - self.start)
    }

    fn skip(&mut self, bytes: usize) {
        self.at += bytes;
        self.at += self.rest().bytes().take_while(|byte| *byte == b' ').count();
    }

    fn enter_line(&mut self, start: usize) {
        self.start = start.min(self.text.len());
        self.end =
            memchr::memchr(b'\n', &self.text.as_bytes()[self.start..]).map_or(self.text.len(), |at| self.start + at);
        self.at = self.start;
        self.skip(0);
    }

    fn go_to(&mut self, start: usize) {
        self.enter_line(start);
        while !self.is_done() && is_blank(self.rest()) {
            self.enter_line(self.end + 1);
        }
    }

    fn next_line(&mut self) {
        self.go_to(self.end + 1);
    }

    fn key(&self) -> Option<&'a str> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'/');
        let (key, rest) = self.rest().split_at(self.rest().bytes().take_while(is_plain).count());
        let is_key = key.as_bytes().first()?.is_ascii_alphanumeric() && key.len() < MAX_KEY_BYTES;
        (is_key && matches!(rest.as_bytes(), [b':'] | [b':', b' ', ..])).then_some(key)
    }

    fn is_item(&self) -> bool {
        self.rest().starts_with("- ")
    }

    fn mapping(&mut self, depth: usize) -> Option<Ended> {
        let (column, mut entries) = (self.column().filter(|_| depth < MAX_DEPTH)?, Vec::new());
        loop {
            let (start, key) = (self.at, self.key()?);
            self.skip(key.len() + 1);
            let (value, end) = if is_blank(self.rest()) { self.nested(column, depth + 1) } else { self.leaf(column) }?;
            let key = match scalar::resolve(key) {
                Value::String(key) => key,
                other => other.to_string(),
            };
            entries.push(Entry { key, is_merge: false, value: value.into(), span: start..end });
            if self.column() != Some(column) {
                return (self.column() < Some(column))
                    .then_some((Node::Mapping(Mapping { entries, is_flow: false }), end));
            }
        }
    }

    /// The block below a key. A list may be written at its key's own indentation.
    fn nested(&mut self, parent: usize, depth: usize) -> Option<Ended> {
        self.next_line();
        match self.column()? {
            column if column >= parent && self.is_item() => self.sequence(column, depth),
            column if column > parent => self.mapping(depth),
            _ => None,
        }
    }

    fn sequence(&mut self, column: usize, depth: usize) -> Option<Ended> {
        let mut items = Vec::new();
        loop {
            self.skip(1);
            let (item, end) = if self.key().is_some() { self.mapping(depth + 1) } else { self.leaf(column) }?;
            items.push(item.into());
            if self.column() != Some(column) || !self.is_item() {
                return (self.column() <= Some(column)).then_some((Node::Sequence(items), end));
            }
        }
    }

    fn leaf(&mut self, parent: usize) -> Option<Ended> {
        let rest = self.rest();
        let (node, length) = match rest.as_bytes() {
            [b'|'] | [b'|', b'-'] => return self.literal(parent, rest == "|"),
            [b'{', b'}', ..] => (Node::Mapping(Mapping { entries: Vec::new(), is_flow: true }), 2),
            [b'[', b']', ..] => (Node::Sequence(Vec::new()), 2),
            [quote @ (b'"' | b'\''), inside @ ..] => {
                let quoted = &rest[1..=memchr::memchr(*quote, inside)?];
                (
                    Node::Scalar(Some(quoted).filter(|text| *quote == b'\'' || !text.contains('\\'))?.into()),
                    quoted.len() + 2,
                )
            }
            _ => plain(rest).map(|text| (Node::Scalar(scalar::resolve(text)), text.len()))?,
        };
        let (end, after) = (self.at + length, &rest[length..]);
        self.next_line();
        (!after.starts_with('#') && is_blank(after.trim_start())).then_some((node, end))
    }

    fn literal(&mut self, parent: usize, keeps_line_end: bool) -> Option<Ended> {
        self.enter_line(self.end + 1);
        let indent = Some(self.at - self.start).filter(|indent| *indent > parent && self.at < self.end)?;
        let (mut text, mut end) = (String::new(), 0);
        while !self.is_done() && (self.start == self.end || self.at - self.start >= indent) {
            if self.start < self.end {
                // The rules for a line of spaces, and for a last line with no end, are left to the general parser.
                (self.at < self.end && self.end < self.text.len()).then_some(())?;
                text.push_str(&self.text[self.start + indent..self.end]);
                end = self.at + self.rest().trim_end().len();
            }
            text.push('\n');
            self.enter_line(self.end + 1);
        }
        (self.start == self.end || (self.at < self.end && self.at - self.start <= parent)).then_some(())?;
        self.go_to(self.start);
        text.truncate(text.trim_end_matches('\n').len() + usize::from(keeps_line_end));
        Some((Node::Scalar(text.into()), end))
    }
}

fn is_blank(rest: &str) -> bool {
    matches!(rest.as_bytes(), [] | [b'#', ..])
}

/// An unquoted scalar, without the comment after it.
fn plain(rest: &str) -> Option<&str> {
    let bytes = rest.as_bytes();
    let starts_well = match bytes {
        [b'-', second, ..] => *second != b' ',
        _ => bytes.first().is_some_and(|first| first.is_ascii_alphanumeric() || b"/.$_(".contains(first)),
    };
    for at in memchr::memchr2_iter(b':', b'#', Some(bytes).filter(|_| starts_well)?) {
        match bytes[at] {
            b'#' if bytes[at - 1] == b' ' => return Some(rest[..at].trim_end()),
            b':' if bytes.get(at + 1).is_none_or(|next| *next == b' ') => return None,
            _ => {}
        }
    }
    Some(rest.trim_end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::super::yaml;

    const MANIFEST: &str = "# about\n---\nkind: A # why\non: 0644\nspec:\n  none: {}\n  items:\n  - name: 'a'\n    args:\n      \
        - --flag=a:b#c\n      - \"1\"\n\n  - b\n  text: |\n    # one\n\n      two\n  short: |-\n    a\n---\nb: []";

    /// Whether the quick reader took the text.
    fn agrees(text: &str) -> bool {
        let Some(quick) = super::parse(text) else { return false };
        assert_eq!(format!("{:?}", Ok::<_, ()>(quick)), format!("{:?}", yaml::parse(text)), "{text:?}");
        true
    }

    #[test]
    fn takes_the_usual_forms_and_leaves_the_rest() {
        assert!(agrees(MANIFEST));
        for text in
            ["a: &b c", "a: b\n c", "a: b: c", "a:", "a: 'b''c'", "a: \"\\n\"", "a: >\n b\n", "---\n---\n", "a: [b]"]
        {
            assert!(!agrees(text), "{text}");
        }
    }

    #[test]
    fn corpus() {
        let Ok(root) = std::env::var("CORPUS") else { return };
        let (mut all, mut taken) = (0, 0);
        for entry in ignore::Walk::new(root).flatten().filter(|it| it.path().extension().is_some_and(|it| it == "yaml"))
        {
            let Ok(text) = std::fs::read_to_string(entry.path()) else { continue };
            all += 1;
            taken += usize::from(agrees(&text));
        }
        println!("taken {taken} of {all}");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4_000))]
        #[test]
        fn agrees_with_the_general_parser_after_any_edit(
            edits in prop::collection::vec((0..MANIFEST.len(), 0..4_usize, select(&[
                "", " ", "  ", "\n", "\n  ", "\n\n", "-", "- ", ":", ": ", "#", " #", "'", "\"", "|", "a", "a: b", "---", "...", "{", "]", ",",
            ][..])), 1..4),
        ) {
            let mut text = MANIFEST.to_owned();
            for (at, removed, inserted) in edits {
                text.replace_range(at.min(text.len())..(at + removed).min(text.len()), inserted);
            }
            agrees(&text);
        }
    }
}
