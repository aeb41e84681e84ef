//! Finds the Namespaces, CRDs, volumes and storage classes of a repository by name, each with the root that applies it.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use crate::manifest::Identity;
use crate::object::Kind;
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::render::{Cluster, IN_CLUSTER, Rendering, Root, Side};
use crate::repo::{Change, File, Tree};
use crate::rules::manifests::default_class::{DEFAULT_CLASS_WORD, is_default_class};

pub const STORAGE_CLASS: Kind<'static> = Kind::new("storage.k8s.io", "StorageClass");
const INDEXED_KINDS: [Kind<'static>; 4] = [Kind::NAMESPACE, Kind::CRD, Kind::VOLUME, STORAGE_CLASS];

/// The name under which a default `StorageClass` is listed too. No object's own name has a slash.
pub const DEFAULT_CLASS: &str = "/default";

/// The manifests of the [`INDEXED_KINDS`] on both sides of the change.
///
/// Each is listed under its name. A CRD is also listed under the kind that it defines, and a volume under the claim
/// that it is reserved for.
#[derive(Default)]
pub struct Index<'a> {
    entries: HashMap<(Kind<'static>, String), Vec<Entry<'a>>>,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub side: Side,
    /// This is `None` for a CRD that is listed by its file alone.
    pub root: Option<Root<'a>>,
    /// Whether the root has a patch that was not applied here, and that names a field which the facts come from.
    pub may_be_patched: bool,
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
    pub fn manifest(&self) -> Value {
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
            STORAGE_CLASS if is_default_class(&self.manifest()) => Some(DEFAULT_CLASS.to_owned()),
            _ => None,
        }
    }
}

impl<'a> Index<'a> {
    pub fn build(change: &Change, rendering: &'a Rendering) -> Self {
        let mut index = Self::default();
        for (side, tree) in [(Side::Before, &change.before), (Side::After, &change.after)] {
            index.add_shared_crds(tree, side);
            for root in rendering.roots(side) {
                if !root.is_unused() && !root.is_superseded() {
                    index.add_root(tree, root);
                }
            }
        }
        index
    }

    /// Returns the entries with this name, with the earlier side first.
    pub fn named(&self, kind: Kind<'static>, name: &str) -> &[Entry<'a>] {
        let entries = self.entries.get(&(kind, name.to_owned()));
        entries.map_or(&[], Vec::as_slice)
    }

    /// Adds the CRDs outside every cluster's folder, whatever applies them.
    fn add_shared_crds(&mut self, tree: &Tree, side: Side) {
        for (path, file) in tree.manifest_files() {
            let is_shared_crd = !tree.is_in_chart(path)
                && file.mentions(Kind::CRD.name)
                && &*Cluster::name_for_file(tree, path) == IN_CLUSTER;
            if !is_shared_crd {
                continue;
            }
            for (index, manifest) in file.manifests().iter().enumerate() {
                if manifest.identity.kind() == Kind::CRD {
                    let file = file.clone();
                    let entry = Entry {
                        side,
                        root: None,
                        may_be_patched: false,
                        origin: Origin::File { file, index },
                    };
                    self.add(&manifest.identity, entry);
                }
            }
        }
    }

    /// Adds the root's objects. A root that has not changed is usually not rendered, so its files are read instead.
    fn add_root(&mut self, tree: &Tree, root: Root<'a>) {
        let entry = |origin, may_be_patched| Entry {
            side: root.side,
            root: Some(root),
            may_be_patched,
            origin,
        };
        if root.is_rendered() {
            for object in root.objects() {
                let may_be_patched =
                    object.source.is_some() && may_patch(tree, root, object.identity.kind());
                let origin = Origin::Rendered(&object.value);
                self.add(&object.identity, entry(origin, may_be_patched));
            }
            return;
        }
        for path in &root.plan().resources {
            let Ok(file) = tree.read(path) else {
                continue;
            };
            if !INDEXED_KINDS.iter().any(|kind| file.mentions(kind.name)) {
                continue;
            }
            for (index, manifest) in file.manifests().iter().enumerate() {
                let may_be_patched = may_patch(tree, root, manifest.identity.kind());
                let file = file.clone();
                let origin = Origin::File { file, index };
                self.add(&manifest.identity, entry(origin, may_be_patched));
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
}

/// Whether a patch of the root, in a file or in its own spec, names a field of this kind that the facts come from.
fn may_patch(tree: &Tree, root: Root<'_>, kind: Kind<'_>) -> bool {
    let field_names: &[&str] = match kind {
        STORAGE_CLASS => &["reclaimPolicy", DEFAULT_CLASS_WORD],
        Kind::VOLUME => &["persistentVolumeReclaimPolicy"],
        Kind::NAMESPACE => &[DELETIONS_KEY, MODE_KEY, "gitops-guard.io~1"],
        _ => return false,
    };
    let spec = root
        .declaring_object()
        .map(|object| object.value["spec"].to_string())
        .unwrap_or_default();
    if field_names.iter().any(|name| spec.contains(name)) {
        return true;
    }
    let plan = root.plan();
    let other_inputs = plan.inputs.difference(&plan.resources);
    other_inputs
        .filter_map(|path| tree.read(path).ok())
        .any(|file| field_names.iter().any(|name| file.contains(name)))
}

/// Joins a group and a kind, or a namespace and a name. No object's own name has a slash, so the two cannot clash.
pub fn qualified(scope: &str, name: &str) -> String {
    format!("{scope}/{name}")
}
