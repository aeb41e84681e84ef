//! Finds the files that must be for different clusters, because they lead to different roots of the same name. That is
//! how two Argo CDs show, each with a first Application of its own.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::rendering::Rendering;
use super::root::Root;
use super::side::Side;
use crate::gitops::Reconciler;

/// Returns the entrypoints that need a cluster of their own.
pub fn entrypoints_to_separate(rendering: &Rendering) -> BTreeSet<PathBuf> {
    let mut entrypoints = BTreeSet::new();
    for side in [Side::Before, Side::After] {
        let mut clashes = duplicates_in_one_folder(rendering, side);
        clashes.extend(applications_of_one_name(rendering, side));
        for clash in clashes {
            // A file that nothing applies must not take the cluster away from one that is applied.
            let has_unused = clash.iter().any(|root| root.is_unused());
            for root in clash {
                let entrypoint = root.entrypoint();
                if entrypoint.is_plain_file() && (root.is_unused() || !has_unused) {
                    entrypoints.insert(entrypoint.node().entrypoint.clone());
                }
            }
        }
    }
    entrypoints
}

/// Each root that is in the graph, with the parent of a root that was left out in its favour.
fn duplicates_in_one_folder(rendering: &Rendering, side: Side) -> Vec<[Root<'_>; 2]> {
    let graph = &rendering.sides[side].graph;
    let mut clashes = Vec::new();
    for duplicate in &graph.duplicates {
        let kept = rendering.root(side, graph.index_by_key[&duplicate.key]);
        clashes.push([kept, rendering.root(side, duplicate.parent)]);
    }
    clashes
}

/// The Applications from different entrypoints that differ, and have one name in one Argo CD.
fn applications_of_one_name(rendering: &Rendering, side: Side) -> Vec<[Root<'_>; 2]> {
    let mut first_by_name = HashMap::new();
    let mut clashes = Vec::new();
    for root in rendering.roots(side) {
        let node = root.node();
        if root.reconciler() != Reconciler::Application || root.is_unused() || node.home.is_guess {
            continue;
        }
        let name = (&node.home.name, &node.target.name, node.declaration.key());
        let first = *first_by_name.entry(name).or_insert(root);
        if first.node().entrypoint != node.entrypoint
            && first.node().declaration != node.declaration
        {
            clashes.push([first, root]);
        }
    }
    clashes
}
