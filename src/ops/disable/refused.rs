//! The deletes that are being refused, and that pass once `disable` has removed the webhooks.
//!
//! A refusal is not recorded on its object, so there are two sources. The guard's Events cover the last hour, if a
//! replica was running. The status of a sync (a Flux Kustomization or `HelmRelease`, or an Argo CD Application) lists
//! its failed deletes, including those that failed because a webhook was unreachable.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;

use crate::cluster::{Address, Cluster};
use crate::model::Class;
use crate::object::text::object_name;
use crate::object::{Json, Kind};
use crate::ops::sync::{self, ObjectRef};
use crate::rules;

const EVENT_REPORTER: &str = "gitops-guard.io/webhook";
const EVENT_REASON: &str = "GitOpsWriteDenied";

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

impl From<&ObjectRef> for ObjectId {
    fn from(object: &ObjectRef) -> Self {
        Self::new(&object.kind, &object.namespace, &object.name)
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
                "a change to {claim} has been refused, and a forced sync then deletes the PVC"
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
    for refusal in read_syncs(cluster).await? {
        if !refusals.contains(&refusal) {
            refusals.push(refusal);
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

async fn read_syncs(cluster: &Cluster) -> Result<Vec<Refusal>> {
    let mut refusals = Vec::new();
    for pending in sync::pending_deletes(cluster).await? {
        for object in &pending.failed {
            refusals.push(Refusal::Delete(object.into()));
        }
        if let Some(objects) = &pending.cascade {
            let name = &pending.sync;
            refusals.push(Refusal::SyncIsTerminating(TerminatingSync {
                sync: ObjectId::new(name.kind.title(), &name.namespace, &name.name),
                objects: objects.iter().map(ObjectId::from).collect(),
            }));
        }
    }
    Ok(refusals)
}
