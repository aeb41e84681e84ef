//! The webhook's rules for fields that cannot change, because the API server, a CRD or the cluster's
//! administrator says so.

mod frozen;
pub mod immutable;
mod next_step;
pub mod opt_in;
pub mod table;

use super::Check;

pub const CHECKS: &[Check] = &[frozen::CHECK, opt_in::CHECK, immutable::CHECK];
