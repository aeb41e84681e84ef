//! Turns both sides of a change into Kubernetes objects, as Flux and Argo CD would. `check` is the only user.
//!
//! A *root* is a unit that is rendered as a whole: a Flux Kustomization, an Application, or a kustomization, chart or
//! plain file that nothing else includes. What a root renders can declare more roots, which are its children.
//!
//! 1. The `discovery` module finds the *entrypoints*: the roots that nothing includes.
//! 2. Each kind of root is a module in `tools`, and implements the `Tool` trait. With the helpers in `plan`, it turns a
//!    root into a *plan*. The plan's *job* is the work that renders the root, and contains every byte that a program
//!    may read.
//! 3. `run` gives a job to the real kustomize or Helm.
//! 4. `rounds` repeats this. `expansion` grows each side's `graph` of roots from the jobs that have run, and
//!    `schedule` picks the next jobs, so that only what the change calls for is rendered.
//! 5. The result is a [`Rendering`], in which each [`Root`] is paired with its version on the other side.
//!
//! Without `--render` no program runs, and each root yields the manifests that it lists, as they are written. The
//! same goes for a root whose build fails. The `part` and `outline` modules say what else such a root is made of.

mod cluster;
mod comparability;
mod discovery;
mod equality;
mod expansion;
mod failure;
mod graph;
mod memo;
mod missing;
mod node;
mod object;
pub mod outline;
mod part;
mod placement;
mod plan;
mod random;
mod remote;
mod rendering;
mod root;
mod rounds;
mod run;
mod schedule;
mod separation;
mod settings;
mod side;
mod status;
mod tool;
mod tools;
mod unrendered;
mod usage;

pub use cluster::{Cluster, IN_CLUSTER};
pub use comparability::NotCompared;
pub use failure::Failure;
pub use missing::MissingInput;
pub use object::Object;
pub use part::{Part, PartKind, without_numbers};
pub use random::RANDOM;
pub use rendering::Rendering;
pub use root::{HelmReinstall, Root};
pub use rounds::render;
pub use settings::Settings;
pub use side::{BySide, Side};
pub use unrendered::{all_parts, newly_taken_out, unrendered_parts};
