//! The steps of a transfer. The next one follows from the cluster's state alone, so a run can be cut off anywhere.
//!
//! Both volumes are set to `Retain` before any claim is deleted. The volume is reserved before the target is, so it goes
//! to whoever creates that claim again. Its policy comes back last, when it can no longer be released by this run.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::disposal::Disposal;
use super::journal::{Displaced, JOURNAL_KEY, Journal};
use super::place::Place;
use super::state::{Doomed, Objects, State, Target};
use super::storage::{
    RETAIN, are_bound, awaits, claim_of, claim_uid_of, phase_of, policy_of, size_of,
};
use super::{fit, saved};
use crate::cluster::{Address, PatchOptions};
use crate::ops::procedure::objects::{
    is_terminating, locked, name_of, owners, refuse_finalizers, text, uid_of,
};
use crate::policy::DELETIONS_KEY;
use crate::rules::data::trash::record::RECORD_KEY;

/// With it, the binder frees a volume for anyone if the claim that it was meant for gets another.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// How often a write is tried that is refused for what a watch has yet to learn.
const TRIES: usize = 30;
const PAUSE: Duration = Duration::from_millis(500);

pub enum Step<'a> {
    /// Sets `Retain`, and takes the volume out of the trash.
    Hold,
    /// The same, and names the target in it.
    Reserve,
    Save(Box<Journal>),
    Retain(&'a Value),
    DeleteClaim(&'a Value),
    DeletePod(&'a Value),
    Create(&'a Value),
    /// Holds the patch.
    Mend(Value),
    Dispose(&'a Value, &'a Displaced),
    Finish,
    Await(String),
}

/// What can be done before the state is read again. Nothing, once the transfer is finished.
pub fn next<'a>(state: &'a State, disposal: &Disposal) -> Result<Vec<Step<'a>>> {
    let State {
        volume,
        journal,
        source,
        target,
        ..
    } = state;
    if journal.finished {
        return Ok(Vec::new());
    }
    check_fit(state)?;
    let is_held = state.has_begun && policy_of(volume) == RETAIN;
    Ok(match (source, target) {
        (Some(source), _) if is_held => removal(source)?,
        (None, _) if !is_reserved(state) => vec![Step::Reserve],
        _ if !is_held => vec![Step::Hold],
        (_, Target::Open(claim)) if are_bound(volume, claim) => {
            match journal
                .claim
                .as_ref()
                .and_then(|saved| saved::mending(saved, claim))
            {
                Some(patch) => vec![Step::Mend(patch)],
                None => ending(state, disposal),
            }
        }
        // The binder has to know of the reservation before a new claim comes, or that gets a new volume.
        (_, Target::Taken(doomed, own))
            if awaits(volume, &journal.to) || phase_of(volume) == "Bound" =>
        {
            displacement(journal, doomed, own.as_ref())?
        }
        (_, Target::Missing) if awaits(volume, &journal.to) => journal.claim.as_ref().map_or_else(
            || ending(state, disposal),
            |saved| vec![Step::Create(saved)],
        ),
        _ => vec![Step::Await(format!(
            "the binder to give the volume to {}",
            journal.to
        ))],
    })
}

pub fn check_fit(state: &State) -> Result<()> {
    let State {
        volume,
        journal,
        target,
        ..
    } = state;
    let Some(claim) = target.claim().filter(|claim| !are_bound(volume, claim)) else {
        return Ok(());
    };
    fit::check(volume, claim)
        .with_context(|| format!("the volume {} does not fit {}", name_of(volume), journal.to))
}

pub fn is_reserved(
    State {
        volume,
        journal,
        target,
        ..
    }: &State,
) -> bool {
    let uid = claim_uid_of(volume);
    claim_of(volume) == journal.to
        && (uid.is_empty() || target.claim().is_some_and(|claim| *uid_of(claim) == uid))
}

/// The journal, with all that it needs before the target may go.
pub fn noting(journal: &Journal, claim: &Value, own: Option<&Value>) -> Journal {
    let mut noted = Journal::clone(journal);
    noted.claim = Some(saved::copy_of(claim));
    if let Some(volume) = own {
        let displaced = Displaced {
            claim_uid: text(uid_of(claim)).to_owned(),
            policy: policy_of(volume).to_owned(),
        };
        noted
            .displaced
            .entry(name_of(volume).to_owned())
            .or_insert(displaced);
    }
    noted
}

fn displacement<'a>(
    journal: &Journal,
    doomed: &'a Doomed,
    own: Option<&'a Value>,
) -> Result<Vec<Step<'a>>> {
    let noted = noting(journal, &doomed.claim, own);
    match own {
        _ if noted != *journal => Ok(vec![Step::Save(noted.into())]),
        Some(volume) if policy_of(volume) != RETAIN => Ok(vec![Step::Retain(volume)]),
        _ => removal(doomed),
    }
}

