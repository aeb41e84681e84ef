//! Keeps Flux, Argo CD and Helm from getting stuck, and from deleting your data.
//!
//! The product is the `gitops-guard` program; see its README. [`run`] is the only stable item here.
//!
//! A module imports only from the groups above it, and the first five groups have no I/O and no clock.

mod object;

mod model;
mod schema;

mod gitops;

mod policy;
mod rules;

mod engine;

mod admission;
mod manifest;
mod metrics;
mod pki;

mod cluster;
mod output;
mod repo;

mod render;

mod check;
mod ops;
mod server;

mod cli;

#[cfg(test)]
mod testing;
#[cfg(feature = "unstable")]
#[doc(hidden)]
pub mod unstable;

pub use cli::run;
