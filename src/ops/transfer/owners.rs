//! The owners that an object keeps when a transfer creates it again.

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::cluster::objects::{BuiltIn, Object};
use crate::cluster::{Address, Cluster};

/// The object's owners, less those that have gone since. The garbage collector would delete the new object for them.
pub async fn living_owners<K: BuiltIn>(
    cluster: &Cluster,
    object: &Object<K>,
) -> Result<Vec<OwnerReference>> {
    let mut living = Vec::new();
    for owner in object.owners() {
        let is_alive = is_alive(cluster, object.namespace(), owner).await;
        let is_alive = is_alive.with_context(|| {
            let name = object.name();
            format!(
                "cannot read the {} {}, which owns {name}",
                owner.kind, owner.name
            )
        })?;
        if is_alive {
            living.push(owner.clone());
        }
    }
    Ok(living)
}

async fn is_alive(cluster: &Cluster, namespace: &str, owner: &OwnerReference) -> Result<bool> {
    let Some(resource) = cluster
        .resource_of_kind(&owner.api_version, &owner.kind)
        .await?
    else {
        return Ok(false);
    };
    let address = Address {
        resource: &resource,
        namespace,
        name: &owner.name,
    };
    let Some(metadata) = cluster.read_metadata(address).await? else {
        return Ok(false);
    };
    Ok(metadata.uid.as_ref() == Some(&owner.uid) && metadata.deletion_timestamp.is_none())
}
