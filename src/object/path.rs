//! The place of one value in both the live and the sent object. Findings and edits name their field with a [`Path`].

use std::fmt;

use super::Json;
use super::text::printable;

/// Keys are truncated to this length when a path is shown. The longest key of a label or an annotation has 317 bytes.
const MAX_SHOWN_KEY_BYTES: usize = 320;

/// One of the two objects of an update.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Live,
    Sent,
}

/// One step down into an object or a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PathStep {
    Key(String),
    /// An item of a list. Items are paired by identity, so the positions in the two objects may differ. If one object
    /// lacks the item, its position is where the item would be inserted.
    Item {
        live: usize,
        sent: usize,
    },
}

impl PathStep {
    /// The child of `parent` that this step leads to. `side` says which object `parent` is a part of.
    pub fn follow<'a>(&self, parent: Json<'a>, side: Side) -> Json<'a> {
        match (self, side) {
            (Self::Key(key), _) => parent.get(key),
            (Self::Item { live, .. }, Side::Live) => parent.item(*live),
            (Self::Item { sent, .. }, Side::Sent) => parent.item(*sent),
        }
    }

    pub fn as_key(&self) -> Option<&str> {
        match self {
            Self::Key(key) => Some(key),
            Self::Item { .. } => None,
        }
    }
}

/// The steps from the root of an object to one value. A path displays as in `spec.containers[0].image`, with the
/// positions that items have in the sent object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<PathStep>);

impl Path {
    /// The path of keys that are joined by dots, as in `spec.volumeName`.
    pub fn of(keys: &str) -> Self {
        keys.split('.').fold(Self::default(), Self::key)
    }

    /// This path, continued by a key.
    pub fn key(mut self, key: &str) -> Self {
        self.push(PathStep::Key(key.to_owned()));
        self
    }

    /// This path, continued by the item that has these positions in the live and in the sent list.
    pub fn item(mut self, live: usize, sent: usize) -> Self {
        self.push(PathStep::Item { live, sent });
        self
    }

    pub fn push(&mut self, step: PathStep) {
        self.0.push(step);
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Whether the path names the whole object.
    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn last(&self) -> Option<&PathStep> {
        self.0.last()
    }

    /// The first `depth` steps, or all of them if there are fewer.
    pub fn prefix(&self, depth: usize) -> Self {
        Self(self.0.iter().take(depth).cloned().collect())
    }

    /// The path without its last step. The root is its own parent.
    pub fn parent(&self) -> Self {
        self.prefix(self.depth().saturating_sub(1))
    }

    /// The keys along the path, without the positions of items.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(PathStep::as_key)
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }
}

impl From<&[PathStep]> for Path {
    fn from(steps: &[PathStep]) -> Self {
        Self(steps.to_vec())
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.0.iter().enumerate() {
            match step {
                PathStep::Key(key) => write_key(f, key, depth)?,
                PathStep::Item { sent, .. } => write!(f, "[{sent}]")?,
            }
        }
        Ok(())
    }
}

/// Writes a key that follows `depth` other steps, in the notation that patterns are parsed from.
pub(super) fn write_key(f: &mut fmt::Formatter<'_>, key: &str, depth: usize) -> fmt::Result {
    if needs_brackets(key) {
        return write!(f, "[\"{}\"]", printable(key, MAX_SHOWN_KEY_BYTES));
    }
    if depth > 0 {
        f.write_str(".")?;
    }
    f.write_str(key)
}

fn needs_brackets(key: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    key.is_empty() || key.len() > MAX_SHOWN_KEY_BYTES || !key.bytes().all(is_plain)
}
