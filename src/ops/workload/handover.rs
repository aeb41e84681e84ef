//! The steps that give held pods and claims to the workload that now has the old one's name. An object is *held* while
//! its Namespace is among its owners.

use serde_json::{Value, json};

use super::dependents::{Dependents, HELD_FOR, is_controlled_by};
use super::labels::{labels_to_match, selects};
use super::removal::add_missing_labels;
use super::replicas::replicas_to_carry_over;
use crate::cluster::{AnyObject, Fields};
use crate::object::Kind;
use crate::ops::procedure::{Plan, Step, Write};

/// A `StatefulSet` replaces, by its own strategy, each pod whose label does not name its newest revision.
const REVISION_LABEL: &str = "controller-revision-hash";

fn describe_scaling(title: &str) -> String {
    format!("scale the new {title} to the replicas of the old one, unless Git changes them")
}

fn describe_pod_handover(title: &str) -> String {
    format!("hand the pods over to {title}")
}

fn describe_claim_release(title: &str) -> String {
    format!("remove the temporary owner from the PVCs of {title}")
}

/// Shows the steps of [`plan_handover`] while there is no new workload yet.
pub fn announce_handover(plan: &mut Plan, dependents: &Dependents) {
    let title = dependents.title();
    if dependents.kind().name != "DaemonSet" {
        plan.then(Step::later(describe_scaling(&title)));
    }
    plan.then(Step::later(describe_pod_handover(&title)));
    if !dependents.claims.is_empty() {
        plan.then(Step::later(describe_claim_release(&title)));
    }
}

/// `new_replicas` is the number in the new workload's manifest, if that is known.
pub fn plan_handover(
    plan: &mut Plan,
    old: &Value,
    new: &AnyObject,
    new_replicas: Option<i64>,
    dependents: &Dependents,
) {
    let title = dependents.title();
    if dependents.is_any_held() {
        if let Some(replicas) = replicas_to_carry_over(old, new, new_replicas) {
            let write = Write::patch_any(new, json!({"spec": {"replicas": replicas}}));
            plan.then(Step::write(describe_scaling(&title), write));
        }
        // A controller that learnt of the pods before it learnt of the replicas would scale the pods away.
        if new.at("status.observedGeneration") != new.at("metadata.generation") {
            plan.then(Step::wait_for(&format!("the controller to see {title}")));
        }
    }
    plan.then_writes(
        describe_pod_handover(&title),
        give_children(new, dependents),
    );
    plan.then_writes(
        describe_claim_release(&title),
        release_claims(new, dependents),
    );
}

fn give_children(new: &AnyObject, dependents: &Dependents) -> Vec<Write> {
    let mut writes = Vec::new();
    for child in dependents
        .children
        .iter()
        .chain(&dependents.stray_revisions)
    {
        if dependents.is_held(child) || !is_controlled_by(child, new) {
            writes.push(give_child(child, new, dependents));
        }
    }
    if dependents.kind() == Kind::DEPLOYMENT && !writes.is_empty() {
        let mut with_labels = add_missing_labels(dependents, &labels_to_match(new));
        with_labels.append(&mut writes);
        return with_labels;
    }
    writes
}

/// Gives a child the labels of the new workload's selector and makes that workload its controller, in one write. A
/// `ReplicaSet`'s own labels need not match those of its pods, so a Deployment can adopt it and then scale it down like
/// any older revision.
fn give_child(child: &AnyObject, new: &AnyObject, dependents: &Dependents) -> Write {
    let mut owners = dependents.other_owners(child.items("metadata.ownerReferences"));
    owners.push(json!({
        "apiVersion": new.path.resource.api_version,
        "kind": new.path.resource.kind_name,
        "name": new.path.name,
        "uid": new.uid(),
        "controller": true,
    }));
    let mut labels = labels_to_match(new);
    // A revision holds only the pod template, so nothing else would replace a pod for the sake of a new serviceName.
    if dependents.kind() == Kind::STATEFUL_SET
        && child.path.resource.kind() == Kind::POD
        && child.text("spec.subdomain") != new.text("spec.serviceName")
    {
        labels.insert(REVISION_LABEL.to_owned(), json!("outdated"));
    }
    let metadata =
        json!({"labels": labels, "annotations": {HELD_FOR: null}, "ownerReferences": owners});
    Write::patch_any(child, json!({"metadata": metadata}))
}

/// Takes the Namespace off the owners of each claim. The controller may have put the old `StatefulSet` back among them
/// after the orphaning. That reference is removed in the same write, or the garbage collector would delete the claim.
fn release_claims(new: &AnyObject, dependents: &Dependents) -> Vec<Write> {
    let mut writes = Vec::new();
    for entry in &dependents.claims {
        if !dependents.is_claim_held(&entry.claim) {
            continue;
        }
        let present: Vec<Value> = entry
            .claim
            .owners()
            .iter()
            .map(|owner| json!(owner))
            .collect();
        let mut owners = dependents.other_owners(&present);
        owners.extend(present.into_iter().find(|owner| owner["uid"] == new.uid()));
        let patch = json!({"metadata": {"ownerReferences": owners}});
        writes.push(Write::patch(&entry.claim, patch));
    }
    writes
}

/// The writes after which the old workload selects its held children again, before it is brought back.
pub fn relabel_for_return(old: &Value, dependents: &Dependents) -> Vec<Write> {
    let mut writes = Vec::new();
    for child in &dependents.children {
        if !selects(old, child) {
            let patch = json!({"metadata": {"labels": labels_to_match(old)}});
            writes.push(Write::patch_any(child, patch));
        }
    }
    writes
}
