//! Says which root of the earlier side became which of the later, and which of them the change touches.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::graph::{Graph, Node};
use super::root::{Cluster, Declaration, RootKind};
use super::settings::Settings;
use super::sides::Sides;
use super::tree::Tree;
use crate::check::values::text;

#[derive(Default)]
pub struct Pairing {
    pub before: Side,
    pub after: Side,
}

#[derive(Default)]
pub struct Side {
    pub graph: Graph,
    /// One for each node.
    pub states: Vec<State>,
    pub clusters: HashSet<Arc<str>>,
}

#[derive(Clone, Default)]
pub struct State {
    /// The same root on the other side.
    pub partner: Option<usize>,
    pub is_changed: bool,
    /// Whether the command line asks for it.
    pub is_in_scope: bool,
    /// Whether it seems to be in the repository without being applied, as an application that is commented out.
    pub is_dormant: bool,
    /// The file that declares it.
    pub file: PathBuf,
}

impl Side {
    fn new(graph: Graph, tree: &Tree, other: &Graph, sides: &Sides) -> Self {
        let is_named = |path: &Path| sides.scope.iter().any(|named| path.starts_with(named));
        let built: HashSet<_> = graph.flux_folders().collect();
        let includers: HashMap<_, _> =
            other.nodes.iter().flat_map(|node| node.plan.inputs.iter().map(move |input| (input, node))).collect();
        let mut declared = HashMap::new();
        let (mut states, mut is_declared_in_scope) = (Vec::<State>::new(), Vec::<bool>::new());
        for node in &graph.nodes {
            let (file, is_dormant) = if let Some(parent) = node.parent {
                let files = declared.entry(parent).or_insert_with(|| declaring_files(&graph.nodes[parent], tree));
                let name = [&node.declaration.value()["kind"], &node.declaration.value()["metadata"]["name"]];
                let file = files.get(&name.map(|part| text(part).to_owned()));
                (file.unwrap_or(&states[parent].file).clone(), states[parent].is_dormant)
            } else {
                let is_left_out = node.entry.ancestors().any(|folder| built.contains(folder))
                    && !graph.nodes.iter().any(|root| root.entry == node.entry && includes_entry(root));
                let includer = includers.get(&node.entry);
                (node.entry.clone(), is_left_out || includer.is_some_and(|root| root.home.name != node.home.name))
            };
            let is_declared = is_named(&file) || node.parent.is_some_and(|parent| is_declared_in_scope[parent]);
            is_declared_in_scope.push(is_declared);
            let inputs = &node.plan.inputs;
            let is_excluded =
                sides.excludes(&file) || (!inputs.is_empty() && inputs.iter().all(|it| sides.excludes(it)));
            let is_in_scope = !is_excluded && (is_declared || inputs.iter().any(|input| is_named(input)));
            states.push(State { partner: None, is_changed: true, is_in_scope, is_dormant, file });
        }
        let clusters = graph.nodes.iter().filter(|node| !node.declaration.is_plain());
        Self { clusters: clusters.map(|node| node.target.name.clone()).collect(), graph, states }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Node, &State)> {
        self.graph.nodes.iter().zip(&self.states).enumerate().map(|(index, (node, state))| (index, node, state))
    }

    /// The roots whose objects are compared.
    pub fn changed(&self) -> impl Iterator<Item = (usize, &Node, &State)> {
        self.iter().filter(|(_, node, state)| state.is_changed && state.is_in_scope && !node.declaration.is_plain())
    }
}

impl Pairing {
    pub fn new(before: Graph, after: Graph, sides: &Sides, settings: &Settings) -> Self {
        let before = Side::new(before, &sides.before, &after, sides);
        let after = Side::new(after, &sides.after, &before.graph, sides);
        let mut pairing = Self { before, after };
        for (earlier, later) in pairing.partners() {
            let (before, after) = (&pairing.before.graph.nodes[earlier], &pairing.after.graph.nodes[later]);
            let is_changed = differ(before, after, sides);
            let is_in_scope = pairing.before.states[earlier].is_in_scope || pairing.after.states[later].is_in_scope;
            for (state, partner) in
                [(&mut pairing.before.states[earlier], later), (&mut pairing.after.states[later], earlier)]
            {
                (state.partner, state.is_changed, state.is_in_scope) = (Some(partner), is_changed, is_in_scope);
            }
        }
        for side in [&mut pairing.before, &mut pairing.after] {
            for (node, state) in side.graph.nodes.iter().zip(&mut side.states) {
                state.is_in_scope &= settings.only_cluster.as_ref().is_none_or(|only| **only == *node.target.label);
            }
        }
        pairing
    }

