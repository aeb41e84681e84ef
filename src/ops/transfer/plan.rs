//! The steps of a transfer. Those that remain follow from the snapshot alone, so a run can be cut off anywhere.
//!
//! Both volumes are set to `Retain` before any claim is deleted. The transferred volume is reserved before the target
//! is deleted, so that it binds to the new claim whoever creates it. Its reclaim policy is restored last, when no
//! remaining step can move it to the Released phase.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde_json::{Value, json};

use super::displaced::{self, InstalledTrash};
use super::journal::Journal;
use super::snapshot::{ClaimToDelete, Target, TargetInTheWay, TransferSnapshot};
use super::{fit, saved_claim};
use crate::cluster::objects::{Object, ObjectPath};
use crate::ops::procedure::field_managers::gitops_manager_of;
use crate::ops::procedure::steps::refuse_foreign_finalizers;
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::storage::{Claim, ClaimName, RETAIN, Volume};
use crate::policy::DELETIONS_KEY;
use crate::rules::storage::record::{JOURNAL_KEY, RECORD_KEY};

/// With this annotation, the binder frees a volume for anyone if the claim that it was meant for gets another.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// The steps of one transfer, in two halves, so that several transfers can all finish the first before the second.
#[derive(Default)]
pub struct TransferSteps {
    pub until_target_is_deleted: Plan,
    pub afterwards: Plan,
}

pub fn remaining_steps(
    snapshot: &TransferSnapshot,
    trash: Option<&InstalledTrash>,
) -> Result<TransferSteps> {
    let TransferSnapshot {
        volume,
        journal,
        target,
        ..
    } = snapshot;
    if journal.finished {
        return Ok(TransferSteps::default());
    }
    if let Some(claim) = target.claim()
        && !volume.is_bound_to(claim)
    {
        fit::check_claim(volume, claim).with_context(|| fit::misfit(volume, &journal.to))?;
    }

    let mut until_target_is_deleted = Plan::default();
    plan_reservation(&mut until_target_is_deleted, snapshot)?;
    let mut plan = Plan::default();
    match target {
        Target::InTheWay(target) => {
            plan_deletion_of_target(&mut until_target_is_deleted, snapshot, target)?;
            plan_end_of_pods(&mut plan, &target.to_delete);
            plan_creation_of_target(&mut plan, snapshot);
        }
        Target::Missing => {
            if !volume.is_available_to(&journal.to) {
                plan.then(wait_for_reservation(journal));
            }
            plan_creation_of_target(&mut plan, snapshot);
        }
        Target::Usable(claim) => plan_binding(&mut plan, snapshot, claim)?,
    }
    displaced::plan_disposal(&mut plan, snapshot, trash)?;
    plan.then(finish(volume, journal));
    add_notes(&mut plan, snapshot);
    Ok(TransferSteps {
        until_target_is_deleted,
        afterwards: plan,
    })
}

/// Takes the volume from its source or from the trash, and names the target in it.
fn plan_reservation(plan: &mut Plan, snapshot: &TransferSnapshot) -> Result<()> {
    let TransferSnapshot {
        volume,
        journal,
        source,
        target,
        ..
    } = snapshot;
    let is_held = snapshot.has_begun && volume.is_retained();
    let names_target = volume.is_reserved_for(&journal.to)
        || target.claim().is_some_and(|claim| volume.belongs_to(claim));
    // A reservation sets `Retain` too, so a step of its own is needed only if no reservation comes first.
    let reservation_comes_first = source.is_none() && !names_target;

    if !is_held && !reservation_comes_first {
        plan.then(hold(volume, journal));
    }
    if let Some(source) = source {
        plan_deletion(plan, &source.claim)?;
        plan_end_of_pods(plan, source);
    }
    if source.is_some() || !names_target {
        plan.then(reserve(volume, journal));
    }
    Ok(())
}

