//! Jobs, and how they run with the real kustomize and Helm.
//!
//! A `job` is a list of steps, each behind the trait in `step`. There are three: plain `manifests`, a `kustomize` build
//! and a `helm` template. A step runs its `program` in a new folder that holds nothing but the step's own `files`, and
//! hands what that prints to the `collector`, which makes objects of it. Those three modules are public for a tool
//! that has a step of its own.

mod cache;
mod chart;
pub mod collector;
pub mod files;
mod helm;
mod job;
mod kustomize;
mod manifests;
pub mod program;
mod runner;
mod step;
mod variables;

pub use chart::{Chart, HelmTemplate, IfMissing, PlacedChart, RemoteChart, SetFlag, ValuesFile};
pub use collector::{JobOutput, PostProcessing};
pub use files::Files;
pub use job::{Job, JobResult, JobResults, Jobs, run_jobs};
pub use kustomize::{InflatedChart, KustomizeBuild};
pub use manifests::{Manifests, ManifestsAsWritten};
pub use runner::Runner;
pub use step::{RenderStep, RenderSteps};
pub use variables::Variables;
