//! Says which root of the earlier side became which of the later, and which of them the change touches.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cluster::Cluster;
use super::failure::Failure;
use super::graph::{Graph, Node};
use super::root::{Root, State};
use super::settings::Settings;
use super::side::Side;
use crate::gitops::Reconciler;
use crate::repo::paths::folder_of;
use crate::repo::{Change, Tree};

pub struct Rendering {
    pub(super) sides: [(Graph, Vec<State>); 2],
    clusters: [HashSet<Arc<str>>; 2],
    later_folders: HashSet<Option<Arc<Path>>>,
}

impl Rendering {
    pub(super) fn new(before: Graph, after: Graph, change: &Change, settings: &Settings) -> Self {
        let states = [
            states(&before, &after, &change.before, change),
            states(&after, &before, &change.after, change),
        ];
        let clusters = [&before, &after].map(|graph| {
            graph
                .nodes
                .iter()
                .map(|node| node.target.name.clone())
                .collect()
        });
        let in_use = after
            .nodes
            .iter()
            .zip(&states[1])
            .filter(|(_, it)| !it.is_unused);
        let (later_folders, [earlier, later]) = (
            in_use.map(|(node, _)| node.target.folder.clone()).collect(),
            states,
        );
        let mut rendering = Self {
            sides: [(before, earlier), (after, later)],
            clusters,
            later_folders,
        };
        let partners = rendering.partners();
        let later_of: HashMap<_, _> = partners.iter().copied().collect();
        let [(before, earlier_states), (after, later_states)] = &mut rendering.sides;
        for (earlier, later) in partners {
            let nodes = [&before.nodes[earlier], &after.nodes[later]];
            let states = [&mut earlier_states[earlier], &mut later_states[later]];
            let is_changed = differ(nodes, change) || has_moved(nodes, before, after, &later_of);
            let is_in_scope = states.iter().any(|state| state.is_in_scope);
            for (state, partner) in states.into_iter().zip([later, earlier]) {
                (state.partner, state.is_changed, state.is_in_scope) =
                    (Some(partner), is_changed, is_in_scope);
            }
        }
        for (node, state) in rendering
            .sides
            .iter_mut()
            .flat_map(|(graph, states)| graph.nodes.iter().zip(states))
        {
            state.is_in_scope &= settings
                .only_cluster
                .as_ref()
                .is_none_or(|only| **only == *node.target.name);
        }
        rendering
    }

    pub fn roots(&self, side: Side) -> impl Iterator<Item = Root<'_>> + Clone {
        (0..self.sides[side as usize].1.len()).map(move |index| Root {
            sides: &self.sides,
            side,
            index,
        })
    }

    pub fn both(&self) -> impl Iterator<Item = Root<'_>> {
        self.roots(Side::Before).chain(self.roots(Side::After))
    }

    fn partners(&self) -> Vec<(usize, usize)> {
        let [(before, _), (after, _)] = &self.sides;
        let (mut pairs, mut arrivals) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for later in self.roots(Side::After) {
            match before.by_key.get(&later.key()) {
                // An application that is switched on or off is created or deleted.
                Some(earlier)
                    if later.is_managed()
                        && self.sides[0].1[*earlier].is_unused != later.state().is_unused => {}
                Some(earlier) => pairs.push((*earlier, later.index)),
                None => arrivals
                    .entry(later.declaration.key())
                    .or_default()
                    .push(later),
            }
        }
        for earlier in self
            .roots(Side::Before)
            .filter(|root| !after.by_key.contains_key(&root.key()))
        {
            let Some(namesakes) = arrivals.get_mut(&earlier.declaration.key()) else {
                continue;
            };
            let possible = namesakes.iter().filter(|later| {
                !later.state().is_unused && self.are_one(&earlier.home, &later.home)
            });
            // When two clusters' folders are renamed at once, each root goes with the one that is most like it.
            let likeness =
                |later: &&Root| later.plan.inputs.intersection(&earlier.plan.inputs).count();
            if let Some(later) = possible.rev().max_by_key(likeness).copied() {
                namesakes.retain(|other| *other != later);
                pairs.push((earlier.index, later.index));
            }
        }
        pairs
    }

    /// Whether an earlier cluster and a later one are the same, though its folder may have been renamed.
    pub fn are_one(&self, from: &Cluster, to: &Cluster) -> bool {
        let is_local = from.folder.is_some() && to.folder.is_some();
        let is_renamed =
            !self.clusters[1].contains(&from.name) && !self.clusters[0].contains(&to.name);
        let is_gone =
            !self.later_folders.contains(&from.folder) && (from.name == to.name || from.is_guess);
        from.is_one_with(to) || (is_local && (is_renamed || is_gone))
    }
}

