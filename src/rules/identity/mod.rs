//! The webhook's rules for the resourceVersion and the uid, which may be a client's lock, or only
//! what an exported manifest carries along.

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
