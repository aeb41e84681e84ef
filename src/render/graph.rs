//! The roots of one side, as far as the jobs that have run reveal them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::cluster::Cluster;
use super::declaration::Declaration;
use super::discovery::Entrypoint;
use super::failure::Failure;
use super::job::{Job, Output};
use super::object::Object;
use super::plan::{self, Destination, Plan, Sources};
use crate::gitops::{Reconciler, flux::Reference};
use crate::repo::Exhausted;
use crate::repo::paths::{folder_of, shown};

const MAX_DECLARED_ROOTS: usize = 20_000;
/// Of those that read the very same files as two of the roots above them.
const MAX_RECURSIVE_ROOTS: usize = 50;

const MAX_RETURNS: u8 = 3;

pub type Outputs = HashMap<Arc<Job>, Result<Arc<Output>, Failure>>;

/// The cluster that a root is in, and its name there.
type Key = ((Arc<str>, Option<Arc<Path>>), String);

/// A root with its entrypoint, its parent and the cluster that it is in.
type Declared = (Declaration, PathBuf, Option<usize>, Cluster);

type Supply = (usize, Arc<Object>);

pub struct Node {
    pub declaration: Declaration,
    /// The file that it descends from.
    pub entrypoint: PathBuf,
    pub(super) parent: Option<usize>,
    pub(super) home: Cluster,
    /// Where its objects go.
    pub target: Cluster,
    pub plan: Arc<Plan>,
    /// None while its job has not run.
    pub(super) output: Option<Result<Arc<Output>, Failure>>,
}

/// A parent comes before its children.
#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub by_key: HashMap<Key, usize>,
    /// What a root can refer to, by kind and name, each with the node that renders it.
    pub supplies: HashMap<(String, String), Vec<Supply>>,
    /// Entrypoints that a root turned out to include.
    included: HashSet<PathBuf>,
    /// How often each has come back, since the root that included it was itself put out.
    returns: HashMap<PathBuf, u8>,
}

impl Node {
    pub(super) fn key(&self) -> Key {
        (self.home.key(), self.declaration.key())
    }

    pub fn rendered(&self) -> Option<&Output> {
        self.output.as_ref()?.as_deref().ok()
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.output.as_ref()?.as_ref().err()
    }

    pub fn objects(&self) -> &[Arc<Object>] {
        self.rendered().map_or(&[], |output| &output.objects)
    }

    /// The job that has yet to run. A build that fails gives way to its manifests as they stand, since the roots among
    /// them go on syncing.
    pub(super) fn waiting(&self, outputs: &Outputs) -> Option<&Arc<Job>> {
        self.job_that_reveals()
            .filter(|job| !outputs.contains_key(*job))
    }

    fn job_that_reveals(&self) -> Option<&Arc<Job>> {
        if self.failure().is_some() {
            Some(&self.plan.as_written)
        } else {
            self.plan.job.as_ref().ok()
        }
    }

    /// Whether it applies the file that it comes from, as Flux's bootstrap folder does.
    pub fn applies_itself(&self) -> bool {
        self.parent.is_some() && self.plan.inputs.contains(&self.entrypoint)
    }
}

impl Graph {
    /// The graph that follows from this one and the jobs that have run, and whether it plans anything anew.
    pub fn next(
        &self,
        tops: &[Entrypoint],
        sources: &Sources,
        outputs: &Outputs,
    ) -> Result<(Self, bool), Exhausted> {
        let mut next = Self {
            included: self.included_entrypoints(tops),
            returns: self.returns.clone(),
            ..Self::default()
        };
        for file in &self.included - &next.included {
            *next.returns.entry(file).or_default() += 1;
        }
        let tops = tops.iter().filter(|top| !next.included.contains(&top.file));
        let mut waiting: Vec<_> = tops
            .map(|top| {
                (
                    top.declaration.clone(),
                    top.file.clone(),
                    None,
                    top.cluster.clone(),
                )
            })
            .collect();
        let (limit, mut recursive, mut is_new) = (waiting.len() + MAX_DECLARED_ROOTS, 0, false);
        while !waiting.is_empty() {
            let mut seen = HashSet::new();
            waiting.retain(|(declaration, .., home)| {
                let key = (home.key(), declaration.key());
                !next.by_key.contains_key(&key) && seen.insert(key)
            });
            if next.nodes.len() + waiting.len() > limit {
                return Err(Exhausted("it declares more than 20,000 roots"));
            }
            let level = std::mem::take(&mut waiting)
                .into_par_iter()
                .map(|root| self.node(root, &next, sources, outputs));
            for (node, is_changed) in level.collect::<Vec<_>>() {
                let (index, parent) = (next.nodes.len(), node.parent);
                is_new |= is_changed;
                let above = std::iter::successors(parent, |above| next.nodes[*above].parent);
                let alike = above.filter(|above| {
                    !node.plan.inputs.is_empty()
                        && next.nodes[*above].plan.inputs == node.plan.inputs
                });
                recursive += usize::from(alike.count() >= 2);
                if recursive > MAX_RECURSIVE_ROOTS {
                    return Err(Exhausted(
                        "its roots declare more and more copies of themselves",
                    ));
                }
                let revealed = node
                    .job_that_reveals()
                    .and_then(|job| outputs.get(job)?.as_ref().ok());
                let objects = revealed.map_or(&[][..], |output| &output.objects);
                let declared = |(child, home)| (child, node.entrypoint.clone(), Some(index), home);
                waiting.extend(children(&node, objects).into_iter().map(declared));
                for object in objects {
                    for name in object
                        .supplies()
                        .into_iter()
                        .map(|(kind, name)| (kind.to_owned(), name.to_owned()))
                    {
                        next.supplies
                            .entry(name)
                            .or_default()
                            .push((index, object.clone()));
                    }
                }
                next.by_key.insert(node.key(), index);
                next.nodes.push(node);
            }
        }
        is_new |= next.included != self.included
            || next.nodes.len() != self.nodes.len()
            || next.supplies.len() != self.supplies.len();
        Ok((next, is_new))
    }

