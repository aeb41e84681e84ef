//! The work of the commands that operators run.

mod consent;
pub mod doctor;
pub mod migrate;
pub mod resize;
pub mod review;
mod rewrite;
pub mod rules;
pub mod scan;

pub use consent::Consent;
