//! Finds the pods, `ReplicaSet`s and claims of a workload, before its deletion, after it, and once it is recreated.
//!
//! An object is *held* while its Namespace is among its owners, which protects it until the new workload takes it.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::claims::{SetClaim, read_claims};
use super::labels::selects;
use super::listings::Listings;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Cluster, Detail, Fields};
use crate::object::Kind;
use crate::ops::storage::Claim;

/// The annotation that names the workload of a held pod or `ReplicaSet`. Held claims do not get it.
pub const HELD_FOR: &str = "gitops-guard.io/held-for";

pub struct Dependents {
    /// What the workload itself controls: a Deployment's `ReplicaSet`s, or the pods of the other kinds.
    pub children: Vec<AnyObject>,
    pub claims: Vec<SetClaim>,
    pods_of_replica_sets: Vec<AnyObject>,
    /// The revisions of the old workload that the new one does not select, and so would never clean up.
    pub(super) stray_revisions: Vec<AnyObject>,
    workload: ObjectPath,
    namespace_uid: String,
}

impl Dependents {
    /// `old` is the workload before its removal, or a copy of that. `live` is whatever has its name now.
    pub async fn read(
        listings: &Listings<'_>,
        old: &AnyObject,
        live: Option<&AnyObject>,
    ) -> Result<Self> {
        let cluster = listings.cluster;
        let namespace = &old.path.namespace;
        let found = cluster.read_object::<Namespace>("", namespace).await?;
        let mut dependents = Self {
            children: Vec::new(),
            claims: Vec::new(),
            pods_of_replica_sets: Vec::new(),
            stray_revisions: Vec::new(),
            workload: old.path.clone(),
            namespace_uid: found.context("its namespace is gone")?.uid().to_owned(),
        };

        let pods = listings.pods(namespace).await?;
        if dependents.kind() == Kind::DEPLOYMENT {
            let all_sets = listings.replica_sets(namespace).await?;
            let sets = those_that(&all_sets, |set| dependents.is_child(set, old, live));
            dependents.pods_of_replica_sets = those_that(&pods, |pod| {
                sets.iter().any(|set| is_controlled_by(pod, set))
            });
            dependents.children = sets;
        } else {
            dependents.children = those_that(&pods, |pod| dependents.is_child(pod, old, live));
            if let Some(new) = live {
                dependents.stray_revisions = read_stray_revisions(cluster, old, new).await?;
            }
        }
        if dependents.kind() == Kind::STATEFUL_SET {
            dependents.claims = read_claims(cluster, old).await?;
        }
        Ok(dependents)
    }

    fn is_child(&self, object: &AnyObject, old: &AnyObject, live: Option<&AnyObject>) -> bool {
        if object.is_terminating() {
            return false;
        }
        self.is_held(object)
            || is_controlled_by(object, old)
            || live.is_some_and(|live| is_controlled_by(object, live))
            || is_orphan_of(object, old)
    }

    pub(super) fn kind(&self) -> Kind<'_> {
        self.workload.resource.kind()
    }

    pub(super) fn title(&self) -> String {
        self.workload.title()
    }

    pub fn pods(&self) -> &[AnyObject] {
        if self.kind() == Kind::DEPLOYMENT {
            &self.pods_of_replica_sets
        } else {
            &self.children
        }
    }

    /// Whether anything is still to be handed over.
    pub fn is_any_held(&self) -> bool {
        self.children.iter().any(|child| self.is_held(child))
            || self
                .claims
                .iter()
                .any(|entry| self.is_claim_held(&entry.claim))
    }

    pub(super) fn is_held(&self, child: &Value) -> bool {
        child.annotation(HELD_FOR) == Some(&self.mark())
    }

    pub(super) fn is_claim_held(&self, claim: &Claim) -> bool {
        let mut owners = claim.owners().iter();
        owners.any(|owner| owner.uid == self.namespace_uid)
    }

    fn mark(&self) -> String {
        format!(
            "{}/{}",
            self.workload.resource.kind_name, self.workload.name
        )
    }

    pub(super) fn namespace_as_owner(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "name": self.workload.namespace, "uid": self.namespace_uid})
    }

    /// The metadata that holds a child: the `HELD_FOR` annotation, and the Namespace added to `owners`.
    ///
    /// The Namespace is marked as the controller, which stops any workload from adopting the child. The pods of a
    /// `DaemonSet` are the exception: a new one that could not adopt them would start a second pod on each node, and it
    /// has no replica count that could scale them away.
    pub fn held_metadata(&self, mut owners: Vec<Value>) -> Value {
        let mut holder = self.namespace_as_owner();
        holder["controller"] = json!(self.kind().name != "DaemonSet");
        owners.push(holder);
        json!({"annotations": {HELD_FOR: self.mark()}, "ownerReferences": owners})
    }

    /// Returns `owners` without the Namespace, and without any workload of this kind and name, old or new.
    pub(super) fn other_owners(&self, owners: &[Value]) -> Vec<Value> {
        let is_workload = |owner: &Value| {
            owner["kind"] == self.kind().name && owner["name"] == self.workload.name
        };
        let mut others = owners.to_vec();
        others.retain(|owner| owner["uid"] != self.namespace_uid && !is_workload(owner));
        others
    }
}

pub fn is_controlled_by(object: &AnyObject, owner: &AnyObject) -> bool {
    let controller = object.controller();
    controller.is_some_and(|controller| controller["uid"] == owner.uid())
}

/// Whether the object has no controller, and was the workload's. The selectors of two workloads can overlap, so the
/// object's name must also be one that this workload would give.
fn is_orphan_of(object: &AnyObject, workload: &AnyObject) -> bool {
    let prefix = format!("{}-", workload.path.name);
    let suffix = object.path.name.strip_prefix(&prefix);
    let has_its_name = object.text("metadata.generateName") == prefix
        || suffix.is_some_and(|suffix| !suffix.contains('-'));
    has_its_name && object.controller().is_none() && selects(workload, object)
}

fn those_that(objects: &[AnyObject], matches: impl Fn(&AnyObject) -> bool) -> Vec<AnyObject> {
    let matching = objects.iter().filter(|object| matches(object));
    matching.cloned().collect()
}

async fn read_stray_revisions(
    cluster: &Cluster,
    old: &AnyObject,
    new: &AnyObject,
) -> Result<Vec<AnyObject>> {
    let namespace = &old.path.namespace;
    let any_revision = ObjectPath::new::<ControllerRevision>(namespace, "");
    // The role `edit` may not write revisions. They are only history, so they are no reason to stop.
    if old.at("spec.selector") == new.at("spec.selector")
        || !cluster.may("patch", &any_revision).await?
    {
        return Ok(Vec::new());
    }
    let mut revisions = cluster
        .list_any(&any_revision.resource, namespace, "", Detail::Metadata)
        .await?;
    revisions.retain(|revision| is_orphan_of(revision, old) && !selects(new, revision));
    Ok(revisions)
}
