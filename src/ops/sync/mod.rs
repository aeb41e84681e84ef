//! Finds why a sync is stuck, and what would fix it. `stuck` prints the result, and `mend` carries it out. A *sync* is
//! a Flux Kustomization or `HelmRelease`, an Argo CD Application, a Helm release, or the deletion of a Namespace.
//!
//! A [`Tool`] turns its own status into a [`SyncStatus`] with [`Cause`]s, and [`remedy::for_cause`] gives each cause
//! its [`Remedy`]. A tool's module is the only place that reads that tool's errors. The words of the API server and of
//! the guard, which every tool passes on, are read in `refusal`. An error is shown only through `redaction`.

mod application;
pub mod data;
mod deletes;
mod flux;
pub mod helm;
mod helm_release;
pub mod journal;
mod kustomization;
mod namespace;
mod redaction;
mod refusal;
mod release;
pub mod remedy;
pub mod replaceable;
mod secrets;
mod status;
mod survey;
mod tool;
mod tools;

pub use deletes::pending_deletes;
pub use redaction::Redactor;
pub use release::UserCommand;
pub use remedy::Remedy;
pub use secrets::SecretReader;
pub use status::{Cause, Fault, ObjectRef, Progress, SyncStatus};
#[cfg(test)]
pub use status::{DeployedObject, Request};
pub use survey::{AgeOption, Survey, path_in, time_since};
pub use tool::{CONCURRENT_SYNCS, Tool};
pub use tools::{tool_for, tool_with_command};
