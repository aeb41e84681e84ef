//! Reads what the webhook's watches would know of a cluster, so that the engine can predict the answer to a delete.
//! `scan` uses it to list the data at risk, and `doctor` to find the objects whose deletes it tries.

use std::collections::HashMap;

use anyhow::anyhow;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Namespace;

use super::released::ReleasedVolume;
use crate::cluster::{
    Address, Cluster, Detail, Labels, NAMESPACE_NAME_LABEL, Resource, SelectorLabels, ServedKind,
};
use crate::engine::{ForeseenLoss, Knowledge, foresee_delete};
use crate::gitops::synced_by;
use crate::model::Sender;
use crate::object::{Document, Json, Kind, managed};
use crate::policy::{Policy, Tool};
use crate::rules::kinds::Crossplane;
use crate::rules::loss::{claims_of_stateful_set, may_hold_data};
use crate::rules::storage::{ClaimName, Visibility};

/// Marks an object that a GitOps tool syncs, and can therefore delete.
#[derive(Clone)]
pub struct Synced {
    /// The Kustomization, `HelmRelease` or Application that syncs it, if its labels or annotations name one.
    pub owner: Option<String>,
}

pub struct Inventory<'a> {
    policy: &'a Policy,
    knowledge: Knowledge,
    labels_by_namespace: HashMap<String, Labels>,
    /// The claims that a synced `StatefulSet` has created. No GitOps tool wrote them, but they can be deleted along
    /// with what it syncs.
    claims_of_sets: HashMap<ClaimName, Synced>,
    pub released_volumes: Vec<ReleasedVolume>,
    /// What could not be read, and why. The engine's answers are then not those that the webhook would give.
    pub errors: Vec<anyhow::Error>,
}

impl<'a> Inventory<'a> {
    pub async fn read(
        cluster: &Cluster,
        policy: &'a Policy,
        namespace: Option<&str>,
        kinds: &[ServedKind],
    ) -> Self {
        let mut knowledge = Knowledge::empty();
        knowledge.now = Some(jiff::Timestamp::now());
        for kind in kinds {
            knowledge.categorize(kind.resource.kind(), &kind.categories);
        }
        let mut inventory = Self {
            policy,
            knowledge,
            labels_by_namespace: HashMap::new(),
            claims_of_sets: HashMap::new(),
            released_volumes: Vec::new(),
            errors: Vec::new(),
        };
        inventory.read_volumes(cluster, namespace).await;
        inventory.read_claims(cluster, namespace).await;
        inventory.read_namespaces(cluster, namespace).await;
        inventory.read_stateful_sets(cluster, namespace).await;
        inventory
    }

