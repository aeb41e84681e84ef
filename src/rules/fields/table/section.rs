//! What the parts of the table are built from.

use std::collections::HashSet;

use crate::model::Constraint;
use crate::object::{Json, Kind, Pair};

pub(super) const RECREATE: &str =
    "Revert this in Git, or delete the object so that the next sync recreates it";

/// The rows of one kind.
pub struct Section {
    /// `None` for the rows that hold for every kind.
    pub kind: Option<Kind<'static>>,
    /// The safe next step after a real change.
    pub remedy: &'static str,
    pub rows: Vec<Constraint>,
}

impl Section {
    pub(super) fn new(
        kind: Kind<'static>,
        remedy: &'static str,
        rows: impl Into<Vec<Constraint>>,
    ) -> Self {
        Self {
            kind: Some(kind),
            remedy,
            rows: rows.into(),
        }
    }

    /// For a kind whose fields are all plainly fixed, and which is safe to recreate.
    pub(super) fn fixed(group: &'static str, kind: &'static str, paths: &[&str]) -> Self {
        Self::new(
            Kind::new(group, kind),
            RECREATE,
            [Constraint::fixed(paths).whole()],
        )
    }
}

pub(super) fn added_items<'a>(
    list: &Pair<'a>,
    identity: fn(Json<'a>) -> &'a str,
    report: &mut dyn FnMut(Pair<'a>),
) {
    let live: HashSet<_> = list.live.items().map(identity).collect();
    for (index, sent) in list
        .sent
        .items()
        .enumerate()
        .filter(|(_, sent)| !live.contains(identity(*sent)))
    {
        report(Pair {
            path: list.path.clone().item(index, index),
            live: Json::ABSENT,
            sent,
        });
    }
}
