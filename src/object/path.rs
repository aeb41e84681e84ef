//! The place of one value, in both the live and the sent object.

use std::fmt;

use compact_str::CompactString;

use super::Json;
use super::text::printable;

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
            (Self::Item { live: index, .. }, Side::Live) | (Self::Item { sent: index, .. }, Side::Sent) => {
                parent.item(*index)
            }
        }
    }

    pub fn as_key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Item { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub Vec<Step>);

impl Path {
    /// From keys that are joined by dots.
    pub fn of(keys: &str) -> Self {
        keys.split(['.']).fold(Self(Vec::with_capacity(4)), Self::key)
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Step::Key(key.into()));
        self
    }

    pub fn item(mut self, live: usize, sent: usize) -> Self {
        self.0.push(Step::Item { live, sent });
        self
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(Step::as_key)
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }
}

/// Writes `key` in the notation that patterns are parsed from.
pub(super) fn write_key(f: &mut fmt::Formatter<'_>, key: &str, first: bool) -> fmt::Result {
    const SHOWN_BYTES: usize = 320;
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    if (1..=SHOWN_BYTES).contains(&key.len()) && key.bytes().all(plain) {
        f.write_str(if first { "" } else { "." })?;
        f.write_str(key)
    } else {
        write!(f, "[\"{}\"]", printable(key, SHOWN_BYTES))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, step)| match step {
            Step::Key(key) => write_key(f, key, position == 0),
            Step::Item { sent, .. } => write!(f, "[{sent}]"),
        })
    }
}
