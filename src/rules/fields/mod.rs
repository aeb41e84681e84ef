//! Fields that cannot change, by the word of the API server, a CRD or the administrator.

mod frozen;
pub mod immutable;
mod next_step;
pub mod opt_in;
pub mod table;

use super::Check;

pub const CHECKS: &[Check] = &[frozen::CHECK, opt_in::CHECK, immutable::CHECK];
