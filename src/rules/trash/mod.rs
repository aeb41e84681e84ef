//! The decisions of the trash: a volume whose claim is gone is retained for a while, and is then
//! given its reclaim policy back. `server::trash` and the commands carry them out.
//!
//! All state is on the volume, in the annotations of `storage::record`.

pub mod disposal;
#[cfg(test)]
mod interleavings;
pub mod keeping;