    fn partners(&self) -> Vec<(usize, usize)> {
        let (mut pairs, mut arrivals) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (later, node, _) in self.after.iter() {
            match self.before.graph.by_key.get(&node.key()) {
                Some(earlier) => pairs.push((*earlier, later)),
                None => arrivals.entry(node.key().1).or_default().push(later),
            }
        }
        for (earlier, node, _) in
            self.before.iter().filter(|(_, node, _)| !self.after.graph.by_key.contains_key(&node.key()))
        {
            let Some(namesakes) = arrivals.get_mut(&node.key().1) else { continue };
            let arrival = |later: usize| &self.after.graph.nodes[later];
            let possible =
                namesakes.iter().copied().filter(|later| self.may_move(&node.home, &arrival(*later).home, *later));
            // When two clusters' folders are renamed at once, each root goes with the one that is most like it.
            let likeness = |later: &usize| arrival(*later).plan.inputs.intersection(&node.plan.inputs).count();
            if let Some(later) = possible.rev().max_by_key(likeness) {
                namesakes.retain(|other| *other != later);
                pairs.push((earlier, later));
            }
        }
        pairs
    }

    /// Whether what leaves `from`, and turns up in `to` under the later node, has only moved within the repository.
    pub fn may_move(&self, from: &Cluster, to: &Cluster, later: usize) -> bool {
        let is_gone = !self.after.clusters.contains(&from.name);
        let is_renamed =
            is_gone && (from.label == to.label || from.is_guess || !self.before.clusters.contains(&to.name));
        if self.after.states[later].is_dormant { is_gone && from.is_guess } else { is_renamed || from.is_one_with(to) }
    }

    /// The cluster that an earlier root's objects are in, by its later name.
    pub fn cluster(&self, earlier: usize) -> &Cluster {
        let node = &self.before.graph.nodes[earlier];
        let later = self.before.states[earlier].partner.map(|later| &self.after.graph.nodes[later]);
        later
            .filter(|later| node.target == node.home && later.target == later.home)
            .map_or(&node.target, |later| &later.target)
    }
}

fn differ(before: &Node, after: &Node, sides: &Sides) -> bool {
    if before.declaration != after.declaration || before.plan.job != after.plan.job {
        return true;
    }
    // With no job to compare, any file that it would have read may matter.
    let under =
        |tree: &Tree, folder: &Path| sides.differs(folder) || tree.under(folder).any(|path| sides.differs(path));
    after.plan.job.is_err()
        && (before.plan.inputs.union(&after.plan.inputs).any(|input| sides.differs(input))
            || before.plan.lookups != after.plan.lookups
            || after.declaration.kind() == Some(RootKind::Generator)
                && after.plan.folders.iter().any(|folder| under(&sides.before, folder) || under(&sides.after, folder)))
}

/// Whether it is a root that applies the file that it comes from.
pub fn includes_entry(node: &Node) -> bool {
    matches!(node.declaration, Declaration::Object(..)) && node.plan.inputs.contains(&node.entry)
}

/// For each kind and name, the largest input that has it: the others are patches.
fn declaring_files(node: &Node, tree: &Tree) -> HashMap<[String; 2], PathBuf> {
    let mut files: Vec<_> = node.plan.inputs.iter().filter_map(|path| Some((path, tree.read(path).ok()?))).collect();
    files.retain(|(_, file)| file.contains("fluxcd") || file.contains("argoproj"));
    files.sort_by_key(|(_, file)| file.bytes.len());
    let declared = files.iter().flat_map(|(path, file)| file.names().iter().map(move |name| (name, *path)));
    declared.map(|((kind, name), path)| ([kind.clone(), name.clone()], path.clone())).collect()
}
