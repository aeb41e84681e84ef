//! The work of the commands that operators run. `cli` calls into it.
//!
//! The commands that change a cluster in several steps are built on [`procedure`].

mod consent;
pub mod disable;
pub mod doctor;
mod kept_secrets;
pub mod mend;
pub mod migrate;
pub mod procedure;
pub mod resize;
pub mod review;
mod rewrite;
pub mod rules;
pub mod scan;
mod storage;
pub mod stuck;
pub mod sync;
pub mod transfer;
pub mod trash;
mod workload;

pub use consent::Consent;
