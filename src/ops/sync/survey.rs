//! What every tool needs to read its syncs: the cluster, the kinds that it serves, and the `--older-than` threshold.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::status::ObjectRef;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Cluster, Detail, Resource, ServedKind};
use crate::gitops::SyncName;
use crate::object::{Json, Kind};
use crate::ops::procedure::Memo;
use crate::policy::Policy;

/// The default of `--older-than`. It is three times Helm's default timeout, which applies to each hook and each wait.
const DEFAULT_AGE: Duration = Duration::from_mins(15);

#[derive(clap::Args)]
pub struct AgeOption {
    /// How long a pending Helm release, a deletion or a waiting sync may take before it counts as stuck. A failed sync
    /// counts at once
    #[arg(long, value_name = "DURATION", default_value_t = DEFAULT_AGE.into())]
    older_than: humantime::Duration,
}

impl AgeOption {
    /// The flag, after a space, for a command line that `stuck` prints. It is empty for the default.
    pub fn as_flag(&self) -> String {
        if *self.older_than == DEFAULT_AGE {
            return String::new();
        }
        format!(
            " --older-than {}",
            self.older_than.to_string().replace(' ', "")
        )
    }
}

/// The objects with data that the Helm releases of one namespace have deployed, by the objects' names.
pub type DataOfReleases = BTreeMap<String, Vec<ObjectOfRelease>>;

pub struct ObjectOfRelease {
    pub object: ObjectRef,
    pub release: SyncName,
}

pub struct Survey {
    pub cluster: Cluster,
    /// The namespace that the user has asked about.
    pub namespace: Option<String>,
    /// The guard's default settings, which say what kinds hold data.
    pub policy: Policy,
    /// For each namespace, the names of the Secrets that hold each Helm release's current records.
    pub record_names: Memo<BTreeMap<String, Vec<String>>>,
    pub data_of_releases: Memo<DataOfReleases>,
    older_than: Duration,
    kinds: Vec<ServedKind>,
    /// Each API version and kind that is served, with a space between them.
    served: HashSet<String>,
    errors: RefCell<Vec<String>>,
}

impl Survey {
    pub async fn new(cluster: &Cluster, namespace: Option<&str>, age: &AgeOption) -> Result<Self> {
        let kinds = cluster.discovery().await?.kinds;
        let mut served = HashSet::new();
        for kind in &kinds {
            for api_version in &kind.api_versions {
                served.insert(format!("{api_version} {}", kind.resource.kind_name));
            }
        }
        Ok(Self {
            cluster: cluster.clone(),
            namespace: namespace.map(str::to_owned),
            policy: Policy::default(),
            record_names: Memo::default(),
            data_of_releases: Memo::default(),
            older_than: *age.older_than,
            kinds,
            served,
            errors: RefCell::default(),
        })
    }

    /// Whether the time is at least `--older-than` ago.
    pub fn is_long_ago(&self, time: Option<Timestamp>) -> bool {
        time.is_some_and(|time| time_since(time) >= self.older_than)
    }

    /// Whether discovery has listed the kind. It leaves out those of an aggregated API that is down.
    pub fn has_discovered(&self, api_version: &str, kind: &str) -> bool {
        self.served.contains(&format!("{api_version} {kind}"))
    }

    /// The kind in its preferred version, if the cluster serves it.
    pub fn resource_of(&self, kind: Kind<'_>) -> Option<&Resource> {
        let mut resources = self.kinds.iter().map(|served| &served.resource);
        resources.find(|resource| resource.kind() == kind)
    }

    /// The kinds of this name, in whatever group.
    pub fn resources_called(&self, kind: &str) -> Vec<&Resource> {
        let resources = self.kinds.iter().map(|served| &served.resource);
        resources
            .filter(|resource| resource.kind_name == kind)
            .collect()
    }

    /// Finds a resource by the name that kubectl uses for it, such as `deployments.apps`.
    pub fn resource_named(&self, name: &str) -> Option<&Resource> {
        let mut resources = self.kinds.iter().map(|served| &served.resource);
        resources.find(|resource| resource.to_string() == name)
    }

    /// Reads an object that a tool has named. `None` if there is none, or if objects of several groups could be meant.
    pub async fn read(&self, object: &ObjectRef) -> Result<Option<AnyObject>> {
        let mut found = Vec::new();
        for resource in self.resources_called(&object.kind) {
            let group = object.group.as_deref();
            if group.is_some_and(|group| group != resource.kind().group) {
                continue;
            }
            if resource.namespaced && object.namespace.is_empty() {
                continue;
            }
            let path = path_in(resource, &object.namespace, &object.name);
            if let Some(live) = self.cluster.read_any(&path).await? {
                found.push(live);
            }
        }
        if found.len() > 1 {
            return Ok(None);
        }
        Ok(found.pop())
    }

    /// Lists a kind in all namespaces, since a sync can deploy to another one than its own. If that fails, the error is
    /// recorded, and the namespace that the user has asked about is still listed.
    pub async fn list_everywhere(
        &self,
        resource: &Resource,
        selector: &str,
        mut visit: impl FnMut(Json<'_>),
    ) -> Result<()> {
        let cluster = &self.cluster;
        let everywhere = cluster.list_selected(resource, None, selector, Detail::Whole, &mut visit);
        let Err(error) = everywhere.await else {
            return Ok(());
        };
        let Some(namespace) = self.namespace.as_deref() else {
            return Err(error);
        };
        self.record_error(&error);
        cluster
            .list_selected(resource, Some(namespace), selector, Detail::Whole, visit)
            .await
    }

    /// Notes a failure that leaves a part of the cluster unseen.
    pub fn record_error(&self, error: &anyhow::Error) {
        self.errors.borrow_mut().push(format!("{error:#}"));
    }

    pub fn take_errors(&self) -> Vec<String> {
        self.errors.take()
    }
}

/// The path of an object. It drops the namespace for a cluster-scoped kind, since tools name one for those too.
pub fn path_in(resource: &Resource, namespace: &str, name: &str) -> ObjectPath {
    let namespace = if resource.namespaced { namespace } else { "" };
    ObjectPath {
        resource: resource.clone(),
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    }
}

/// How long ago the time was. It is zero for a time that is ahead of this machine's clock.
pub fn time_since(time: Timestamp) -> Duration {
    let elapsed = Timestamp::now().duration_since(time);
    elapsed.try_into().unwrap_or_default()
}
