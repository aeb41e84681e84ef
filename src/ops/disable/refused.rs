//! The deletes that are being refused, and that pass once `disable` has removed the webhooks.
//!
//! A refusal is not recorded on its object, so there are two sources. The guard's Events cover the last hour, if a
//! replica was running. The status of a sync (a Flux Kustomization or `HelmRelease`, or an Argo CD Application) lists
//! its failed deletes, including those that failed because a webhook was unreachable.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;

use crate::cluster::{Address, Cluster, Detail};
use crate::model::Class;
use crate::object::text::object_name;
use crate::object::{Json, Kind};
use crate::rules;

const EVENT_REPORTER: &str = "gitops-guard.io/webhook";
const EVENT_REASON: &str = "GitOpsWriteDenied";

/// A kind of object that applies and prunes others.
struct SyncKind {
    api_version: &'static str,
    kind: &'static str,
    /// Reads from a sync's status what it has failed to delete.
    failed_deletes: fn(Json<'_>) -> Vec<ObjectId>,
    /// Reads from a sync's status what it manages.
    inventory: fn(Json<'_>) -> Vec<ObjectId>,
}

const SYNC_KINDS: [SyncKind; 3] = [
    SyncKind {
        api_version: "kustomize.toolkit.fluxcd.io/v1",
        kind: "Kustomization",
        failed_deletes: flux_failed_deletes,
        inventory: flux_inventory,
    },
    SyncKind {
        api_version: "helm.toolkit.fluxcd.io/v2",
        kind: "HelmRelease",
        // Helm does not try a failed delete of an upgrade again.
        failed_deletes: |_status| Vec::new(),
        inventory: flux_inventory,
    },
    SyncKind {
        api_version: "argoproj.io/v1alpha1",
        kind: "Application",
        failed_deletes: argo_failed_deletes,
        inventory: argo_inventory,
    },
];

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Delete(ObjectId),
    /// A refused change to a claim. Without the guard, the API server rejects a change to an immutable field with an
    /// error that makes a forced sync delete the claim.
    ChangeToClaim(ObjectId),
    /// A sync that is being deleted goes on trying to delete what it manages.
    SyncIsTerminating(TerminatingSync),
}

#[derive(Debug, PartialEq, Eq)]
pub struct ObjectId {
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct TerminatingSync {
    pub sync: ObjectId,
    /// The objects that its status lists as its own.
    pub objects: Vec<ObjectId>,
}

impl ObjectId {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&object_name(&self.kind, &self.namespace, &self.name))
    }
}

impl TerminatingSync {
    /// Whether `manager`, a name from `synced_by`, refers to this sync. The name may lack the namespace, since Argo CD
    /// omits its own namespace from an Application's name.
    pub fn is_called(&self, manager: &str) -> bool {
        let without_namespace = object_name(&self.sync.kind, "", &self.sync.name);
        manager == self.sync.to_string() || manager == without_namespace
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Delete(object) => write!(
                f,
                "the delete of {object} has been refused, and goes through at its next retry"
            ),
            Self::ChangeToClaim(claim) => write!(
                f,
                "a change to {claim} has been refused, and a forced sync then deletes the claim"
            ),
            Self::SyncIsTerminating(TerminatingSync { sync, .. }) => write!(
                f,
                "{sync} is being deleted, and the deletes of what it manages then go through"
            ),
        }
    }
}

pub async fn read_all(cluster: &Cluster) -> Result<Vec<Refusal>> {
    let mut refusals = read_events(cluster).await?;
    for sync_kind in &SYNC_KINDS {
        for refusal in read_syncs(cluster, sync_kind).await? {
            if !refusals.contains(&refusal) {
                refusals.push(refusal);
            }
        }
    }
    Ok(refusals)
}

async fn read_events(cluster: &Cluster) -> Result<Vec<Refusal>> {
    let is_denial = |event: Json<'_>| {
        event.get("reportingController").is(EVENT_REPORTER) && event.get("reason").is(EVENT_REASON)
    };
    let mut refusals = Vec::new();
    for event in cluster.select_objects::<Event>(None, is_denial).await? {
        let Some(regarding) = &event.regarding else {
            continue;
        };
        let rule = event.action.as_deref().unwrap_or_default();
        let would_lose_data =
            rules::all().any(|known| known.id == rule && known.class == Class::Loss);
        if !would_lose_data && regarding.kind.as_deref() != Some(Kind::CLAIM.name) {
            continue;
        }
        let Some(object) = find_object(cluster, regarding).await? else {
            continue;
        };
        let refusal = if would_lose_data {
            Refusal::Delete(object)
        } else {
            Refusal::ChangeToClaim(object)
        };
        if !refusals.contains(&refusal) {
            refusals.push(refusal);
        }
    }
    Ok(refusals)
}

/// The object of an Event, unless it has been deleted since.
async fn find_object(cluster: &Cluster, reference: &ObjectReference) -> Result<Option<ObjectId>> {
    let api_version = reference.api_version.as_deref().unwrap_or_default();
    let kind = reference.kind.as_deref().unwrap_or_default();
    let Some(resource) = cluster.resource_of_kind(api_version, kind).await? else {
        return Ok(None);
    };
    let address = Address {
        resource: &resource,
        namespace: reference.namespace.as_deref().unwrap_or_default(),
        name: reference.name.as_deref().unwrap_or_default(),
    };
    let metadata = cluster.read_metadata(address).await;
    let metadata = metadata.with_context(|| format!("cannot read {kind} {}", address.name))?;
    let Some(metadata) = metadata.filter(|metadata| metadata.uid == reference.uid) else {
        return Ok(None);
    };
    let namespace = metadata.namespace.unwrap_or_default();
    Ok(Some(ObjectId::new(kind, &namespace, address.name)))
}

