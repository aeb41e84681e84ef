//! Which kinds a cluster serves. An aggregated API that is down must not hold up the others.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::core::discovery::v2::{APIGroupDiscovery, APIResourceDiscovery};

use super::connect::{Cluster, bounded};
use super::resources::{Resource, Unavailable, root};
use crate::object::text::percent_encoded;

/// How long an aggregated API may take to name its kinds.
const PATIENCE: Duration = Duration::from_secs(5);
const CONCURRENT_CALLS: usize = 16;

/// A kind that can be synced.
pub struct Served {
    /// In its preferred version.
    pub resource: Resource,
    pub api_versions: Vec<String>,
    pub categories: Vec<String>,
}

impl Served {
    fn new(resource: Resource, categories: Vec<String>) -> Self {
        Self {
            api_versions: vec![resource.api_version.clone()],
            resource,
            categories,
        }
    }
}

impl Cluster {
    /// Every kind that can be synced, and an error for each API version that cannot be read.
    pub async fn discover(&self) -> Result<(Vec<Served>, Vec<anyhow::Error>)> {
        let api_versions = self
            .api_versions()
            .await
            .context("cannot list the API groups")?;
        let (mut kinds, mut errors, mut positions) =
            (Vec::<Served>::new(), Vec::new(), HashMap::new());
        for found in api_versions {
            for kind in found
                .map_err(|error| errors.push(error))
                .unwrap_or_default()
            {
                let position = *positions
                    .entry(kind.resource.to_string())
                    .or_insert(kinds.len());
                match kinds.get_mut(position) {
                    Some(known) => known.api_versions.extend(kind.api_versions),
                    None => kinds.push(kind),
                }
            }
        }
        Ok((kinds, errors))
    }

    /// The kinds of each API version, with a group's preferred version first.
    async fn api_versions(&self) -> Result<Vec<Result<Vec<Served>>>> {
        let core = bounded(self.client.list_core_api_versions_aggregated())
            .await?
            .items;
        if !core.is_empty() {
            let groups = bounded(self.client.list_api_groups_aggregated())
                .await?
                .items;
            return Ok(core
                .into_iter()
                .chain(groups)
                .flat_map(aggregated)
                .collect());
        }
        // Before Kubernetes 1.30, which made aggregated discovery stable, each version has to be asked.
        let mut names = vec!["v1".to_owned()];
        for group in bounded(self.client.list_api_groups()).await?.groups {
            let others = group
                .versions
                .iter()
                .filter(|version| Some(*version) != group.preferred_version.as_ref());
            names.extend(
                group
                    .preferred_version
                    .iter()
                    .chain(others)
                    .map(|version| version.group_version.clone()),
            );
        }
        Ok(stream::iter(&names)
            .map(|name| self.kinds_of(name))
            .buffered(CONCURRENT_CALLS)
            .collect()
            .await)
    }

    /// The kinds of one API version that can be synced. None, if the cluster does not serve it.
    pub async fn resources_of(&self, api_version: &str) -> Result<Vec<Resource>> {
        Ok(self
            .kinds_of(api_version)
            .await?
            .into_iter()
            .map(|kind| kind.resource)
            .collect())
    }

    async fn kinds_of(&self, api_version: &str) -> Result<Vec<Served>> {
        let path = api_version
            .split('/')
            .map(percent_encoded)
            .collect::<Vec<_>>()
            .join("/");
        let request =
            hyper::Request::get(format!("/{}/{path}", root(api_version))).body(Vec::new())?;
        let text = self
            .unless_down(api_version, PATIENCE, self.text_unless_gone(request))
            .await;
        let text = text.with_context(|| format!("cannot discover {api_version}"))?;
        let list: APIResourceList = text.map_or_else(
            || Ok(APIResourceList::default()),
            |text| serde_json::from_str(&text),
        )?;
        let synced = list
            .resources
            .into_iter()
            .filter(|found| !found.name.contains('/') && can_be_synced(&found.verbs));
        Ok(synced
            .map(|found| {
                let resource =
                    Resource::new(api_version, &found.kind, &found.name, found.namespaced);
                Served::new(resource, found.categories.unwrap_or_default())
            })
            .collect())
    }
}

fn aggregated(group: APIGroupDiscovery) -> impl Iterator<Item = Result<Vec<Served>>> {
    let prefix = group
        .metadata
        .and_then(|metadata| metadata.name)
        .filter(|name| !name.is_empty());
    let prefix = prefix.map(|name| name + "/").unwrap_or_default();
    group.versions.into_iter().map(move |version| {
        let api_version = prefix.clone() + &version.version.unwrap_or_default();
        if version.freshness.as_deref() == Some("Stale") {
            return Err(Unavailable(api_version.clone()))
                .context(format!("cannot discover {api_version}"));
        }
        let resource = |found: APIResourceDiscovery| {
            let namespaced = found.scope.as_deref() == Some("Namespaced");
            let resource = Resource::new(
                &api_version,
                &found.response_kind?.kind?,
                &found.resource?,
                namespaced,
            );
            Some(Served::new(resource, found.categories))
        };
        Ok(version
            .resources
            .into_iter()
            .filter(|found| can_be_synced(&found.verbs))
            .filter_map(resource)
            .collect())
    })
}

/// Read-only kinds, such as metrics, are not synced, and are often slow to list.
fn can_be_synced(verbs: &[String]) -> bool {
    ["list", "patch"]
        .iter()
        .all(|needed| verbs.iter().any(|verb| verb == needed))
}
