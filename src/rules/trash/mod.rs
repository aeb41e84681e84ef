//! The decisions of the trash: a volume whose claim is gone is retained for a while, and is then given its reclaim
//! policy back. The `server::trash` module and the commands carry them out.
//!
//! A volume's state is on the volume, in the annotations that the `storage::record` module defines. The `secrets` module
//! keeps copies of the Secrets that were deleted along with it.

pub mod disposal;
#[cfg(test)]
mod interleavings;
pub mod keeping;
pub mod secrets;
