//! The steps that delete a workload while its pods and claims are *held*: owned by their Namespace, so that they stay.

use serde_json::{Map, Value, json};

use super::dependents::Dependents;
use super::labels::Labels;
use super::replicas::replicas_of;
use crate::cluster::{AnyObject, FIELD_MANAGER, Fields};
use crate::ops::procedure::steps::{OWN_FINALIZER, orphan};
use crate::ops::procedure::{Plan, Step, Write};

/// This label has to go from a `DaemonSet`'s pods. A new `DaemonSet` numbers its templates from 1 again, and would take
/// an old pod with that number for up to date.
const TEMPLATE_GENERATION: &str = "pod-template-generation";

/// Plans what remains of the removal of `live`. `new_labels` are those that the selector of the next workload asks for,
/// as far as they are known.
pub fn plan_removal(
    plan: &mut Plan,
    live: &AnyObject,
    dependents: &Dependents,
    new_labels: &Labels,
) {
    let title = live.path.title();
    plan.then_writes(
        format!("give the PVCs of {title} a temporary owner, so that nothing deletes them"),
        hold_claims(dependents),
    );
    if !live.is_terminating() {
        plan.then_writes(
            format!("put a finalizer on {title}, so that no sync recreates it too early"),
            add_finalizer(live),
        );
        plan.then(orphan(live));
    }
    plan.then_writes(
        format!("give the pods of {title} a temporary owner, so that nothing scales them down"),
        hold_children(dependents, new_labels),
    );
    if is_recreated_at_once(live) {
        plan_stop_of_pods(plan, dependents);
    }
    match remove_finalizer(live) {
        Some(step) => plan.then(step),
        None if live.is_terminating() => {}
        None => plan.then(Step::later(describe_finalizer_removal(live))),
    }
    plan.then(Step::wait_for(&format!("{title} to be gone")));
}

/// Whether the workload's strategy forbids old and new pods to run together.
pub fn is_recreated_at_once(workload: &Value) -> bool {
    workload.text("spec.strategy.type") == "Recreate"
}

fn hold_claims(dependents: &Dependents) -> Vec<Write> {
    let mut writes = Vec::new();
    for entry in &dependents.claims {
        if dependents.is_claim_held(&entry.claim) {
            continue;
        }
        let mut owners: Vec<Value> = entry
            .claim
            .owners()
            .iter()
            .map(|owner| json!(owner))
            .collect();
        owners.push(dependents.namespace_as_owner());
        let patch = json!({"metadata": {"ownerReferences": owners}});
        writes.push(Write::patch(&entry.claim, patch));
    }
    writes
}

fn add_finalizer(live: &AnyObject) -> Vec<Write> {
    let mut finalizers = live.finalizers();
    if finalizers.contains(&OWN_FINALIZER) {
        return Vec::new();
    }
    finalizers.push(OWN_FINALIZER);
    vec![set_finalizers(live, &finalizers)]
}

/// `None` if the workload does not have the finalizer.
pub fn remove_finalizer(live: &AnyObject) -> Option<Step> {
    let mut finalizers = live.finalizers();
    let position = finalizers.iter().position(|name| *name == OWN_FINALIZER)?;
    finalizers.remove(position);
    let write = set_finalizers(live, &finalizers);
    Some(Step::write(describe_finalizer_removal(live), write))
}

fn describe_finalizer_removal(live: &AnyObject) -> String {
    format!("take that finalizer off {}", live.path.title())
}

fn set_finalizers(live: &AnyObject, finalizers: &[&str]) -> Write {
    Write::patch_any(live, json!({"metadata": {"finalizers": finalizers}}))
}

fn hold_children(dependents: &Dependents, new_labels: &Labels) -> Vec<Write> {
    let mut writes = Vec::new();
    for child in &dependents.children {
        if dependents.is_held(child) {
            continue;
        }
        let others = dependents.other_owners(child.items("metadata.ownerReferences"));
        let mut metadata = dependents.held_metadata(others);
        if dependents.kind().name == "DaemonSet" {
            // The next DaemonSet has to find these pods at once, or it starts others beside them.
            metadata["labels"] = json!(new_labels);
            metadata["labels"][TEMPLATE_GENERATION] = Value::Null;
        }
        writes.push(Write::patch_any(child, json!({"metadata": metadata})));
    }
    writes
}

/// Scales the old `ReplicaSet`s to zero. A new Deployment does not see held pods, so it would start its own beside
/// them.
fn plan_stop_of_pods(plan: &mut Plan, dependents: &Dependents) {
    let title = dependents.title();
    let mut writes = Vec::new();
    for replica_set in &dependents.children {
        if replicas_of(replica_set) > 0 {
            writes.push(Write::patch_any(
                replica_set,
                json!({"spec": {"replicas": 0}}),
            ));
        }
    }
    plan.then_writes(
        format!("stop the pods of {title}, because its strategy is Recreate"),
        writes,
    );
    let mut pods = dependents.pods().iter();
    if pods.any(|pod| !matches!(pod.text("status.phase"), "Succeeded" | "Failed")) {
        plan.then(Step::wait_for(&format!("the pods of {title} to stop")));
    }
}

/// The writes that add `labels` to each pod that lacks their keys, so that a Service still selects the pods when its
/// selector gains those keys. No existing value is changed, since a controller releases a pod that stops matching.
pub fn add_missing_labels(dependents: &Dependents, labels: &Map<String, Value>) -> Vec<Write> {
    let mut writes = Vec::new();
    for pod in dependents.pods() {
        let mut missing = labels.clone();
        missing.retain(|key, value| value.is_string() && pod.label(key).is_none());
        if !missing.is_empty() && !pod.is_terminating() {
            // The patch has no resourceVersion precondition, because a pod's status changes often.
            writes.push(Write::Patch {
                object: pod.path.clone(),
                patch: json!({"metadata": {"labels": missing}}),
            });
        }
    }
    writes
}

/// Takes all that a removal has added out of an object's metadata, for a copy that may be created again.
pub fn forget_removal(metadata: &mut Value) {
    let mut finalizers = metadata.items("finalizers").to_vec();
    finalizers.retain(|finalizer| finalizer != OWN_FINALIZER && finalizer != "orphan");
    let mut entries = metadata.items("managedFields").to_vec();
    entries.retain(|entry| {
        entry["manager"] != FIELD_MANAGER || entry.at("fieldsV1.f:spec").is_object()
    });
    let mut patch = json!({
        "deletionTimestamp": null,
        "deletionGracePeriodSeconds": null,
        "finalizers": null,
        "managedFields": entries,
    });
    if !finalizers.is_empty() {
        patch["finalizers"] = json!(finalizers);
    }
    json_patch::merge(metadata, &patch);
}
