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

pub use section::Section;

use crate::object::Kind;

pub static TABLE: LazyLock<Vec<Section>> = LazyLock::new(|| {
    let parts =
        [network::sections, storage::sections, workloads::sections, pod::sections, config::sections, cluster::sections];
    parts.iter().flat_map(|sections| sections()).collect()
});

pub fn sections_for(kind: Kind<'_>) -> impl Iterator<Item = &'static Section> {
    TABLE.iter().filter(move |section| section.kind.is_none_or(|own| own == kind))
}
