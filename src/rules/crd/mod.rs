//! The webhook's rules for upgrades of CRDs, and what `migrate` and `scan` need to know of a CRD's
//! versions.

mod definition;
pub mod dummy_bundle;
mod kept_version;
mod route;
pub mod stored_versions;

pub use definition::{Definition, Version, age_order};
pub use route::Route;

use super::Check;

pub const CHECKS: &[Check] = &[stored_versions::CHECK, dummy_bundle::CHECK];
