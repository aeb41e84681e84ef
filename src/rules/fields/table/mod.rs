//! The table of the immutable fields of built-in kinds. The webhook and `scan` apply it, and
//! `docs/fields.md` is written from it. The differential test holds each row against a real API server.
//!
//! A row is a [`Constraint`](crate::model::Constraint), whose methods are the table's vocabulary. The
//! text that `when`, `allowing` and `only` take describes their function in the reference.

mod claim;
mod cluster;
mod config;
mod gates;
mod job;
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
    let mut sections = network::sections();
    sections.push(claim::section());
    sections.extend(storage::sections());
    sections.extend(workloads::sections());
    sections.push(job::section());
    sections.push(pod::section());
    sections.extend(config::sections());
    sections.extend(cluster::sections());
    sections
});

/// The kind's own section, and the one that holds for every kind.
pub fn sections_for(kind: Kind<'_>) -> impl Iterator<Item = &'static Section> {
    TABLE
        .iter()
        .filter(move |section| section.kind.is_none_or(|own_kind| own_kind == kind))
}
