//! The one list of all rules. The engine runs the checks in it, and the configuration's keys and the
//! generated reference come from it.

use super::check::Check;
use super::{crd, data, fields, identity, manifests, merge, overrides, safeguards, scan};
use crate::model::{Rule, Scope};

/// The checks run in this order. Preconditions come first, and safeguards follow every check that can repair.
const GROUPS: &[&[Check]] = &[
    identity::CHECKS,
    fields::CHECKS,
    merge::CHECKS,
    crd::CHECKS,
    data::CHECKS,
    safeguards::CHECKS,
    &[overrides::CHECK],
];

/// The webhook's rules whose findings the command `check` predicts.
pub static PREDICTED: [&Rule; 5] = [
    &fields::immutable::IMMUTABLE_FIELD,
    &fields::immutable::OMITTED_FIELD,
    &crd::stored_versions::STORED_VERSION,
    &merge::leftover::LEFTOVER_FIELD,
    &data::DATA_DELETION,
];

pub fn checks() -> impl Iterator<Item = &'static Check> {
    GROUPS.iter().copied().flatten()
}

/// Every rule of every command. Each id is a key of the configuration.
pub fn all() -> impl Iterator<Item = &'static Rule> {
    let of_checks = checks().flat_map(|check| check.rules);
    of_checks
        .chain(&manifests::RULES)
        .chain(scan::RULES)
        .copied()
}

pub fn of_webhook() -> impl Iterator<Item = &'static Rule> {
    all().filter(|rule| matches!(rule.scope, Scope::Writes { .. }))
}

/// The rules of the command `check`.
pub fn of_check() -> impl Iterator<Item = &'static Rule> {
    let own_rules = all().filter(|rule| matches!(rule.scope, Scope::Manifests));
    own_rules.chain(PREDICTED)
}

pub fn of_scan() -> impl Iterator<Item = &'static Rule> {
    all().filter(|rule| matches!(rule.scope, Scope::Cluster))
}
