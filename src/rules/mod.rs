//! The rules. Each looks at one write and returns findings, and the engine decides what becomes of
//! them.
//!
//! The modules build on each other in this order, and none imports a later one:
//!
//! 1. `storage`, `kinds` and `trash` say what is known of claims, volumes and kinds that hold data.
//! 2. `facts` joins that with the rest of what is known of the cluster, and `owners` reads
//!    managedFields.
//! 3. `loss` works out what a write would destroy.
//! 4. `context` and `check` are what a rule gets, and how it is handed to the engine.
//! 5. The groups of rules, such as `fields` and `data`.
//! 6. `registry` lists every rule of every command.

pub mod kinds;
pub mod storage;
pub mod trash;

mod facts;
mod owners;

pub mod loss;

mod check;
mod context;

pub mod crd;
pub mod data;
pub mod fields;
pub mod identity;
pub mod manifests;
pub mod merge;
mod overrides;
pub mod safeguards;
pub mod scan;

mod registry;

#[cfg(test)]
pub mod test_write;

pub use check::{Check, Run, StalePrecondition};
pub use context::Context;
pub use facts::{Category, Facts};
pub use registry::{PREDICTED, all, checks, of_check, of_scan, of_webhook};
