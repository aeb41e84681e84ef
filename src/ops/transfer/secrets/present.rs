//! The target namespace as it is now, as far as the Secrets of a `restore` are concerned. It is read before each step.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use super::consumers::{self, Consumer};
use super::wanted::WantedSecret;
use crate::cluster::objects::Object;
use crate::cluster::{Cluster, Detail, Resource};
use crate::object::Json;
use crate::ops::kept_secrets::unless_forbidden;
use crate::ops::procedure::field_managers::is_from_a_command;
use crate::ops::storage::Claim;
use crate::ops::transfer::namespace::NamespaceState;
use crate::rules::trash::secrets::SecretCopy;

pub struct Present {
    pub namespace: NamespaceState,
    /// The names of all its Secrets.
    pub names: BTreeSet<String>,
    /// Those of its Secrets that the trash has a copy for.
    pub secrets: BTreeMap<String, LiveSecret>,
    pub consumers: Vec<Consumer>,
    pub claims: Vec<Claim>,
}

pub struct LiveSecret {
    pub secret: Object<Secret>,
    /// Whether the trash has a copy of this very version, so that its value may be replaced.
    pub is_saved: bool,
    /// The field managers that it had before `restore` replaced its value, if they have yet to be put back.
    pub managers_before_replacement: Option<Vec<ManagedFieldsEntry>>,
}

impl Present {
    pub async fn read(
        cluster: &Cluster,
        namespace: &str,
        wanted: &BTreeMap<String, WantedSecret>,
    ) -> Result<Self> {
        let mut names = BTreeSet::new();
        let mut texts = Vec::new();
        let add = |secret: Json<'_>| {
            let name = secret.at("metadata.name").string().into_owned();
            if wanted.contains_key(&name) {
                texts.push(secret.text().to_owned());
            }
            names.insert(name);
        };
        let resource = Resource::of::<Secret>();
        cluster
            .list(&resource, Some(namespace), Detail::Whole, add)
            .await?;

        let mut replaced_values: BTreeMap<&str, Vec<SecretCopy>> = BTreeMap::new();
        let mut secrets = BTreeMap::new();
        for text in texts {
            let secret: Object<Secret> = Object::parse(text)?;
            let name = secret.name().to_owned();
            let secrets_in = wanted[&name].stored.secrets_in.as_str();
            if !replaced_values.contains_key(secrets_in) {
                let mut copies = cluster.secret_copies(secrets_in, Some(namespace)).await?;
                copies.retain(|copy| copy.original.used_by_claims.is_some());
                replaced_values.insert(secrets_in, copies);
            }
            let copies = &replaced_values[secrets_in];
            secrets.insert(
                name,
                LiveSecret::read(cluster, secret, secrets_in, copies).await?,
            );
        }
        let claims = cluster.select_objects(Some(namespace), |_| true).await;
        Ok(Self {
            namespace: NamespaceState::read(cluster, namespace).await?,
            consumers: consumers::read_all(cluster, namespace).await?,
            claims: unless_forbidden(claims)?.unwrap_or_default(),
            names,
            secrets,
        })
    }
}

impl LiveSecret {
    /// `replaced_values` are the copies that `restore` has made in `secrets_in`.
    async fn read(
        cluster: &Cluster,
        secret: Object<Secret>,
        secrets_in: &str,
        replaced_values: &[SecretCopy],
    ) -> Result<Self> {
        let own_copies = || {
            let copies = replaced_values.iter();
            copies.filter(|copy| copy.original.uid == secret.uid())
        };
        let is_saved =
            own_copies().any(|copy| copy.original.resource_version == secret.resource_version());

        let mut managers_before_replacement = None;
        if secret.managed_fields().iter().any(is_from_a_command)
            && let Some(latest) = own_copies().max_by_key(|copy| copy.original.deleted)
            && let Some(replaced) = cluster.original_of(secrets_in, latest).await?
        {
            managers_before_replacement = Some(replaced.managed_fields().to_vec());
        }
        Ok(Self {
            secret,
            is_saved,
            managers_before_replacement,
        })
    }
}
