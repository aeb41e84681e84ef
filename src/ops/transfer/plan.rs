//! What a transfer would do, and the checks that come before its first write. The API server judges them by dry runs.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::disposal::Disposal;
use super::fit;
use super::place::Place;
use super::state::{Doomed, Objects, State, Target};
use super::step::{Step, check_fit, is_reserved, may_pass_later, noting};
use super::storage::{RETAIN, claim_of, phase_of, policy_of, volume_of};
use crate::cluster::Resource;
use crate::object::{Path, Side, managed};
use crate::ops::procedure::objects::{
    is_terminating, name_of, owners, refuse_finalizers, select, view,
};
use crate::policy::{DELETIONS_KEY, Policy};
use crate::rules::data::RECLAIM_POLICY;

/// The main steps, in words.
pub async fn rehearse(
    objects: &Objects<'_>,
    state: &State,
    disposal: &Disposal,
) -> Result<Vec<String>> {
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
    if !state.has_begun {
        check_nodes(objects, state).await.with_context(|| {
            format!("the volume {} does not fit {}", name_of(volume), journal.to)
        })?;
    }
    if let Some(manager) =
        synced_by(volume, "spec.claimRef.name").filter(|_| claim_of(volume) != journal.to)
    {
        bail!(
            "{manager} sets the claimRef of the volume {}, and would set it back; remove that from Git first",
            name_of(volume)
        );
    }

    let (mut steps, mut saved) = (Vec::new(), journal.claim.clone());
    if let Some(source) = source {
        refuse_to_race(volume, disposal)?;
        steps.push(Step::Hold);
        steps.extend(removal(source)?);
    }
    steps.extend((!is_reserved(state)).then_some(Step::Reserve));
    let mut displaced = journal.displaced.clone();
    if let Target::Taken(doomed, own) = target {
        let is_pods = owners(&doomed.claim)
            .iter()
            .any(|owner| owner["kind"] == "Pod");
        ensure!(
            !is_pods,
            "the claim {} belongs to a pod, and goes with it; name another with --to",
            journal.to
        );
        let noted = noting(journal, &doomed.claim, own.as_ref());
        (saved, displaced) = (noted.claim.clone(), noted.displaced.clone());
        steps.push(Step::Save(noted.into()));
        if let Some(own) = own.as_ref().filter(|own| policy_of(own) != RETAIN) {
            refuse_to_race(own, disposal)?;
            steps.push(Step::Retain(own));
        }
        steps.extend(removal(doomed)?);
    }
    steps.extend(
        saved
            .as_ref()
            .filter(|_| !matches!(target, Target::Open(_)))
            .map(Step::Create),
    );

    let mut words = Vec::new();
    for step in &steps {
        match step.try_once(objects, state, disposal, true).await {
            Err(error) if may_pass_later(&error) && !asks_for_protection(step) => {}
            result => result?,
        }
        words.push(step.purpose(state));
    }
    let own = if let Target::Taken(_, own) = target {
        own.as_ref()
    } else {
        None
    };
    for (name, noted) in &displaced {
        words.extend(
            state
                .displaced
                .iter()
                .chain(own)
                .find(|other| name_of(other) == name)
                .map(|other| {
                    let fate = if disposal.takes(other, &noted.policy) {
                        "in the trash"
                    } else {
                        "retained"
                    };
                    format!("leave the volume {name} {fate}, with all that was written to it")
                }),
        );
    }
    words.push(Step::Finish.purpose(state));
    Ok(words)
}

/// What the user should know before agreeing.
pub fn cautions(
    State {
        volume,
        journal,
        target,
        ..
    }: &State,
) -> Vec<String> {
    let (name, mut cautions) = (name_of(volume), Vec::new());
    if matches!(phase_of(volume), "Released" | "Failed") && policy_of(volume) != RETAIN {
        cautions.push(format!(
            "note: {name} is released under the policy {}, so its disk may be gone",
            policy_of(volume)
        ));
    }
    if let Target::Taken(Doomed { claim, .. }, _) = target
        && let Some(manager) =
            synced_by(claim, "spec.volumeName").filter(|_| volume_of(claim) != name)
    {
        cautions.push(format!(
            "note: {manager} sets the volumeName of {}; if Git has one, make it {name}",
            journal.to
        ));
    }
    cautions
}

fn removal(Doomed { claim, pods }: &Doomed) -> Result<Vec<Step<'_>>> {
    refuse_finalizers(
        claim,
        &format!("the claim {}", Place::of(&claim["metadata"])),
    )?;
    let delete = (!is_terminating(claim)).then_some(Step::DeleteClaim(claim));
    Ok(delete
        .into_iter()
        .chain(pods.iter().map(Step::DeletePod))
        .collect())
}

/// The guard refuses such a claim's delete whatever becomes of its volume.
fn asks_for_protection(step: &Step<'_>) -> bool {
    matches!(step, Step::DeleteClaim(claim) if claim["metadata"]["annotations"][DELETIONS_KEY] == "protect")
}

/// A sync between `Retain` and the claim's delete would have the volume destroyed, unless the trash catches it.
fn refuse_to_race(volume: &Value, disposal: &Disposal) -> Result<()> {
    let (name, policy) = (name_of(volume), policy_of(volume));
    match synced_by(volume, RECLAIM_POLICY) {
        Some(manager) if policy != RETAIN && !disposal.takes(volume, policy) => bail!(
            "{manager} gives the volume {name} the reclaim policy {policy}, so a sync in the meantime could destroy it; \
             set Retain in Git first"
        ),
        _ => Ok(()),
    }
}

/// The GitOps manager that sets a field.
fn synced_by(object: &Value, keys: &str) -> Option<String> {
    let (managers, path) = (Policy::default().managers, Path::of(keys));
    view(object, |object| {
        let mut entries = managed::entries(object.get("metadata")).into_iter();
        let found = entries.find(|it| {
            managers.is_field_manager(&it.manager) && it.owns(object, Side::Live, &path)
        });
        found.map(|entry| entry.manager.into_owned())
    })
}

async fn check_nodes(objects: &Objects<'_>, state: &State) -> Result<()> {
    let Some(reach) = fit::reach(&state.volume) else {
        return Ok(());
    };
    let nodes = select(
        objects.cluster,
        &Resource::new("v1", "Node", "nodes", false),
        None,
        |_| true,
    )
    .await?;
    fit::check_nodes(reach, &nodes, &objects.users(&state.journal.to).await?)
}
