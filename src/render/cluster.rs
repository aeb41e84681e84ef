//! Which cluster a root is in. Git seldom says, so this goes by the customs of Flux's and Argo CD's repositories.

use std::path::Path;
use std::sync::Arc;

use crate::repo::Tree;
use crate::repo::paths::{folder_of, shown};

pub const IN_CLUSTER: &str = "in-cluster";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    /// A folder of the repository, a remote destination, or [`IN_CLUSTER`].
    pub name: Arc<str>,
    /// The folder in which its roots begin, or none if it is remote. Two folders may each have a root of one name.
    pub folder: Option<Arc<Path>>,
    /// Whether it is an overlay that nothing places, so that the one beside it may be for another cluster.
    pub is_guess: bool,
}

impl Cluster {
    /// The nearest folder that has a `flux-system` in it, or is itself in `clusters`, is a cluster.
    pub fn of_file(tree: &Tree, file: &Path, is_overlay: bool) -> Self {
        let own = folder_of(file);
        let own = if own.ends_with("flux-system") {
            folder_of(own)
        } else {
            own
        };
        let is_shared = |folder: &Path| folder.ends_with("base") || folder.ends_with("common");
        let is_cluster = |folder: &&Path| {
            let is_bootstrapped = || {
                tree.under(&folder.join("flux-system"))
                    .any(|path| folder_of(folder_of(path)) == *folder)
            };
            !folder.as_os_str().is_empty()
                && !is_shared(folder)
                && (folder_of(folder).ends_with("clusters") || is_bootstrapped())
        };
        let named = own.ancestors().find(is_cluster);
        Self {
            name: named.map_or(IN_CLUSTER.into(), |folder| shown(folder).into()),
            folder: Some(own.into()),
            is_guess: is_overlay && named.is_none(),
        }
    }

    pub(super) fn remote(name: &str) -> Self {
        Self {
            name: name.into(),
            folder: None,
            is_guess: false,
        }
    }

    pub fn is_one_with(&self, other: &Self) -> bool {
        self.name == other.name
            && (self.folder == other.folder || !(self.is_guess || other.is_guess))
    }

    pub(super) fn key(&self) -> (Arc<str>, Option<Arc<Path>>) {
        (self.name.clone(), self.folder.clone())
    }
}
