//! The Secret that holds the CA. Replicas need no leader, because every write to it is a create or is locked.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;

use super::Cluster;
use super::request::unless_conflict;
use super::request::with_timeout;
use crate::pki::Authorities;

#[derive(Clone, Debug)]
pub struct SecretName {
    namespace: String,
    name: String,
}

impl FromStr for SecretName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text
            .split_once('/')
            .filter(|(namespace, name)| !namespace.is_empty() && !name.is_empty());
        let (namespace, name) = parts.ok_or("expected NAMESPACE/NAME")?;
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// The Secret as it was read, or a new one if there was none.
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
        Some(String::from_utf8_lossy(&self.secret.data.as_ref()?.get(key)?.0).into_owned())
    }

    pub fn authorities(&self) -> Result<Option<Authorities>> {
        let advice = || {
            format!(
                "Secret {} is damaged; restore it, or delete it to get a new CA",
                self.name
            )
        };
        Authorities::read(|key| self.value(key)).with_context(advice)
    }

    /// Losing the race is no error: the next read adopts what the winner wrote.
    pub async fn write(mut self, authorities: &Authorities) -> Result<()> {
        let data = self.secret.data.get_or_insert_default();
        data.retain(|key, _| !Authorities::KEYS.contains(&key.as_str()));
        data.extend(
            authorities
                .entries()
                .into_iter()
                .map(|(key, pem)| (key.to_owned(), ByteString(pem.into()))),
        );
        self.secret.metadata.name = Some(self.name.name.clone());
        let params = PostParams {
            field_manager: Some("gitops-guard".into()),
            ..PostParams::default()
        };
        let write = async {
            unless_conflict(match self.secret.metadata.resource_version {
                Some(_) => {
                    self.api
                        .replace(&self.name.name, &params, &self.secret)
                        .await
                }
                None => self.api.create(&params, &self.secret).await,
            })
        };
        if with_timeout(write)
            .await
            .with_context(|| format!("cannot write Secret {}", self.name))?
            .is_some()
        {
            let keys = Vec::from_iter(authorities.entries().into_keys()).join(", ");
            tracing::info!(keys, "wrote Secret {}", self.name);
        }
        Ok(())
    }
}