fn states(graph: &Graph, other: &Graph, tree: &Tree, change: &Change) -> Vec<State> {
    let all = || graph.nodes.iter().filter(|node| node.failure().is_none());
    let flux = all().filter(|node| node.declaration.reconciler() == Reconciler::Kustomization);
    let built: HashSet<_> = flux
        .flat_map(|node| &node.plan.folder)
        .filter(|it| !it.as_os_str().is_empty())
        .map(PathBuf::as_path)
        .collect();
    let kustomized: HashSet<_> = all()
        .flat_map(|node| &node.plan.kustomized)
        .map(PathBuf::as_path)
        .collect();
    let top_of =
        |node: &Node| std::iter::successors(node.parent, |above| graph.nodes[*above].parent).last();
    let applied: HashSet<_> = graph
        .nodes
        .iter()
        .filter(|node| node.applies_itself())
        .filter_map(top_of)
        .collect();
    let pinned: HashSet<_> = graph
        .nodes
        .iter()
        .flat_map(|node| &node.plan.pinned)
        .map(PathBuf::as_path)
        .collect();
    // What such a root starts or ceases to read was not applied by anything else.
    let lasting = other
        .nodes
        .iter()
        .filter(|node| node.parent.is_some() || graph.by_key.contains_key(&node.key()));
    let dropped: HashSet<_> = lasting
        .flat_map(|node| node.plan.includes().filter(|it| **it != node.entrypoint))
        .collect();

    let (mut states, mut is_declared_in_scope, mut declared) =
        (Vec::<State>::new(), Vec::<bool>::new(), HashMap::new());
    for node in &graph.nodes {
        let (top, is_superseded) = (&node.entrypoint, applied.contains(&states.len()));
        // Only a later promotion brings it to a cluster.
        let is_held_back =
            node.parent.is_none() && top.ancestors().any(|folder| pinned.contains(folder));
        let (file, is_unused) = if let Some((parent, own)) =
            node.parent.zip(node.declaration.object())
        {
            let files = declared
                .entry(parent)
                .or_insert_with(|| declaring_files(&graph.nodes[parent], tree));
            let file = files.get(&(own.identity.kind.clone(), own.identity.name.clone()));
            (
                file.unwrap_or(&states[parent].file).clone(),
                states[parent].is_unused,
            )
        } else {
            let is_unlisted = node.declaration.is_plain() && kustomized.contains(folder_of(top));
            let is_left_out = is_unlisted || top.ancestors().any(|folder| built.contains(folder));
            (
                top.clone(),
                !is_superseded && (is_held_back || is_left_out || dropped.contains(top)),
            )
        };
        let is_declared = change.names(&file)
            || node
                .parent
                .is_some_and(|parent| is_declared_in_scope[parent]);
        is_declared_in_scope.push(is_declared);
        let inputs = &node.plan.inputs;
        let is_excluded = change.excludes(&file)
            || (!inputs.is_empty() && inputs.iter().all(|it| change.excludes(it)));
        let is_named = is_declared || inputs.iter().any(|input| change.names(input));
        let is_in_scope =
            is_named && !is_excluded && !is_held_back && !is_for_absent_cluster(node, graph);
        states.push(State {
            partner: None,
            is_changed: true,
            is_in_scope,
            is_unused,
            is_superseded,
            file,
        });
    }
    states
}

/// One list often serves several Argo CDs. A stand-in for which there is no folder is another's cluster.
fn is_for_absent_cluster(node: &Node, graph: &Graph) -> bool {
    let Some((set, own)) = node.parent.zip(node.declaration.object()) else {
        return false;
    };
    matches!(node.failure(), Some(Failure::Broken(_)))
        && node.plan.inputs.is_empty()
        && graph.nodes[set].plan.guessed.contains(&own.identity.name)
}

fn differ([before, after]: [&Node; 2], change: &Change) -> bool {
    before.declaration != after.declaration
        || before.plan.job != after.plan.job || before.plan.revisions != after.plan.revisions
        // With no job to compare, any file that it would have read may matter.
        || (after.plan.job.is_err()
            && (before.plan.lookups != after.plan.lookups
                || before.plan.inputs.union(&after.plan.inputs).any(|input| change.differs(input))))
}

/// Whether it, or a root above it, has another parent now.
fn has_moved(
    nodes: [&Node; 2],
    before: &Graph,
    after: &Graph,
    later_of: &HashMap<usize, usize>,
) -> bool {
    let Some((earlier, later)) = nodes[0].parent.zip(nodes[1].parent) else {
        return false;
    };
    let parents = [&before.nodes[earlier], &after.nodes[later]];
    parents[0].parent.is_some()
        && (later_of.get(&earlier) != Some(&later) || has_moved(parents, before, after, later_of))
}

/// For each kind and name, the largest input that has it: the others are patches.
fn declaring_files(node: &Node, tree: &Tree) -> HashMap<(String, String), PathBuf> {
    let mut files: Vec<_> = node
        .plan
        .inputs
        .iter()
        .filter_map(|path| Some((path, tree.read(path).ok()?)))
        .collect();
    files.retain(|(_, file)| file.contains("fluxcd") || file.contains("argoproj"));
    files.sort_by_key(|(_, file)| file.bytes.len());
    let declared = files
        .iter()
        .flat_map(|(path, file)| file.names().map(move |name| (name, *path)));
    declared
        .map(|((kind, name), path)| ((kind.to_owned(), name.to_owned()), path.clone()))
        .collect()
}
