//! Upgrades of CRDs.

mod definition;
mod kept_version;
mod route;
pub mod stored_versions;

pub use definition::{Definition, Version, age_order};
pub use route::Route;

use super::Check;

pub const CHECKS: &[Check] = &[stored_versions::CHECK];
