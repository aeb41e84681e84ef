//! Asks a cluster for its Kubernetes version and the kinds that it serves, for `serve`, `scan`, `doctor` and `check`.
//!
//! kube's own discovery fails as a whole when one aggregated API is down. Here only the kinds of that API are missing.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::core::discovery::v2::{APIResourceDiscovery, APIVersionDiscovery};

use super::connect::Cluster;
use super::request::with_timeout;
use super::resource::{Resource, api_root};
use super::untyped::ApiUnavailable;
use crate::model::Release;
use crate::object::text::percent_encoded;

/// How long an aggregated API may take to name its kinds.
const AGGREGATED_API_TIMEOUT: Duration = Duration::from_secs(5);
const CONCURRENT_CALLS: usize = 16;

#[derive(Default)]
pub struct Discovery {
    /// Every kind that a GitOps tool can sync.
    pub kinds: Vec<ServedKind>,
    /// One error for each API version that cannot be read.
    pub errors: Vec<anyhow::Error>,
}

pub struct ServedKind {
    /// The kind in its preferred version.
    pub resource: Resource,
    /// Every API version that serves the kind.
    pub api_versions: Vec<String>,
    pub categories: Vec<String>,
}

impl ServedKind {
    fn new(resource: Resource, categories: Vec<String>) -> Self {
        Self {
            api_versions: vec![resource.api_version.clone()],
            resource,
            categories,
        }
    }
}

/// The kinds of one API version, or why they cannot be read.
type VersionKinds = Result<Vec<ServedKind>>;

impl Cluster {
    /// The Kubernetes version that the API server behaves as. This is the emulated version, if it emulates one.
    pub async fn release(&self) -> Result<Release> {
        let info = with_timeout(self.client.apiserver_version())
            .await
            .context("cannot reach the API server")?;
        let emulated_minor = info.emulation_minor.filter(|minor| !minor.is_empty());
        let minor = emulated_minor.unwrap_or(info.minor);
        format!("{}.{minor}", info.major)
            .parse()
            .or_else(|_| info.git_version.parse())
            .with_context(|| format!("the API server reports version {}", info.git_version))
    }

    pub async fn discovery(&self) -> Result<Discovery> {
        let versions = self
            .kinds_by_version()
            .await
            .context("cannot list the API groups")?;
        let mut discovery = Discovery::default();
        let mut index_by_resource: HashMap<String, usize> = HashMap::new();
        for version in versions {
            let kinds = match version {
                Ok(kinds) => kinds,
                Err(error) => {
                    discovery.errors.push(error);
                    continue;
                }
            };
            for kind in kinds {
                let resource_name = kind.resource.to_string();
                if let Some(&index) = index_by_resource.get(&resource_name) {
                    discovery.kinds[index]
                        .api_versions
                        .extend(kind.api_versions);
                } else {
                    index_by_resource.insert(resource_name, discovery.kinds.len());
                    discovery.kinds.push(kind);
                }
            }
        }
        Ok(discovery)
    }

    /// The resources of one API version that can be synced. The list is empty if the cluster does not serve it.
    pub async fn resources_of(&self, api_version: &str) -> Result<Vec<Resource>> {
        let kinds = self.kinds_of(api_version).await?;
        Ok(kinds.into_iter().map(|kind| kind.resource).collect())
    }

    /// The kinds of each API version. A group's preferred version comes before its other versions.
    async fn kinds_by_version(&self) -> Result<Vec<VersionKinds>> {
        let core = with_timeout(self.client.list_core_api_versions_aggregated()).await?;
        if core.items.is_empty() {
            return self.ask_each_version().await;
        }
        let others = with_timeout(self.client.list_api_groups_aggregated()).await?;

        let mut versions = Vec::new();
        for group in core.items.into_iter().chain(others.items) {
            let group_name = group
                .metadata
                .and_then(|metadata| metadata.name)
                .unwrap_or_default();
            for version in group.versions {
                versions.push(read_aggregated_version(&group_name, version));
            }
        }
        Ok(versions)
    }

    /// Discovers the kinds with one request per API version. This is the fallback for Kubernetes 1.29, since the stable
    /// form of aggregated discovery came with 1.30.
    async fn ask_each_version(&self) -> Result<Vec<VersionKinds>> {
        let groups = with_timeout(self.client.list_api_groups()).await?.groups;
        let mut api_versions = vec!["v1".to_owned()];
        for group in groups {
            api_versions.extend(versions_by_preference(group));
        }
        let answers = stream::iter(&api_versions)
            .map(|api_version| self.kinds_of(api_version))
            .buffered(CONCURRENT_CALLS);
        Ok(answers.collect().await)
    }

    async fn kinds_of(&self, api_version: &str) -> VersionKinds {
        let segments: Vec<_> = api_version.split('/').map(percent_encoded).collect();
        let path = format!("{}/{}", api_root(api_version), segments.join("/"));
        let call = self.call_unless_not_found(hyper::Request::get(path).body(Vec::new())?);
        let answer = self
            .unless_api_is_down(api_version, AGGREGATED_API_TIMEOUT, call)
            .await
            .with_context(|| format!("cannot discover {api_version}"))?;
        let Some(text) = answer else {
            return Ok(Vec::new());
        };

        let list: APIResourceList = serde_json::from_str(&text)?;
        let mut kinds = Vec::new();
        for listed in list.resources {
            let is_subresource = listed.name.contains('/');
            if is_subresource || !can_be_synced(&listed.verbs) {
                continue;
            }
            let resource = Resource {
                api_version: api_version.to_owned(),
                kind_name: listed.kind,
                plural: listed.name,
                namespaced: listed.namespaced,
            };
            kinds.push(ServedKind::new(
                resource,
                listed.categories.unwrap_or_default(),
            ));
        }
        Ok(kinds)
    }
}

fn versions_by_preference(group: APIGroup) -> impl Iterator<Item = String> {
    let mut versions = group.versions;
    if let Some(preferred) = group.preferred_version {
        versions.retain(|version| *version != preferred);
        versions.insert(0, preferred);
    }
    versions.into_iter().map(|version| version.group_version)
}

fn read_aggregated_version(group: &str, version: APIVersionDiscovery) -> VersionKinds {
    let version_name = version.version.unwrap_or_default();
    let api_version = if group.is_empty() {
        version_name
    } else {
        format!("{group}/{version_name}")
    };
    // The API server marks a version as stale when its aggregated API has stopped answering.
    if version.freshness.as_deref() == Some("Stale") {
        return Err(ApiUnavailable::new(&api_version))
            .context(format!("cannot discover {api_version}"));
    }
    let kinds = version
        .resources
        .into_iter()
        .filter(|listed| can_be_synced(&listed.verbs))
        .filter_map(|listed| read_aggregated_kind(&api_version, listed));
    Ok(kinds.collect())
}

fn read_aggregated_kind(api_version: &str, listed: APIResourceDiscovery) -> Option<ServedKind> {
    let resource = Resource {
        api_version: api_version.to_owned(),
        kind_name: listed.response_kind?.kind?,
        plural: listed.resource?,
        namespaced: listed.scope.as_deref() == Some("Namespaced"),
    };
    Some(ServedKind::new(resource, listed.categories))
}

/// Whether a kind with these verbs can be listed and patched. Read-only kinds, such as metrics, are never synced, and
/// are often slow to list.
fn can_be_synced(verbs: &[String]) -> bool {
    let allows = |needed: &str| verbs.iter().any(|verb| verb == needed);
    allows("list") && allows("patch")
}