/// The claim goes first. While it is being deleted, no new pod can come to use it.
fn removal(Doomed { claim, pods }: &Doomed) -> Result<Vec<Step<'_>>> {
    let title = format!("the claim {}", Place::of(&claim["metadata"]));
    refuse_finalizers(claim, &title)?;
    let running = Vec::from_iter(
        pods.iter()
            .filter(|pod| !is_terminating(pod))
            .map(Step::DeletePod),
    );
    Ok(match pods.first() {
        _ if !is_terminating(claim) => vec![Step::DeleteClaim(claim)],
        _ if !running.is_empty() => running,
        Some(pod) => vec![Step::Await(format!(
            "the pod {} to stop",
            Place::of(&pod["metadata"])
        ))],
        None => vec![Step::Await(format!("{title} to go"))],
    })
}

fn ending<'a>(state: &'a State, disposal: &Disposal) -> Vec<Step<'a>> {
    let step = |volume: &'a Value| {
        let displaced = state.journal.displaced.get(name_of(volume))?;
        disposal
            .is_due(volume, displaced)
            .then_some(Step::Dispose(volume, displaced))
    };
    let steps = Vec::from_iter(state.displaced.iter().filter_map(step));
    if steps.is_empty() {
        vec![Step::Finish]
    } else {
        steps
    }
}

/// Whether the guard or a quota refuses a write for how things were a moment ago. The one has yet to see `Retain`, and
/// the other the delete.
pub fn may_pass_later(error: &anyhow::Error) -> bool {
    let text = format!("{error:#}");
    (text.contains("gitops-guard: ") && text.contains("would destroy"))
        || text.contains("exceeded quota")
}

