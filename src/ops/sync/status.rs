//! What a tool's status says of one sync, in terms that are the same for every tool.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::{AnyObject, Fields};
use crate::gitops::SyncName;
use crate::object::Kind;
use crate::object::text::object_name;
use crate::policy::Policy;
use crate::rules::loss::may_hold_data;

pub struct SyncStatus {
    pub name: SyncName,
    /// The Kustomization, `HelmRelease`, Application or Namespace. A release of Helm's own command has no object.
    pub object: Option<AnyObject>,
    /// The sync is stuck if it has any cause.
    pub causes: Vec<Cause>,
    pub since: Option<Timestamp>,
    /// The namespaces that the sync deploys to.
    pub targets: BTreeSet<String>,
    /// Whether its objects are in another cluster.
    pub is_remote: bool,
    /// Whether the tool is at work on it just now.
    pub is_busy: bool,
    /// The Helm release that the sync manages. Its namespace is the one that holds its records.
    pub release: Option<SyncName>,
    pub last_request: Option<Request>,
    /// The objects with data that the next sync would delete, as far as the tool tells.
    pub data_to_prune: Vec<ObjectRef>,
    /// The path of the `HelmRelease` setting that would make Flux uninstall a release with data after one more failure.
    pub uninstalling_setting: Option<&'static str>,
}

impl SyncStatus {
    /// The status of a sync with which nothing is wrong.
    pub fn new(name: SyncName) -> Self {
        Self {
            name,
            object: None,
            causes: Vec::new(),
            since: None,
            targets: BTreeSet::new(),
            is_remote: false,
            is_busy: false,
            release: None,
            last_request: None,
            data_to_prune: Vec::new(),
            uninstalling_setting: None,
        }
    }

    pub fn is_being_deleted(&self) -> bool {
        self.object.as_ref().is_some_and(AnyObject::is_terminating)
    }

    /// How far the tool has got with the request that carried this token.
    pub fn progress_of(&self, token: &str) -> Progress {
        match &self.last_request {
            Some(request) if request.token == token => request.progress,
            _ => Progress::NotRequested,
        }
    }
}

/// A request to sync now. Its token comes back in the tool's status, which tells its result from an earlier one.
pub struct Request {
    pub token: String,
    pub progress: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    NotRequested,
    Running,
    Passed,
    Failed,
}

#[derive(Clone)]
pub struct Cause {
    pub fault: Fault,
    pub object: Option<ObjectRef>,
    /// What is wrong, in words that hold no value of a Secret.
    pub problem: String,
}

impl Cause {
    pub fn new(fault: Fault, problem: impl Into<String>) -> Self {
        Self {
            fault,
            object: None,
            problem: problem.into(),
        }
    }

    pub fn about(mut self, object: ObjectRef) -> Self {
        self.object = Some(object);
        self
    }

    /// The fields at fault, if the error names any.
    pub fn fields(&self) -> &[String] {
        match &self.fault {
            Fault::Immutable(change) => &change.fields,
            _ => &[],
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some(object) => write!(f, "{object}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

#[derive(Clone)]
pub enum Fault {
    /// Git changes a field that the API server does not let change.
    Immutable(ImmutableChange),
    /// Helm refuses to take over an existing object that lacks the release's ownership label and annotations.
    ForeignObject,
    /// Helm has left a revision pending, and these hooks had not ended then.
    PendingRecord {
        revision: u64,
        hooks: Vec<ObjectRef>,
    },
    UnfinishedUninstall,
    /// Helm's record has objects of kinds that the cluster no longer serves.
    UnservedKinds,
    /// An operation of Argo CD that never ends blocks a newer commit, or the Application's deletion.
    BlockingOperation,
    /// The sync has been deleted, and its tool cannot delete its objects.
    UnfinishedDeletion,
    /// The sync waits for another one.
    WaitsFor(SyncName),
    /// A run of `mend` has not ended.
    UnfinishedMend,
    /// Only a person can put it right, by these steps.
    NeedsPerson(String),
    /// The tool has an error of which nothing more is known.
    Unknown,
}

#[derive(Clone, Default)]
pub struct ImmutableChange {
    pub fields: Vec<String>,
    /// The labels that the new selector asks for, as far as the error tells.
    pub selector_labels: BTreeMap<String, String>,
    /// The object as the tool wants it. Only Helm keeps that in the cluster.
    pub desired: Option<Value>,
}

/// An object as a tool's error or manifest names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectRef {
    /// `None` if the error names the kind without its API group, as many do.
    pub group: Option<String>,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ObjectRef {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            group: None,
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn in_group(mut self, group: &str) -> Self {
        self.group = Some(group.to_owned());
        self
    }

    pub fn of_manifest(manifest: &Value, default_namespace: &str) -> Self {
        let (kind, _version) =
            Kind::with_version(manifest.text("apiVersion"), manifest.text("kind"));
        let namespace = match manifest.text("metadata.namespace") {
            "" => default_namespace,
            namespace => namespace,
        };
        Self::new(kind.name, namespace, manifest.text("metadata.name")).in_group(kind.group)
    }

    /// Whether both can name one object. A group or a namespace that either of them lacks matches any.
    pub fn may_be(&self, other: &Self) -> bool {
        let groups_match =
            self.group.is_none() || other.group.is_none() || self.group == other.group;
        let namespaces_match = self.namespace.is_empty()
            || other.namespace.is_empty()
            || self.namespace == other.namespace;
        self.kind == other.kind && self.name == other.name && groups_match && namespaces_match
    }

    pub fn may_hold_data(&self, policy: &Policy) -> bool {
        let group = self.group.as_deref().unwrap_or_default();
        may_hold_data(policy, Kind::new(group, &self.kind))
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        object_name(&self.kind, &self.namespace, &self.name).fmt(f)
    }
}
