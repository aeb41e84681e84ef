//! The work of the commands that operators run.

mod consent;
pub mod doctor;
pub mod migrate;
mod procedure;
pub mod resize;
pub mod review;
mod rewrite;
pub mod rules;
pub mod scan;
pub mod transfer;
pub mod trash;

pub use consent::Consent;
pub use procedure::Manner;
