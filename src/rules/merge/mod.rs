//! Failures that come from how a manifest is merged into the live object, and not from what Git says.

use super::Check;

pub const CHECKS: &[Check] = &[];
