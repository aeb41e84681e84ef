//! Failures that come from how a manifest is merged into the live object, and not from what Git says.

pub mod leftover;
mod long_annotation;
mod outline;
pub mod recorded;
pub mod standing;
pub mod unions;
pub mod verb;

use super::Check;

pub const CHECKS: &[Check] = &[leftover::CHECK, long_annotation::CHECK];
