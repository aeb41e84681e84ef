//! A section of the table, and the helpers that the rows of several kinds share.

use std::collections::HashSet;

use crate::model::Constraint;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

pub(super) const RECREATE: &str =
    "Revert this in Git, or delete the object so that the next sync recreates it";

/// The rows of one kind.
pub struct Section {
    /// `None` for the rows that apply to every kind.
    pub kind: Option<Kind<'static>>,
    /// The advice to give when the sender really changes one of these fields.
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

    /// The section of a kind whose listed fields are unconditionally immutable, and which is safe to recreate.
    pub(super) fn fixed(group: &'static str, kind: &'static str, paths: &[&str]) -> Self {
        let row = Constraint::fixed(paths).whole();
        Self::new(Kind::new(group, kind), RECREATE, vec![row])
    }
}

/// Builds the result of a [`Constraint::kept_with`] callback. If `is_valid`, the live value can be restored with no
/// further edit. Otherwise it cannot be restored.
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
