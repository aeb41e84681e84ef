//! The trash: a volume whose claim is gone is retained for a while, and then given back its reclaim policy.
//!
//! All state is a `record` on the volume. `keeping` decides when one enters and leaves, and the two rules tell
//! GitOps tools and new claims about it.

mod empty_start;
#[cfg(test)]
mod interleavings;
pub mod keeping;
mod kept_volume;
pub mod record;

pub use empty_start::CLAIM_STARTS_EMPTY;

use crate::rules::Check;

pub(super) const KEPT_VOLUME_CHECK: Check = kept_volume::CHECK;
pub(super) const EMPTY_START_CHECK: Check = empty_start::CHECK;
