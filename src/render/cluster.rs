//! Which cluster a root is in, so that only objects of one cluster are compared with each other. Git seldom says, so
//! the cluster is inferred from the customary layouts of Flux's and Argo CD's repositories.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::Path;
use std::sync::Arc;

use crate::repo::Tree;
use crate::repo::paths::{folder_of, shown};

/// Argo CD's name for the cluster that it runs in. Here it also names the cluster of every file that has no other.
pub const IN_CLUSTER: &str = "in-cluster";

/// The folder that `flux bootstrap` creates in a cluster's folder.
const FLUX_SYSTEM: &str = "flux-system";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// A folder of the repository, a remote destination, or [`IN_CLUSTER`].
    pub name: Arc<str>,
    /// The folder of the entrypoint (the file that the root descends from), or none for a remote destination. Two
    /// folders may each have a root with the same name.
    pub folder: Option<Arc<Path>>,
    /// Whether this is the cluster of an overlay outside every cluster's folder. A neighbouring overlay gets the same
    /// cluster name, but may be for another cluster.
    pub is_guess: bool,
}

/// Distinguishes a cluster from the others on its side of the change.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ClusterKey {
    name: Arc<str>,
    folder: Option<Arc<Path>>,
}

impl Cluster {
    pub(super) fn for_plain_file(tree: &Tree, file: &Path) -> Self {
        Self {
            is_guess: false,
            ..Self::for_overlay(tree, file)
        }
    }

    /// Returns the cluster of a file such as a kustomization, of which a repository often has one for each cluster.
    pub(super) fn for_overlay(tree: &Tree, file: &Path) -> Self {
        let mut folder = folder_of(file);
        if folder.ends_with(FLUX_SYSTEM) {
            folder = folder_of(folder);
        }
        let cluster_folder = folder
            .ancestors()
            .find(|above| is_cluster_folder(tree, above));
        let name = match cluster_folder {
            Some(cluster_folder) => shown(cluster_folder).into(),
            None => IN_CLUSTER.into(),
        };
        Self {
            name,
            folder: Some(folder.into()),
            is_guess: cluster_folder.is_none(),
        }
    }

    /// The cluster of a file whose roots have the same names as those of another file, and so cannot share its cluster.
    pub(super) fn of_its_own(file: &Path) -> Self {
        Self {
            name: shown(file).into(),
            folder: Some(file.into()),
            is_guess: false,
        }
    }

    pub(super) fn remote(name: &str) -> Self {
        Self {
            name: name.into(),
            folder: None,
            is_guess: false,
        }
    }

    /// The nearest cluster's folder above the file, or else [`IN_CLUSTER`].
    pub fn name_for_file(tree: &Tree, file: &Path) -> Arc<str> {
        Self::for_plain_file(tree, file).name
    }

    /// Whether the two are the same cluster. The names must match, and if either is a guess, so must the folders.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let is_guess = self.is_guess || other.is_guess;
        self.name == other.name && (!is_guess || self.folder == other.folder)
    }

    pub(super) fn key(&self) -> ClusterKey {
        ClusterKey {
            name: self.name.clone(),
            folder: self.folder.clone(),
        }
    }
}

/// Whether this is a cluster's folder: one that is directly in `clusters` or `clusters/overlays`, or has a `flux-system` in it.
fn is_cluster_folder(tree: &Tree, folder: &Path) -> bool {
    let is_top = folder.as_os_str().is_empty();
    let is_shared_by_clusters = ["base", "common", "overlays"]
        .iter()
        .any(|name| folder.ends_with(name));
    if is_top || is_shared_by_clusters {
        return false;
    }
    let parent = folder_of(folder);
    if parent.ends_with("clusters") || parent.ends_with("clusters/overlays") {
        return true;
    }
    let flux_system = folder.join(FLUX_SYSTEM);
    tree.under(&flux_system)
        .any(|file| folder_of(file) == flux_system)
}
