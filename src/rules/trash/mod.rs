//! The decisions of the trash: a volume whose claim is gone is retained for a while, and is then given its reclaim
//! policy back. The `server::trash` module and the commands carry them out.
//!
//! All state is on the volume, in the annotations that the `storage::record` module defines.

pub mod disposal;
#[cfg(test)]
mod interleavings;
pub mod keeping;
