//! The rules about data: what must not be lost, and what must not be shown.

mod advice;
#[cfg(test)]
mod chart;
mod deletion;
mod empty_start;
mod holding;
mod kept_volume;
mod released_volume;
mod secrets;

pub use deletion::DATA_DELETION;
pub use empty_start::CLAIM_STARTS_EMPTY;
pub use holding::{REMEDY, holds_data};
pub use secrets::may_show;

use super::Check;

pub const CHECKS: &[Check] = &[
    kept_volume::CHECK,
    released_volume::CHECK,
    empty_start::CHECK,
    deletion::CHECK,
];

// TRANSITION: use rules::storage, rules::loss, rules::kinds and rules::trash
#[allow(unused_imports)]
pub use super::kinds::Crossplane;
#[allow(unused_imports)]
pub use super::loss::may_hold_data;
#[allow(unused_imports)]
pub use super::storage::{
    Claim, ClaimRef, Claims, Fate, RECLAIM_POLICY, Sight, Storage, Volume, Volumes, is_released,
    is_retained,
};
// TRANSITION: use rules::storage::ClaimName
pub type ClaimKey = (compact_str::CompactString, compact_str::CompactString);
// TRANSITION: use rules::loss::claims_of_stateful_set
pub fn claims_of_set(
    storage: Storage<'_>,
    set: crate::object::Json<'_>,
) -> impl Iterator<Item = ClaimKey> + use<> {
    let claims = super::loss::claims_of_stateful_set(storage, set).into_iter();
    let keys = claims.map(|claim| (claim.name.namespace.clone(), claim.name.name.clone()));
    keys.collect::<Vec<_>>().into_iter()
}
// TRANSITION: use rules::trash::keeping, rules::storage::record and rules::data::CLAIM_STARTS_EMPTY
#[allow(unused_imports)]
pub mod trash {
    pub use super::CLAIM_STARTS_EMPTY;
    pub use crate::rules::storage::record;
    pub use crate::rules::trash::keeping;
}
