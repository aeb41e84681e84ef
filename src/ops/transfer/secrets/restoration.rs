//! Decides what becomes of each Secret of a `restore`, and keeps track of that from step to step.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::consumers::Consumer;
use super::present::{LiveSecret, Present};
use super::sources::{Skipped, VolumeSecrets};
use super::wanted::{self, WantedSecret, has_same_value};
use crate::cluster::Cluster;
use crate::ops::kept_secrets::{CopyFinder, unless_forbidden};
use crate::ops::storage::Claim;
use crate::ops::transfer::choice::Choice;

/// How often a run may find that a Secret is ready to be replaced. A controller that keeps setting its own value wins
/// in the end.
const MAX_REPLACEMENTS: usize = 8;

/// What the run does with one Secret, or has done with it. These are also the values of `result` in the JSON output.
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
    /// It is deleted, and only waits for a finalizer.
    Terminating,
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
    /// `None` if the user may not list the namespace's Secrets.
    pub(super) present: Option<Present>,
    pub(super) fates: BTreeMap<String, Fate>,
    /// For each Secret, how often it has been found ready to be replaced.
    replacements: BTreeMap<String, usize>,
}

impl SecretRestoration {
    /// All of `chosen` go to claims in `namespace`.
    pub async fn find(cluster: &Cluster, namespace: &str, chosen: &[Choice]) -> Result<Self> {
        let mut finder = CopyFinder::new(cluster).await?;
        let mut volumes = Vec::new();
        for Choice { volume, journal } in chosen {
            volumes.push(VolumeSecrets::find(&mut finder, volume, journal).await?);
        }
        Ok(Self {
            namespace: namespace.to_owned(),
            volumes,
            wanted: BTreeMap::new(),
            present: None,
            fates: BTreeMap::new(),
            replacements: BTreeMap::new(),
        })
    }

    /// Reads the Secrets out of their copies.
    pub async fn open_copies(&mut self, cluster: &Cluster) -> Result<()> {
        match unless_forbidden(wanted::read_all(cluster, &self.volumes).await)? {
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
            let may_get_copies =
                reason == Skipped::NamespaceIsTerminating && !volume.sources.is_empty();
            if may_get_copies || volume.candidates().next().is_some() {
                volume.skipped.get_or_insert(reason);
            }
        }
    }

    pub async fn read(&mut self, cluster: &Cluster) -> Result<()> {
        let present = Present::read(cluster, &self.namespace, &self.wanted).await;
        self.present = unless_forbidden(present)?;
        let Some(present) = &self.present else {
            self.skip_all(Skipped::NoRights);
            return Ok(());
        };
        for (name, wanted) in &self.wanted {
            let live = present.secrets.get(name);
            if live.is_some_and(|live| live.is_saved) {
                *self.replacements.entry(name.clone()).or_default() += 1;
            }
            let fate = self.fate_of(name, wanted, live);
            self.fates.insert(name.clone(), fate);
        }
        Ok(())
    }

    fn fate_of(&self, name: &str, wanted: &WantedSecret, live: Option<&LiveSecret>) -> Fate {
        let so_far = self.fates.get(name).copied();
        let earlier_write = so_far.filter(|fate| matches!(fate, Fate::Created | Fate::Replaced));
        let Some(LiveSecret { secret, .. }) = live else {
            return earlier_write.unwrap_or(Fate::Created);
        };
        if secret.is_terminating() {
            return Fate::Terminating;
        }
        if has_same_value(secret, &wanted.original) {
            return earlier_write.unwrap_or(Fate::Unchanged);
        }

        let mut claims = wanted.claims.iter();
        if !claims.any(|claim| self.are_used_together(name, claim)) {
            Fate::NotUsed
        } else if self
            .replacements
            .get(name)
            .is_some_and(|count| *count > MAX_REPLACEMENTS)
        {
            Fate::SetBack
        } else {
            Fate::Replaced
        }
    }

    pub(super) fn consumers_of(&self, secret: &str) -> impl Iterator<Item = &Consumer> {
        let all = self.present.iter().flat_map(|present| &present.consumers);
        all.filter(move |consumer| consumer.uses_secret(secret))
    }

    /// Whether some pod uses both the Secret and the claim.
    pub(super) fn are_used_together(&self, secret: &str, claim: &str) -> bool {
        self.consumers_of(secret)
            .any(|consumer| consumer.uses_claim(claim))
    }

    /// The claims whose data may need the value that the Secret has now: those whose pods use it, and which are bound to
    /// another volume than the restored ones.
    pub(super) fn claims_used_with(&self, secret: &str) -> Vec<&Claim> {
        let is_restored = |name: &str| self.volumes.iter().any(|found| found.volume == name);
        let claims = self.present.iter().flat_map(|present| &present.claims);
        claims
            .filter(|claim| claim.volume_name().is_some_and(|name| !is_restored(name)))
            .filter(|claim| self.are_used_together(secret, claim.name()))
            .collect()
    }

    pub(super) fn is_target(&self, claim: &Claim) -> bool {
        let mut volumes = self.volumes.iter();
        volumes.any(|volume| volume.target.name == claim.name())
    }

    pub(super) fn is_restored(&self, secret: &str) -> bool {
        self.fates
            .get(secret)
            .is_some_and(|fate| fate.is_restored())
    }
}
