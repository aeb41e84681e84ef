//! Paths with wildcards, such as `spec.containers[*].image` or `metadata.labels["app.kubernetes.io/name"]`.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::str::FromStr;

use compact_str::CompactString;

use super::path::push_key;
use super::{Json, Path, Step};

const MAX_SEGMENTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Key(CompactString),
    AnyKey,
    Index(usize),
    /// Items are paired by these keys. With no keys they are paired by `name`, or else by position.
    AnyItem(Box<[Box<str>]>),
}

impl Segment {
    fn matches(&self, step: &Step) -> bool {
        match (self, step) {
            (Self::Key(wanted), Step::Key(key)) => wanted == key,
            (Self::Index(index), Step::Item { live, .. }) => index == live,
            (Self::AnyKey, Step::Key(_)) | (Self::AnyItem(_), Step::Item { .. }) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern(pub Vec<Segment>);

/// The live and the sent value at one path.
#[derive(Clone, Debug)]
pub struct Pair<'a> {
    pub path: Path,
    pub live: Json<'a>,
    pub sent: Json<'a>,
}

impl Pattern {
    pub fn matches(&self, path: &Path) -> bool {
        self.0.len() == path.0.len() && self.agrees_with(path)
    }

    /// Whether the pattern leads into `value`, which is at `path`, by a key that it has or because it is empty.
    pub fn reaches_into(&self, path: &Path, value: Json<'_>) -> bool {
        let leads_on = match self.0.get(path.0.len()) {
            Some(Segment::Key(key)) => value.is_blank() || value.get(key).is_present(),
            next => next.is_some(),
        };
        leads_on && self.agrees_with(path)
    }

    fn agrees_with(&self, path: &Path) -> bool {
        self.0
            .iter()
            .zip(&path.0)
            .rev()
            .all(|(segment, step)| segment.matches(step))
    }
}

/// A live and a sent object, with the two members that nearly every pattern starts from already open.
#[derive(Clone, Copy, Debug)]
pub struct Objects<'a> {
    whole: [Json<'a>; 2],
    pub metadata: [Json<'a>; 2],
    pub spec: [Json<'a>; 2],
}

impl<'a> Objects<'a> {
    pub fn new(live: Json<'a>, sent: Json<'a>) -> Self {
        let open = |key| [live.get(key), sent.get(key)];
        Self {
            whole: [live, sent],
            metadata: open("metadata"),
            spec: open("spec"),
        }
    }

    /// Visits each match whose two values are not the same text. Wildcards range over what the live object has, and
    /// pass over list items that the sent object lacks.
    pub fn visit_changed(&self, pattern: &Pattern, visit: &mut dyn FnMut(Pair<'a>)) {
        let (key, [live, sent]) = match &pattern.0[..] {
            [Segment::Key(key), _, ..] if key == "spec" => (key, self.spec),
            [Segment::Key(key), _, ..] if key == "metadata" => (key, self.metadata),
            segments => return walk(segments, self.whole[0], self.whole[1], None, visit),
        };
        walk(
            &pattern.0[1..],
            live,
            sent,
            Some(&Trail {
                before: None,
                key: Some(key),
                positions: (0, 0),
            }),
            visit,
        );
    }
}

/// The way to a value, kept on the stack, so that a walk allocates only for the matches that it reports.
struct Trail<'t> {
    before: Option<&'t Trail<'t>>,
    key: Option<&'t str>,
    positions: (usize, usize),
}

fn path_of(trail: Option<&Trail<'_>>) -> Path {
    let Some(&Trail {
        before,
        key,
        positions: (live, sent),
    }) = trail
    else {
        return Path::default();
    };
    match key {
        Some(key) => path_of(before).key(key),
        None => path_of(before).item(live, sent),
    }
}

fn walk<'a>(
    segments: &[Segment],
    live: Json<'a>,
    sent: Json<'a>,
    before: Option<&Trail<'_>>,
    visit: &mut dyn FnMut(Pair<'a>),
) {
    let Some((segment, rest)) = segments.split_first() else {
        return visit(Pair {
            path: path_of(before),
            live,
            sent,
        });
    };
    let mut follow = |key: Option<&str>, positions, live: Json<'a>, sent: Json<'a>| {
        if live.text() != sent.text() {
            walk(
                rest,
                live,
                sent,
                Some(&Trail {
                    before,
                    key,
                    positions,
                }),
                visit,
            );
        }
    };
    match segment {
        Segment::Key(key) => follow(Some(key), (0, 0), live.get(key), sent.get(key)),
        Segment::Index(index) => {
            follow(None, (*index, *index), live.item(*index), sent.item(*index))
        }
        Segment::AnyKey => {
            let sent: HashMap<_, _> = sent.members().collect();
            for (key, live) in live.members() {
                follow(
                    Some(&key),
                    (0, 0),
                    live,
                    sent.get(&key).copied().unwrap_or_default(),
                );
            }
        }
        Segment::AnyItem(keys) => {
            for ((live_index, live), (sent_index, sent)) in paired_items(live, sent, keys) {
                follow(None, (live_index, sent_index), live, sent);
            }
        }
    }
}

type Indexed<'a> = (usize, Json<'a>);

/// The items that both lists have. Items with the same identity are paired in order.
pub(super) fn paired_items<'a>(
    live: Json<'a>,
    sent: Json<'a>,
    keys: &[Box<str>],
) -> Vec<(Indexed<'a>, Indexed<'a>)> {
    let identity = |item: Json<'a>| -> Vec<&'a str> {
        if keys.is_empty() {
            vec![item.get("name").text()]
        } else {
            keys.iter().map(|k| item.get(k).text()).collect()
        }
    };
    let mut unpaired: HashMap<_, std::collections::VecDeque<_>> = HashMap::new();
    for (index, item) in sent.items().enumerate() {
        unpaired
            .entry(identity(item))
            .or_default()
            .push_back((index, item));
    }
    let pair = |(index, item)| {
        Some((
            (index, item),
            unpaired.get_mut(&identity(item))?.pop_front()?,
        ))
    };
    live.items().enumerate().filter_map(pair).collect()
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{problem} in the path `{text}`; write paths like spec.containers[*].image or metadata.labels[\"a.io/b\"]"
)]
pub struct PatternError {
    problem: &'static str,
    text: String,
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let fail = |problem| PatternError {
            problem,
            text: super::text::printable(text, 200).into_owned(),
        };
        let (mut segments, mut rest) = (Vec::new(), text);
        while segments.is_empty() || !rest.is_empty() {
            let segment;
            (segment, rest) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
                (Some(inner), _) => bracketed(inner),
                (None, Some(dotted)) => bare(dotted),
                (None, None) if segments.is_empty() => bare(rest),
                (None, None) => Err("a missing dot"),
            }
            .map_err(fail)?;
            segments.push(segment);
        }
        match segments[0] {
            _ if segments.len() > MAX_SEGMENTS => Err(fail("more than 64 steps")),
            Segment::Key(_) => Ok(Self(segments)),
            _ => Err(fail("no key at the start")),
        }
    }
}

