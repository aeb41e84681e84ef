//! Runs jobs with the real kustomize and Helm.

mod cache;
mod objects;
mod program;
mod runner;
mod variables;

pub use runner::Runner;
