//! Builds the graph of one side for the next round, from the entrypoints (the roots that nothing includes) down through
//! the jobs that have run. A root keeps its plan from the round before, unless its declaration or an object that it
//! refers to has changed since.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::cluster::Cluster;
use super::discovery::{Discovered, Entrypoint};
use super::graph::{Duplicate, Graph};
use super::node::{Node, RootKey};
use super::object::Object;
use super::plan::{Destination, Plan, Planner, Sources};
use super::run::JobResults;
use super::tool::Declaration;
use super::tools;
use crate::gitops::flux::Reference;
use crate::repo::BudgetExceeded;
use crate::repo::paths::{folder_of, is_kustomization, shown};

const MAX_DECLARED_ROOTS: usize = 20_000;
/// The most recursive roots to allow. A root counts as recursive if it reads the very same files as two of the roots
/// above it.
const MAX_RECURSIVE_ROOTS: usize = 50;
/// How often a dropped entrypoint may be restored. Entrypoints that include each other could otherwise be dropped and
/// restored in turn for ever.
const MAX_TIMES_RESTORED: u8 = 3;

pub struct Expanded {
    pub graph: Graph,
    /// Whether the graph is the same as in the round before, so that only more jobs can change it.
    pub is_settled: bool,
}

/// A root that has yet to be planned and added to the graph.
struct PendingRoot {
    declaration: Declaration,
    entrypoint: PathBuf,
    parent: Option<usize>,
    home: Cluster,
}

struct PlannedRoot {
    node: Node,
    /// Whether the plan or the result differs from that of the previous round.
    is_new: bool,
}

/// What the rounds so far have shown, besides the side's own graph.
#[derive(Clone, Copy)]
pub struct Progress<'a> {
    pub results: &'a JobResults,
    /// The entrypoints that have a cluster of their own, on both sides.
    pub separated: &'a BTreeSet<PathBuf>,
    /// The names of the base's roots. This is `None` for the base itself, and if there is none.
    pub names_in_base: Option<&'a HashSet<String>>,
}

struct Expansion<'a> {
    previous: &'a Graph,
    sources: &'a Sources<'a>,
    results: &'a JobResults,
    names_in_base: Option<&'a HashSet<String>>,
    graph: Graph,
    recursive_roots: usize,
}

pub fn expand(
    previous: &Graph,
    side: &Discovered,
    progress: Progress,
) -> Result<Expanded, BudgetExceeded> {
    let graph = empty_graph_after(previous, &side.entrypoints);
    let mut level: Vec<PendingRoot> = side
        .entrypoints
        .iter()
        .filter(|entrypoint| !graph.dropped_entrypoints.contains(&entrypoint.file))
        .map(|entrypoint| PendingRoot::of_entrypoint(entrypoint, progress.separated))
        .collect();
    let max_roots = level.len() + MAX_DECLARED_ROOTS;
    let mut expansion = Expansion {
        previous,
        sources: &side.sources,
        results: progress.results,
        names_in_base: progress.names_in_base,
        graph,
        recursive_roots: 0,
    };

    let mut has_new_root = false;
    while !level.is_empty() {
        expansion.remove_duplicates(&mut level);
        if expansion.graph.nodes.len() + level.len() > max_roots {
            return Err(BudgetExceeded("it declares more than 20,000 roots"));
        }
        let planned: Vec<PlannedRoot> = level
            .into_par_iter()
            .map(|root| expansion.plan(root))
            .collect();
        level = Vec::new();
        for root in planned {
            has_new_root |= root.is_new;
            let children = expansion.add(root.node)?;
            level.extend(children);
        }
    }

    let graph = expansion.graph;
    let is_settled = !has_new_root
        && graph.dropped_entrypoints == previous.dropped_entrypoints
        && graph.nodes.len() == previous.nodes.len()
        && graph.supplies.len() == previous.supplies.len();
    Ok(Expanded { graph, is_settled })
}

