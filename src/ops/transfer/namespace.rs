//! Whether the namespace that `restore` restores into exists.

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;

use crate::cluster::Cluster;
use crate::ops::kept_secrets::unless_forbidden;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NamespaceState {
    Active,
    Terminating,
    Missing,
}

impl NamespaceState {
    pub async fn read(cluster: &Cluster, name: &str) -> Result<Self> {
        let read = cluster.read_object::<Namespace>("", name).await;
        let state = match unless_forbidden(read)? {
            Some(None) => Self::Missing,
            Some(Some(namespace)) if namespace.is_terminating() => Self::Terminating,
            // A user who may not read the namespace could not create it either.
            Some(Some(_)) | None => Self::Active,
        };
        Ok(state)
    }
}
