//! What the repository says around an object: its namespace's labels, its CRD, and the volume of a claim.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::pair::Synced;
use crate::engine::Knowledge;
use crate::gitops::or;
use crate::manifest::{Identity, Manifest};
use crate::object::{Document, Kind};
use crate::policy::{DELETIONS_KEY, MODE_KEY};
use crate::render::{Cluster, IN_CLUSTER, Rendering, Side};
use crate::repo::{Change, File};

const STORAGE_CLASS: Kind<'static> = Kind::new("storage.k8s.io", "StorageClass");
const KINDS: [Kind<'static>; 4] = [Kind::NAMESPACE, Kind::CRD, Kind::VOLUME, STORAGE_CLASS];

/// It goes by the files too, since a root that has not changed is not rendered.
pub struct Surroundings<'a>(HashMap<(Kind<'static>, String), Vec<Declared<'a>>>);

#[derive(Clone)]
struct Declared<'a> {
    side: Side,
    cluster: Arc<str>,
    manifest: Held<'a>,
}

#[derive(Clone)]
enum Held<'a> {
    Written(Arc<File>, usize),
    Rendered(&'a Value),
}

impl Held<'_> {
    fn value(&self) -> Value {
        match self {
            Self::Written(file, index) => file.manifests()[*index].to_value(),
            Self::Rendered(value) => (*value).clone(),
        }
    }
}

impl<'a> Surroundings<'a> {
    pub fn of(change: &Change, rendering: &'a Rendering) -> Self {
        let mut all = Self(HashMap::new());
        for (side, tree) in [(Side::Before, &change.before), (Side::After, &change.after)] {
            let files = tree
                .manifest_files()
                .filter(|(path, _)| !tree.is_in_chart(path));
            for (path, file) in
                files.filter(|(_, file)| KINDS.iter().any(|kind| file.mentions(kind.name)))
            {
                let cluster = Cluster::of_file(tree, path, false).name;
                for (index, manifest) in file.manifests().iter().enumerate() {
                    let declared = Declared {
                        side,
                        cluster: cluster.clone(),
                        manifest: Held::Written(file.clone(), index),
                    };
                    all.add(
                        &manifest.identity,
                        |keys| Manifest::text_at(manifest, keys),
                        &declared,
                    );
                }
            }
        }
        for Synced { root, object } in rendering.both().flat_map(Synced::all_of) {
            let (cluster, manifest) = (root.cluster().name.clone(), Held::Rendered(&object.value));
            let text = |keys: &[&str]| {
                keys.iter()
                    .fold(&object.value, |value, key| &value[key])
                    .as_str()
            };
            all.add(
                &object.identity,
                text,
                &Declared {
                    side: root.side,
                    cluster,
                    manifest,
                },
            );
        }
        all
    }

