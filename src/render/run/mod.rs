//! Jobs, and how they run with the real kustomize and Helm.
//!
//! A *job* is the work that renders one root. It is a list of *steps*, which implement `RenderStep`: plain manifests, a
//! kustomize build, or a `helm template`. A step writes its inputs to a new folder (the `files` module), runs its
//! program there (`program`), and has the output parsed into objects (`collector`). Those three modules are public so
//! that a `Tool` can define a step of its own.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod cache;
mod chart;
pub mod collector;
mod downloads;
pub mod files;
mod helm;
mod job;
mod kustomize;
mod manifests;
pub mod program;
mod remote_bases;
mod runner;
mod step;
mod variables;

pub use chart::{Chart, HelmTemplate, IfMissing, PlacedChart, RemoteChart, SetFlag, ValuesFile};
pub use collector::{JobOutput, PostProcessing};
pub use files::Files;
pub use job::{Job, JobResult, JobResults, Jobs, run_jobs};
pub use kustomize::{InflatedChart, KustomizeBuild};
pub use manifests::{Manifests, ManifestsAsWritten};
pub use remote_bases::DOWNLOADED_FILE;
pub use runner::Runner;
pub use step::{RenderStep, RenderSteps};
pub use variables::Variables;
