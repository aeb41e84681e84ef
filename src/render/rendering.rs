//! The result of `render`: the roots of both sides. It works out which root before the change became which root after
//! it, and which of them the change touches.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::cluster::Cluster;
use super::graph::Graph;
use super::node::Node;
use super::outline::objects_with_data;
use super::plan::Plan;
use super::root::Root;
use super::settings::Settings;
use super::side::{BySide, Side};
use super::status::{RenderedSide, statuses_of};
use crate::repo::Change;

pub struct Rendering {
    pub(super) sides: BySide<RenderedSide>,
    cluster_names: BySide<HashSet<Arc<str>>>,
    /// The folders of the clusters that have a root in use after the change.
    remaining_cluster_folders: HashSet<Option<Arc<Path>>>,
}

/// The indexes of one root in the two graphs.
type Partners = BySide<usize>;

impl Rendering {
    pub(super) fn new(graphs: BySide<Graph>, change: &Change, settings: &Settings) -> Self {
        let BySide { before, after } = graphs;
        let statuses_before = statuses_of(&before, &after, &change.before, change);
        let statuses_after = statuses_of(&after, &before, &change.after, change);
        let cluster_names = BySide {
            before: cluster_names(&before),
            after: cluster_names(&after),
        };
        let sides = BySide {
            before: RenderedSide {
                graph: before,
                statuses: statuses_before,
            },
            after: RenderedSide {
                graph: after,
                statuses: statuses_after,
            },
        };
        let remaining_cluster_folders = cluster_folders_in_use(&sides.after);

        let mut rendering = Self {
            sides,
            cluster_names,
            remaining_cluster_folders,
        };
        let all_partners = rendering.find_partners();
        for &partners in &all_partners {
            rendering.link(partners);
        }
        for &partners in &all_partners {
            rendering.compare(partners, change);
        }
        if let Some(cluster) = &settings.only_cluster {
            rendering.narrow_scope_to(cluster);
        }
        rendering.mark_taken_as_written(change, settings);
        rendering
    }

    pub(super) fn into_graphs(self) -> BySide<Graph> {
        BySide {
            before: self.sides.before.graph,
            after: self.sides.after.graph,
        }
    }

    pub fn roots(&self, side: Side) -> impl Iterator<Item = Root<'_>> + Clone {
        let count = self.sides[side].statuses.len();
        (0..count).map(move |index| self.root(side, index))
    }

    /// The roots before the change, and then those after it.
    pub fn all_roots(&self) -> impl Iterator<Item = Root<'_>> {
        self.roots(Side::Before).chain(self.roots(Side::After))
    }

    /// Whether a cluster before the change and one after it are the same, though its folder may have been renamed.
    pub fn is_same_cluster(&self, before: &Cluster, after: &Cluster) -> bool {
        if before.is_same_as(after) {
            return true;
        }
        let is_either_remote = before.folder.is_none() || after.folder.is_none();
        if is_either_remote {
            return false;
        }
        let is_renamed = !self.cluster_names.after.contains(&before.name)
            && !self.cluster_names.before.contains(&after.name);
        let is_old_folder_gone = !self.remaining_cluster_folders.contains(&before.folder);
        is_renamed || (is_old_folder_gone && (before.name == after.name || before.is_guess))
    }

    pub(super) fn root(&self, side: Side, index: usize) -> Root<'_> {
        Root {
            sides: &self.sides,
            side,
            index,
        }
    }

    fn find_partners(&self) -> Vec<Partners> {
        let mut partners = Vec::new();
        let mut new_roots_by_name: HashMap<String, Vec<Root>> = HashMap::new();
        for after in self.roots(Side::After) {
            let Some(&index) = self
                .sides
                .before
                .graph
                .index_by_key
                .get(&after.node().key())
            else {
                let name = after.node().declaration.key();
                new_roots_by_name.entry(name).or_default().push(after);
                continue;
            };
            // In the cluster, an application that is switched on or off is created or deleted.
            let before = self.root(Side::Before, index);
            let is_switched_on_or_off =
                after.is_managed() && before.is_unused() != after.is_unused();
            if !is_switched_on_or_off {
                partners.push(Partners {
                    before: before.index,
                    after: after.index,
                });
            }
        }

        // A root whose cluster's folder was renamed has another key, but the same name.
        for before in self.roots(Side::Before) {
            if self.sides.after.graph.get(&before.node().key()).is_some() {
                continue;
            }
            let Some(new_roots) = new_roots_by_name.get_mut(&before.node().declaration.key())
            else {
                continue;
            };
            if let Some(after) = self.most_similar(before, new_roots) {
                new_roots.retain(|other| *other != after);
                partners.push(Partners {
                    before: before.index,
                    after: after.index,
                });
            }
        }
        partners
    }

    /// Returns the new root that shares the most files with `before`. This pairs roots correctly when the folders of
    /// two clusters are renamed at once.
    fn most_similar<'a>(&self, before: Root<'a>, new_roots: &[Root<'a>]) -> Option<Root<'a>> {
        // `max_by_key` takes the last item on a tie, so the order is reversed to get the first.
        new_roots
            .iter()
            .rev()
            .filter(|after| {
                !after.is_unused() && self.is_same_cluster(&before.node().home, &after.node().home)
            })
            .max_by_key(|after| {
                after
                    .plan()
                    .inputs
                    .intersection(&before.plan().inputs)
                    .count()
            })
            .copied()
    }

    fn link(&mut self, partners: Partners) {
        self.sides.before.statuses[partners.before].partner = Some(partners.after);
        self.sides.after.statuses[partners.after].partner = Some(partners.before);
    }

    /// Records whether the root has changed. It is in scope on both sides if it is on either.
    fn compare(&mut self, partners: Partners, change: &Change) {
        let before = self.root(Side::Before, partners.before);
        let after = self.root(Side::After, partners.after);
        let is_changed =
            may_render_differently(before.node(), after.node(), change) || has_moved(before, after);
        let is_in_scope = before.is_in_scope() || after.is_in_scope();
        for side in [Side::Before, Side::After] {
            let status = &mut self.sides[side].statuses[partners[side]];
            status.is_changed = is_changed;
            status.is_in_scope = is_in_scope;
        }
    }

    fn mark_taken_as_written(&mut self, change: &Change, settings: &Settings) {
        for side in [Side::Before, Side::After] {
            let marks: Vec<bool> = self
                .roots(side)
                .map(|root| {
                    let has_no_build = !settings.render && !root.generates_roots();
                    root.is_changed()
                        && (has_no_build || (change.has_before && root.falls_back_on_manifests()))
                })
                .collect();
            for (status, mark) in self.sides[side].statuses.iter_mut().zip(marks) {
                status.is_taken_as_written = mark;
            }
        }
    }

    fn narrow_scope_to(&mut self, cluster_name: &str) {
        for side in [&mut self.sides.before, &mut self.sides.after] {
            for (node, status) in side.graph.nodes.iter().zip(&mut side.statuses) {
                if *node.target.name != *cluster_name {
                    status.is_in_scope = false;
                }
            }
        }
    }
}

