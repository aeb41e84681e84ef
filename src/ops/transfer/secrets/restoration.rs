//! Decides what becomes of each Secret of a `restore`, and keeps track of that from step to step.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::present::{LiveSecret, Present};
use super::users::{self, User};
use super::wanted::{Skipped, VolumeSecrets, WantedSecret, has_same_value, read_originals};
use crate::cluster::Cluster;
use crate::ops::kept_secrets::{CopyFinder, unless_forbidden};
use crate::ops::storage::Claim;
use crate::ops::transfer::choice::Choice;

/// How many versions of one Secret a run replaces. A controller that keeps setting its own value wins in the end.
const MAX_REPLACED_VERSIONS: usize = 3;

/// What becomes of one Secret. These are also the values of `result` in the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// It has the old value already.
    Unchanged,
    Created,
    Replaced,
    /// It has another value, and stays so because the claim's pods do not use it.
    NotUsed,
    /// It has another value, which someone sets again each time that it is replaced.
    SetBack,
}

impl Fate {
    pub fn is_restored(self) -> bool {
        matches!(self, Self::Unchanged | Self::Created | Self::Replaced)
    }
}

pub struct SecretRestoration {
    /// The namespace of the claims that get the volumes.
    pub(super) namespace: String,
    pub(super) volumes: Vec<VolumeSecrets>,
    pub(super) wanted: BTreeMap<String, WantedSecret>,
    pub(super) users: Vec<User>,
    /// The claims that are bound to other volumes than the restored ones. Their data goes with the present Secrets.
    claims_on_other_volumes: Vec<Claim>,
    /// `None` if the user may not list the namespace's Secrets.
    pub(super) present: Option<Present>,
    pub(super) fates: BTreeMap<String, Fate>,
    /// For each Secret, the resourceVersions at which it has had another value during this run.
    differing_versions: BTreeMap<String, BTreeSet<String>>,
}

impl SecretRestoration {
    /// All of `chosen` are volumes of claims in one namespace, and go to claims in `namespace`.
    pub async fn find(cluster: &Cluster, namespace: &str, chosen: &[Choice]) -> Result<Self> {
        let source_namespace = chosen.first().map(|first| &*first.journal.from.namespace);
        let mut finder = CopyFinder::new(cluster, source_namespace).await?;
        let mut volumes = Vec::new();
        for Choice { volume, journal } in chosen {
            volumes.push(VolumeSecrets::find(&mut finder, volume, journal).await?);
        }

        let claims = cluster.select_objects(Some(namespace), |_| true).await;
        let mut claims: Vec<Claim> = unless_forbidden(claims)?.unwrap_or_default();
        let is_restored = |name: &str| volumes.iter().any(|found| found.volume == name);
        claims.retain(|claim| claim.volume_name().is_some_and(|name| !is_restored(name)));

        Ok(Self {
            namespace: namespace.to_owned(),
            volumes,
            wanted: BTreeMap::new(),
            users: users::read_all(cluster, namespace).await?,
            claims_on_other_volumes: claims,
            present: None,
            fates: BTreeMap::new(),
            differing_versions: BTreeMap::new(),
        })
    }

    /// Reads the Secrets out of their copies.
    pub async fn open_copies(&mut self, cluster: &Cluster) -> Result<()> {
        match read_originals(cluster, &self.volumes).await? {
            Some(wanted) => self.wanted = wanted,
            None => self.skip_all(Skipped::NoRights),
        }
        Ok(())
    }

    /// Leaves the Secrets as they are, so that only the volumes are restored.
    pub fn skip_all(&mut self, reason: Skipped) {
        self.wanted.clear();
        self.fates.clear();
        for volume in &mut self.volumes {
            if !volume.copies.is_empty() {
                volume.skipped.get_or_insert(reason);
            }
        }
    }

    pub async fn read(&mut self, cluster: &Cluster) -> Result<()> {
        let present = Present::read(cluster, &self.namespace, &self.wanted).await;
        let Some(present) = unless_forbidden(present)? else {
            self.present = None;
            self.skip_all(Skipped::NoRights);
            return Ok(());
        };
        for (name, wanted) in &self.wanted {
            let live = present.secrets.get(name);
            if let Some(LiveSecret { secret, .. }) = live
                && !has_same_value(secret, &wanted.original)
            {
                let versions = self.differing_versions.entry(name.clone()).or_default();
                versions.insert(secret.resource_version().to_owned());
            }
            let fate = self.fate_of(name, wanted, live);
            self.fates.insert(name.clone(), fate);
        }
        self.present = Some(present);
        Ok(())
    }

    fn fate_of(&self, name: &str, wanted: &WantedSecret, live: Option<&LiveSecret>) -> Fate {
        let so_far = self.fates.get(name).copied();
        let differs = live.is_some_and(|live| !has_same_value(&live.secret, &wanted.original));
        if !differs {
            return match so_far {
                Some(fate @ (Fate::Created | Fate::Replaced)) => fate,
                _ if live.is_none() => Fate::Created,
                _ => Fate::Unchanged,
            };
        }

        let is_used = self.users_of(name).any(|user| {
            let mut claims = wanted.claims.iter();
            claims.any(|claim| user.uses_claim(claim))
        });
        let versions = self.differing_versions.get(name).map_or(0, BTreeSet::len);
        if !is_used {
            Fate::NotUsed
        } else if versions > MAX_REPLACED_VERSIONS {
            Fate::SetBack
        } else {
            Fate::Replaced
        }
    }

    pub(super) fn users_of(&self, secret: &str) -> impl Iterator<Item = &User> {
        self.users
            .iter()
            .filter(move |user| user.uses_secret(secret))
    }

    /// The claims whose data may need the value that the Secret has now.
    pub(super) fn claims_used_with(&self, secret: &str) -> Vec<&Claim> {
        let claims = self.claims_on_other_volumes.iter();
        claims
            .filter(|claim| {
                self.users_of(secret)
                    .any(|user| user.uses_claim(claim.name()))
            })
            .collect()
    }

    pub(super) fn is_target(&self, claim: &Claim) -> bool {
        let mut volumes = self.volumes.iter();
        volumes.any(|volume| volume.target.name == claim.name())
    }

    /// Whether the Secret ends up with the value that this volume has for it.
    pub(super) fn is_restored_for(&self, volume: &VolumeSecrets, name: &str) -> bool {
        let is_its_value = self
            .wanted
            .get(name)
            .is_some_and(|wanted| wanted.claims.contains(&volume.target.name));
        is_its_value && self.fates.get(name).is_some_and(|fate| fate.is_restored())
    }

    /// Whether the volume has, or may have, a copy whose value is not put back.
    pub(super) fn leaves_secrets_of(&self, volume: &VolumeSecrets) -> bool {
        let mut names = volume.copies.keys();
        volume.skipped.is_some() || names.any(|name| !self.is_restored_for(volume, name))
    }
}
