//! The webhook's rules that run after a repair. A write that passes only thanks to the guard may do
//! harm that its fault had kept out, and the guard answers for that.

mod changed_children;
mod controller_metadata;
mod controller_values;
pub mod exported_reference;
mod unowned;
mod wiped;

use super::Check;

pub const CHECKS: &[Check] = &[exported_reference::CHECK, controller_metadata::CHECK];
