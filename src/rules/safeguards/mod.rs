//! What the guard answers for when a write passes only thanks to a repair.

mod controller_metadata;
pub mod exported_reference;
mod unowned;
mod wiped;

use super::Check;

pub const CHECKS: &[Check] = &[exported_reference::CHECK, controller_metadata::CHECK];
