//! What must not be lost, and what must not be shown.

#[cfg(test)]
mod chart;
mod crossplane;
mod deleter;
mod deletion;
mod holding;
mod loss;
mod operators;
mod secrets;
mod storage;
pub mod trash;
mod volume;

pub use crossplane::Crossplane;
pub use deleter::{Deleter, deleter, escapes_protection};
pub use deletion::DATA_DELETION;
pub use holding::{REMEDY, holds_data};
pub use loss::{Loss, claims_of_set, loss, may_hold_data};
pub use secrets::may_show;
pub use storage::{Claim, ClaimKey, Claims, Fate, Sight, Storage, Volume, Volumes};
pub use volume::{ClaimRef, RECLAIM_POLICY, is_released, is_retained};

use super::Check;

pub const CHECKS: &[Check] = &[
    trash::KEPT_VOLUME_CHECK,
    trash::EMPTY_START_CHECK,
    deletion::CHECK,
];
