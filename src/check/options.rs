//! What a run is asked to do.

use std::path::PathBuf;

use crate::cluster::Cluster;
use crate::model::Release;
use crate::output::ReportFormat;
use crate::policy::Policy;

pub struct Options {
    /// Files and folders. None, or `-`, is standard input.
    pub paths: Vec<PathBuf>,
    pub fix: bool,
    pub base: Option<Base>,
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