    fn add<'t>(
        &mut self,
        identity: &Identity,
        text: impl Fn(&[&str]) -> Option<&'t str>,
        declared: &Declared<'a>,
    ) {
        let Some(kind) = KINDS.into_iter().find(|kind| *kind == identity.kind()) else {
            return;
        };
        let joined =
            |first: &[&str], second: &[&str]| Some(format!("{}/{}", text(first)?, text(second)?));
        let other_name = joined(&["spec", "group"], &["spec", "names", "kind"]).or_else(|| {
            joined(
                &["spec", "claimRef", "namespace"],
                &["spec", "claimRef", "name"],
            )
        });
        for name in other_name.into_iter().chain([identity.name.clone()]) {
            self.0
                .entry((kind, name))
                .or_default()
                .push(declared.clone());
        }
    }

    /// Those of the cluster itself or, if it has none, those that nothing places. The later side comes last.
    fn find(&self, kind: Kind<'static>, name: &str, cluster: &str) -> Vec<&Declared<'a>> {
        let all = self.0.get(&(kind, name.to_owned())).into_iter().flatten();
        let cluster = if all.clone().any(|it| &*it.cluster == cluster) {
            cluster
        } else {
            IN_CLUSTER
        };
        let mut found: Vec<_> = all.filter(|it| &*it.cluster == cluster).collect();
        found.sort_by_key(|it| it.side as usize);
        found
    }

    pub fn definition(&self, it: Synced) -> Option<Value> {
        Some(self.definitions(it).last()?.manifest.value())
    }

    pub fn earlier_definition(&self, it: Synced) -> Option<Value> {
        Some(
            self.definitions(it)
                .iter()
                .rfind(|crd| crd.side == Side::Before)?
                .manifest
                .value(),
        )
    }

    fn definitions(&self, it: Synced) -> Vec<&Declared<'a>> {
        let (kind, cluster) = (it.object.identity.kind(), &it.root.cluster().name);
        let name = format!("{}/{}", kind.group, kind.name);
        if kind.is_built_in() {
            Vec::new()
        } else {
            self.find(Kind::CRD, &name, cluster)
        }
    }

    /// What the webhook would know when `live`, which `it` is or owns, is deleted. Git does not show what is bound,
    /// so everything is. Where several manifests speak, only what they all say counts.
    pub fn for_delete(&self, it: Synced, kind: Kind, live: &mut Value) -> Knowledge {
        let (cluster, namespace, mut knowledge) = (
            &it.root.cluster().name,
            &it.object.identity.namespace,
            Knowledge::empty(),
        );
        let earlier = self
            .find(Kind::NAMESPACE, namespace, cluster)
            .into_iter()
            .filter(|it| it.side == Side::Before);
        let labels: Vec<_> = earlier
            .map(|it| it.manifest.value()["metadata"]["labels"].take())
            .collect();
        let agreed = |key| {
            labels.first()?[key]
                .as_str()
                .filter(|first| labels.iter().all(|it| it[key] == *first))
        };
        knowledge.label(namespace, agreed(MODE_KEY), agreed(DELETIONS_KEY));

        let mut add = |kind, object: Value| {
            drop(Document::parse(&object.to_string()).map(|it| knowledge.add(kind, it.root())))
        };
        self.definition(it)
            .into_iter()
            .for_each(|crd| add(Kind::CRD, crd));
        if kind == Kind::CLAIM && self.is_retained(live, namespace, cluster) {
            json_patch::merge(live, &json!({"spec": {"volumeName": "retained"}}));
            let spec = json!({"persistentVolumeReclaimPolicy": "Retain"});
            add(
                Kind::VOLUME,
                json!({"metadata": {"name": "retained"}, "spec": spec}),
            );
        }
        json_patch::merge(live, &json!({"status": {"phase": "Bound"}}));
        knowledge
    }

    fn is_retained(&self, claim: &Value, namespace: &str, cluster: &str) -> bool {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let volumes = [
            text(&claim["spec"]["volumeName"]),
            format!("{namespace}/{}", text(&claim["metadata"]["name"])),
        ];
        let volumes = volumes
            .iter()
            .map(|name| self.find(Kind::VOLUME, name, cluster))
            .find(|found| !found.is_empty());
        // A volume's policy can change with the claim's removal. A class's does not reach the volumes that it has made.
        let policies: Vec<_> =
            if let Some(volumes) = volumes.filter(|found| found[0].side == Side::Before) {
                let policy = |it: &&Declared| {
                    text(&it.manifest.value()["spec"]["persistentVolumeReclaimPolicy"])
                };
                volumes
                    .iter()
                    .map(|it| or(&policy(it), "Retain") == "Retain")
                    .collect()
            } else {
                let classes = self
                    .find(
                        STORAGE_CLASS,
                        &text(&claim["spec"]["storageClassName"]),
                        cluster,
                    )
                    .into_iter();
                let earlier = classes.filter(|it| it.side == Side::Before);
                earlier
                    .map(|it| it.manifest.value()["reclaimPolicy"] == "Retain")
                    .collect()
            };
        !policies.is_empty() && !policies.contains(&false)
    }
}
