//! The place of one value, in both the live and the sent object.

use std::fmt::{self, Write};

use compact_str::CompactString;
use smallvec::SmallVec;

use super::Json;
use super::text::{is_plain_key, printable};

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Live,
    Sent,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// Inline up to 24 bytes, which spares most keys an allocation.
    Key(CompactString),
    /// Items are paired by identity, so their positions may differ. For an item that one side lacks, that side has
    /// the position at which it would go.
    Item { live: usize, sent: usize },
}

impl Step {
    pub fn follow<'a>(&self, parent: Json<'a>, side: Side) -> Json<'a> {
        match (self, side) {
            (Self::Key(key), _) => parent.get(key),
            (Self::Item { live: index, .. }, Side::Live)
            | (Self::Item { sent: index, .. }, Side::Sent) => parent.item(*index),
        }
    }

    pub fn as_key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Item { .. } => None,
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub SmallVec<[Step; 3]>);

/// A repair copies many short paths, and `SmallVec` copies each as if it were of unknown length.
impl Clone for Path {
    fn clone(&self) -> Self {
        let spare = Step::Item { live: 0, sent: 0 };
        Self(match &self.0[..] {
            [a, b] => SmallVec::from_buf_and_len([a.clone(), b.clone(), spare], 2),
            [a, b, c] => SmallVec::from_buf([a.clone(), b.clone(), c.clone()]),
            steps => steps.into(),
        })
    }
}

impl Path {
    /// From keys that are joined by dots.
    pub fn of(keys: &str) -> Self {
        keys.split(['.']).fold(Self::default(), Self::key)
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Step::Key(key.into()));
        self
    }

    pub fn item(mut self, live: usize, sent: usize) -> Self {
        self.0.push(Step::Item { live, sent });
        self
    }

    pub fn parent(&self) -> Self {
        Self(
            self.0
                .split_last()
                .map_or(&[][..], |(_, parent)| parent)
                .into(),
        )
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(Step::as_key)
    }

    /// Appends what it displays as.
    pub fn push_to(&self, text: &mut String) {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) => push_key(text, key, position == 0),
                Step::Item { sent, .. } => _ = write!(text, "[{sent}]"),
            }
        }
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }
}

/// Appends `key` in the notation that patterns are parsed from.
pub(super) fn push_key(text: &mut String, key: &str, first: bool) {
    const SHOWN_BYTES: usize = 320;
    if (1..=SHOWN_BYTES).contains(&key.len()) && is_plain_key(key) {
        if !first {
            text.push('.');
        }
        text.push_str(key);
    } else {
        text.extend(["[\"", &printable(key, SHOWN_BYTES), "\"]"]);
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.push_to(&mut text);
        f.write_str(&text)
    }
}