/// A graph with no nodes yet, which knows the entrypoints that it has to leave out.
fn empty_graph_after(previous: &Graph, entrypoints: &[Entrypoint]) -> Graph {
    let dropped_entrypoints = entrypoints_to_drop(previous, entrypoints);
    let mut times_restored = previous.times_restored.clone();
    for restored in previous
        .dropped_entrypoints
        .difference(&dropped_entrypoints)
    {
        *times_restored.entry(restored.clone()).or_default() += 1;
    }
    Graph {
        dropped_entrypoints,
        times_restored,
        ..Graph::default()
    }
}

/// Returns the entrypoints that are not roots after all, because a root below another entrypoint includes them.
fn entrypoints_to_drop(previous: &Graph, entrypoints: &[Entrypoint]) -> HashSet<PathBuf> {
    let mut dropped = HashSet::new();
    for file in &previous.dropped_entrypoints {
        let times_restored = previous.times_restored.get(file).copied().unwrap_or(0);
        if times_restored >= MAX_TIMES_RESTORED {
            dropped.insert(file.clone());
        }
    }

    let entrypoint_files: HashSet<&PathBuf> = entrypoints
        .iter()
        .map(|entrypoint| &entrypoint.file)
        .collect();
    for node in &previous.nodes {
        // Skip the roots below a dropped entrypoint. Otherwise two entrypoints that include each other would both be
        // dropped.
        if node.parent.is_none() || dropped.contains(&node.entrypoint) {
            continue;
        }
        for file in node.plan.included_files() {
            if *file != node.entrypoint && entrypoint_files.contains(file) {
                dropped.insert(file.clone());
            }
        }
    }
    dropped
}

impl PendingRoot {
    fn of_entrypoint(entrypoint: &Entrypoint, separated: &BTreeSet<PathBuf>) -> Self {
        let home = if separated.contains(&entrypoint.file) {
            Cluster::of_its_own(&entrypoint.file)
        } else {
            entrypoint.cluster.clone()
        };
        Self {
            declaration: entrypoint.declaration.clone(),
            entrypoint: entrypoint.file.clone(),
            parent: None,
            home,
        }
    }

    fn key(&self) -> RootKey {
        RootKey::new(&self.home, &self.declaration)
    }
}

