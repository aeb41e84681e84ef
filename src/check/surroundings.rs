//! Gathers what the repository says about an object's context: its namespace's labels, its CRD, and what backs a claim.
//!
//! The webhook learns these facts by watching a cluster. The `judge` and `rehearsal` modules get them from here.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::pair::SyncedObject;
use crate::engine::{FactsInGit, Knowledge};
use crate::gitops::non_empty_or;
use crate::manifest::Identity;
use crate::object::{Document, Kind};
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::render::{Cluster, IN_CLUSTER, Rendering, Root, Side};
use crate::repo::{Change, File, Tree};
use crate::rules::manifests::DeclaredObject;

const STORAGE_CLASS: Kind<'static> = Kind::new("storage.k8s.io", "StorageClass");
const INDEXED_KINDS: [Kind<'static>; 4] = [Kind::NAMESPACE, Kind::CRD, Kind::VOLUME, STORAGE_CLASS];

pub struct Surroundings<'a> {
    change: &'a Change,
    rendering: &'a Rendering,
    /// The index is built on first use, since building it reads every manifest in the repository.
    index: OnceLock<Index<'a>>,
}

impl<'a> Surroundings<'a> {
    pub fn new(change: &'a Change, rendering: &'a Rendering) -> Self {
        Self {
            change,
            rendering,
            index: OnceLock::new(),
        }
    }

    /// Returns the facts about the cluster that this root deploys to.
    pub fn of<'s>(&'s self, root: Root<'s>) -> ClusterFacts<'s, 'a> {
        ClusterFacts {
            surroundings: self,
            cluster: &root.cluster().name,
        }
    }

    fn index(&self) -> &Index<'a> {
        self.index
            .get_or_init(|| Index::build(self.change, self.rendering))
    }
}

/// What the repository says about one cluster. If several manifests define an object, only what they agree on counts.
pub struct ClusterFacts<'s, 'a> {
    surroundings: &'s Surroundings<'a>,
    cluster: &'s str,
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
        self.find(Kind::CRD, &qualified(kind.group, kind.name))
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
                .all(|volume| volume_is_retained(&volume.manifest()));
        }
        // A change to a StorageClass does not affect the volumes that it has already provisioned, so only the base
        // counts.
        let classes = self.earlier_manifests(STORAGE_CLASS, text(&spec["storageClassName"]));
        !classes.is_empty()
            && classes
                .iter()
                .all(|class| class["reclaimPolicy"] == "Retain")
    }

    fn earlier_manifests(&self, kind: Kind<'static>, name: &str) -> Vec<Value> {
        let entries = self.find(kind, name).into_iter();
        entries
            .filter(|entry| entry.side == Side::Before)
            .map(Entry::manifest)
            .collect()
    }

    /// Returns the cluster's own manifests of this name, with the earlier side first. If it has none, this returns
    /// those that Git assigns to no particular cluster.
    fn find(&self, kind: Kind<'static>, name: &str) -> Vec<&'s Entry<'a>> {
        let index = self.surroundings.index();
        let mut entries = index.in_cluster(kind, name, self.cluster);
        if entries.is_empty() {
            entries = index.in_cluster(kind, name, IN_CLUSTER);
        }
        entries.sort_by_key(|entry| entry.side);
        entries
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

/// Joins a group and a kind, or a namespace and a name. No object's own name has a slash, so the two cannot clash.
fn qualified(scope: &str, name: &str) -> String {
    format!("{scope}/{name}")
}

/// The manifests of the [`INDEXED_KINDS`] on both sides of the change.
///
/// Each is listed under its name. A CRD is also listed under the kind that it defines, and a volume under the claim
/// that it is reserved for.
#[derive(Default)]
struct Index<'a> {
    entries: HashMap<(Kind<'static>, String), Vec<Entry<'a>>>,
}

#[derive(Clone)]
struct Entry<'a> {
    side: Side,
    cluster: Arc<str>,
    origin: Origin<'a>,
}

#[derive(Clone)]
enum Origin<'a> {
    /// CRDs are large and few of them are needed, so a manifest in a file becomes JSON only when it is asked for.
    File {
        file: Arc<File>,
        index: usize,
    },
    Rendered(&'a Value),
}

impl Entry<'_> {
    fn manifest(&self) -> Value {
        match &self.origin {
            Origin::File { file, index } => file.manifests()[*index].to_value(),
            Origin::Rendered(manifest) => (*manifest).clone(),
        }
    }

    /// Reads one string without converting the whole manifest.
    fn text_at(&self, keys: &[&str]) -> Option<&str> {
        match &self.origin {
            Origin::File { file, index } => file.manifests()[*index].text_at(keys),
            Origin::Rendered(manifest) => keys
                .iter()
                .fold(*manifest, |value, key| &value[key])
                .as_str(),
        }
    }

    /// Returns the other name under which a CRD or a volume is looked up.
    fn alias(&self, kind: Kind<'_>) -> Option<String> {
        match kind {
            Kind::CRD => {
                let group = self.text_at(&["spec", "group"])?;
                let defined_kind = self.text_at(&["spec", "names", "kind"])?;
                Some(qualified(group, defined_kind))
            }
            Kind::VOLUME => {
                let namespace = self.text_at(&["spec", "claimRef", "namespace"])?;
                let claim = self.text_at(&["spec", "claimRef", "name"])?;
                Some(qualified(namespace, claim))
            }
            _ => None,
        }
    }
}

impl<'a> Index<'a> {
    /// Indexes the files as well as the rendered objects, since a root that has not changed is usually not rendered.
    fn build(change: &Change, rendering: &'a Rendering) -> Self {
        let mut index = Self::default();
        index.add_files(&change.before, Side::Before);
        index.add_files(&change.after, Side::After);
        for synced in rendering.all_roots().flat_map(SyncedObject::all_in) {
            let entry = Entry {
                side: synced.root.side,
                cluster: synced.root.cluster().name.clone(),
                origin: Origin::Rendered(synced.manifest()),
            };
            index.add(&synced.object.identity, entry);
        }
        index
    }

    fn add_files(&mut self, tree: &Tree, side: Side) {
        for (path, file) in tree.manifest_files() {
            if tree.is_in_chart(path) || !INDEXED_KINDS.iter().any(|kind| file.mentions(kind.name))
            {
                continue;
            }
            let cluster = Cluster::name_for_file(tree, path);
            for (index, manifest) in file.manifests().iter().enumerate() {
                let entry = Entry {
                    side,
                    cluster: cluster.clone(),
                    origin: Origin::File {
                        file: file.clone(),
                        index,
                    },
                };
                self.add(&manifest.identity, entry);
            }
        }
    }

    fn add(&mut self, identity: &Identity, entry: Entry<'a>) {
        let Some(kind) = INDEXED_KINDS
            .into_iter()
            .find(|kind| *kind == identity.kind())
        else {
            return;
        };
        if let Some(alias) = entry.alias(kind) {
            self.entries
                .entry((kind, alias))
                .or_default()
                .push(entry.clone());
        }
        self.entries
            .entry((kind, identity.name.clone()))
            .or_default()
            .push(entry);
    }

    fn in_cluster(&self, kind: Kind<'static>, name: &str, cluster: &str) -> Vec<&Entry<'a>> {
        let Some(entries) = self.entries.get(&(kind, name.to_owned())) else {
            return Vec::new();
        };
        entries
            .iter()
            .filter(|entry| &*entry.cluster == cluster)
            .collect()
    }
}
