//! The value that a `restore` wants for each Secret, out of all the copies of its volumes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::sources::{StoredCopy, VolumeSecrets};
use crate::cluster::Cluster;
use crate::cluster::objects::Object;
use crate::ops::transfer::owners::living_owners;

/// A Secret as it was before it was deleted.
pub struct WantedSecret {
    pub original: Object<Secret>,
    pub living_owners: Vec<OwnerReference>,
    pub stored: StoredCopy,
    /// The claims whose volumes have this value as their best one.
    pub claims: Vec<String>,
    /// The volumes' copies of the same Secret that have other values, as when an application was installed twice.
    pub other_values: Vec<StoredCopy>,
}

/// Reads the originals, by their names. Where two volumes have different values for a Secret, the later one is wanted.
pub async fn read_all(
    cluster: &Cluster,
    volumes: &[VolumeSecrets],
) -> Result<BTreeMap<String, WantedSecret>> {
    let volumes: Vec<&VolumeSecrets> = volumes
        .iter()
        .filter(|volume| volume.skipped.is_none())
        .collect();
    let mut best_copies: Vec<&StoredCopy> = volumes
        .iter()
        .flat_map(|volume| volume.best_copies())
        .collect();
    best_copies.sort_by_key(|stored| Reverse(stored.copy.original.deleted));

    let mut wanted = BTreeMap::new();
    for stored in best_copies {
        if !wanted.contains_key(stored.secret())
            && let Some(secret) = WantedSecret::read(cluster, stored).await?
        {
            wanted.insert(stored.secret().to_owned(), secret);
        }
    }
    for volume in volumes {
        for stored in volume.candidates() {
            if let Some(secret) = wanted.get_mut(stored.secret()) {
                secret.note_if_other_value(cluster, stored).await?;
            }
        }
        for stored in volume.best_copies() {
            if let Some(secret) = wanted.get_mut(stored.secret())
                && !secret.other_values.contains(stored)
            {
                secret.claims.push(volume.target.name.clone());
            }
        }
    }
    Ok(wanted)
}

impl WantedSecret {
    /// Returns `None` if the copy's time has run out since it was listed.
    async fn read(cluster: &Cluster, stored: &StoredCopy) -> Result<Option<Self>> {
        let Some(original) = cluster
            .original_of(&stored.secrets_in, &stored.copy)
            .await?
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            living_owners: living_owners(cluster, &original).await?,
            original,
            stored: stored.clone(),
            claims: Vec::new(),
            other_values: Vec::new(),
        }))
    }

    async fn note_if_other_value(&mut self, cluster: &Cluster, stored: &StoredCopy) -> Result<()> {
        if *stored == self.stored || self.other_values.contains(stored) {
            return Ok(());
        }
        let other = cluster
            .original_of(&stored.secrets_in, &stored.copy)
            .await?;
        if other.is_some_and(|other| !has_same_value(&other, &self.original)) {
            self.other_values.push(stored.clone());
        }
        Ok(())
    }
}

pub fn has_same_value(first: &Secret, second: &Secret) -> bool {
    first.type_ == second.type_ && first.data == second.data
}
