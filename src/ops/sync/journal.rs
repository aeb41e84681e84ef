//! The journal records what a run of `mend` has begun, in a `ConfigMap` in the sync's namespace. With it, `mend` can
//! finish an interrupted run from any machine, and `stuck` can list the run as unfinished.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::replaceable::ReplaceableKind;
use super::status::{Cause, Fault, ObjectRef, SyncStatus};
use super::survey::{Survey, path_in};
use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Cluster, Fields, Resource};
use crate::gitops::SyncName;
use crate::object::Json;
use crate::ops::procedure::Write;

const LABEL: &str = "gitops-guard.io/mend";
const KEY: &str = "mend.json";

/// The stored contents of the journal. Later versions of gitops-guard must be able to read this format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub sync: SyncName,
    /// The sync that is to create this one again, once the deleted one has gone.
    pub parent: Option<SyncName>,
    pub objects: Vec<OldObject>,
    /// The objects with data that the run has annotated, so that the sync does not delete them.
    #[serde(default)]
    pub protected: Vec<ProtectedObject>,
    /// What has become of the objects, by their old uids. An object has no entry while that is still open.
    #[serde(default)]
    pub outcomes: BTreeMap<String, Outcome>,
    /// Whether a lasting change has been made that `outcomes` does not show, such as one to Helm's records.
    #[serde(default)]
    pub has_other_changes: bool,
    /// Whether the sync has passed, so that only the cleanup is left. Without this, a resumed run would put back the
    /// annotations that the last one had begun to remove.
    #[serde(default)]
    pub has_synced: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The tool's new object has been accepted.
    Replaced,
    /// The old object has come back from its copy.
    Returned,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ProtectedObject {
    pub object: ObjectRef,
    /// The sync that could delete it, which is the run's own sync or its parent.
    pub sync: SyncName,
}

/// An object that `mend` takes away, so that its tool can create it anew.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OldObject {
    pub kind: ReplaceableKind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The labels that a workload's new selector asks for, as far as they are known beforehand.
    pub selector_labels: BTreeMap<String, String>,
    /// For a chart's Secret, the revision whose manifest has the values that the new Secret is to have. The values
    /// themselves must not be in the journal.
    pub failed_revision: Option<Revision>,
    /// The replicas in a workload's new manifest, if that is known and has any.
    #[serde(default)]
    pub new_replicas: Option<i64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub release: SyncName,
    pub number: u64,
}

impl OldObject {
    pub fn path(&self) -> ObjectPath {
        path_in(&self.kind.resource(), &self.namespace, &self.name)
    }

    pub fn is_named_by(&self, object: &ObjectRef) -> bool {
        let resource = self.kind.resource();
        let own = ObjectRef::new(&resource.kind_name, &self.namespace, &self.name);
        own.in_group(resource.kind().group).may_be(object)
    }
}

impl Journal {
    pub fn new(sync: SyncName) -> Self {
        Self {
            sync,
            parent: None,
            objects: Vec::new(),
            protected: Vec::new(),
            outcomes: BTreeMap::new(),
            has_other_changes: false,
            has_synced: false,
        }
    }

    /// Whether `mend` has removed an obstacle for good, so that the tool's own next attempt can pass.
    pub fn has_cleared_the_way(&self) -> bool {
        let mut outcomes = self.outcomes.values();
        self.has_other_changes || outcomes.any(|outcome| *outcome == Outcome::Replaced)
    }

    /// The journal that a run leaves if it has done everything but remove its annotations. It names no old object, so
    /// the next run starts afresh with those.
    pub fn with_only_the_annotations(&self) -> Self {
        Self {
            protected: self.protected.clone(),
            has_other_changes: self.has_cleared_the_way(),
            ..Self::new(self.sync.clone())
        }
    }

    /// A run that has nothing to remember writes no journal.
    pub fn is_empty(&self) -> bool {
        self.parent.is_none() && self.objects.is_empty() && self.protected.is_empty()
    }

    pub fn path(sync: &SyncName) -> ObjectPath {
        let name = format!("gitops-guard-mend-{}-{}", sync.kind.word(), sync.name);
        ObjectPath::new::<ConfigMap>(&sync.namespace, &name)
    }

    /// The write that stores the journal in place of `stored`, or `None` if that is up to date.
    pub fn save(&self, stored: Option<&StoredJournal>) -> Result<Option<Write>> {
        let data = json!({KEY: serde_json::to_string(self)?});
        match stored {
            Some(stored) if stored.journal == *self => Ok(None),
            Some(stored) => Ok(Some(Write::patch_any(
                &stored.config_map,
                json!({"data": data}),
            ))),
            None if self.is_empty() => Ok(None),
            None => {
                let object = Self::path(&self.sync);
                let metadata = json!({"name": object.name, "labels": {LABEL: "journal"}});
                let manifest = json!({"metadata": metadata, "data": data});
                Ok(Some(Write::Create { object, manifest }))
            }
        }
    }
}

pub struct StoredJournal {
    pub config_map: AnyObject,
    pub journal: Journal,
}

impl StoredJournal {
    pub async fn read(cluster: &Cluster, sync: &SyncName) -> Result<Option<Self>> {
        if sync.namespace.is_empty() {
            return Ok(None);
        }
        let config_map = cluster.read_any(&Journal::path(sync)).await?;
        config_map.map(Self::parse).transpose()
    }

    fn parse(config_map: AnyObject) -> Result<Self> {
        let text = config_map["data"][KEY].as_str().unwrap_or_default();
        let journal = serde_json::from_str(text).with_context(|| {
            format!(
                "{} does not hold the progress of a mend run",
                config_map.path.title()
            )
        })?;
        Ok(Self {
            config_map,
            journal,
        })
    }

    fn as_status(&self) -> SyncStatus {
        let mut status = SyncStatus::new(self.journal.sync.clone());
        status.since = self.config_map.time("metadata.creationTimestamp");
        for object in &self.journal.objects {
            status.targets.insert(object.namespace.clone());
        }
        let problem = "a run of mend has begun and has not finished";
        status.causes = vec![Cause::new(Fault::UnfinishedMend, problem)];
        status
    }
}

/// A status for each sync that has a journal.
pub async fn unfinished_runs(survey: &Survey) -> Result<Vec<SyncStatus>> {
    let resource = Resource::of::<ConfigMap>();
    let mut statuses = Vec::new();
    let visit = |listed: Json<'_>| match AnyObject::parse(&resource, listed.text())
        .and_then(StoredJournal::parse)
    {
        Ok(stored) => statuses.push(stored.as_status()),
        Err(error) => survey.record_error(&error),
    };
    survey.list_everywhere(&resource, LABEL, visit).await?;
    Ok(statuses)
}