fn cluster_names(graph: &Graph) -> HashSet<Arc<str>> {
    graph
        .nodes
        .iter()
        .map(|node| node.target.name.clone())
        .collect()
}

fn cluster_folders_in_use(side: &RenderedSide) -> HashSet<Option<Arc<Path>>> {
    let mut folders = HashSet::new();
    for (node, status) in side.graph.nodes.iter().zip(&side.statuses) {
        if !status.is_unused {
            folders.insert(node.target.folder.clone());
        }
    }
    folders
}

fn may_render_differently(before: &Node, after: &Node, change: &Change) -> bool {
    if before.declaration != after.declaration
        || before.plan.job != after.plan.job
        || before.plan.revisions != after.plan.revisions
    {
        return true;
    }
    let (old, new) = (&before.plan, &after.plan);
    let is_built = new
        .job
        .as_ref()
        .is_ok_and(|job| !Arc::ptr_eq(job, &new.as_written));
    if is_built {
        return false;
    }
    // There is no build to compare, so anything that the root would have read may matter.
    let mut inputs = old
        .inputs
        .union(&new.inputs)
        .chain(old.unrendered_inputs.union(&new.unrendered_inputs));
    old.lookups != new.lookups
        || manifests_with_data(old) != manifests_with_data(new)
        || old.unrendered_inputs != new.unrendered_inputs
        || inputs.any(|input| change.differs(input))
}

/// The objects with data among the plain manifests of a root that another tool builds. Their files are roots of their
/// own, so an edit to one changes this root only if it brings such an object or takes one away.
fn manifests_with_data(plan: &Plan) -> BTreeSet<String> {
    let files = plan.charts.iter().flat_map(|chart| &chart.manifests);
    let objects = files.flat_map(|file| objects_with_data(file));
    objects.map(|object| object.description).collect()
}

/// Whether the root, or one above it, has another parent after the change. Moving out of an entrypoint does not count.
fn has_moved(before: Root, after: Root) -> bool {
    let (Some(old_parent), Some(new_parent)) = (before.parent(), after.parent()) else {
        return false;
    };
    if old_parent.parent().is_none() {
        return false;
    }
    old_parent.partner() != Some(new_parent) || has_moved(old_parent, new_parent)
}
