//! Gathers what the repository says about an object's context: its namespace's labels, its CRD, and what backs a claim.
//!
//! The webhook learns these facts by watching a cluster. The `judge` and `rehearsal` modules get them from here.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

pub mod clusters;
mod history;
mod index;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use clusters::{Clusters, is_named};
use history::CrdHistory;
use index::{DEFAULT_CLASS, Entry, Index, STORAGE_CLASS, qualified};
use serde_json::Value;

use super::pair::SyncedObject;
use crate::engine::{FactsInGit, Knowledge};
use crate::gitops::non_empty_or;
use crate::object::{Document, Kind};
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::render::{Rendering, Root, Side};
use crate::repo::Change;
use crate::rules::manifests::DeclaredObject;
use crate::rules::manifests::default_class::ClassesInGit;

pub struct Surroundings<'a> {
    change: &'a Change,
    rendering: &'a Rendering,
    /// The index is built on first use, since building it reads every manifest in the repository.
    index: OnceLock<Index<'a>>,
    clusters: OnceLock<Clusters>,
    crd_history: CrdHistory,
}

impl<'a> Surroundings<'a> {
    pub fn new(change: &'a Change, rendering: &'a Rendering) -> Self {
        Self {
            change,
            rendering,
            index: OnceLock::new(),
            clusters: OnceLock::new(),
            crd_history: CrdHistory::default(),
        }
    }

    /// Returns the facts about the cluster that this root deploys to.
    pub fn of<'s>(&'s self, root: Root<'s>) -> ClusterFacts<'s, 'a> {
        ClusterFacts {
            surroundings: self,
            root,
        }
    }

    /// Returns the storage versions that the base's `crd` has had in the history of `revision`.
    pub fn once_stored(&self, revision: &str, crd: SyncedObject<'_>) -> BTreeSet<String> {
        self.crd_history
            .storage_versions(self.change, revision, crd)
    }

    fn index(&self) -> &Index<'a> {
        self.index
            .get_or_init(|| Index::build(self.change, self.rendering))
    }

    fn clusters(&self) -> &Clusters {
        self.clusters
            .get_or_init(|| Clusters::new(self.change, self.rendering))
    }
}

/// What the repository says about one cluster. If several manifests define an object, only what they agree on counts.
pub struct ClusterFacts<'s, 'a> {
    surroundings: &'s Surroundings<'a>,
    /// A root that deploys to the cluster.
    root: Root<'s>,
}

impl FactsInGit for ClusterFacts<'_, '_> {
    fn knowledge_about(&self, object: DeclaredObject<'_>) -> Knowledge {
        let mut knowledge = Knowledge::empty();

        // The GitOps tool may prune before it applies a new label, so only the base's labels count.
        let namespaces = self.earlier_manifests(Kind::NAMESPACE, object.namespace);
        let mode = agreed_label(&namespaces, MODE_KEY);
        let deletions = agreed_label(&namespaces, DELETIONS_KEY);
        knowledge.label(object.namespace, mode, deletions);

        if let Some(crd) = self.crd(object.kind)
            && let Ok(document) = Document::parse(&crd.to_string())
        {
            knowledge.add(Kind::CRD, document.root());
        }

        if object.kind == Kind::CLAIM && self.is_retained(object) {
            knowledge.add_retained_claim(object.namespace, object.name);
        }
        knowledge
    }
}

impl<'s, 'a> ClusterFacts<'s, 'a> {
    /// Returns the kind's CRD as it is after the change, or else as it was before.
    pub fn crd(&self, kind: Kind<'_>) -> Option<Value> {
        self.crds(kind).last().map(|entry| entry.manifest())
    }

    pub fn earlier_crd(&self, kind: Kind<'_>) -> Option<Value> {
        let entry = self
            .crds(kind)
            .into_iter()
            .rfind(|entry| entry.side == Side::Before)?;
        Some(entry.manifest())
    }

