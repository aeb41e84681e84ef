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
