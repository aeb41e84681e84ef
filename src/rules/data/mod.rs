//! What must not be lost, and what must not be shown.

#[cfg(test)]
mod chart;
mod deleter;
mod deletion;
mod holding;
mod loss;
mod operators;
mod secrets;
mod storage;

pub use deleter::{binds_anyway, deleter};
pub use deletion::DATA_DELETION;
pub use holding::{REMEDY, holds_data};
pub use loss::{Loss, Subject, loss, may_hold_data};
pub use operators::{has_crossplane_categories, is_crossplane_managed};
pub use secrets::may_show;
pub use storage::{Claim, ClaimKey, Claims, Storage, Volumes, is_retained};

use super::Check;

pub const CHECKS: &[Check] = &[deletion::CHECK];
