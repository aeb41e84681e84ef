//! The cluster's current state for a transfer (a `restore` or `move`). It is read again before each step.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::journal::{DisplacedEntry, Journal};
use super::saved_claim;
use crate::cluster::Cluster;
use crate::cluster::objects::Object;
use crate::object::Json;
use crate::ops::storage::{Claim, ClaimName, Volume};
use crate::rules::storage::record::JOURNAL_KEY;

pub struct TransferSnapshot {
    /// The volume that is transferred.
    pub volume: Volume,
    pub journal: Journal,
    /// Whether the volume has that journal yet.
    pub has_begun: bool,
    /// The claim that had the volume, for as long as it exists.
    pub source: Option<ClaimToDelete>,
    pub target: Target,
    /// The body that creates the target again, if the target is deleted or has to be.
    pub new_target: Option<Value>,
    /// The volumes that the journal lists as displaced.
    pub displaced: Vec<Volume>,
}

pub enum Target {
    Missing,
    /// The claim has the volume, or can get it.
    Usable(Box<Claim>),
    /// A claim's volume cannot be changed, so this claim has to go.
    InTheWay(Box<TargetInTheWay>),
}

pub struct TargetInTheWay {
    pub to_delete: ClaimToDelete,
    /// The volume that the claim has now.
    pub own_volume: Option<Volume>,
}

pub struct ClaimToDelete {
    pub claim: Claim,
    /// The pods that block the claim's deletion.
    pub pods: Vec<Object<Pod>>,
}

impl Target {
    pub fn claim(&self) -> Option<&Claim> {
        match self {
            Self::Missing => None,
            Self::Usable(claim) => Some(claim),
            Self::InTheWay(target) => Some(&target.to_delete.claim),
        }
    }
}

impl TargetInTheWay {
    /// A copy of `journal` that also records this claim and its present volume. It must be stored before the claim is
    /// deleted.
    pub fn journal_before_delete(&self, journal: &Journal) -> Result<Journal> {
        let claim = &self.to_delete.claim;
        let mut journal = journal.clone();
        journal.saved_claim = Some(saved_claim::copy_of(claim)?);
        if let Some(volume) = &self.own_volume {
            // An existing entry is not replaced, since it has the reclaim policy from before the transfer set `Retain`.
            let entry = journal.displaced.entry(volume.name().to_owned());
            entry.or_insert_with(|| DisplacedEntry {
                claim_uid: claim.uid().to_owned(),
                policy: volume.reclaim_policy().to_owned(),
            });
        }
        Ok(journal)
    }
}

impl TransferSnapshot {
    /// `chosen` is the volume as it was when the run chose it. `intent` is the journal to use if the volume does not
    /// have this transfer's journal yet.
    ///
    /// The volume is read before the claims. So a write with the volume's resourceVersion as a precondition is based on
    /// claims that are at least as recent as the volume.
    pub async fn read(cluster: &Cluster, chosen: &Volume, intent: &Journal) -> Result<Self> {
        let volume = read_volume(cluster, chosen.name()).await?;
        let volume = volume
            .filter(|volume| volume.uid() == chosen.uid() && !volume.is_terminating())
            .with_context(|| format!("the volume {} is deleted", chosen.name()))?;

        let stored = Journal::of(&volume)?.filter(|journal| journal.is_same_transfer(intent));
        let has_begun = stored.is_some();
        let journal = stored.unwrap_or_else(|| intent.clone());
        if has_begun {
            refuse_if_given_away(&volume, &journal)?;
        } else {
            refuse_if_changed(&volume, chosen)?;
        }

        let source = match read_claim(cluster, &journal.from).await? {
            Some(claim) if claim.uid() == journal.from_uid => {
                Some(with_pods(cluster, claim).await?)
            }
            _ => None,
        };
        let target = read_target(cluster, &journal.to, volume.name()).await?;
        let new_target = read_new_target(cluster, &target, &journal, volume.name()).await?;
        let mut displaced = Vec::new();
        for name in journal.displaced.keys() {
            if let Some(volume) = read_volume(cluster, name).await? {
                displaced.push(volume);
            }
        }
        Ok(Self {
            volume,
            journal,
            has_begun,
            source,
            target,
            new_target,
            displaced,
        })
    }
}

/// Fails if the volume has changed since the user agreed to the plan. For example, the trash restores its reclaim
/// policy when the retention time ends.
fn refuse_if_changed(volume: &Volume, chosen: &Volume) -> Result<()> {
    let is_unchanged = volume.claim_name() == chosen.claim_name()
        && volume.claim_uid() == chosen.claim_uid()
        && volume.reclaim_policy() == chosen.reclaim_policy()
        && volume.annotation(JOURNAL_KEY) == chosen.annotation(JOURNAL_KEY);
    if is_unchanged {
        return Ok(());
    }
    let name = volume.name();
    let claim = volume.claim_name();
    if claim != chosen.claim_name() || volume.reservation() != chosen.reservation() {
        ensure!(
            claim.name.is_empty(),
            "someone else has reserved the volume {name} for the PVC {claim} since the plan was made"
        );
    }
    bail!("the volume {name} has changed since the plan was made")
}

