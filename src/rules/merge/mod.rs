//! The webhook's rules for failures that come from how a manifest is merged into the live object, and not from what Git
//! says. The `fields` and `safeguards` modules share its helpers.

mod conflicts;
pub mod field_managers;
pub mod leftover;
mod long_annotation;
mod outline;
pub mod patch_or_replace;
pub mod recorded;
pub mod unions;

use super::Check;

pub const CHECKS: &[Check] = &[leftover::CHECK, long_annotation::CHECK];