impl Expansion<'_> {
    /// Removes the roots that are already declared, so that the first declaration of each is used.
    fn remove_duplicates(&mut self, level: &mut Vec<PendingRoot>) {
        let mut index_in_level: HashMap<RootKey, usize> = HashMap::new();
        for root in std::mem::take(level) {
            let key = root.key();
            let in_graph = self
                .graph
                .get(&key)
                .map(|node| (&node.entrypoint, &node.declaration));
            let in_level = index_in_level
                .get(&key)
                .map(|&index| (&level[index].entrypoint, &level[index].declaration));
            let Some((entrypoint, declaration)) = in_graph.or(in_level) else {
                index_in_level.insert(key, level.len());
                level.push(root);
                continue;
            };
            if let Some(parent) = root.parent
                && *entrypoint != root.entrypoint
                && *declaration != root.declaration
            {
                self.graph.duplicates.push(Duplicate { key, parent });
            }
        }
    }

    fn plan(&self, root: PendingRoot) -> PlannedRoot {
        let previous_node = self.previous.get(&root.key());
        let PendingRoot {
            mut declaration,
            entrypoint,
            parent,
            home,
        } = root;

        // A root that applies its own file may patch itself, and then the cluster has the patched version.
        let is_in_plain_file =
            parent.is_some_and(|parent| self.graph.nodes[parent].declaration.is_plain_file());
        if is_in_plain_file
            && let Some(patched) = previous_node.and_then(declaration_among_own_objects)
        {
            declaration = patched;
        }

        let find_object = |reference: &Reference| {
            let supply = self.previous.find_supply(&home, reference)?;
            Some(supply.object.clone())
        };
        let is_new_root = self
            .names_in_base
            .is_some_and(|names| !names.contains(&declaration.key()));
        let remote_bases = &self.sources.templates.runner.remote_bases;
        let unchanged_node = previous_node.filter(|node| {
            node.declaration == declaration
                && node.is_new_root == is_new_root
                && node
                    .plan
                    .unfetched
                    .iter()
                    .all(|base| remote_bases.get(base).is_none())
                && node
                    .plan
                    .lookups
                    .iter()
                    .all(|lookup| find_object(&lookup.reference) == lookup.found)
        });
        let plan = if let Some(node) = unchanged_node {
            node.plan.clone()
        } else {
            let mut planner = Planner::new(self.sources, &find_object);
            planner.is_new_root = is_new_root;
            Arc::new(declaration.make_plan(planner))
        };
        let result = match &plan.job {
            Ok(job) => self.results.get(job).cloned(),
            Err(failure) => Some(Err(failure.clone())),
        };

        let is_new = unchanged_node.is_none_or(|node| node.result.is_some() != result.is_some());
        let target = target_cluster(&plan, &home);
        let as_written = self
            .results
            .get(&plan.as_written)
            .cloned()
            .and_then(Result::ok);
        let node = Node {
            declaration,
            entrypoint,
            parent,
            home,
            target,
            plan,
            result,
            as_written,
            is_new_root,
        };
        PlannedRoot { node, is_new }
    }

    /// Adds the node to the graph, and returns the roots that its objects declare.
    fn add(&mut self, node: Node) -> Result<Vec<PendingRoot>, BudgetExceeded> {
        if self.is_recursive(&node) {
            self.recursive_roots += 1;
        }
        if self.recursive_roots > MAX_RECURSIVE_ROOTS {
            return Err(BudgetExceeded(
                "its roots declare more and more copies of themselves",
            ));
        }
        let result = node.current_job().and_then(|job| self.results.get(job));
        let objects = match result {
            Some(Ok(output)) => output.objects.as_slice(),
            Some(Err(_)) | None => &[],
        };
        let children = children_of(&node, self.graph.nodes.len(), objects);
        self.graph.add(node, objects);
        Ok(children)
    }

    fn is_recursive(&self, node: &Node) -> bool {
        let inputs = &node.plan.inputs;
        if inputs.is_empty() {
            return false;
        }
        let ancestors = self.graph.ancestors(node);
        let with_same_inputs =
            ancestors.filter(|index| self.graph.nodes[*index].plan.inputs == *inputs);
        with_same_inputs.count() >= 2
    }
}

fn declaration_among_own_objects(node: &Node) -> Option<Declaration> {
    let written = node.declaration.object()?;
    let applied = node
        .objects()
        .iter()
        .find(|object| object.identity == written.identity)?;
    tools::declared_by_object(applied)
}

fn target_cluster(plan: &Plan, home: &Cluster) -> Cluster {
    match &plan.destination {
        Destination::SameCluster => home.clone(),
        Destination::Named(name) => Cluster::remote(name),
        // The name of a kubeconfig means something only in the cluster that holds it.
        Destination::KubeConfig(name) => Cluster::remote(&format!("{}:{name}", home.name)),
    }
}

/// The roots among `objects`, which the node at `index` rendered.
fn children_of(node: &Node, index: usize, objects: &[Arc<Object>]) -> Vec<PendingRoot> {
    let mut declarations: Vec<Declaration> = objects
        .iter()
        .filter_map(tools::declared_by_object)
        .collect();
    let mut home = node.target.clone();

    // A kustomization that holds the Flux Kustomization of its own folder is the top of a cluster. Only Flux's build of
    // the folder has the variables, so the other roots are left for that build to declare.
    let folder = folder_of(&node.entrypoint);
    let is_top_kustomization = node.parent.is_none() && is_kustomization(&node.entrypoint);
    if is_top_kustomization
        && let Some(bootstrap) = declarations.iter().find(|child| child.bootstraps(folder))
    {
        declarations = vec![bootstrap.clone()];
        if !home.is_guess {
            home.name = shown(folder).into();
        }
    }

    declarations
        .into_iter()
        .map(|declaration| PendingRoot {
            declaration,
            entrypoint: node.entrypoint.clone(),
            parent: Some(index),
            home: home.clone(),
        })
        .collect()
}
