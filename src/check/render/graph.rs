//! The roots of one side, as far as the jobs that have run reveal them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::entries::Entry;
use super::failure::Failure;
use super::job::{Job, Output, Rendered};
use super::plan::{self, Plan, Reference, Sources};
use super::root::{Cluster, Declaration, RootKind};

const MAX_ROOTS: usize = 50_000;

pub type Outputs = HashMap<Arc<Job>, Result<Arc<Output>, Failure>>;

/// The cluster that a root is in, and its name there.
pub type Key = (Arc<str>, String);

type Supply = (usize, Arc<Rendered>);

pub struct Node {
    pub declaration: Declaration,
    /// The file of the entry that it descends from.
    pub entry: PathBuf,
    pub parent: Option<usize>,
    pub home: Cluster,
    pub target: Cluster,
    pub plan: Arc<Plan>,
    /// None while its job has not run.
    pub output: Option<Result<Arc<Output>, Failure>>,
}

/// A parent comes before its children.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub by_key: HashMap<Key, usize>,
    /// What a root can refer to, by kind and name, each with the node that renders it.
    pub supplies: HashMap<(String, String), Vec<Supply>>,
    /// Entries that a root turned out to include.
    included: HashSet<PathBuf>,
}

impl Node {
    pub fn key(&self) -> Key {
        (self.home.name.clone(), self.declaration.to_string())
    }

    pub fn rendered(&self) -> Option<&Output> {
        self.output.as_ref()?.as_deref().ok()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.output.as_ref()?.as_ref().err()
    }

    pub fn objects(&self) -> &[Arc<Rendered>] {
        self.rendered().map_or(&[], |output| &output.objects)
    }

    /// Its job, if that has yet to run.
    pub fn waiting(&self) -> Option<&Arc<Job>> {
        self.plan.job.as_ref().ok().filter(|_| self.output.is_none())
    }
}

impl Graph {
    /// The graph that follows from this one and the jobs that have run, and whether it plans anything anew.
    pub fn next(&self, entries: &[Entry], sources: &Sources, outputs: &Outputs) -> Result<(Self, bool)> {
        let mut next = Self { included: self.included_entries(), ..Self::default() };
        let entries = entries.iter().filter(|entry| !next.included.contains(&entry.file));
        let mut waiting: VecDeque<_> =
            entries.map(|entry| (entry.declaration.clone(), entry.file.clone(), None, entry.cluster.clone())).collect();
        let mut is_new = false;
        while let Some((declaration, entry, parent, home)) = waiting.pop_front() {
            let key = (home.name.clone(), declaration.to_string());
            if next.by_key.contains_key(&key) {
                continue;
            }
            ensure!(next.nodes.len() < MAX_ROOTS, "the repository has more than {MAX_ROOTS} roots");
            let earlier = self.by_key.get(&key).map(|index| &self.nodes[*index]);
            let is_as_written = parent.is_some_and(|parent: usize| next.nodes[parent].declaration.is_plain());
            let declaration = earlier.filter(|_| is_as_written).and_then(as_it_applies_itself).unwrap_or(declaration);
            let lookup = |reference: &Reference| self.find(&home, reference).map(|(_, object)| object.clone());
            let holds = |earlier: &&Node| {
                earlier.declaration == declaration
                    && earlier.plan.lookups.iter().all(|(reference, found)| lookup(reference) == *found)
            };
            let kept = earlier.filter(holds);
            let plan =
                kept.map_or_else(|| Arc::new(plan::plan(&declaration, sources, &lookup)), |kept| kept.plan.clone());
            let output =
                plan.job.as_ref().map_or_else(|failure| Some(Err(failure.clone())), |job| outputs.get(job).cloned());
            is_new |= kept.is_none_or(|kept| kept.output.is_some() != output.is_some());
            let node = Node { target: declaration.target(&home), declaration, entry, parent, home, plan, output };
            let index = next.nodes.len();
            for object in node.objects() {
                let child = Declaration::of(object);
                waiting.extend(child.map(|child| (child, node.entry.clone(), Some(index), node.target.clone())));
                if is_supply(&object.identity.group, &object.identity.kind) {
                    let name = (object.identity.kind.clone(), object.identity.name.clone());
                    next.supplies.entry(name).or_default().push((index, object.clone()));
                }
            }
            next.by_key.insert(key, index);
            next.nodes.push(node);
        }
        is_new |= next.nodes.len() != self.nodes.len();
        Ok((next, is_new))
    }

    /// An entry stays out once it is found, and cannot put out another: two could otherwise take turns for ever.
    fn included_entries(&self) -> HashSet<PathBuf> {
        let entries: HashSet<_> = self.nodes.iter().map(|node| &node.entry).collect();
        let mut included = self.included.clone();
        for node in self.nodes.iter().filter(|node| node.parent.is_some()) {
            if !included.contains(&node.entry) {
                let inputs = node.plan.inputs.iter().filter(|input| **input != node.entry && entries.contains(input));
                included.extend(inputs.cloned());
            }
        }
        included
    }

    /// The object that a root in `home` gets for a reference, and the node that renders it.
    pub fn find(&self, home: &Cluster, reference: &Reference) -> Option<&Supply> {
        let named = self.supplies.get(&(reference.kind.clone(), reference.name.clone()))?;
        let within = |is_near: &dyn Fn(&Cluster) -> bool| {
            let fits = |(index, object): &&(usize, Arc<Rendered>)| {
                let namespaces = [&object.identity.namespace, &reference.namespace];
                is_near(&self.nodes[*index].target)
                    && (namespaces[0] == namespaces[1] || namespaces.iter().any(|namespace| namespace.is_empty()))
            };
            named.iter().filter(fits).collect::<Vec<_>>()
        };
        if let Some(own) = within(&|cluster| cluster.name == home.name).first() {
            return Some(own);
        }
        // Sources often have a folder of their own. But one overlay's values say nothing about another's.
        let is_source = !matches!(&*reference.kind, "ConfigMap" | "Secret");
        let others =
            within(&|cluster| is_source || (cluster.label == home.label && !(cluster.is_guess && home.is_guess)));
        others.first().copied().filter(|(_, first)| others.iter().all(|(_, other)| other == first))
    }

    /// The node, and then each above it.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = &Node> {
        std::iter::successors(Some(&self.nodes[index]), |node| Some(&self.nodes[node.parent?]))
    }

    /// The folders that Flux builds. An entry below one of them is something that its kustomization leaves out.
    pub fn flux_folders(&self) -> impl Iterator<Item = &Path> {
        let built = self.nodes.iter().filter(|node| node.declaration.kind() == Some(RootKind::Kustomization));
        built.flat_map(|node| &node.plan.folders).map(PathBuf::as_path).filter(|folder| !folder.as_os_str().is_empty())
    }
}

pub fn is_supply(group: &str, kind: &str) -> bool {
    matches!((group, kind), ("source.toolkit.fluxcd.io", _) | ("", "ConfigMap" | "Secret"))
}

/// A root that includes its own file may patch itself, as Flux's bootstrap folder does.
fn as_it_applies_itself(node: &Node) -> Option<Declaration> {
    let Declaration::Object(_, own) = &node.declaration else { return None };
    let applied = node.objects().iter().find(|object| object.identity == own.identity);
    Some(applied.and_then(Declaration::of).unwrap_or_else(|| node.declaration.clone()))
}
