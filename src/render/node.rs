//! One root in the graph of one side, with its plan and the result of its job. `check` sees it through `Root`.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::path::PathBuf;
use std::sync::Arc;

use super::cluster::{Cluster, ClusterKey};
use super::failure::Failure;
use super::object::Object;
use super::plan::Plan;
use super::run::{Job, JobOutput, JobResult};
use super::tool::Declaration;

pub struct Node {
    pub declaration: Declaration,
    /// The file of this root's topmost ancestor, or its own file if it has no parent.
    pub entrypoint: PathBuf,
    /// The index of the root whose objects declare this one.
    pub parent: Option<usize>,
    /// The cluster that holds the root's own object, and in which its references are looked up.
    pub home: Cluster,
    /// The cluster that the root sends its objects to.
    pub target: Cluster,
    pub plan: Arc<Plan>,
    /// None while the job has not run. Most jobs never do, since the change does not touch them.
    pub result: Option<JobResult>,
    /// The root's manifests as they are written, if that job has run. They are compared if a build fails.
    pub as_written: Option<Arc<JobOutput>>,
    /// Whether the root was planned as one that the base does not have.
    pub is_new_root: bool,
}

/// Distinguishes a root from the others on its side, and identifies it on the other side.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RootKey {
    home: ClusterKey,
    name: String,
}

impl RootKey {
    pub fn new(home: &Cluster, declaration: &Declaration) -> Self {
        Self {
            home: home.key(),
            name: declaration.key(),
        }
    }
}

impl Node {
    pub fn key(&self) -> RootKey {
        RootKey::new(&self.home, &self.declaration)
    }

    pub fn output(&self) -> Option<&JobOutput> {
        self.result.as_ref()?.as_deref().ok()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.result.as_ref()?.as_ref().err()
    }

    pub fn objects(&self) -> &[Arc<Object>] {
        self.output().map_or(&[], |output| &output.objects)
    }

    /// The job that shows the root's children, and the objects that it supplies to other roots. If the build fails,
    /// that is the job of its manifests as they are written, since the roots among them go on syncing in the cluster.
    pub fn current_job(&self) -> Option<&Arc<Job>> {
        if self.failure().is_some() {
            return Some(&self.plan.as_written);
        }
        self.plan.job.as_ref().ok()
    }

    /// Whether the root applies the entrypoint that it descends from, as Flux's bootstrap Kustomization does.
    pub fn applies_itself(&self) -> bool {
        self.parent.is_some() && self.plan.inputs.contains(&self.entrypoint)
    }
}
