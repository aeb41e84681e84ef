//! What a run of `check` is asked to do. `cli::check` builds this from the flags.

use std::path::PathBuf;

use super::outputs::Outputs;
use crate::cluster::Cluster;
use crate::model::{Release, Rule};
use crate::output::Severity;
use crate::policy::Policy;
use crate::render::Settings;

#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Options {
    /// The files and folders to check. An empty list, or `-`, means standard input.
    pub paths: Vec<PathBuf>,
    /// Patterns for the files to leave out, written as in a `.gitignore`.
    pub exclude: Vec<String>,
    pub fix: bool,
    pub only_new: bool,
    pub base: Option<Base>,
    /// The live cluster of `--cluster`.
    pub cluster: Option<Cluster>,
    pub rehearse: bool,
    /// The user to impersonate when rehearsing on a live cluster.
    pub user: Option<String>,
    pub rendering: Settings,
    pub policy: Policy,
    /// The Kubernetes version that `--kube-version` names.
    pub release: Option<Release>,
    /// The namespace of the manifests that name none.
    pub namespace: Option<String>,
    pub outputs: Outputs,
    pub diff: bool,
}

/// What the manifests would be applied over.
pub enum Base {
    Files(Vec<PathBuf>),
    Revision(String),
    /// There are no earlier files, only the live cluster.
    Cluster,
}

impl Options {
    /// Whether `check` reports this rule. Only the rule's own setting can switch it off: the webhook's general mode
    /// says how the webhook reacts to a fault, not whether there is one.
    pub fn is_rule_enabled(&self, rule: &Rule) -> bool {
        !self.policy.switches_off(rule)
    }

    /// The live cluster, if the objects are compared with that.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()
    }

    /// The severity with which to report a part of the change that could not be checked. It is an error under
    /// `--require-render`, and otherwise a warning.
    pub fn severity_of_unseen(&self) -> Severity {
        if self.rendering.require_render {
            Severity::Error
        } else {
            Severity::Warning
        }
    }
}
