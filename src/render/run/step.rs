//! The trait for one step of a job. A `Tool` that needs a program other than kustomize and Helm implements it in its
//! own module.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.
//! A *step* is one part of rendering, such as a run of kustomize or Helm.

use std::hash::{Hash, Hasher};

use super::chart::HelmTemplate;
use super::collector::Collector;
use super::files::Files;
use super::runner::Runner;
use crate::render::equality::{DynEq, DynHash};
use crate::render::failure::Failure;

pub type RenderSteps = Vec<Box<dyn RenderStep>>;

/// A step holds every byte that its result depends on, and derives `PartialEq` and `Hash`. Equal steps are taken to
/// give equal objects: they run only once, and a root whose steps are equal on both sides has not changed.
pub trait RenderStep: DynEq + DynHash + Send + Sync {
    /// Adds the step's objects to `collector`.
    fn run(&self, runner: &Runner, collector: &mut Collector) -> Result<(), Failure>;

    /// The step's manifests and kustomizations. The schedule searches them to learn whether the step has to run.
    fn manifests(&self) -> Option<&Files> {
        None
    }

    /// The charts that the step renders. The schedule searches these too.
    fn helm_templates(&self) -> Vec<&HelmTemplate> {
        Vec::new()
    }

    /// Whether two runs can give different objects, as with a chart that calls `randAlphaNum`.
    fn may_be_random(&self) -> bool {
        !self.helm_templates().is_empty()
    }
}

impl PartialEq for dyn RenderStep {
    fn eq(&self, other: &Self) -> bool {
        self.dyn_eq(other)
    }
}

impl Eq for dyn RenderStep {}

impl Hash for dyn RenderStep {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.dyn_hash(hasher);
    }
}
