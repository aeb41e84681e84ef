//! What a tool's status says of one sync, in terms that are the same for every tool.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::redaction::Redactor;
use crate::cluster::{AnyObject, Fields};
use crate::gitops::SyncName;
use crate::object::Kind;
use crate::object::text::object_name;
use crate::policy::Policy;
use crate::rules::loss::may_hold_data;

/// The kinds that sync other objects. Deleting one deletes those objects, and their data.
const SYNC_KINDS: [Kind<'static>; 4] = [
    Kind::new("kustomize.toolkit.fluxcd.io", "Kustomization"),
    Kind::new("helm.toolkit.fluxcd.io", "HelmRelease"),
    Kind::new("argoproj.io", "Application"),
    Kind::new("argoproj.io", "ApplicationSet"),
];

#[expect(
    clippy::struct_excessive_bools,
    reason = "the facts are independent of each other"
)]
pub struct SyncStatus {
    pub name: SyncName,
    /// The Kustomization, `HelmRelease`, Application or Namespace. A release of the Helm CLI has no object.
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
    /// The objects with data that the sync lists as its own, if its tool does not always tell what the next sync
    /// deletes. It is `None` if no such list has been read.
    pub deployed_data: Option<Vec<DeployedObject>>,
    /// Whether the next sync deletes the objects that have left Git.
    pub may_prune: bool,
    /// Whether the manifests come from a template, which can generate a password that is not in Git.
    pub renders_a_chart: bool,
    /// Sentences for the user that are neither a cause nor the next step.
    pub notes: Vec<String>,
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
            deployed_data: None,
            may_prune: true,
            renders_a_chart: true,
            notes: Vec::new(),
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

pub struct DeployedObject {
    pub object: ObjectRef,
    /// Whether its manifest is known to tell the tool never to delete it.
    pub is_kept_by_manifest: bool,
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
    /// What is wrong, in our own words. It is empty if only the error tells.
    pub problem: String,
    /// The tool's own words. They can hold a Secret's value, so they get out only through a [`Redactor`].
    error: String,
}

impl Cause {
    pub fn new(fault: Fault, problem: impl Into<String>) -> Self {
        Self {
            fault,
            object: None,
            problem: problem.into(),
            error: String::new(),
        }
    }

    pub fn of_error(fault: Fault, error: &str) -> Self {
        Self::new(fault, "").quoting(error)
    }

    pub fn quoting(mut self, error: &str) -> Self {
        error.clone_into(&mut self.error);
        self
    }

    pub fn quotes_error(&self) -> bool {
        !self.error.is_empty()
    }

    /// The problem, followed by as much of the tool's error as is safe to show.
    pub fn explain(&self, redactor: &Redactor) -> String {
        let error = redactor.safe_to_show(&self.error);
        if self.problem.is_empty() || error.is_empty() {
            return format!("{}{error}", self.problem);
        }
        format!("{}: {error}", self.problem)
    }

    /// As [`Self::explain`], after the name of the object.
    pub fn describe(&self, redactor: &Redactor) -> String {
        match &self.object {
            Some(object) => format!("{object}: {}", self.explain(redactor)),
            None => self.explain(redactor),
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

#[derive(Clone)]
pub enum Fault {
    /// Git changes a field that the API server does not let change.
    Immutable(ImmutableChange),
    /// Helm refuses to take over an existing object that lacks the release's ownership label and annotations.
    ForeignObject,
    /// Another Helm release owns the object now, but this release's records still list it, so Helm would delete it.
    TakenOver,
    /// The guard has refused a delete.
    RefusedDelete,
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
    /// The revision of the Helm release whose record has `desired`.
    pub failed_revision: Option<u64>,
}

/// An object as a tool's error or manifest names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
        let kind = Kind::new(group, &self.kind);
        may_hold_data(policy, kind) || SYNC_KINDS.contains(&kind)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        object_name(&self.kind, &self.namespace, &self.name).fmt(f)
    }
}
