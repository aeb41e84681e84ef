//! Handles a displaced volume: the one that the target claim of a `restore` or `move` had before.
//!
//! The command sets that volume's reclaim policy to `Retain` before it deletes the claim. The guard does not put a
//! retained volume in the trash, so the command writes the trash record itself. It never restores a reclaim policy that
//! destroys data. That is left to the trash, which checks whether another volume shares the folder.

use anyhow::Result;
use jiff::Timestamp;

use super::journal::DisplacedEntry;
use super::snapshot::{Target, TransferSnapshot};
use crate::cluster::{ApiErrorKind, Cluster};
use crate::model::Phase;
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::storage::Volume;
use crate::policy::Policy;
use crate::rules::storage::record::is_kept;
use crate::rules::trash::keeping;

/// The settings to assume if the user may not read the guard's. Seven days is the longest retention of the defaults.
const ASSUMED_SETTINGS: &str = "trash: {enabled: true, atLeast: 7d}";

pub struct InstalledTrash {
    /// The guard's configuration, which says which volumes the trash takes, and for how long.
    config: Policy,
    /// The API server's time at the latest reading. A record must not depend on the clock of the user's machine.
    now: Option<Timestamp>,
}

impl InstalledTrash {
    /// `None` if the cluster has no trash, or if its settings cannot be determined. A displaced volume then stays
    /// retained with no expiry.
    pub async fn find(cluster: &Cluster) -> Option<Self> {
        let configurations = cluster.webhook_configurations(Phase::Validate).await.ok()?;
        let has_trash_webhook = configurations
            .iter()
            .flat_map(|configuration| &configuration.webhooks)
            .any(|webhook| webhook.is_ours() && webhook.gets_releases() && webhook.fails_closed());
        if !has_trash_webhook {
            return None;
        }
        let config = match cluster.installation().await {
            Ok(installation) => installation?.policy.ok()?,
            Err(error) if is_access_denied(&error) => Policy::from_yaml(ASSUMED_SETTINGS).ok()?,
            // After a timeout, say, the defaults could replace a longer retention that the user is able to read.
            Err(_) => return None,
        };
        Some(Self { config, now: None })
    }

    /// Learns the API server's time from its answer to a read of `volume`.
    pub async fn read_clock(&mut self, cluster: &Cluster, volume: &str) -> Result<()> {
        let answer = cluster.dated_volume(volume).await?;
        self.now = answer.map(|answer| answer.read_at);
        Ok(())
    }

    /// The write that puts a retained volume in the trash, as if it had come there with this reclaim policy.
    fn keep(&self, volume: &Volume, reclaim_policy: &str) -> Result<Option<Write>> {
        let Some(now) = self.now else {
            return Ok(None);
        };
        let patch = with_reclaim_policy(volume, reclaim_policy)?.view(|volume| {
            let record = keeping::entry(&self.config, volume, now)?;
            Some(record.keeping(volume))
        });
        Ok(patch.map(|patch| Write::patch(volume, patch)))
    }
}

fn is_access_denied(error: &anyhow::Error) -> bool {
    matches!(
        ApiErrorKind::of(error),
        Some(ApiErrorKind::MissingRight | ApiErrorKind::Forbidden)
    )
}

/// Whether there is a trash, and it would take the volume if the volume had this reclaim policy.
pub fn trash_takes(
    trash: Option<&InstalledTrash>,
    volume: &Volume,
    reclaim_policy: &str,
) -> Result<bool> {
    let Some(trash) = trash else {
        return Ok(false);
    };
    let volume = with_reclaim_policy(volume, reclaim_policy)?;
    Ok(volume.view(|volume| keeping::is_wanted(&trash.config, volume)))
}

fn with_reclaim_policy(volume: &Volume, reclaim_policy: &str) -> Result<Volume> {
    let mut value = volume.to_value()?;
    value["spec"]["persistentVolumeReclaimPolicy"] = reclaim_policy.into();
    Volume::from_value(&value)
}

/// Puts each displaced volume in the trash, or notes that it stays retained.
pub fn plan_disposal(
    plan: &mut Plan,
    snapshot: &TransferSnapshot,
    trash: Option<&InstalledTrash>,
) -> Result<()> {
    let mut journal = snapshot.journal.clone();
    let mut volume_of_target = None;
    if let Target::InTheWay(target) = &snapshot.target {
        // The stored journal may not list this volume yet, but the plan must already show what becomes of it.
        journal = target.journal_before_delete(&journal)?;
        volume_of_target = target.own_volume.as_ref();
    }

    for (name, entry) in &journal.displaced {
        let still_bound = volume_of_target.filter(|volume| volume.name() == name);
        let listed = snapshot
            .displaced
            .iter()
            .find(|volume| volume.name() == name);
        // A displaced volume that has been deleted since needs nothing.
        let Some(volume) = still_bound.or(listed) else {
            continue;
        };
        if !trash_takes(trash, volume, &entry.policy)? {
            plan.note(format!(
                "the volume {name} stays retained, with all that was written to it"
            ));
            continue;
        }
        let description =
            format!("leave the volume {name} in the trash, with all that was written to it");
        // If neither branch applies, there is no step and no note. Normally the volume then has its record already,
        // or someone has changed it since the transfer displaced it, and it is left alone.
        if still_bound.is_some() {
            // The record can be written only after the claim is deleted, so for now the step is only announced.
            plan.then(Step::later(description));
        } else if let Some(trash) = trash
            && awaits_record(volume, entry)
            && let Some(write) = trash.keep(volume, &entry.policy)?
        {
            plan.then(Step::write(description, write));
        }
    }
    Ok(())
}

/// Whether the volume is still as the transfer left it, and has yet to get its record.
fn awaits_record(volume: &Volume, entry: &DisplacedEntry) -> bool {
    let is_untouched = volume.is_retained() && volume.claim_uid() == Some(&entry.claim_uid);
    is_untouched && !volume.view(is_kept)
}