async fn read_syncs(cluster: &Cluster, sync_kind: &SyncKind) -> Result<Vec<Refusal>> {
    let mut refusals = Vec::new();
    let served = cluster.resource_of_kind(sync_kind.api_version, sync_kind.kind);
    if let Some(resource) = served.await? {
        let inspect = |sync: Json<'_>| refusals.extend(sync_kind.refusals_of(sync));
        cluster
            .list(&resource, None, Detail::Whole, inspect)
            .await?;
    }
    Ok(refusals)
}

impl SyncKind {
    fn refusals_of(&self, sync: Json<'_>) -> Vec<Refusal> {
        let metadata = sync.get("metadata");
        let status = sync.get("status");
        let failed_deletes = (self.failed_deletes)(status);
        let mut refusals: Vec<Refusal> = failed_deletes.into_iter().map(Refusal::Delete).collect();
        if metadata.get("deletionTimestamp").is_present() {
            let namespace = metadata.get("namespace").string();
            let name = metadata.get("name").string();
            refusals.push(Refusal::SyncIsTerminating(TerminatingSync {
                sync: ObjectId::new(self.kind, &namespace, &name),
                objects: (self.inventory)(status),
            }));
        }
        refusals
    }
}

/// Parses the message of the Ready condition, in which Flux writes `KIND/NAMESPACE/NAME delete failed: CAUSE;` for each
/// object.
fn flux_failed_deletes(status: Json<'_>) -> Vec<ObjectId> {
    let mut conditions = status.get("conditions").items();
    let Some(ready) = conditions.find(|condition| condition.get("type").is("Ready")) else {
        return Vec::new();
    };
    let message = ready.get("message").string();
    let mut objects = Vec::new();
    for (position, _) in message.match_indices(" delete failed: ") {
        let last_word = message[..position].rsplit([' ', ';', '\n']).next();
        let parts: Vec<&str> = last_word.unwrap_or_default().split('/').collect();
        match parts[..] {
            [kind, namespace, name] => objects.push(ObjectId::new(kind, namespace, name)),
            [kind, name] => objects.push(ObjectId::new(kind, "", name)),
            _ => {}
        }
    }
    objects
}

/// The id of an entry is `NAMESPACE_NAME_GROUP_KIND`.
fn flux_inventory(status: Json<'_>) -> Vec<ObjectId> {
    let mut objects = Vec::new();
    for entry in status.at("inventory.entries").items() {
        let id = entry.get("id").string();
        let parts: Vec<&str> = id.split('_').collect();
        if let [namespace, name, _group, kind] = parts[..] {
            objects.push(ObjectId::new(kind, namespace, name));
        }
    }
    objects
}

/// The objects that the last sync failed to prune. A claim that failed to sync is always included, since a forced sync
/// deletes a claim even if it is still in Git.
fn argo_failed_deletes(status: Json<'_>) -> Vec<ObjectId> {
    let to_prune: Vec<ObjectId> = status
        .get("resources")
        .items()
        .filter(|resource| resource.get("requiresPruning").is_true())
        .map(argo_object)
        .collect();
    let mut objects = Vec::new();
    for result in status.at("operationState.syncResult.resources").items() {
        if !result.get("status").is("SyncFailed") {
            continue;
        }
        let object = argo_object(result);
        if object.kind == Kind::CLAIM.name || to_prune.contains(&object) {
            objects.push(object);
        }
    }
    objects
}

fn argo_inventory(status: Json<'_>) -> Vec<ObjectId> {
    status.get("resources").items().map(argo_object).collect()
}

fn argo_object(resource: Json<'_>) -> ObjectId {
    ObjectId::new(
        &resource.get("kind").string(),
        &resource.get("namespace").string(),
        &resource.get("name").string(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn names(objects: &[ObjectId]) -> Vec<String> {
        objects.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn flux_names_each_object_of_a_failed_prune() {
        let message = "delete failed, errors: PersistentVolumeClaim/shop/data delete failed: no answer;\
                       Namespace/shop delete failed: denied: a/b would be lost;";
        let status = json!({"conditions": [
            {"type": "Reconciling", "message": "ConfigMap/shop/old delete failed: long ago"},
            {"type": "Ready", "message": message},
        ]});
        assert_eq!(
            names(&flux_failed_deletes(parse(status))),
            ["PersistentVolumeClaim shop/data", "Namespace shop"]
        );
    }

    #[test]
    fn flux_lists_what_it_manages() {
        let entries = json!([{"id": "shop_db_apps_StatefulSet"}, {"id": "_shop__Namespace"}]);
        let status = json!({"inventory": {"entries": entries}});
        assert_eq!(
            names(&flux_inventory(parse(status))),
            ["StatefulSet shop/db", "Namespace shop"]
        );
    }

    #[test]
    fn of_argo_cds_failures_only_prunes_and_claims_count() {
        let result = |kind: &str, name: &str, status: &str| json!({"kind": kind, "namespace": "shop", "name": name, "status": status});
        let results = [
            result("Cluster", "db", "SyncFailed"),
            result("Deployment", "web", "SyncFailed"),
            result("PersistentVolumeClaim", "data", "SyncFailed"),
            result("PersistentVolumeClaim", "cache", "Synced"),
        ];
        let status = json!({
            "resources": [{"kind": "Cluster", "namespace": "shop", "name": "db", "requiresPruning": true}],
            "operationState": {"syncResult": {"resources": results}},
        });
        assert_eq!(
            names(&argo_failed_deletes(parse(status))),
            ["Cluster shop/db", "PersistentVolumeClaim shop/data"]
        );
    }
}
