//! Which volume a `restore` or `move` means, and whether an earlier run has begun with it.

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::fit;
use super::journal::{Journal, TransferCommand, command_line};
use super::snapshot::read_claim;
use crate::cluster::Cluster;
use crate::object::Json;
use crate::ops::storage::{Claim, ClaimName, Volume};
use crate::rules::storage::record::JOURNAL_KEY;
use crate::rules::trash::keeping::is_retained_by_others;

/// What the user has asked for.
pub struct Request<'a> {
    pub command: TransferCommand,
    pub from: ClaimName,
    pub to: ClaimName,
    /// The value of `--volume`.
    pub volume: Option<&'a str>,
}

/// The volume to transfer, and the journal to go on with.
pub struct Choice {
    pub volume: Volume,
    pub journal: Journal,
}

/// A volume that the request may mean, or that may be in its way.
struct RelatedVolume {
    volume: Volume,
    journal: Option<Journal>,
}

/// What the cluster has under the two names of a request.
struct Survey<'a> {
    request: &'a Request<'a>,
    volumes: Vec<RelatedVolume>,
    source: Option<Claim>,
    target: Option<Claim>,
}

pub async fn choose(cluster: &Cluster, request: &Request<'_>) -> Result<Choice> {
    ensure!(
        request.command == TransferCommand::Restore || request.from != request.to,
        "--to names the same PVC"
    );
    let volumes = cluster
        .select_objects(None, |volume| is_related(volume, request))
        .await?;
    choose_among(cluster, request, volumes).await
}

/// As [`choose`], for a caller that has just listed the volumes which the request may mean.
pub async fn choose_among(
    cluster: &Cluster,
    request: &Request<'_>,
    volumes: Vec<Volume>,
) -> Result<Choice> {
    // The claims are read last, so that a newly bound volume is not mistaken for one whose claim is gone.
    let survey = Survey {
        request,
        volumes: with_journals(volumes, request)?,
        source: read_claim(cluster, &request.from).await?,
        target: read_claim(cluster, &request.to).await?,
    };
    survey.choose()
}

fn with_journals(volumes: Vec<Volume>, request: &Request<'_>) -> Result<Vec<RelatedVolume>> {
    let mut related = Vec::new();
    for volume in volumes {
        let claim = volume.claim_name();
        let journal = match Journal::of(&volume) {
            Ok(journal) => journal,
            Err(error) if claim == request.from || claim == request.to => return Err(error),
            // A damaged journal on the volume of some other claim must not stop this run.
            Err(_) => None,
        };
        related.push(RelatedVolume { volume, journal });
    }
    Ok(related)
}

fn is_related(volume: Json<'_>, request: &Request<'_>) -> bool {
    let reference = volume.at("spec.claimRef");
    let claim = ClaimName::new(
        &reference.get("namespace").string(),
        &reference.get("name").string(),
    );
    let has_journal = volume
        .at("metadata.annotations")
        .get(JOURNAL_KEY)
        .is_present();
    let is_named = request.volume == Some(&*volume.at("metadata.name").string());
    claim == request.from || claim == request.to || has_journal || is_named
}

