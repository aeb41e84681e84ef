//! What the guard reads in the schemas of CRDs.

mod cel;
pub mod learned;
pub mod pruning;