impl Step<'_> {
    /// A write that loses a race is no error. The next reading of the state shows what is still to do.
    pub async fn take(
        &self,
        objects: &Objects<'_>,
        state: &State,
        disposal: &Disposal,
    ) -> Result<()> {
        for _ in 1..TRIES {
            match self.try_once(objects, state, disposal, false).await {
                Err(error) if may_pass_later(&error) => tokio::time::sleep(PAUSE).await,
                result => return result,
            }
        }
        self.try_once(objects, state, disposal, false).await
    }

    pub async fn try_once(
        &self,
        objects: &Objects<'_>,
        state: &State,
        disposal: &Disposal,
        dry_run: bool,
    ) -> Result<()> {
        let (
            cluster,
            State {
                volume, journal, ..
            },
        ) = (objects.cluster, state);
        let patch = async |address: Address<'_>, patch: Value| {
            cluster
                .patch(
                    address,
                    &patch,
                    PatchOptions {
                        dry_run,
                        status: false,
                    },
                )
                .await
                .map(drop)
        };
        let write = async |journal: &Journal, spec: Value| {
            let annotations = json!({JOURNAL_KEY: journal.annotation(), RECORD_KEY: null, BOUND_BY_CONTROLLER: null});
            let edit = json!({"metadata": {"annotations": annotations}, "spec": spec});
            patch(objects.volume_at(name_of(volume)), locked(volume, edit)).await
        };
        let policy = |name: &str| json!({"persistentVolumeReclaimPolicy": name});
        let result = match self {
            Self::Hold => write(journal, policy(RETAIN)).await,
            Self::Reserve => {
                let (mut spec, Place { namespace, name }) = (policy(RETAIN), &journal.to);
                spec["claimRef"] = json!({"namespace": namespace, "name": name, "uid": null, "resourceVersion": null});
                write(journal, spec).await
            }
            Self::Save(noted) => write(noted, policy(RETAIN)).await,
            Self::Retain(other) => {
                patch(
                    objects.volume_at(name_of(other)),
                    locked(other, json!({"spec": policy(RETAIN)})),
                )
                .await
            }
            Self::DeleteClaim(claim) => delete(objects, claim, dry_run).await,
            Self::DeletePod(pod) => {
                cluster
                    .delete_exactly(
                        objects.pod_at(&Place::of(&pod["metadata"])),
                        text(uid_of(pod)),
                        None,
                        dry_run,
                    )
                    .await
            }
            Self::Create(saved) => create(objects, saved, name_of(volume), dry_run).await,
            Self::Mend(edit) => patch(objects.claim_at(&journal.to), edit.clone()).await,
            Self::Dispose(other, displaced) => {
                disposal.put_in_trash(cluster, other, displaced).await
            }
            Self::Finish => {
                let mut finished = journal.clone();
                (finished.claim, finished.finished) = (None, true);
                write(&finished, policy(&journal.policy)).await
            }
            Self::Await(_) => Ok(()),
        };
        result.with_context(|| format!("cannot {}", self.purpose(state)))
    }

    pub fn purpose(
        &self,
        State {
            volume, journal, ..
        }: &State,
    ) -> String {
        let (name, to) = (name_of(volume), &journal.to);
        let place = |object: &Value| Place::of(&object["metadata"]);
        match self {
            Self::Hold => {
                format!("keep the volume {name} under the reclaim policy Retain while it moves")
            }
            Self::Reserve => format!(
                "reserve the volume {name} ({}) for the claim {to}",
                size_of(volume)
            ),
            Self::Save(_) => format!("save the claim {to} in an annotation of that volume"),
            Self::Retain(other) => format!(
                "give its present volume, {}, the reclaim policy Retain",
                name_of(other)
            ),
            Self::DeleteClaim(claim) => format!("delete the claim {}", place(claim)),
            Self::DeletePod(pod) if owners(pod).is_empty() => {
                format!(
                    "delete the pod {}, which has no controller to restart it",
                    place(pod)
                )
            }
            Self::DeletePod(pod) => format!(
                "delete the pod {}, for its controller to restart",
                place(pod)
            ),
            Self::Create(_) => format!("create the claim {to} again, on the volume {name}"),
            Self::Mend(_) => {
                format!("give the claim {to} its labels, annotations and field managers back")
            }
            Self::Dispose(other, _) => format!("put the volume {} in the trash", name_of(other)),
            Self::Finish => format!(
                "leave the volume {name} with the reclaim policy {}",
                journal.policy
            ),
            Self::Await(event) => format!("wait for {event}"),
        }
    }
}

/// While the guard is down, its webhook holds up the delete of a synced claim. This one's volume is retained by now, so
/// the claim gets the annotation that lets it go, unless someone has given it one.
async fn delete(objects: &Objects<'_>, claim: &Value, dry_run: bool) -> Result<()> {
    let (place, version) = (
        Place::of(&claim["metadata"]),
        text(&claim["metadata"]["resourceVersion"]),
    );
    let address = objects.claim_at(&place);
    let is_unanswered =
        |said: String| said.contains("failed calling webhook") && said.contains(".gitops-guard.io");
    match objects
        .cluster
        .delete_exactly(address, text(uid_of(claim)), Some(version), dry_run)
        .await
    {
        Err(error)
            if is_unanswered(format!("{error:#}"))
                && claim["metadata"]["annotations"][DELETIONS_KEY].is_null() =>
        {
            let allow = locked(
                claim,
                json!({"metadata": {"annotations": {DELETIONS_KEY: "allow"}}}),
            );
            objects
                .cluster
                .patch(
                    address,
                    &allow,
                    PatchOptions {
                        dry_run,
                        status: false,
                    },
                )
                .await
                .map(drop)
        }
        result => result,
    }
}

async fn create(objects: &Objects<'_>, saved: &Value, volume: &str, dry_run: bool) -> Result<()> {
    let (place, claim) = (
        Place::of(&saved["metadata"]),
        saved::manifest(objects.cluster, saved, volume).await?,
    );
    // Admission judges a dry run before the name is found to be taken.
    objects
        .cluster
        .create(objects.claim_at(&place), &claim, dry_run)
        .await
        .map(drop)
}