impl Survey<'_> {
    fn choose(&self) -> Result<Choice> {
        let mut earlier_runs = self.earlier_runs();
        if let Some(unfinished) = earlier_runs.iter().position(|run| !run.journal.finished) {
            return Ok(earlier_runs.swap_remove(unfinished));
        }

        let candidates: Vec<&RelatedVolume> = self
            .volumes_in_question()
            .filter(|related| self.is_candidate(related))
            .collect();
        let mut finished_runs = earlier_runs.into_iter();
        if let Some(run) = finished_runs.find(|run| self.has_arrived(&run.volume))
            && self.is_repetition_of(&run, &candidates)
        {
            return Ok(run);
        }

        match candidates[..] {
            [] => bail!(self.why_no_candidate()),
            [only] => self.begin(only),
            _ => {
                let descriptions: Vec<String> = candidates
                    .iter()
                    .map(|candidate| describe(&candidate.volume))
                    .collect();
                bail!(
                    "it has had {} volumes, so pass --volume with one of them: {}",
                    descriptions.len(),
                    descriptions.join("; ")
                )
            }
        }
    }

    /// The volume of `--volume`, or without that flag all of them.
    fn volumes_in_question(&self) -> impl Iterator<Item = &RelatedVolume> {
        let named = self.request.volume;
        let volumes = self.volumes.iter();
        volumes.filter(move |related| named.is_none_or(|name| name == related.volume.name()))
    }

    /// The transfers between the same two claims, finished or not.
    fn earlier_runs(&self) -> Vec<Choice> {
        let mut runs = Vec::new();
        for RelatedVolume { volume, journal } in self.volumes_in_question() {
            if let Some(journal) = journal
                && journal.from == self.request.from
                && journal.to == self.request.to
            {
                runs.push(Choice {
                    volume: volume.clone(),
                    journal: journal.clone(),
                });
            }
        }
        runs
    }

    /// Whether the target has the volume, or gets it with no further step. The binder may be halfway through.
    fn has_arrived(&self, volume: &Volume) -> bool {
        let to = &self.request.to;
        let Some(claim) = &self.target else {
            return volume.is_available_to(to);
        };
        let has_other_volume = claim
            .volume_name()
            .is_some_and(|name| name != volume.name());
        if has_other_volume {
            return false;
        }
        let can_take_it = !claim.is_terminating() && fit::check_claim(volume, claim).is_ok();
        volume.belongs_to(claim) || (volume.is_reserved_for(to) && can_take_it)
    }

    /// Whether the request only repeats a finished run, so that nothing is left to do.
    fn is_repetition_of(&self, run: &Choice, candidates: &[&RelatedVolume]) -> bool {
        match self.request.command {
            // A sync may have created the source again, and its new volume must not displace the one that was moved.
            TransferCommand::Move => true,
            TransferCommand::Restore => candidates.iter().all(|candidate| {
                let name = candidate.volume.name();
                name == run.volume.name() || run.journal.displaced.contains_key(name)
            }),
        }
    }

    /// Whether the request may mean this volume. The phase is ignored, since a volume stays `Bound` after its claim is
    /// deleted while the guard is down.
    fn is_candidate(&self, RelatedVolume { volume, journal }: &RelatedVolume) -> bool {
        if volume.claim_uid().is_none() {
            let journal = journal.as_ref();
            return journal.is_some_and(|journal| self.is_reserved_candidate(volume, journal));
        }
        let living_claim = self
            .source
            .as_ref()
            .filter(|claim| volume.belongs_to(claim));
        match self.request.command {
            TransferCommand::Move => {
                living_claim.is_some_and(|claim| claim.volume_name() == Some(volume.name()))
            }
            TransferCommand::Restore => {
                volume.claim_name() == self.request.from && living_claim.is_none()
            }
        }
    }

    /// Whether the request may mean a volume that an earlier transfer has reserved, and that no claim has taken yet.
    fn is_reserved_candidate(&self, volume: &Volume, journal: &Journal) -> bool {
        let came_from_source = journal.from == self.request.from;
        let waits_for_source = volume.is_reserved_for(&self.request.from);
        match self.request.command {
            TransferCommand::Restore => came_from_source || waits_for_source,
            TransferCommand::Move => {
                let is_named = self.request.volume.is_some();
                (came_from_source && !journal.finished) || (waits_for_source && is_named)
            }
        }
    }

    fn why_no_candidate(&self) -> String {
        if let Some(name) = self.request.volume {
            let Some(named) = self.volumes_in_question().next() else {
                return format!("there is no volume {name}");
            };
            let claim = named.volume.claim_name();
            if claim.name.is_empty() {
                return format!("the volume {name} has no PVC");
            }
            if claim != self.request.from {
                return format!("the volume {name} belongs to the PVC {claim}");
            }
        }
        for RelatedVolume { volume, journal } in self.volumes_in_question() {
            if let Some(journal) = journal
                && self.request.command == TransferCommand::Restore
                && journal.from == self.request.from
                && journal.to != self.request.from
                && journal.to == volume.claim_name()
            {
                return format!(
                    "an earlier run has given its volume, {}, to the PVC {}",
                    volume.name(),
                    journal.to
                );
            }
        }
        let reason = match (self.request.command, &self.source) {
            (TransferCommand::Move, None) => {
                "there is no such PVC; for one that was deleted, use `restore`"
            }
            (TransferCommand::Move, Some(_)) => {
                "it is not bound to that volume, or to any; for a released one, use `restore`"
            }
            (TransferCommand::Restore, Some(claim)) if claim.is_terminating() => {
                "it still has its volume, and waits for its pods to go; `gitops-guard move` keeps the volume"
            }
            (TransferCommand::Restore, _) => {
                "no deleted PVC of that name has left a volume; `gitops-guard trash` lists what is kept"
            }
        };
        reason.to_owned()
    }

    /// Starts a new journal for the volume.
    fn begin(&self, RelatedVolume { volume, journal }: &RelatedVolume) -> Result<Choice> {
        let Request {
            command, from, to, ..
        } = self.request;
        for RelatedVolume { volume: other, .. } in &self.volumes {
            ensure!(
                other.name() == volume.name() || !other.is_reserved_for(to),
                "the volume {} is reserved for {to} already, and Kubernetes could pick that one",
                other.name()
            );
        }
        let final_policy = match journal.as_ref().filter(|journal| !journal.finished) {
            // That journal holds the only copy of a claim that its run may have deleted.
            Some(unfinished) if unfinished.saved_claim.is_some() => bail!(
                "an earlier run was cut off; finish it first, with {}",
                unfinished.command_line(volume.name())
            ),
            Some(unfinished) => unfinished.final_policy.clone(),
            None => policy_before_trash(volume),
        };
        self.refuse_to_take_reservation(volume)?;
        Ok(Choice {
            volume: volume.clone(),
            journal: Journal::new(*command, volume, from.clone(), to.clone(), final_policy),
        })
    }

    /// Fails if the volume is reserved for another claim, since an earlier run has told its user that the volume waits
    /// for that claim. Only a `move` that names that claim as its source may take the volume.
    fn refuse_to_take_reservation(&self, volume: &Volume) -> Result<()> {
        let Request {
            command, from, to, ..
        } = self.request;
        let Some(reserved_for) = volume.reservation() else {
            return Ok(());
        };
        let is_moved_on_purpose = *command == TransferCommand::Move && reserved_for == *from;
        if reserved_for == *to || is_moved_on_purpose {
            return Ok(());
        }
        let name = volume.name();
        bail!(
            "an earlier run has reserved the volume {name} for the PVC {reserved_for}; to give it to {to} instead, \
             run {}",
            command_line(TransferCommand::Move, &reserved_for, to, name)
        )
    }
}

/// The reclaim policy that the volume had before the trash, unless someone has asked for `Retain` since.
fn policy_before_trash(volume: &Volume) -> String {
    if let Some(record) = volume.trash_record()
        && !volume.view(is_retained_by_others)
        && let Some(policy) = json!(record.policy).as_str()
    {
        return policy.to_owned();
    }
    volume.reclaim_policy().to_owned()
}

/// The volume's name, size and dates, which help the user to choose among several volumes.
pub fn describe(volume: &Volume) -> String {
    let mut facts = vec![volume.size().to_owned()];
    if let Some(created) = &volume.metadata.creation_timestamp {
        facts.push(format!("created {}", created.0));
    }
    if let Some(record) = volume.trash_record() {
        facts.push(format!("in the trash since {}", record.since));
    }
    format!("{} ({})", volume.name(), facts.join(", "))
}
