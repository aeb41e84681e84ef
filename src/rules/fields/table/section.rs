//! A section of the table, and the helpers that the rows of several kinds share.

use std::collections::HashSet;

use crate::model::Constraint;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

pub(super) const RECREATE: &str =
    "Revert this in Git, or delete the object so that the next sync recreates it";

/// The rows of one kind.
pub struct Section {
    /// This is `None` for the rows that hold for every kind.
    pub kind: Option<Kind<'static>>,
    /// This is the safe next step after a real change.
    pub remedy: &'static str,
    pub rows: Vec<Constraint>,
}

impl Section {
    pub(super) fn new(kind: Kind<'static>, remedy: &'static str, rows: Vec<Constraint>) -> Self {
        Self {
            kind: Some(kind),
            remedy,
            rows,
        }
    }

    /// The section of a kind whose fields are all plainly fixed, and which is safe to recreate.
    pub(super) fn fixed(group: &'static str, kind: &'static str, paths: &[&str]) -> Self {
        let row = Constraint::fixed(paths).whole();
        Self::new(Kind::new(group, kind), RECREATE, vec![row])
    }
}

/// The answer to [`Constraint::kept_with`] for a live value that needs no further edit if `is_valid`,
/// and that cannot be put back otherwise.
pub(super) fn kept_alone_if<'a>(is_valid: bool) -> Option<Vec<Edit<'a>>> {
    if is_valid { Some(Vec::new()) } else { None }
}

/// Reports each item of the sent list whose `identity` no live item has.
pub(super) fn report_added_items<'a>(
    list: &Pair<'a>,
    identity: fn(Json<'a>) -> &'a str,
    report: &mut dyn FnMut(Pair<'a>),
) {
    let live_identities: HashSet<_> = list.live.items().map(identity).collect();
    for (index, item) in list.sent.items().enumerate() {
        if !live_identities.contains(identity(item)) {
            report(Pair {
                path: list.path.clone().item(index, index),
                live: Json::ABSENT,
                sent: item,
            });
        }
    }
}
