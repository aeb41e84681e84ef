//! The roots of one side, as far as the jobs that have run reveal them, and the objects that they can refer to. The
//! `expansion` module builds a new graph in each round.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *job* is the work that renders one root.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::cluster::Cluster;
use super::node::{Node, RootKey};
use super::object::Object;
use crate::gitops::flux::Reference;

#[derive(Default)]
pub struct Graph {
    /// A parent comes before its children.
    pub nodes: Vec<Node>,
    pub index_by_key: HashMap<RootKey, usize>,
    /// The sources, `ConfigMap`s and Secrets that a root can refer to, in the order of their nodes.
    pub supplies: HashMap<SupplyName, Vec<Supply>>,
    /// The entrypoints that are not roots after all, since a rendered root turned out to include them.
    pub dropped_entrypoints: HashSet<PathBuf>,
    /// How often each entrypoint became a root again, because the root that included it was dropped in turn.
    pub times_restored: HashMap<PathBuf, u8>,
    /// The roots that were left out, because another entrypoint declares a different root under the same key.
    pub duplicates: Vec<Duplicate>,
}

pub struct Duplicate {
    pub key: RootKey,
    /// The index of the node that declares the root that was left out.
    pub parent: usize,
}

#[derive(PartialEq, Eq, Hash)]
pub struct SupplyName {
    pub kind: String,
    pub name: String,
}

/// An object that roots can refer to.
pub struct Supply {
    /// The index of the node that renders it.
    pub supplier: usize,
    pub object: Arc<Object>,
}

impl Graph {
    /// Adds a node. `objects` are the output of the node's current job.
    pub fn add(&mut self, node: Node, objects: &[Arc<Object>]) {
        let index = self.nodes.len();
        for object in objects {
            for name in object.reference_names() {
                let name = SupplyName {
                    kind: name.kind.to_owned(),
                    name: name.name.to_owned(),
                };
                let supply = Supply {
                    supplier: index,
                    object: object.clone(),
                };
                self.supplies.entry(name).or_default().push(supply);
            }
        }
        self.index_by_key.insert(node.key(), index);
        self.nodes.push(node);
    }

    pub fn get(&self, key: &RootKey) -> Option<&Node> {
        let index = *self.index_by_key.get(key)?;
        Some(&self.nodes[index])
    }

    /// The index of the node's parent, then that of its grandparent, and so on.
    pub fn ancestors(&self, node: &Node) -> impl Iterator<Item = usize> {
        std::iter::successors(node.parent, |index| self.nodes[*index].parent)
    }

    /// The objects of that name, in every namespace and cluster.
    pub fn supplied_objects(&self, name: &SupplyName) -> Vec<&Arc<Object>> {
        let supplies = self.supplies.get(name).into_iter().flatten();
        supplies.map(|supply| &supply.object).collect()
    }

    /// The object that a root in the cluster `home` gets for a reference.
    pub fn find_supply(&self, home: &Cluster, reference: &Reference) -> Option<&Supply> {
        let name = SupplyName {
            kind: reference.kind.clone(),
            name: reference.name.clone(),
        };
        let mut supplies: Vec<&Supply> = self.supplies.get(&name)?.iter().collect();
        supplies.retain(|supply| may_be_in_namespace(&supply.object, &reference.namespace));

        // The last one wins, since an object as a root applies it comes after the same object as it is written.
        let in_home = supplies
            .iter()
            .rfind(|supply| self.cluster_of(supply).key() == home.key());
        if let Some(supply) = in_home {
            return Some(supply);
        }

        // Fall back to other clusters, since Flux sources often have a folder of their own. ConfigMaps and Secrets are
        // more restricted, because one overlay's values say nothing about another's.
        if reference.kind == "ConfigMap" || reference.kind == "Secret" {
            supplies.retain(|supply| shares_values(self.cluster_of(supply), home));
        }
        let first = *supplies.first()?;
        let are_all_equal = supplies.iter().all(|other| other.object == first.object);
        are_all_equal.then_some(first)
    }

    fn cluster_of(&self, supply: &Supply) -> &Cluster {
        &self.nodes[supply.supplier].target
    }
}

/// Whether the object may be in `namespace`. An empty namespace means that Git does not state it, and matches any.
fn may_be_in_namespace(object: &Object, namespace: &str) -> bool {
    let actual = &object.identity.namespace;
    actual == namespace || actual.is_empty() || namespace.is_empty()
}

fn shares_values(first: &Cluster, second: &Cluster) -> bool {
    let are_two_overlays = first.is_guess && second.is_guess;
    first.name == second.name && !are_two_overlays
}
