//! What `--render` hands to the comparison.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::blame::{Blame, Subject};
use super::sides::Sides;
use crate::check::sync::Syncer;
use crate::manifest::Identity;
use crate::output::{Place, Remark, counted};

/// Shorter values, such as `1`, would be found in every message.
const MIN_SECRET_LENGTH: usize = 3;

pub struct Rendering {
    /// The objects of the roots that changed and were rendered on both sides. What only `before` has is gone.
    pub before: Vec<Object>,
    pub after: Vec<Object>,
    pub gaps: Vec<Gap>,
    pub counts: Counts,
    /// From the top of the repository.
    pub(super) covered: [HashSet<PathBuf>; 2],
    pub(super) secrets: BTreeSet<String>,
    pub(super) blame: Blame,
}

pub struct Object {
    pub cluster: Arc<str>,
    pub identity: Identity,
    pub value: Value,
    pub root: Arc<Root>,
    /// On the earlier side: whether its tool would delete it if it left.
    pub is_pruned: bool,
}

pub struct Root {
    pub(super) name: String,
    /// Its place in the graph of its side.
    pub(super) node: usize,
    /// If it differs between the sides, helm-controller uninstalls the earlier release.
    pub release: Option<String>,
    pub syncer: Syncer,
}

/// Something that changed, and that could not be rendered in full.
pub struct Gap {
    pub remark: Remark,
    pub is_error: bool,
}

/// Each root is in one of the last three.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub roots: usize,
    pub rendered: usize,
    pub unchanged: usize,
    pub not_rendered: usize,
}

impl Rendering {
    /// Whether a root reads the file, so that its objects are not applied as they stand. The path is a resolved one.
    pub fn covers(&self, file: &Path) -> bool {
        is_among(file, &self.blame.sides.after.top, &self.covered[1])
    }

    pub fn covered_before(&self, file: &Path) -> bool {
        is_among(file, &self.blame.sides.before.top, &self.covered[0])
    }

    /// Whether a later file is no root's, though it is new or was some root's before.
    pub fn is_freed(&self, file: &Path) -> bool {
        let Sides { before, after, .. } = &self.blame.sides;
        let was_no_plain_file = |path: &Path| self.covered[0].contains(path) || !before.is_file(path);
        !self.covers(file) && file.strip_prefix(&after.top).is_ok_and(was_no_plain_file)
    }

    /// The line that the author changed, to which the difference in `field` is due. With no `after`, the deletion.
    pub fn place(&self, before: Option<&Object>, after: Option<&Object>, field: &crate::object::Path) -> Place {
        let [before, after] = [before, after].map(|object| {
            object.map(|object| Subject { node: object.root.node, identity: &object.identity, value: &object.value })
        });
        self.blame.place(before, after, field)
    }

    /// A message without the values that came from Secrets.
    pub fn conceal(&self, message: &str) -> String {
        let mut secrets: Vec<_> = self.secrets.iter().filter(|secret| secret.len() >= MIN_SECRET_LENGTH).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(message.to_owned(), |message, secret| {
            // A message cuts a long value short.
            let start = &secret[..secret.floor_char_boundary(24)];
            let mut parts = message.split(start);
            let first = parts.next().unwrap_or_default().to_owned();
            parts.fold(first, |concealed, part| {
                let same = part.chars().zip(secret[start.len()..].chars()).take_while(|(shown, own)| shown == own);
                concealed + "(from a Secret)" + &part[same.map(|(shown, _)| shown.len_utf8()).sum()..]
            })
        })
    }
}

fn is_among(file: &Path, top: &Path, files: &HashSet<PathBuf>) -> bool {
    file.strip_prefix(top).is_ok_and(|path| files.contains(path))
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} rendered", self.rendered, counted(self.roots, "root"))?;
        for (count, what) in [(self.unchanged, "unchanged"), (self.not_rendered, "not rendered")] {
            if count > 0 {
                write!(f, ", {count} {what}")?;
            }
        }
        Ok(())
    }
}
