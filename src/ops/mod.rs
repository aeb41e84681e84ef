//! The work of the commands that operators run. `cli` calls into it.
//!
//! The commands that change a cluster in several steps are built on [`procedure`].

mod consent;
pub mod disable;
pub mod doctor;
pub mod migrate;
pub mod procedure;
pub mod resize;
pub mod review;
mod rewrite;
pub mod rules;
pub mod scan;
mod storage;
pub mod transfer;
pub mod trash;

pub use consent::Consent;
