//! The Secret that holds the guard's own CA, which the `trust` module reads and rotates.
//!
//! The replicas need no leader. Each write to the Secret is a create or has a resourceVersion precondition, so only one
//! of several concurrent writes succeeds.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;

use super::connect::Cluster;
use super::request::{unless_conflict, with_timeout};
use crate::pki::Authorities;

/// A Secret's namespace and name, written as `NAMESPACE/NAME`.
#[derive(Clone, Debug)]
pub struct SecretName {
    namespace: String,
    name: String,
}

impl FromStr for SecretName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/') {
            Some((namespace, name)) if !namespace.is_empty() && !name.is_empty() => Ok(Self {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
            }),
            _ => Err("expected NAMESPACE/NAME"),
        }
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The Secret as it was read, or an empty one if it did not exist.
pub(super) struct CaSecret {
    api: Api<Secret>,
    name: SecretName,
    secret: Secret,
}

impl CaSecret {
    pub async fn read(cluster: &Cluster, name: &SecretName) -> Result<Self> {
        let api = Api::namespaced(cluster.client.clone(), &name.namespace);
        let found = with_timeout(api.get_opt(&name.name))
            .await
            .with_context(|| format!("cannot read Secret {name}"))?;
        Ok(Self {
            api,
            name: name.clone(),
            secret: found.unwrap_or_default(),
        })
    }

    pub fn value(&self, key: &str) -> Option<String> {
        let ByteString(bytes) = self.secret.data.as_ref()?.get(key)?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }

    /// Gives `None` if the Secret holds no CA yet.
    pub fn authorities(&self) -> Result<Option<Authorities>> {
        let name = &self.name;
        Authorities::read(|key| self.value(key)).with_context(|| {
            format!("Secret {name} is damaged; restore it, or delete it to get a new CA")
        })
    }

    /// Stores the CAs in the Secret. Losing the race to another replica is not an error, since the next read adopts
    /// what that replica wrote.
    pub async fn write(mut self, authorities: &Authorities) -> Result<()> {
        self.secret.metadata.name = Some(self.name.name.clone());
        let data = self.secret.data.get_or_insert_default();
        data.retain(|key, _| !Authorities::KEYS.contains(&key.as_str()));
        for (key, pem) in authorities.entries() {
            data.insert(key.to_owned(), ByteString(pem.into()));
        }

        let written = with_timeout(self.create_or_replace())
            .await
            .with_context(|| format!("cannot write Secret {}", self.name))?;
        if written.is_some() {
            let keys: Vec<_> = authorities.entries().into_keys().collect();
            tracing::info!(keys = keys.join(", "), "wrote Secret {}", self.name);
        }
        Ok(())
    }

    /// Gives `None` if another replica has written the Secret since it was read.
    async fn create_or_replace(&self) -> kube::Result<Option<Secret>> {
        let params = PostParams {
            field_manager: Some("gitops-guard".into()),
            ..PostParams::default()
        };
        let exists = self.secret.metadata.resource_version.is_some();
        let result = if exists {
            self.api
                .replace(&self.name.name, &params, &self.secret)
                .await
        } else {
            self.api.create(&params, &self.secret).await
        };
        unless_conflict(result)
    }
}
