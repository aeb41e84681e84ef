//! The table of the immutable fields of built-in kinds. The webhook and `scan` apply it, and `docs/fields.md` is
//! generated from it. The differential test checks each row against a real API server.
//!
//! A row is a [`Constraint`](crate::model::Constraint), built with that type's methods. `when`, `allowing` and `only`
//! take a function, and the text that describes it in `docs/fields.md`.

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

/// The section for this kind, and the section that applies to every kind.
pub fn sections_for(kind: Kind<'_>) -> impl Iterator<Item = &'static Section> {
    TABLE
        .iter()
        .filter(move |section| section.kind.is_none_or(|own_kind| own_kind == kind))
}
