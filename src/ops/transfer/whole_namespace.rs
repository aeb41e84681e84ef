//! Which volumes `restore --all` means: one for each claim of the namespace that the trash has a volume of.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::choice::{self, Choice, Request, describe};
use super::journal::{Journal, TransferCommand};
use super::namespace::NamespaceState;
use super::snapshot::read_claim;
use crate::cluster::Cluster;
use crate::object::Json;
use crate::ops::storage::{Claim, ClaimName, Volume};
use crate::rules::storage::record::{is_kept, restore_command};

/// A volume that replaced an older one, and was deleted within this time, is probably the empty volume of a reinstall.
const BRIEF_LIFE: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct NamespaceChoice {
    pub chosen: Vec<Choice>,
    /// A sentence for each claim of which a volume is passed over.
    pub remarks: Vec<String>,
}

/// `named` are the values of `--volume`.
pub async fn choose(
    cluster: &Cluster,
    namespace: &str,
    named: &[String],
) -> Result<NamespaceChoice> {
    ensure!(
        NamespaceState::read(cluster, namespace).await? != NamespaceState::Terminating,
        "it is still being deleted, so not all of its volumes and Secrets are in the trash yet; if that does not end, \
         `gitops-guard stuck` says what it waits for"
    );
    let is_of_namespace = |volume: Json<'_>| volume.at("spec.claimRef.namespace").is(namespace);
    let volumes: Vec<Volume> = cluster.select_objects(None, is_of_namespace).await?;
    for name in named {
        ensure!(
            volumes.iter().any(|volume| volume.name() == name),
            "no PVC of this namespace has had the volume {name}"
        );
    }
    let mut by_claim: BTreeMap<String, Vec<Volume>> = BTreeMap::new();
    for volume in volumes {
        let claim = volume.claim_name().name;
        by_claim.entry(claim).or_default().push(volume);
    }

    let mut all = NamespaceChoice::default();
    for (name, volumes) in &by_claim {
        let claim = ClaimName::new(namespace, name);
        let added = all.add_claim(cluster, &claim, volumes, named).await;
        added.with_context(|| format!("for the PVC {claim}"))?;
    }
    ensure!(
        !all.chosen.is_empty() || !all.remarks.is_empty(),
        "the trash has no volume of it; `gitops-guard trash` lists what is kept"
    );
    Ok(all)
}

impl NamespaceChoice {
    /// `volumes` are all that name the claim, whether they are in the trash or not.
    async fn add_claim(
        &mut self,
        cluster: &Cluster,
        claim: &ClaimName,
        volumes: &[Volume],
        named: &[String],
    ) -> Result<()> {
        let is_named = |volume: &&Volume| named.iter().any(|name| name == volume.name());
        let named_volumes: Vec<&Volume> = volumes.iter().filter(is_named).collect();
        let volume = match named_volumes[..] {
            [only] => Some(only),
            [] => {
                let living_claim = read_claim(cluster, claim).await?;
                self.unnamed_volume(claim, living_claim.as_ref(), volumes)?
            }
            _ => bail!("--volume names more than one of its volumes"),
        };
        let Some(volume) = volume else {
            return Ok(());
        };
        let request = Request {
            command: TransferCommand::Restore,
            from: claim.clone(),
            to: claim.clone(),
            volume: Some(volume.name()),
        };
        let choice = choice::choose_among(cluster, &request, volumes.to_vec()).await?;
        self.chosen.push(choice);
        Ok(())
    }

    /// The volume to restore where `--volume` names none of the claim's.
    fn unnamed_volume<'v>(
        &mut self,
        claim: &ClaimName,
        living_claim: Option<&Claim>,
        volumes: &'v [Volume],
    ) -> Result<Option<&'v Volume>> {
        let mut kept: Vec<&Volume> = volumes
            .iter()
            .filter(|volume| volume.view(is_kept))
            .collect();
        kept.sort_by_key(|volume| deletion_time(volume));

        // Once a transfer has given the claim a volume, the kept ones are those that it has passed over or displaced.
        if let Some((volume, journal)) = transferred_volume(claim, living_claim, volumes)? {
            if journal.from == *claim {
                return Ok(Some(volume));
            }
            ensure!(
                journal.finished,
                "an earlier run was cut off; finish it first, with {}",
                journal.command_line(volume.name())
            );
            if !kept.is_empty() {
                self.remarks.push(format!(
                    "The PVC {claim} keeps the volume {}, which it got from {}.",
                    volume.name(),
                    journal.from
                ));
            }
            return Ok(None);
        }

        let Some((&last, earlier)) = kept.split_last() else {
            self.remark_on_volumes_outside_the_trash(claim, living_claim, volumes);
            return Ok(None);
        };
        if earlier.is_empty() {
            return Ok(Some(last));
        }
        if is_brief_replacement(last, earlier) {
            let descriptions: Vec<String> = kept.iter().map(|volume| describe(volume)).collect();
            bail!(
                "its last volume only replaced an older one and lived for less than a day, so pass --volume with one of them: {}",
                descriptions.join("; ")
            );
        }
        self.remarks.push(format!(
            "The PVC {claim} has {} volumes in the trash. It gets {}, which was deleted last; --volume chooses another.",
            kept.len(),
            last.name()
        ));
        Ok(Some(last))
    }

    /// A volume whose own reclaim policy is `Retain` can be years old, so it is restored only if someone names it.
    fn remark_on_volumes_outside_the_trash(
        &mut self,
        claim: &ClaimName,
        living_claim: Option<&Claim>,
        volumes: &[Volume],
    ) {
        for volume in volumes {
            let is_in_use = living_claim
                .is_some_and(|claim| volume.belongs_to(claim) && !claim.is_terminating());
            if volume.claim_uid().is_none() || is_in_use || volume.is_being_destroyed() {
                continue;
            }
            let name = volume.name();
            self.remarks.push(format!(
                "The volume {name} of the PVC {claim} is left out, because it is not in the trash. Once that PVC is gone, {} restores it.",
                restore_command(&claim.namespace, &claim.name, name)
            ));
        }
    }
}

/// The volume that a `restore` or `move` is giving to the claim, or has given to it and that it still has or is to get.
fn transferred_volume<'v>(
    claim: &ClaimName,
    living_claim: Option<&Claim>,
    volumes: &'v [Volume],
) -> Result<Option<(&'v Volume, Journal)>> {
    let mut finished = None;
    for volume in volumes {
        let Some(journal) = Journal::of(volume)?.filter(|journal| journal.to == *claim) else {
            continue;
        };
        if !journal.finished {
            return Ok(Some((volume, journal)));
        }
        let is_bound = living_claim.is_some_and(|claim| volume.belongs_to(claim));
        if is_bound || volume.is_reserved_for(claim) {
            finished = Some((volume, journal));
        }
    }
    Ok(finished)
}

fn deletion_time(volume: &Volume) -> Option<Timestamp> {
    Some(volume.trash_record()?.since)
}

fn creation_time(volume: &Volume) -> Option<Timestamp> {
    Some(volume.metadata.creation_timestamp.as_ref()?.0)
}

fn is_brief_replacement(last: &Volume, earlier: &[&Volume]) -> bool {
    let (Some(created), Some(deleted)) = (creation_time(last), deletion_time(last)) else {
        return true;
    };
    let has_replaced_one = earlier
        .iter()
        .any(|volume| creation_time(volume).is_none_or(|earlier| earlier <= created));
    has_replaced_one && deleted.duration_since(created).unsigned_abs() < BRIEF_LIFE
}
