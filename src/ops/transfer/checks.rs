//! The checks before a transfer (a `restore` or `move`) begins, for problems that a dry run of its steps would miss.

use anyhow::{Context, Result, bail, ensure};

use super::displaced::{InstalledTrash, trash_takes};
use super::fit;
use super::snapshot::{Target, TransferSnapshot, read_pods_using};
use crate::cluster::Cluster;
use crate::ops::procedure::field_managers::gitops_manager_of;
use crate::ops::storage::{ClaimName, Volume};
use crate::rules::storage::RECLAIM_POLICY;

pub async fn before_first_write(
    cluster: &Cluster,
    snapshot: &TransferSnapshot,
    trash: Option<&InstalledTrash>,
) -> Result<()> {
    let volume = &snapshot.volume;
    let to = &snapshot.journal.to;
    if !snapshot.has_begun {
        let suits_a_node = check_nodes(cluster, volume, to).await;
        suits_a_node.with_context(|| fit::misfit(volume, to))?;
    }
    if volume.claim_name() != *to
        && let Some(manager) = gitops_manager_of(volume, "spec.claimRef.name")
    {
        bail!(
            "{manager} sets the claimRef of the volume {}, and would set it back; remove that from Git first",
            volume.name()
        );
    }
    if snapshot.source.is_some() {
        refuse_to_race_a_sync(volume, trash)?;
    }
    if let Target::InTheWay(target) = &snapshot.target {
        let owners = target.to_delete.claim.owners();
        ensure!(
            owners.iter().all(|owner| owner.kind != "Pod"),
            "the PVC {to} belongs to a pod, and goes with it; name another with --to"
        );
        if let Some(own_volume) = &target.own_volume {
            refuse_to_race_a_sync(own_volume, trash)?;
        }
    }
    Ok(())
}

/// Fails if a GitOps tool sets the volume's reclaim policy and the trash would not take the volume. A sync could then
/// undo the transfer's `Retain` just before the claim is deleted, which would destroy the volume.
fn refuse_to_race_a_sync(volume: &Volume, trash: Option<&InstalledTrash>) -> Result<()> {
    let policy = volume.reclaim_policy();
    if volume.is_retained() || trash_takes(trash, volume, policy)? {
        return Ok(());
    }
    if let Some(manager) = gitops_manager_of(volume, RECLAIM_POLICY) {
        bail!(
            "{manager} gives the volume {} the reclaim policy {policy}, so a sync in the meantime could destroy it; \
             set Retain in Git first",
            volume.name()
        );
    }
    Ok(())
}

async fn check_nodes(cluster: &Cluster, volume: &Volume, target: &ClaimName) -> Result<()> {
    let Some(affinity) = fit::node_affinity(volume) else {
        return Ok(());
    };
    let nodes = cluster.select_objects(None, |_| true).await?;
    let pods = read_pods_using(cluster, target).await?;
    fit::check_nodes(affinity, &nodes, &pods)
}
