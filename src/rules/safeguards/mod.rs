//! The webhook's rules that run after a repair. A write that would have failed without the guard may do harm once it
//! passes, and these rules prevent that harm.

mod changed_children;
mod controller_metadata;
mod controller_values;
pub mod exported_reference;
mod unowned;
mod wiped;

use super::Check;

pub const CHECKS: &[Check] = &[exported_reference::CHECK, controller_metadata::CHECK];
