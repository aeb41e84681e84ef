//! What the guard answers for when a write passes only thanks to a repair.

mod controller_metadata;

use super::Check;

pub const CHECKS: &[Check] = &[controller_metadata::CHECK];