fn bare(text: &str) -> Result<(Segment, &str), &'static str> {
    match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
        ("", _) => Err("an empty key"),
        ("*", rest) => Ok((Segment::AnyKey, rest)),
        (key, _) if key.contains([']', '"', '\'', '*', '/', '\\', ' ']) => {
            Err("a key that needs brackets and quotes")
        }
        (key, rest) => Ok((Segment::Key(key.into()), rest)),
    }
}

fn bracketed(text: &str) -> Result<(Segment, &str), &'static str> {
    for (quote, closer) in [('"', "\"]"), ('\'', "']")] {
        if let Some(quoted) = text.strip_prefix(quote) {
            let (key, rest) = quoted.split_once(closer).ok_or("an unclosed quote")?;
            return Ok((Segment::Key(key.into()), rest));
        }
    }
    match text.split_once(']').ok_or("an unclosed bracket")? {
        ("*", rest) => Ok((Segment::AnyItem(Box::default()), rest)),
        (index, rest) => Ok((
            Segment::Index(index.parse().map_err(|_| "an index that is no number")?),
            rest,
        )),
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) => push_key(&mut text, key, position == 0),
                Segment::AnyKey => text.push_str(".*"),
                Segment::Index(index) => write!(text, "[{index}]")?,
                Segment::AnyItem(_) => text.push_str("[*]"),
            }
        }
        f.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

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

    #[test]
    fn pairs_items_by_name_and_else_by_position() {
        let changed = |live, sent| {
            let mut paths = Vec::new();
            let pattern: Pattern = "l[*].v".parse().unwrap();
            Objects::new(parse(live), parse(sent))
                .visit_changed(&pattern, &mut |pair| paths.push(pair.path));
            paths
        };
        let live = r#"{"l":[{"name":"a","v":1},{"name":"b","v":2},{"name":"c","v":3}]}"#;
        let sent = r#"{"l":[{"name":"b","v":9},{"name":"a","v":1}]}"#;
        assert_eq!(changed(live, sent), [Path::of("l").item(1, 0).key("v")]);
        let by_position = changed(r#"{"l":[{"v":1},{"v":2}]}"#, r#"{"l":[{"v":1},{"v":3}]}"#);
        assert_eq!(by_position, [Path::of("l").item(1, 1).key("v")]);
    }
}
