//! The immutable fields of built-in kinds. The differential test holds each row against the real API server.

mod cluster;
mod config;
mod gates;
mod network;
mod pod;
mod section;
mod storage;
#[cfg(test)]
mod tests;
mod workloads;

use std::sync::LazyLock;

use foldhash::HashMap;
pub use section::Section;

use crate::object::Kind;

pub static TABLE: LazyLock<Vec<Section>> = LazyLock::new(|| {
    let parts = [
        network::sections,
        storage::sections,
        workloads::sections,
        pod::sections,
        config::sections,
        cluster::sections,
    ];
    parts.iter().flat_map(|sections| sections()).collect()
});

/// Under no kind are the sections that hold for all.
static BY_KIND: LazyLock<HashMap<Option<Kind<'static>>, Vec<&Section>>> = LazyLock::new(|| {
    let holding_for = |kind| {
        TABLE
            .iter()
            .filter(|section| section.kind.is_none() || section.kind == kind)
            .collect()
    };
    TABLE
        .iter()
        .map(|section| (section.kind, holding_for(section.kind)))
        .collect()
});

pub fn sections_for(kind: Kind<'_>) -> impl Iterator<Item = &'static Section> {
    BY_KIND
        .get(&Some(kind))
        .or_else(|| BY_KIND.get(&None))
        .into_iter()
        .flatten()
        .copied()
}
