//! The webhook's rules for the resourceVersion and the uid, which may be a client's precondition, or only a leftover in
//! an exported manifest.

mod evidence;
mod pinned;
mod preconditions;

pub use preconditions::SET_ON_CREATE;

use super::Check;

pub const CHECKS: &[Check] = &[
    preconditions::ON_UPDATE,
    preconditions::ON_CREATE,
    pinned::CHECK,
];
