//! The resourceVersion and the uid: where they are a lock, and where a manifest only carries them along.

mod pinned;
mod provenance;
pub mod stamps;

use super::Check;

pub const CHECKS: &[Check] = &[stamps::ON_UPDATE, stamps::ON_CREATE, pinned::CHECK];
