//! Decides which cluster a manifest or a comment speaks for, so that what is true of staging is not taken to be true of
//! production.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::render::{Cluster, IN_CLUSTER, Rendering, Root, Side};
use crate::repo::paths::shown;
use crate::repo::{Change, Tree};

/// How many clusters the repository shows in its base, or in its only version if it is compared with a cluster.
pub struct Clusters {
    /// The number of clusters that have a folder or a destination of their own.
    named: usize,
    /// Whether the roots that name no cluster are for more than one, as the overlays of a common base are.
    unnamed_are_several: bool,
}

impl Clusters {
    pub fn new(change: &Change, rendering: &Rendering) -> Self {
        let (side, tree) = if change.has_before {
            (Side::Before, &change.before)
        } else {
            (Side::After, &change.after)
        };
        let roots = rendering.roots(side).filter(|root| !root.is_unused());
        let (named, unnamed): (Vec<Root>, Vec<Root>) =
            roots.partition(|root| is_named(root.cluster()));
        let names: HashSet<&str> = named.iter().map(|root| &*root.cluster().name).collect();
        Self {
            named: names.len(),
            unnamed_are_several: declare_an_object_twice(tree, &unnamed),
        }
    }

    /// Whether the objects of `provider` are in the cluster that `subject` deploys to.
    pub fn reaches(&self, provider: Root<'_>, subject: Root<'_>) -> bool {
        let provided = provider.cluster();
        let wanted = subject.cluster();
        if is_named(provided) || self.unnamed_are_several {
            return is_one_cluster(provided, wanted);
        }
        // A file that no GitOps tool applies is taken to be for the only cluster that there is.
        !is_named(wanted) || (!provider.is_managed() && self.named == 1)
    }
}

/// Whether Git gives the cluster a name: a folder such as `clusters/production`, or a remote destination.
pub fn is_named(cluster: &Cluster) -> bool {
    &*cluster.name != IN_CLUSTER
}

/// Whether the two are surely one cluster. Without a name, only a common folder shows that.
pub fn is_one_cluster(one: &Cluster, other: &Cluster) -> bool {
    one.is_same_as(other) && (is_named(one) || one.folder == other.folder)
}

/// Returns what a message calls the root's cluster: its name, or else the folder that the root descends from.
pub fn label(root: Root<'_>) -> String {
    let cluster = root.target_cluster();
    match &cluster.folder {
        Some(folder) if !is_named(cluster) && !folder.as_os_str().is_empty() => shown(folder),
        _ => root.shown_cluster().to_owned(),
    }
}

/// Whether two of these roots that nothing includes declare the same object from different folders. One cluster cannot
/// have both.
fn declare_an_object_twice(tree: &Tree, roots: &[Root<'_>]) -> bool {
    let mut first_clusters = HashMap::new();
    for root in roots.iter().filter(|root| root.parent().is_none()) {
        for path in &root.plan().resources {
            let Ok(file) = tree.read(path) else {
                continue;
            };
            for manifest in file.manifests() {
                let first = first_clusters
                    .entry(manifest.identity.clone())
                    .or_insert(root.cluster());
                if !is_one_cluster(first, root.cluster()) {
                    return true;
                }
            }
        }
    }
    false
}

/// Returns the roots that a file is about, on both sides of the change, with all the roots below them.
///
/// Those are the applications that the file declares. If it declares none, they are the roots that read it. The parent
/// of an application does not count, since it often has the applications of other clusters too.
pub fn roots_fed_by<'a>(rendering: &'a Rendering, file: &Path) -> Vec<Root<'a>> {
    let declared = roots_at_or_below(rendering, |root| {
        root.parent().is_some() && root.declaring_file() == file
    });
    if !declared.is_empty() {
        return declared;
    }
    roots_at_or_below(rendering, |root| root.plan().inputs.contains(file))
}

fn roots_at_or_below<'a>(
    rendering: &'a Rendering,
    is_start: impl Fn(Root<'a>) -> bool,
) -> Vec<Root<'a>> {
    rendering
        .all_roots()
        .filter(|root| !root.is_unused() && root.lineage().any(&is_start))
        .collect()
}