    /// A node of the next graph, and whether it differs from what this one has.
    fn node(
        &self,
        (declaration, entrypoint, parent, home): Declared,
        next: &Self,
        sources: &Sources,
        outputs: &Outputs,
    ) -> (Node, bool) {
        let earlier = self
            .by_key
            .get(&(home.key(), declaration.key()))
            .map(|index| &self.nodes[*index]);
        let is_as_written = parent.is_some_and(|parent| next.nodes[parent].declaration.is_plain());
        let declaration = earlier
            .filter(|_| is_as_written)
            .and_then(as_it_applies_itself)
            .unwrap_or(declaration);
        let lookup = |reference: &Reference| {
            self.find(&home, reference)
                .map(|(_, object)| object.clone())
        };
        let kept = earlier.filter(|earlier| {
            earlier.declaration == declaration
                && earlier
                    .plan
                    .lookups
                    .iter()
                    .all(|(reference, found)| lookup(reference) == *found)
        });
        let plan = kept.map_or_else(
            || Arc::new(plan::plan(&declaration, sources, &lookup)),
            |kept| kept.plan.clone(),
        );
        let output = plan.job.as_ref().map_or_else(
            |failure| Some(Err(failure.clone())),
            |job| outputs.get(job).cloned(),
        );
        let is_changed = kept.is_none_or(|kept| kept.output.is_some() != output.is_some());
        let target = match &plan.destination {
            Destination::Here => home.clone(),
            Destination::Named(name) => Cluster::remote(name),
            // The name of a kubeconfig means something only in the cluster that has it.
            Destination::KubeConfig(name) => Cluster::remote(&format!("{}:{name}", home.name)),
        };
        (
            Node {
                declaration,
                entrypoint,
                parent,
                home,
                target,
                plan,
                output,
            },
            is_changed,
        )
    }

    /// One that is put out cannot put out another, and comes back only so often: some could otherwise take turns for ever.
    fn included_entrypoints(&self, tops: &[Entrypoint]) -> HashSet<PathBuf> {
        let tops: HashSet<_> = tops.iter().map(|top| &top.file).collect();
        let mut included: HashSet<_> = self
            .included
            .iter()
            .filter(|it| self.returns.get(*it) >= Some(&MAX_RETURNS))
            .cloned()
            .collect();
        for node in self.nodes.iter().filter(|node| node.parent.is_some()) {
            if !included.contains(&node.entrypoint) {
                included.extend(
                    node.plan
                        .includes()
                        .filter(|it| **it != node.entrypoint && tops.contains(it))
                        .cloned(),
                );
            }
        }
        included
    }

    /// The object that a root in `home` gets for a reference, and the node that renders it.
    pub fn find(&self, home: &Cluster, reference: &Reference) -> Option<&Supply> {
        let named = self
            .supplies
            .get(&(reference.kind.clone(), reference.name.clone()))?;
        let within = |is_near: &dyn Fn(&Cluster) -> bool| {
            let fits = |(index, object): &&(usize, Arc<Object>)| {
                let namespaces = [&object.identity.namespace, &reference.namespace];
                is_near(&self.nodes[*index].target)
                    && (namespaces[0] == namespaces[1]
                        || namespaces.iter().any(|namespace| namespace.is_empty()))
            };
            named.iter().filter(fits).collect::<Vec<_>>()
        };
        // What a root applies comes after the file as it is written.
        if let Some(own) = within(&|cluster| cluster.key() == home.key()).last() {
            return Some(own);
        }
        // Sources often have a folder of their own. But one overlay's values say nothing about another's.
        let is_source = !matches!(&*reference.kind, "ConfigMap" | "Secret");
        let others = within(&|cluster| {
            is_source || (cluster.name == home.name && !(cluster.is_guess && home.is_guess))
        });
        others
            .first()
            .copied()
            .filter(|(_, first)| others.iter().all(|(_, other)| other == first))
    }
}

/// The roots among a node's objects, each with the cluster that it is in.
fn children(node: &Node, objects: &[Arc<Object>]) -> Vec<(Declaration, Cluster)> {
    let children = objects.iter().filter_map(Declaration::of);
    // A kustomization whose own Kustomization builds it is a cluster, and only that build has the variables.
    let folder = folder_of(&node.entrypoint);
    let builds_it = |child: &Declaration| {
        let path = child
            .object()
            .and_then(|it| it.value["spec"]["path"].as_str())
            .unwrap_or("?");
        child.reconciler() == Reconciler::Kustomization
            && Path::new(path.trim_start_matches("./")) == folder
    };
    match children
        .clone()
        .find(builds_it)
        .filter(|_| matches!(node.declaration, Declaration::Kustomization(_)))
    {
        Some(own) if !node.target.is_guess => {
            vec![(
                own,
                Cluster {
                    name: shown(folder).into(),
                    ..node.target.clone()
                },
            )]
        }
        Some(own) => vec![(own, node.target.clone())],
        None => children.map(|child| (child, node.target.clone())).collect(),
    }
}

/// A root that includes its own file may patch itself.
fn as_it_applies_itself(node: &Node) -> Option<Declaration> {
    let own = node.declaration.object()?;
    node.objects()
        .iter()
        .find(|object| object.identity == own.identity)
        .and_then(Declaration::of)
}