fn plan_deletion_of_target(
    plan: &mut Plan,
    snapshot: &TransferSnapshot,
    target: &TargetInTheWay,
) -> Result<()> {
    let TransferSnapshot {
        volume, journal, ..
    } = snapshot;
    // The binder has to know of the reservation before a new claim comes, or that claim gets a new volume.
    if !volume.is_available_to(&journal.to) && volume.phase() != "Bound" {
        plan.then(wait_for_reservation(journal));
    }
    let complete_journal = target.journal_before_delete(journal)?;
    if complete_journal != *journal {
        let description = format!(
            "save the PVC {} in an annotation of that volume",
            journal.to
        );
        let write = write_journal(volume, &complete_journal, &reclaim_policy(RETAIN));
        plan.then(Step::write(description, write));
    }
    if let Some(own) = &target.own_volume
        && !own.is_retained()
    {
        let description = format!(
            "give its present volume, {}, the reclaim policy Retain",
            own.name()
        );
        let write = Write::patch(own, json!({"spec": reclaim_policy(RETAIN)}));
        plan.then(Step::write(description, write));
    }
    plan_deletion(plan, &target.to_delete.claim)
}

/// A claim is deleted before its pods, since no new pod can start to use a terminating claim.
fn plan_deletion(plan: &mut Plan, claim: &Claim) -> Result<()> {
    refuse_foreign_finalizers(claim, &format!("the PVC {}", claim.full_name()))?;
    if !claim.is_terminating() {
        plan.then(delete_claim(claim));
    }
    Ok(())
}

/// Deletes the pods that hold up a deleted claim, and waits until it is gone.
fn plan_end_of_pods(plan: &mut Plan, ClaimToDelete { claim, pods }: &ClaimToDelete) {
    let running_pods = pods.iter().filter(|pod| !pod.is_terminating());
    plan.then_all(running_pods.map(delete_pod).collect());
    if let Some(pod) = pods.iter().find(|pod| pod.is_terminating()) {
        let event = format!("the pod {}/{} to stop", pod.namespace(), pod.name());
        plan.then(Step::wait_for(&event));
    }
    plan.then(Step::wait_for(&format!(
        "the PVC {} to be deleted",
        claim.full_name()
    )));
}

/// Creates the target again, if this transfer deletes it. A target that never existed is not created, and the volume
/// stays reserved for it.
fn plan_creation_of_target(plan: &mut Plan, snapshot: &TransferSnapshot) {
    let Some(manifest) = &snapshot.new_target else {
        return;
    };
    let to = &snapshot.journal.to;
    let description = format!(
        "create the PVC {to} again, on the volume {}",
        snapshot.volume.name()
    );
    // A dry run of this create is useful even while the old claim exists, since admission runs before the API server
    // finds that the name is taken.
    let write = Write::Create {
        object: ObjectPath::new::<PersistentVolumeClaim>(&to.namespace, &to.name),
        manifest: manifest.clone(),
    };
    plan.then(Step::write(description, write).may_be_refused_at_first());
    plan.then(wait_for_binding(to));
    plan.then(Step::later(describe_restoration(to)));
}

fn plan_binding(plan: &mut Plan, snapshot: &TransferSnapshot, target: &Claim) -> Result<()> {
    let to = &snapshot.journal.to;
    if !snapshot.volume.is_bound_to(target) {
        plan.then(wait_for_binding(to));
    }
    if let Some(saved) = &snapshot.journal.saved_claim
        && let Some(write) = saved_claim::restore_metadata(saved, target)?
    {
        plan.then(Step::write(describe_restoration(to), write));
    }
    Ok(())
}