    fn crds(&self, kind: Kind<'_>) -> Vec<&'s Entry<'a>> {
        if kind.is_built_in() {
            return Vec::new();
        }
        let name = qualified(kind.group, kind.name);
        let own = self.find(Kind::CRD, &name);
        if !own.is_empty() {
            return own;
        }
        // A CRD only tells how to read an object, so one that Git assigns to no cluster is better than none.
        let all = self.surroundings.index().named(Kind::CRD, &name).iter();
        all.filter(|entry| entry.root.is_none_or(|root| !is_named(root.cluster())))
            .collect()
    }

    /// Returns what Git shows of the cluster's default `StorageClass`, and of the class called `name`.
    pub fn classes(&self, name: &str) -> ClassesInGit {
        let defaults = self.find(STORAGE_CLASS, DEFAULT_CLASS);
        let named = self.find(STORAGE_CLASS, name);
        if defaults.iter().chain(&named).any(|it| it.may_be_patched) {
            return ClassesInGit::default();
        }
        let earlier_defaults = defaults.iter().filter(|entry| entry.side == Side::Before);
        ClassesInGit {
            defaults: earlier_defaults
                .map(|entry| text(&entry.manifest()["metadata"]["name"]).to_owned())
                .collect(),
            has_named_class: !named.is_empty(),
        }
    }

    /// Whether Git shows that the claim's volume has the reclaim policy `Retain`.
    fn is_retained(&self, claim: DeclaredObject<'_>) -> bool {
        let spec = &claim.manifest["spec"];
        let mut volumes = self.find(Kind::VOLUME, text(&spec["volumeName"]));
        if volumes.is_empty() {
            volumes = self.find(Kind::VOLUME, &qualified(claim.namespace, claim.name));
        }

        // A volume's reclaim policy can change together with the claim's removal, so both sides have to retain it.
        if volumes.iter().any(|volume| volume.side == Side::Before) {
            return volumes
                .iter()
                .all(|volume| !volume.may_be_patched && volume_is_retained(&volume.manifest()));
        }
        // A change to a StorageClass does not affect the volumes that it has already provisioned, so only the base
        // counts.
        let classes = self.earlier_manifests(STORAGE_CLASS, text(&spec["storageClassName"]));
        !classes.is_empty()
            && classes
                .iter()
                .all(|class| class["reclaimPolicy"] == "Retain")
    }

    /// Returns the base's manifests of this name. There are none if a patch may have changed what one of them says.
    fn earlier_manifests(&self, kind: Kind<'static>, name: &str) -> Vec<Value> {
        let mut entries = self.find(kind, name);
        entries.retain(|entry| entry.side == Side::Before);
        if entries.iter().any(|entry| entry.may_be_patched) {
            return Vec::new();
        }
        entries.into_iter().map(Entry::manifest).collect()
    }

    /// Returns the manifests of this name that are applied to the cluster, with the earlier side first.
    fn find(&self, kind: Kind<'static>, name: &str) -> Vec<&'s Entry<'a>> {
        let surroundings = self.surroundings;
        let reaches_cluster = |provider| surroundings.clusters().reaches(provider, self.root);
        let entries = surroundings.index().named(kind, name).iter();
        entries
            .filter(|entry| entry.root.is_some_and(reaches_cluster))
            .collect()
    }
}

/// Returns the value of a label if all of these manifests have the same one.
fn agreed_label<'m>(manifests: &'m [Value], key: &str) -> Option<&'m str> {
    let mut values = manifests
        .iter()
        .map(|manifest| manifest["metadata"]["labels"][key].as_str());
    let first = values.next()??;
    if values.all(|other| other == Some(first)) {
        return Some(first);
    }
    None
}

/// Whether the volume's reclaim policy is `Retain`, which is the default if its manifest names none.
fn volume_is_retained(volume: &Value) -> bool {
    let policy = text(&volume["spec"]["persistentVolumeReclaimPolicy"]);
    non_empty_or(policy, "Retain") == "Retain"
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