    async fn read_volumes(&mut self, cluster: &Cluster, namespace: Option<&str>) {
        let add = |volume: Json<'_>| {
            self.knowledge.add(Kind::VOLUME, volume);
            if let Some(released) = ReleasedVolume::read(volume, namespace) {
                self.released_volumes.push(released);
            }
        };
        let listed = cluster
            .list(&Resource::volumes(), None, Detail::Whole, add)
            .await;
        self.note_failure(listed);
    }

    async fn read_claims(&mut self, cluster: &Cluster, namespace: Option<&str>) {
        let add = |claim: Json<'_>| self.knowledge.add(Kind::CLAIM, claim);
        let listed = cluster
            .list(&Resource::claims(), namespace, Detail::Whole, add)
            .await;
        if listed.is_ok() {
            self.knowledge.claims_visibility = Visibility::Complete;
        }
        self.note_failure(listed);
    }

    /// Reads the labels of all namespaces, or of `only`. That one is fetched by name, since a user who scans one
    /// namespace may lack the permission to list them all.
    async fn read_namespaces(&mut self, cluster: &Cluster, only: Option<&str>) {
        let resource = Resource::of::<Namespace>();
        let mut add = |namespace: Json<'_>| {
            self.knowledge.add(Kind::NAMESPACE, namespace);
            let metadata = namespace.get("metadata");
            let name = metadata.get("name").string().into_owned();
            self.labels_by_namespace.insert(name, labels_of(metadata));
        };
        let Some(name) = only else {
            let listed = cluster.list(&resource, None, Detail::Metadata, add).await;
            self.note_failure(listed);
            return;
        };
        let address = Address {
            resource: &resource,
            namespace: "",
            name,
        };
        match cluster.get(address).await {
            Ok(Some(text)) => {
                if let Ok(document) = Document::parse(&text) {
                    add(document.root());
                }
            }
            Ok(None) => {
                let error = anyhow!("the namespace {name} does not exist");
                self.errors.push(error);
            }
            Err(error) => {
                let error = error.context(format!("cannot read the namespace {name}"));
                self.errors.push(error);
            }
        }
    }

    /// Records the claims of each synced `StatefulSet`. `read_claims` must have run first.
    async fn read_stateful_sets(&mut self, cluster: &Cluster, namespace: Option<&str>) {
        let add = |set: Json<'_>| {
            let Some(synced) = sync_from_metadata(self.policy, set.get("metadata")) else {
                return;
            };
            for claim in claims_of_stateful_set(self.knowledge.sources().storage, set) {
                self.claims_of_sets
                    .insert(claim.name.clone(), synced.clone());
            }
        };
        let listed = cluster
            .list(
                &Resource::of::<StatefulSet>(),
                namespace,
                Detail::Whole,
                add,
            )
            .await;
        self.note_failure(listed);
    }

    fn note_failure(&mut self, listed: anyhow::Result<()>) {
        if let Err(error) = listed {
            self.errors.push(error);
        }
    }

    /// Whether objects of this kind can hold data themselves, and not only by owning claims.
    pub fn is_data_kind(&self, kind: &ServedKind) -> bool {
        may_hold_data(self.policy, kind.resource.kind())
            || Crossplane::of_categories(&kind.categories).is_some()
    }

    /// Whether deleting an object of this kind can lose data, even if nobody has marked it as protected.
    pub fn may_lose_data(&self, kind: &ServedKind) -> bool {
        self.is_data_kind(kind) || self.owns_claims(kind.resource.kind())
    }

    fn owns_claims(&self, kind: Kind<'_>) -> bool {
        let owner_kinds = self.knowledge.sources().storage.claims.owners();
        owner_kinds.into_iter().any(|(api_version, kind_name)| {
            let (owner_kind, _version) = Kind::with_version(api_version, kind_name);
            owner_kind == kind
        })
    }

    /// The labels by which the API server decides whether a webhook is sent a request about this object.
    pub fn selector_labels(&self, resource: &Resource, metadata: Json<'_>) -> SelectorLabels {
        let of_namespace = if resource.kind() == Kind::NAMESPACE {
            Some(labels_of(metadata))
        } else if resource.namespaced {
            Some(self.labels_of_namespace(&metadata.get("namespace").string()))
        } else {
            None
        };
        SelectorLabels {
            of_object: labels_of(metadata),
            of_namespace,
        }
    }

    fn labels_of_namespace(&self, name: &str) -> Labels {
        let mut labels = self
            .labels_by_namespace
            .get(name)
            .cloned()
            .unwrap_or_default();
        // Every namespace has this label, also one that could not be read.
        labels.insert(NAMESPACE_NAME_LABEL.to_owned(), name.to_owned());
        labels
    }

    /// Gives `None` for an object that no GitOps tool syncs.
    pub fn synced(&self, kind: Kind<'_>, metadata: Json<'_>) -> Option<Synced> {
        if let Some(synced) = sync_from_metadata(self.policy, metadata) {
            return Some(synced);
        }
        if kind != Kind::CLAIM {
            return None;
        }
        let claim = ClaimName::new(
            &metadata.get("namespace").string(),
            &metadata.get("name").string(),
        );
        self.claims_of_sets.get(&claim).cloned()
    }

    /// Predicts what is lost if the GitOps tool that syncs the object deletes it, and how the webhook would answer.
    pub fn foresee_prune(&self, kind: Kind<'_>, object: Json<'_>) -> Option<ForeseenLoss> {
        // The tool's real account is unknown, so the delete is evaluated for a made-up service account. The engine
        // treats any service account as a GitOps tool if the object's managedFields show that such a tool wrote it. An
        // object without managedFields cannot show that, so in that case the sender gets a field manager that the
        // engine recognizes as a GitOps tool's.
        let has_writers = !object.at("metadata.managedFields").is_blank();
        let field_manager = if has_writers {
            ""
        } else {
            Tool::OWN_FIELD_MANAGER
        };
        let tool = Sender {
            user: "system:serviceaccount:gitops:tool".into(),
            field_manager: field_manager.into(),
            groups: Vec::new(),
        };
        self.foresee_delete(&tool, kind, object)
    }

    /// What is lost if `sender` deletes the object, and what the webhook does about that.
    pub fn foresee_delete(
        &self,
        sender: &Sender<'_>,
        kind: Kind<'_>,
        object: Json<'_>,
    ) -> Option<ForeseenLoss> {
        foresee_delete(self.policy, &self.knowledge, sender, kind, object)
    }
}

fn labels_of(metadata: Json<'_>) -> Labels {
    serde_json::from_str(metadata.get("labels").text()).unwrap_or_default()
}

/// How the object is synced, according to its own metadata. `None` unless that shows that a GitOps tool or Helm wrote
/// it.
fn sync_from_metadata(policy: &Policy, metadata: Json<'_>) -> Option<Synced> {
    let owner = synced_by(metadata);
    let writers = managed::entries(metadata);
    let is_synced = if writers.is_empty() {
        // The GitOps tool's labels count only if there are no managedFields, since controllers copy those labels to the
        // objects that they create.
        owner.is_some()
    } else {
        let is_tool =
            |manager: &str| policy.managers.is_field_manager(manager) || manager == "helm";
        writers.iter().any(|entry| is_tool(&entry.manager))
    };
    if is_synced {
        Some(Synced { owner })
    } else {
        None
    }
}