fn add_notes(plan: &mut Plan, snapshot: &TransferSnapshot) {
    let volume = &snapshot.volume;
    let name = volume.name();
    if volume.is_being_destroyed() {
        plan.note(format!(
            "{name} is Released and has the reclaim policy {}, so its disk may be gone",
            volume.reclaim_policy()
        ));
    }
    if let Target::InTheWay(target) = &snapshot.target
        && target.to_delete.claim.volume_name() != Some(name)
        && let Some(manager) = gitops_manager_of(&target.to_delete.claim, "spec.volumeName")
    {
        plan.note(format!(
            "{manager} sets the volumeName of {}; if Git has one, make it {name}",
            snapshot.journal.to
        ));
    }
}

fn hold(volume: &Volume, journal: &Journal) -> Step {
    let description = format!(
        "keep the volume {} under the reclaim policy Retain while it moves",
        volume.name()
    );
    let write = write_journal(volume, journal, &reclaim_policy(RETAIN));
    Step::write(description, write)
}

fn reserve(volume: &Volume, journal: &Journal) -> Step {
    let to = &journal.to;
    let description = format!(
        "reserve the volume {} ({}) for the PVC {to}",
        volume.name(),
        volume.size()
    );
    let mut spec = reclaim_policy(RETAIN);
    spec["claimRef"] =
        json!({"namespace": to.namespace, "name": to.name, "uid": null, "resourceVersion": null});
    Step::write(description, write_journal(volume, journal, &spec))
}

fn finish(volume: &Volume, journal: &Journal) -> Step {
    let policy = &journal.final_policy;
    let description = format!(
        "give the volume {} its usual reclaim policy, {policy}",
        volume.name()
    );
    let mut finished = journal.clone();
    finished.saved_claim = None;
    finished.finished = true;
    let write = write_journal(volume, &finished, &reclaim_policy(policy));
    // This step has no dry run. Before the other steps have run, the write would destroy a Released volume, so the
    // answer would say nothing about the real write.
    Step::write(description, write).without_dry_run()
}

/// Stores the journal along with a change to the volume's spec, and takes the volume out of the trash.
fn write_journal(volume: &Volume, journal: &Journal, spec: &Value) -> Write {
    let annotations = json!({
        JOURNAL_KEY: journal.to_annotation(),
        RECORD_KEY: null,
        BOUND_BY_CONTROLLER: null,
    });
    let patch = json!({"metadata": {"annotations": annotations}, "spec": spec});
    Write::patch(volume, patch)
}

fn reclaim_policy(policy: &str) -> Value {
    json!({"persistentVolumeReclaimPolicy": policy})
}

fn delete_claim(claim: &Claim) -> Step {
    let description = format!("delete the PVC {}", claim.full_name());
    let step = Step::write(description, Write::delete_if_unchanged(claim));
    match claim.annotation(DELETIONS_KEY) {
        // The guard refuses this claim's delete whatever becomes of its volume.
        Some("protect") => step,
        Some(_) => step.may_be_refused_at_first(),
        None => {
            // While the guard is down, its fail-closed webhook blocks the delete of a synced claim. The claim's volume
            // is retained by then, so it is safe to add the annotation that bypasses the webhook.
            let allow = json!({"metadata": {"annotations": {DELETIONS_KEY: "allow"}}});
            step.may_be_refused_at_first()
                .if_guard_is_down(Write::patch(claim, allow))
        }
    }
}

fn delete_pod(pod: &Object<Pod>) -> Step {
    let consequence = if pod.owners().is_empty() {
        "which has no controller to restart it"
    } else {
        "for its controller to restart"
    };
    let description = format!(
        "delete the pod {}/{}, {consequence}",
        pod.namespace(),
        pod.name()
    );
    Step::write(description, Write::delete(pod))
}

fn wait_for_reservation(journal: &Journal) -> Step {
    let event = format!("Kubernetes to see the reservation for {}", journal.to);
    Step::wait_for(&event)
}

fn wait_for_binding(target: &ClaimName) -> Step {
    Step::wait_for(&format!("Kubernetes to give the volume to {target}"))
}

fn describe_restoration(target: &ClaimName) -> String {
    format!("give the PVC {target} its labels, annotations and field managers back")
}