/// An unfinished transfer must not take the volume from a third claim.
fn refuse_if_given_away(volume: &Volume, journal: &Journal) -> Result<()> {
    let holder = volume.claim_name();
    let is_source = match volume.claim_uid() {
        Some(uid) => uid == journal.from_uid,
        None => holder == journal.from,
    };
    let is_third_claim = !is_source && holder != journal.to && !holder.name.is_empty();
    ensure!(
        journal.finished || !is_third_claim,
        "someone has given the volume {} to the PVC {holder}; to leave it so, remove its annotation {JOURNAL_KEY}",
        volume.name()
    );
    Ok(())
}

pub async fn read_claim(cluster: &Cluster, claim: &ClaimName) -> Result<Option<Claim>> {
    let found = cluster.read_object(&claim.namespace, &claim.name).await;
    found.with_context(|| format!("cannot read the PVC {claim}"))
}

async fn read_volume(cluster: &Cluster, name: &str) -> Result<Option<Volume>> {
    let found = cluster.read_object("", name).await;
    found.with_context(|| format!("cannot read the volume {name}"))
}

async fn read_target(cluster: &Cluster, name: &ClaimName, wanted_volume: &str) -> Result<Target> {
    let Some(claim) = read_claim(cluster, name).await? else {
        return Ok(Target::Missing);
    };
    let own_volume = match claim.volume_name() {
        Some(other) if other != wanted_volume => read_own_volume(cluster, &claim, other).await?,
        // The binder gives no volume to a claim that is lost or being deleted.
        _ if claim.phase() == "Lost" || claim.is_terminating() => None,
        _ => return Ok(Target::Usable(Box::new(claim))),
    };
    Ok(Target::InTheWay(Box::new(TargetInTheWay {
        to_delete: with_pods(cluster, claim).await?,
        own_volume,
    })))
}

/// The volume that the target names, unless it is gone or another claim has it.
async fn read_own_volume(cluster: &Cluster, target: &Claim, name: &str) -> Result<Option<Volume>> {
    let Some(volume) = read_volume(cluster, name).await? else {
        return Ok(None);
    };
    // A volume that is still free counts, since the binder may bind it by the time of the delete.
    if volume.claim_uid().is_some() && !volume.belongs_to(target) {
        return Ok(None);
    }
    // An unfinished transfer of that volume must end first. It could restore the volume's reclaim policy just as this
    // transfer deletes the claim.
    if let Some(other_run) = Journal::of(&volume)?
        && !other_run.finished
    {
        bail!(
            "the PVC {} is still getting the volume {name}; finish that with {}",
            target.full_name(),
            other_run.command_line(name)
        );
    }
    ensure!(
        !volume.is_terminating(),
        "the volume {name} is being deleted, and would go with the PVC {}",
        target.full_name()
    );
    Ok(Some(volume))
}

async fn read_new_target(
    cluster: &Cluster,
    target: &Target,
    journal: &Journal,
    volume: &str,
) -> Result<Option<Value>> {
    let saved = match target {
        Target::InTheWay(target) => Some(saved_claim::copy_of(&target.to_delete.claim)?),
        Target::Missing => journal.saved_claim.clone(),
        Target::Usable(_) => None,
    };
    match saved {
        Some(saved) => Ok(Some(saved_claim::manifest(cluster, saved, volume).await?)),
        None => Ok(None),
    }
}

async fn with_pods(cluster: &Cluster, claim: Claim) -> Result<ClaimToDelete> {
    let name = claim.full_name();
    let mut pods = read_pods_using(cluster, &name).await?;
    // Only scheduled pods block the deletion of a claim.
    pods.retain(|pod| {
        pod.spec
            .as_ref()
            .is_some_and(|spec| spec.node_name.is_some())
    });

    // If the claim has gone in the meantime, these may be the pods of its successor.
    let claim_now = read_claim(cluster, &name).await?;
    if claim_now.is_none_or(|now| now.uid() != claim.uid()) {
        pods.clear();
    }
    Ok(ClaimToDelete { claim, pods })
}

/// The pods that use the claim, scheduled or not.
pub async fn read_pods_using(cluster: &Cluster, claim: &ClaimName) -> Result<Vec<Object<Pod>>> {
    cluster
        .select_objects(Some(&claim.namespace), |pod| uses_claim(pod, &claim.name))
        .await
}

fn uses_claim(pod: Json<'_>, claim: &str) -> bool {
    let pod_name = pod.at("metadata.name").string();
    pod.at("spec.volumes").items().any(|volume| {
        if volume.get("ephemeral").is_present() {
            return format!("{pod_name}-{}", volume.get("name").string()) == claim;
        }
        volume.at("persistentVolumeClaim.claimName").is(claim)
    })
}
