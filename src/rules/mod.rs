//! The rules, grouped by what they are about. Each looks at one write and returns findings; the engine decides what
//! to do with them.

mod check;
mod context;
pub mod crd;
pub mod data;
pub mod fields;
pub mod identity;
pub mod merge;
mod overrides;
pub mod safeguards;
pub mod scan;
#[cfg(test)]
pub mod trial;

pub use check::{Check, LockHeld, Run};
pub use context::{Context, Facts};

use crate::model::Rule;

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

/// The rules that the webhook applies.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    checks().flat_map(|check| check.rules).copied()
}
