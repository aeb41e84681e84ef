//! What becomes of the volume that a transfer's target had.
//!
//! That volume is retained before its claim goes, so the guard never sees it enter the trash, and the command writes
//! its record. The command never gives it a policy that destroys: only the trash does, which knows of shared folders.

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

/// For a trash whose settings the user may not read, the longest time that the defaults give is assumed.
const ASSUMED_SETTINGS: &str = "trash: {enabled: true, atLeast: 7d}";

pub struct InstalledTrash {
    policy: Policy,
    /// The API server's time at the latest reading. A record must not depend on the clock of the user's machine.
    now: Option<Timestamp>,
}

impl InstalledTrash {
    /// `None` if the cluster has no trash, or if the user may not find out. A displaced volume is then retained.
    pub async fn find(cluster: &Cluster) -> Option<Self> {
        let configurations = cluster.webhook_configurations(Phase::Validate).await.ok()?;
        let has_trash_webhook = configurations
            .iter()
            .flat_map(|configuration| &configuration.webhooks)
            .any(|webhook| webhook.is_ours() && webhook.gets_releases() && webhook.fails_closed());
        if !has_trash_webhook {
            return None;
        }
        let policy = match cluster.installation().await {
            Ok(installation) => installation?.policy.ok()?,
            Err(error) if is_access_denied(&error) => Policy::from_yaml(ASSUMED_SETTINGS).ok()?,
            // After a timeout, say, the defaults could replace a longer retention that the user is able to read.
            Err(_) => return None,
        };
        Some(Self { policy, now: None })
    }

    /// Learns the API server's time from its answer to a read of `volume`.
    pub async fn read_clock(&mut self, cluster: &Cluster, volume: &str) -> Result<()> {
        let answer = cluster.dated_volume(volume).await?;
        self.now = answer.map(|answer| answer.read_at);
        Ok(())
    }

    /// The write that puts a retained volume in the trash, as if it had come there with this reclaim policy.
    fn keep(&self, volume: &Volume, policy: &str) -> Result<Option<Write>> {
        let Some(now) = self.now else {
            return Ok(None);
        };
        let patch = with_policy(volume, policy)?.view(|volume| {
            let record = keeping::entry(&self.policy, volume, now)?;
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

/// Whether there is a trash, and it would take the volume if that had this reclaim policy.
pub fn trash_takes(trash: Option<&InstalledTrash>, volume: &Volume, policy: &str) -> Result<bool> {
    let Some(trash) = trash else {
        return Ok(false);
    };
    let volume = with_policy(volume, policy)?;
    Ok(volume.view(|volume| keeping::is_wanted(&trash.policy, volume)))
}

fn with_policy(volume: &Volume, policy: &str) -> Result<Volume> {
    let mut value = volume.to_value()?;
    value["spec"]["persistentVolumeReclaimPolicy"] = policy.into();
    Volume::from_value(&value)
}

/// Puts each displaced volume in the trash, or notes that it stays retained.
pub fn plan_disposal(
    plan: &mut Plan,
    snapshot: &TransferSnapshot,
    trash: Option<&InstalledTrash>,
) -> Result<()> {
    let mut journal = snapshot.journal.clone();
    let mut still_bound = None;
    if let Target::InTheWay(target) = &snapshot.target {
        journal = target.added_to(&journal)?;
        still_bound = target.own_volume.as_ref();
    }

    for (name, entry) in &journal.displaced {
        let still_bound = still_bound.filter(|volume| volume.name() == name);
        let listed = snapshot
            .displaced
            .iter()
            .find(|volume| volume.name() == name);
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
        if still_bound.is_some() {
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
