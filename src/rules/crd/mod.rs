//! Upgrades of CRDs.

pub mod stored_versions;

use super::Check;

pub const CHECKS: &[Check] = &[stored_versions::CHECK];
