//! The rules, grouped by what they are about. Each looks at one write and returns findings; the engine decides what
//! to do with them.

mod check;
mod context;
pub mod crd;
pub mod data;
mod facts;
pub mod fields;
pub mod identity;
pub mod manifests;
pub mod merge;
mod overrides;
pub mod safeguards;
pub mod scan;
#[cfg(test)]
pub mod trial;

pub use check::{Check, LockHeld, Run};
pub use context::Context;
pub use facts::{Category, Facts};

use crate::model::{Rule, Scope};

/// In the order in which they run. Locks come first, and safeguards after all that can repair.
const GROUPS: &[&[Check]] = &[
    identity::CHECKS,
    fields::CHECKS,
    merge::CHECKS,
    crd::CHECKS,
    data::CHECKS,
    safeguards::CHECKS,
    &[overrides::CHECK],
];

pub fn checks() -> impl Iterator<Item = &'static Check> {
    GROUPS.iter().copied().flatten()
}

/// The webhook's rules whose findings `check` predicts.
pub static PREDICTED: [&Rule; 5] = [
    &fields::immutable::IMMUTABLE_FIELD,
    &fields::immutable::OMITTED_FIELD,
    &crd::stored_versions::STORED_VERSION,
    &merge::leftover::LEFTOVER_FIELD,
    &data::DATA_DELETION,
];

/// Every rule of every command. Each id is a key of the configuration.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    checks()
        .flat_map(|check| check.rules)
        .chain(&manifests::RULES)
        .chain(scan::RULES)
        .copied()
}

pub fn of_webhook() -> impl Iterator<Item = &'static Rule> {
    all().filter(|rule| matches!(rule.scope, Scope::Writes { .. }))
}

pub fn of_check() -> impl Iterator<Item = &'static Rule> {
    all()
        .filter(|rule| matches!(rule.scope, Scope::Manifests))
        .chain(PREDICTED)
}

pub fn of_scan() -> impl Iterator<Item = &'static Rule> {
    all().filter(|rule| matches!(rule.scope, Scope::Cluster))
}
