//! The immutable fields of built-in kinds. The differential test holds each row against the real API server.

mod cluster;
mod config;
mod gates;
mod network;
mod pod;
mod storage;
mod workloads;

use std::collections::HashSet;
use std::sync::LazyLock;

use super::row::Row;
use crate::object::{Json, Kind, Pair};

const RECREATE: &str = "Revert this in Git, or delete the object so that the next sync recreates it";

/// The rows of one kind.
pub struct Section {
    /// `None` for the rows that hold for every kind.
    pub kind: Option<Kind<'static>>,
    /// The safe next step after a real change.
    pub remedy: &'static str,
    pub rows: Vec<Row>,
}

impl Section {
    fn new(kind: Kind<'static>, remedy: &'static str, rows: impl Into<Vec<Row>>) -> Self {
        Self { kind: Some(kind), remedy, rows: rows.into() }
    }

    /// For a kind whose fields are all plainly fixed, and which is safe to recreate.
    fn fixed(group: &'static str, kind: &'static str, paths: &[&str]) -> Self {
        Self::new(Kind::new(group, kind), RECREATE, [Row::fixed(paths).whole()])
    }
}

pub static TABLE: LazyLock<Vec<Section>> = LazyLock::new(|| {
    let parts =
        [network::sections, storage::sections, workloads::sections, pod::sections, config::sections, cluster::sections];
    parts.iter().flat_map(|sections| sections()).collect()
});

pub fn sections_for(kind: Kind<'_>) -> impl Iterator<Item = &'static Section> {
    TABLE.iter().filter(move |section| section.kind.is_none_or(|own| own == kind))
}

fn added_items<'a>(list: &Pair<'a>, identity: fn(Json<'a>) -> &'a str, report: &mut dyn FnMut(Pair<'a>)) {
    let live: HashSet<_> = list.live.items().map(identity).collect();
    for (index, sent) in list.sent.items().enumerate().filter(|(_, sent)| !live.contains(identity(*sent))) {
        report(Pair { path: list.path.clone().item(index, index), live: Json::ABSENT, sent });
    }
}
