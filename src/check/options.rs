//! What a run is asked to do.

use std::path::PathBuf;

use super::render::Settings;
use crate::cluster::Cluster;
use crate::model::Release;
use crate::output::ReportFormat;
use crate::policy::Policy;

pub struct Options {
    /// Files and folders. None, or `-`, is standard input.
    pub paths: Vec<PathBuf>,
    /// Patterns as in a `.gitignore`.
    pub exclude: Vec<String>,
    pub fix: bool,
    pub base: Option<Base>,
    pub render: Option<Settings>,
    pub policy: Policy,
    pub release: Option<Release>,
    /// For manifests that name none.
    pub namespace: Option<String>,
    pub format: ReportFormat,
}

/// What the manifests would be applied over.
pub enum Base {
    Files(Vec<PathBuf>),
    Revision(String),
    Cluster(Cluster),
}
