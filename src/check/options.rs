//! What a run is asked to do.

use std::path::PathBuf;

use super::outputs::Outputs;
use crate::cluster::Cluster;
use crate::model::{Release, Rule};
use crate::policy::Policy;
use crate::render::Settings;

#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Options {
    /// Files and folders. None, or `-`, is standard input.
    pub paths: Vec<PathBuf>,
    /// Patterns as in a `.gitignore`.
    pub exclude: Vec<String>,
    pub fix: bool,
    pub only_new: bool,
    pub base: Option<Base>,
    pub rehearse: bool,
    /// As whom to rehearse on a live cluster.
    pub user: Option<String>,
    pub rendering: Settings,
    pub policy: Policy,
    pub release: Option<Release>,
    /// For manifests that name none.
    pub namespace: Option<String>,
    pub outputs: Outputs,
    pub diff: bool,
}

impl Options {
    /// The webhook's general mode says what it does about a fault, and not whether there is one.
    pub fn applies(&self, rule: &Rule) -> bool {
        !self.policy.switches_off(rule)
    }
}

/// What the manifests would be applied over.
pub enum Base {
    Files(Vec<PathBuf>),
    Revision(String),
    Cluster(Cluster),
}
