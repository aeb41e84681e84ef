//! Paths with wildcards, such as `spec.containers[*].image` or `metadata.labels["app.kubernetes.io/name"]`.
//!
//! The table of immutable fields, the rules learned from CRDs and the user's frozen fields are written in these.

use std::fmt;
use std::str::FromStr;

use super::path::write_key;
use super::text::printable;
use super::{Json, Path, PathStep};

/// The most segments that a pattern may have. Patterns are matched recursively, so this bounds the stack.
const MAX_SEGMENTS: usize = 64;

/// One part of a pattern, which matches one step of a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(String),
    AnyKey,
    Index(usize),
    /// Any item of a list. Live and sent items are paired by these keys. With no keys they are paired by `name`, or
    /// else by position.
    AnyItem(Box<[Box<str>]>),
}

impl Segment {
    fn matches(&self, step: &PathStep) -> bool {
        match (self, step) {
            (Self::Key(wanted), PathStep::Key(key)) => wanted == key,
            (Self::Index(index), PathStep::Item { live, .. }) => index == live,
            (Self::AnyKey, PathStep::Key(_)) | (Self::AnyItem(_), PathStep::Item { .. }) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern(pub Vec<Segment>);

impl Pattern {
    pub fn matches(&self, path: &Path) -> bool {
        self.0.len() == path.depth() && self.starts_like(path)
    }

    /// Whether the pattern matches all of `path` and continues into `value`, the value at that path. If the next
    /// segment is a key, `value` must have that key or be empty.
    pub fn reaches_into(&self, path: &Path, value: Json<'_>) -> bool {
        let goes_on = match self.0.get(path.depth()) {
            Some(Segment::Key(key)) => value.is_blank() || value.get(key).is_present(),
            Some(_) => true,
            None => false,
        };
        goes_on && self.starts_like(path)
    }

    /// Whether the pattern and the path match up to the length of the shorter one.
    fn starts_like(&self, path: &Path) -> bool {
        let mut side_by_side = self.0.iter().zip(path.steps());
        side_by_side.all(|(segment, step)| segment.matches(step))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) => write_key(f, key, depth)?,
                Segment::AnyKey => f.write_str(".*")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::AnyItem(_) => f.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{problem} in the path `{text}`; write paths like spec.containers[*].image or metadata.labels[\"a.io/b\"]"
)]
pub struct PatternError {
    problem: Problem,
    text: String,
}

/// What is wrong with the text of a pattern, as in "an empty key".
type Problem = &'static str;

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let parser = Parser { rest: text };
        parser.pattern().map_err(|problem| PatternError {
            problem,
            text: printable(text, 200).into_owned(),
        })
    }
}

struct Parser<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn pattern(mut self) -> Result<Pattern, Problem> {
        let mut segments = Vec::new();
        while segments.is_empty() || !self.rest.is_empty() {
            let segment = if self.skip("[") {
                self.segment_in_brackets()?
            } else if self.skip(".") || segments.is_empty() {
                self.bare_segment()?
            } else {
                return Err("a missing dot");
            };
            segments.push(segment);
        }
        if segments.len() > MAX_SEGMENTS {
            return Err("more than 64 steps");
        }
        if !matches!(segments[0], Segment::Key(_)) {
            return Err("no key at the start");
        }
        Ok(Pattern(segments))
    }

    /// Reads a key or a `*`, up to the next dot or bracket.
    fn bare_segment(&mut self) -> Result<Segment, Problem> {
        let end = self.rest.find(['.', '[']).unwrap_or(self.rest.len());
        let (key, rest) = self.rest.split_at(end);
        self.rest = rest;
        match key {
            "" => Err("an empty key"),
            "*" => Ok(Segment::AnyKey),
            _ if key.contains([']', '"', '\'', '*', '/', '\\', ' ']) => {
                Err("a key that needs brackets and quotes")
            }
            _ => Ok(Segment::Key(key.to_owned())),
        }
    }

    /// Reads what follows an opening bracket: a quoted key, an index or a `*`, and then the closing bracket.
    fn segment_in_brackets(&mut self) -> Result<Segment, Problem> {
        for quote in ["\"", "'"] {
            if self.skip(quote) {
                let end = format!("{quote}]");
                let key = self.read_until(&end).ok_or("an unclosed quote")?;
                return Ok(Segment::Key(key.to_owned()));
            }
        }
        let index = self.read_until("]").ok_or("an unclosed bracket")?;
        if index == "*" {
            return Ok(Segment::AnyItem(Box::default()));
        }
        let index = index.parse().map_err(|_| "an index that is no number")?;
        Ok(Segment::Index(index))
    }

    /// Moves past `prefix` if it comes next, and returns whether it did.
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Moves past the next `end`, and returns the text before it.
    fn read_until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_it_prints() {
        for text in [
            "spec",
            "spec.containers[*].ports[0]",
            r#"metadata.labels["a.io/b"]"#,
            "data.*",
        ] {
            assert_eq!(text.parse::<Pattern>().unwrap().to_string(), text);
        }
        assert_eq!(
            ".a['b.c']".parse::<Pattern>().unwrap().to_string(),
            r#"a["b.c"]"#
        );
    }

    #[test]
    fn names_the_fault() {
        for (text, problem) in [
            ("", "an empty key"),
            ("a..b", "an empty key"),
            ("a[", "an unclosed bracket"),
            ("a[\"b]", "an unclosed quote"),
            ("a[x]", "an index that is no number"),
            ("a[0]b", "a missing dot"),
            ("[0]", "no key at the start"),
            (
                "metadata.labels.a.io/b",
                "a key that needs brackets and quotes",
            ),
        ] {
            assert_eq!(
                text.parse::<Pattern>().unwrap_err().problem,
                problem,
                "{text}"
            );
        }
    }
}
