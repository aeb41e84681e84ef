//! Looks up the object that a live cluster has for each manifest. The `live` and `rehearsal` modules use it under
//! `--cluster`.

use std::collections::HashMap;

use anyhow::{Result, bail};
use serde_json::Value;

use super::pair::SyncedObject;
use crate::cluster::{Address, Cluster, Resource};
use crate::gitops::non_empty_or;

pub struct LiveObjects<'a> {
    pub cluster: &'a Cluster,
    default_namespace: &'a str,
    /// The result of API discovery for each API version that the manifests use. An error is stored, so that it fails
    /// only the objects of that version.
    resources: HashMap<&'a str, Result<Vec<Resource>>>,
}

/// Where a manifest would be applied, and what is there now.
pub struct Destination<'a> {
    pub address: Address<'a>,
    pub live: Option<Value>,
}

impl<'a> LiveObjects<'a> {
    /// Discovers the API versions of `objects`. `namespace` is for the manifests that name none.
    pub async fn discover(
        cluster: &'a Cluster,
        objects: &[SyncedObject<'a>],
        namespace: Option<&'a str>,
    ) -> Self {
        let mut resources = HashMap::new();
        for synced in objects {
            let api_version = synced.object.api_version();
            if !resources.contains_key(api_version) {
                resources.insert(api_version, cluster.resources_of(api_version).await);
            }
        }
        Self {
            cluster,
            default_namespace: namespace.unwrap_or(cluster.default_namespace()),
            resources,
        }
    }

    /// Looks up one of the objects that `discover` was given. Returns `None` if its kind is not served.
    pub async fn find(&self, synced: SyncedObject<'a>) -> Result<Option<Destination<'_>>> {
        let resources = match &self.resources[synced.object.api_version()] {
            Ok(resources) => resources,
            Err(error) => bail!("{error:#}"),
        };
        let Some(resource) = resources
            .iter()
            .find(|resource| resource.kind_name == synced.kind().name)
        else {
            return Ok(None);
        };
        let address = Address {
            resource,
            namespace: non_empty_or(synced.namespace(), self.default_namespace),
            name: synced.name(),
        };
        let live = self.get(address).await?;
        Ok(Some(Destination { address, live }))
    }

    /// Returns the CRD that is called `name`, if the cluster has it.
    pub async fn crd(&self, name: &str) -> Result<Option<Value>> {
        let address = Address {
            resource: &Resource::crds(),
            namespace: "",
            name,
        };
        self.get(address).await
    }

    async fn get(&self, address: Address<'_>) -> Result<Option<Value>> {
        let Some(text) = self.cluster.get(address).await? else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_str(&text)?))
    }
}
