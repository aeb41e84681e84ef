//! Turns a tree into objects, as Flux and Argo CD would.
//!
//! `discovery` finds where a tree begins. `plan` turns a root into a `job`, which holds every byte that a program may
//! read, and `run` gives it to kustomize or Helm. What they print declares more roots, so `schedule` builds a `graph`
//! of each side in rounds, and runs only the jobs that the change calls for. A `Rendering` is the two graphs, paired.
//!
//! A file that nothing includes is a root like any other. Without `--render`, each root gives the manifests that it
//! lists, as they stand.

// TRANSITION: drop this attribute once `check` uses the new names.
#![allow(dead_code)]

mod cluster;
mod declaration;
mod discovery;
mod failure;
mod graph;
mod job;
mod object;
mod plan;
mod random;
mod rendering;
mod root;
mod run;
mod schedule;
mod settings;
mod side;
mod templates;
mod transition;

pub use cluster::{Cluster, IN_CLUSTER};
pub use failure::{Failure, MissingInput};
pub use object::Object;
pub use random::RANDOM;
pub use rendering::Rendering;
pub use root::{Obstacle, Root};
pub use side::Side;
// TRANSITION: drop this attribute once `check` uses them.
#[allow(unused_imports)]
pub use {
    side::BySide,
    transition::{EnvironmentFiles, HelmReinstall, NotCompared},
};
// TRANSITION: use MissingInput
pub type Omission = MissingInput;
pub use schedule::render;
pub use settings::Settings;
