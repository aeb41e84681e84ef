//! Finds what a live cluster has for each object.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::pair::Synced;
use crate::cluster::{Address, Cluster, Resource};
use crate::gitops::or;

pub struct Counterparts<'a> {
    pub cluster: &'a Cluster,
    default_namespace: &'a str,
    /// By API version.
    resources: HashMap<&'a str, Result<Vec<Resource>>>,
}

impl<'a> Counterparts<'a> {
    pub async fn of(
        objects: &[Synced<'a>],
        cluster: &'a Cluster,
        namespace: Option<&'a str>,
    ) -> Self {
        let mut resources = HashMap::new();
        for version in BTreeSet::from_iter(objects.iter().map(|it| it.object.api_version())) {
            resources.insert(version, cluster.resources_of(version).await);
        }
        Self {
            cluster,
            default_namespace: namespace.unwrap_or(cluster.default_namespace()),
            resources,
        }
    }

    /// Where one of the objects goes and what is there now, unless the cluster does not serve its kind.
    pub async fn find(&self, it: Synced<'a>) -> Result<Option<(Address<'_>, Option<Value>)>> {
        let identity = &it.object.identity;
        let resources = self.resources[it.object.api_version()]
            .as_ref()
            .map_err(|error| anyhow!("{error:#}"))?;
        let Some(resource) = resources.iter().find(|it| it.kind_name == identity.kind) else {
            return Ok(None);
        };
        let namespace = or(&identity.namespace, self.default_namespace);
        let address = Address {
            resource,
            namespace,
            name: &identity.name,
        };
        Ok(Some((
            address,
            self.cluster
                .get(address)
                .await?
                .as_deref()
                .map(serde_json::from_str)
                .transpose()?,
        )))
    }
}
