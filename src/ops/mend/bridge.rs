//! A *bridge* is a temporary `ReplicaSet` that gives a Service pods while the value of a selector label changes.
//!
//! A Kustomization switches the Service at the moment it creates the new Deployment, whose pods take time to start. An
//! old pod cannot have both values. So the bridge is started first, with the old pod template and the new labels. Its
//! Namespace owns it until it is handed to the new Deployment, which scales it down like any older `ReplicaSet`.

use anyhow::Result;
use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::{Value, json};

use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Fields};
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::workload::{
    Dependents, Labels, Listings, has_labels, is_recreated_at_once, replicas_of,
};

/// This annotation sets the bridge's pod template apart. If only labels change, the new Deployment would otherwise take
/// the bridge for its current `ReplicaSet`, and keep it for good.
const BRIDGE_KEY: &str = "gitops-guard.io/bridge";
/// The bridge has this much of the old Deployment's uid in its name, since an earlier run's bridge can still be in the
/// Deployment's history.
const UID_CHARACTERS: usize = 5;

/// Whether a Service still selects the Deployment's pods by a value that is about to change.
pub async fn is_needed(
    listings: &Listings<'_>,
    deployment: &AnyObject,
    new_labels: &Labels,
) -> Result<bool> {
    let old_labels = deployment.at("spec.template.metadata.labels");
    let mut changing: Vec<&String> = new_labels.keys().collect();
    changing.retain(|key| old_labels[key].is_string() && old_labels[key] != new_labels[*key]);
    let surge = deployment.at("spec.strategy.rollingUpdate.maxSurge");
    let forbids_more_pods = is_recreated_at_once(deployment) || surge == 0 || surge == "0%";
    if changing.is_empty() || forbids_more_pods || available(deployment) == 0 {
        return Ok(false);
    }
    let services = listings.services(&deployment.path.namespace).await?;
    Ok(services.iter().any(|service| {
        let selector = service.at("spec.selector");
        has_labels(old_labels, selector) && changing.iter().any(|key| selector[key].is_string())
    }))
}

pub fn plan_start(
    plan: &mut Plan,
    deployment: &AnyObject,
    dependents: &Dependents,
    new_labels: &Labels,
) {
    let uid_start: String = deployment.uid().chars().take(UID_CHARACTERS).collect();
    let hash = format!("bridge{uid_start}");
    let name = format!("{}-{hash}", deployment.path.name);
    let object = ObjectPath::new::<ReplicaSet>(&deployment.path.namespace, &name);
    let title = object.title();
    let bridge = dependents.children.iter().find(|set| set.path.name == name);
    if bridge.is_none() {
        let mut template = deployment.at("spec.template").clone();
        json_patch::merge(&mut template["metadata"]["labels"], &json!(new_labels));
        template["metadata"]["labels"]["pod-template-hash"] = json!(hash);
        template["metadata"]["annotations"][BRIDGE_KEY] = json!("true");
        let labels = template.at("metadata.labels");
        let mut metadata = dependents.held_metadata(Vec::new());
        metadata["name"] = json!(name);
        metadata["labels"] = labels.clone();
        let spec = json!({"replicas": replicas_of(deployment), "selector": {"matchLabels": labels}, "template": template});
        let manifest = json!({"metadata": metadata, "spec": spec});
        let description = format!(
            "start the temporary {title}, so that the Service finds pods with the new labels"
        );
        plan.then(Step::write(description, Write::Create { object, manifest }));
    }
    let enough = |set: &AnyObject| available(set) >= available(deployment).min(replicas_of(set));
    if !bridge.is_some_and(enough) {
        plan.then(Step::wait_for(&format!("the pods of {title} to be ready")));
    }
}

fn available(workload: &Value) -> i64 {
    workload
        .at("status.availableReplicas")
        .as_i64()
        .unwrap_or(0)
}
