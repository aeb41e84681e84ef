//! The plan of a root: its job, and the record of all that planning read and learned. The graph and `check` use that
//! record to tell what a change touches without rendering anything.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::source_ref::Revision;
use crate::gitops::flux::{KubeConfig, Reference};
use crate::gitops::{SyncPolicy, non_empty_or};
use crate::render::failure::Failure;
use crate::render::object::Object;
use crate::render::outline::ChartOutline;
use crate::render::part::Part;
use crate::render::placement::DeletedObject;
use crate::render::remote::RemoteResource;
use crate::render::run::Job;

/// How to render one root, and what the root depends on. Only paths in the repository under check are recorded, not
/// files from another repository or revision.
pub struct Plan {
    pub job: Result<Arc<Job>, Failure>,
    /// The job that gives the root's manifests as they are written, with no program.
    pub as_written: Arc<Job>,
    pub sync: SyncPolicy,
    pub destination: Destination,
    /// The namespace that the root sends its objects to. Empty if it does not say.
    pub namespace: String,
    pub helm_release: Option<ReleaseIdentity>,
    /// Whether the root has a Helm chart, or the templates of an `ApplicationSet` or `ResourceSet`. Only `--render`
    /// evaluates either.
    pub has_chart: bool,
    /// The version of the chart that Flux builds from Git, if it builds the chart again only when that changes.
    pub chart_version_in_git: Option<String>,
    /// What gives the root objects besides its own manifests and its charts.
    pub parts: BTreeSet<Part>,
    pub charts: Vec<ChartOutline>,
    /// The objects that the root's patches delete.
    pub deleted: BTreeSet<DeletedObject>,
    /// Whether a Secret's value went into the plan, so that no message may quote its parts.
    pub is_fed_by_secret: bool,
    /// The remote bases that the job lacks only because no attempt has been made yet to fetch them.
    pub unfetched: BTreeSet<RemoteResource>,

    /// Every file that the root read.
    pub inputs: BTreeSet<PathBuf>,
    /// The inputs whose manifests are applied, as opposed to patches and values.
    pub resources: BTreeSet<PathBuf>,
    /// Files that affect the root but are applied by something else, such as Argo CD's cluster Secrets.
    pub consulted: BTreeSet<PathBuf>,
    /// Files that a program reads which `check` does not run, such as a kustomize plugin or Fleet.
    pub unrendered_inputs: BTreeSet<PathBuf>,
    /// The files in the root's own folder that its `include` or `exclude` leaves out.
    pub excluded: Vec<PathBuf>,
    /// The objects that the root refers to, such as its source.
    pub lookups: Vec<Lookup>,

    /// For a Flux Kustomization, the folder that it builds.
    pub flux_folder: Option<PathBuf>,
    /// The folders that kustomize builds for the root.
    pub kustomization_folders: Vec<PathBuf>,
    /// The folders in which the root's path lies, if a variable hides the rest of it.
    pub possible_folders: Vec<PathBuf>,
    /// The folders that the root takes from a tag or a commit.
    pub pinned_folders: Vec<PathBuf>,
    /// The folders that the root builds with an Argo CD plugin.
    pub plugin_folders: Vec<PathBuf>,
    /// The revisions that the root asks for, and for which the files of its own side were used.
    pub revisions: BTreeSet<Revision>,
    /// For an `ApplicationSet`, the names of the Applications that are for a placeholder cluster and whose folder comes
    /// from the parameters. Such a folder need not exist.
    pub guessed_applications: BTreeSet<String>,
}

/// The cluster that a root sends its objects to.
pub enum Destination {
    SameCluster,
    /// The name or the URL by which Argo CD knows it.
    Named(String),
    /// The `NAMESPACE/NAME` of the Secret or `ConfigMap` with which Flux reaches it.
    KubeConfig(String),
}

/// The fields by which helm-controller decides whether a `HelmRelease` still refers to the same Helm release.
pub struct ReleaseIdentity {
    /// The release's name and namespaces. If one of them changes, the old release is uninstalled.
    pub description: String,
    /// Whether the release is upgraded, and not uninstalled, when the name of its chart changes.
    pub changes_chart_in_place: bool,
}

#[derive(PartialEq)]
pub struct Lookup {
    pub reference: Reference,
    pub found: Option<Arc<Object>>,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            job: Ok(Arc::default()),
            as_written: Arc::default(),
            sync: SyncPolicy::default(),
            destination: Destination::SameCluster,
            namespace: String::new(),
            helm_release: None,
            has_chart: false,
            chart_version_in_git: None,
            parts: BTreeSet::new(),
            charts: Vec::new(),
            deleted: BTreeSet::new(),
            is_fed_by_secret: false,
            unfetched: BTreeSet::new(),
            unrendered_inputs: BTreeSet::new(),
            possible_folders: Vec::new(),
            excluded: Vec::new(),
            inputs: BTreeSet::new(),
            resources: BTreeSet::new(),
            consulted: BTreeSet::new(),
            lookups: Vec::new(),
            flux_folder: None,
            kustomization_folders: Vec::new(),
            pinned_folders: Vec::new(),
            plugin_folders: Vec::new(),
            revisions: BTreeSet::new(),
            guessed_applications: BTreeSet::new(),
        }
    }
}

impl Plan {
    /// The files that are not roots of their own, because this root reads them. A broken root that has a chart and no
    /// resources includes nothing, so that the chart is still rendered as a root of its own.
    pub fn included_files(&self) -> impl Iterator<Item = &PathBuf> {
        let is_broken = matches!(self.job, Err(Failure::Broken(_)));
        let cannot_start_chart = is_broken && self.has_chart && self.resources.is_empty();
        self.inputs.iter().filter(move |_| !cannot_start_chart)
    }
}

impl Destination {
    /// Returns the destination that a `kubeConfig` selects. `namespace` is that of the Flux object that has this
    /// `kubeConfig`.
    pub fn of_flux(kube_config: &KubeConfig, namespace: &str) -> Self {
        let name = non_empty_or(
            &kube_config.secret_ref.name,
            &kube_config.config_map_ref.name,
        );
        if name.is_empty() {
            return Self::SameCluster;
        }
        Self::KubeConfig(format!("{namespace}/{name}"))
    }
}
