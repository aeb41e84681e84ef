//! The deletes that the tools keep trying, as their status shows them. They go through once `disable` has removed the
//! guard's webhooks.

use anyhow::Result;
use serde_json::Value;

use super::status::ObjectRef;
use super::{application, flux, kustomization};
use crate::cluster::{AnyObject, Cluster, Detail};
use crate::gitops::{SyncKind, SyncName};
use crate::object::Json;

pub struct PendingDeletes {
    pub sync: SyncName,
    /// The objects that the last sync has failed to delete.
    pub failed: Vec<ObjectRef>,
    /// If the sync itself is being deleted, these are the objects that its status lists as its own.
    pub cascade: Option<Vec<ObjectRef>>,
}

/// How to read one kind of sync. The API versions are fixed, since `disable` must work even if discovery does not.
struct Reader {
    kind: SyncKind,
    api_version: &'static str,
    failed_deletes: fn(&Value) -> Vec<ObjectRef>,
    inventory: fn(&Value) -> Vec<ObjectRef>,
}

const READERS: [Reader; 3] = [
    Reader {
        kind: SyncKind::Kustomization,
        api_version: "kustomize.toolkit.fluxcd.io/v1",
        failed_deletes: kustomization::failed_deletes,
        inventory: flux::inventory,
    },
    Reader {
        kind: SyncKind::HelmRelease,
        api_version: "helm.toolkit.fluxcd.io/v2",
        // Helm's error does not say which object it has failed to delete.
        failed_deletes: |_release| Vec::new(),
        inventory: flux::inventory,
    },
    Reader {
        kind: SyncKind::Application,
        api_version: "argoproj.io/v1alpha1",
        failed_deletes: application::failed_deletes,
        inventory: application::inventory,
    },
];

/// One entry for each sync that has failed to delete something, or is being deleted.
pub async fn pending_deletes(cluster: &Cluster) -> Result<Vec<PendingDeletes>> {
    let mut pending = Vec::new();
    for reader in &READERS {
        let served = cluster.resource_of_kind(reader.api_version, reader.kind.title());
        let Some(resource) = served.await? else {
            continue;
        };
        let visit = |listed: Json<'_>| {
            let found = AnyObject::parse(&resource, listed.text()).map(|sync| reader.read(&sync));
            pending.extend(found.transpose());
        };
        cluster.list(&resource, None, Detail::Whole, visit).await?;
    }
    pending.into_iter().collect()
}

impl Reader {
    fn read(&self, sync: &AnyObject) -> Option<PendingDeletes> {
        let failed = (self.failed_deletes)(sync);
        let cascade = sync.is_terminating().then(|| (self.inventory)(sync));
        if failed.is_empty() && cascade.is_none() {
            return None;
        }
        Some(PendingDeletes {
            sync: SyncName::new(self.kind, &sync.path.namespace, &sync.path.name),
            failed,
            cascade,
        })
    }
}
