//! The copy of a transfer's target claim that the journal stores, so that the claim can be created again. It is untyped
//! JSON, so that the spec keeps the fields of any Kubernetes version.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

use super::owners::living_owners;
use crate::cluster::Cluster;
use crate::ops::procedure::{Write, field_managers, steps};
use crate::ops::storage::Claim;
use crate::policy::DELETIONS_KEY;

/// The prefixes of the annotations that tie a claim to its volume, and to that volume's node.
const BINDING_ANNOTATIONS: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
];

pub fn copy_of(claim: &Claim) -> Result<Value> {
    let live = claim.metadata.clone();
    let mut annotations = live.annotations;
    if let Some(annotations) = &mut annotations {
        annotations.retain(|key, _| !is_binding_annotation(key));
        if claim.managed_fields().iter().any(has_allowed_deletion) {
            annotations.remove(DELETIONS_KEY);
        }
    }
    let metadata = ObjectMeta {
        namespace: live.namespace,
        name: live.name,
        uid: live.uid,
        labels: live.labels,
        annotations,
        owner_references: live.owner_references,
        managed_fields: Some(field_managers::without_status(claim.managed_fields())),
        ..ObjectMeta::default()
    };
    let whole = claim.to_value()?;
    Ok(json!({"metadata": metadata, "spec": whole["spec"]}))
}

fn is_binding_annotation(key: &str) -> bool {
    BINDING_ANNOTATIONS
        .iter()
        .any(|prefix| key.starts_with(prefix))
}

/// Whether this managedFields entry shows that a transfer annotated the claim to bypass a guard that was down.
fn has_allowed_deletion(entry: &ManagedFieldsEntry) -> bool {
    field_managers::is_from_a_command(entry)
        && field_managers::has_field(entry, &["metadata", "annotations", DELETIONS_KEY])
}

/// The body that creates the claim again, on `volume`.
pub async fn manifest(cluster: &Cluster, mut saved: Value, volume: &str) -> Result<Value> {
    let claim = Claim::from_value(&saved)?;
    let living_owners = living_owners(cluster, &claim).await?;
    let as_new_object = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"uid": null, "managedFields": null, "ownerReferences": living_owners},
        "spec": {"volumeName": volume},
    });
    json_patch::merge(&mut saved, &as_new_object);
    Ok(saved)
}

/// The next write that makes `new` like the saved claim, or `None` once it is. A sync or a `StatefulSet` may have
/// created it, without what others had added.
pub fn restore_metadata(saved: &Value, new: &Claim) -> Result<Option<Write>> {
    let saved = Claim::from_value(saved)?;
    let labels = missing_entries(saved.metadata.labels.as_ref(), new.metadata.labels.as_ref());
    let annotations = missing_entries(
        saved.metadata.annotations.as_ref(),
        new.metadata.annotations.as_ref(),
    );
    if !labels.is_empty() || !annotations.is_empty() {
        let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
        return Ok(Some(Write::patch(new, patch)));
    }
    // The field managers are restored last, since the write above makes the command the manager of what it adds.
    Ok(steps::restore_field_managers(
        new,
        saved.managed_fields(),
        field_managers::is_from_a_command,
    ))
}

type StringMap = BTreeMap<String, String>;

fn missing_entries(saved: Option<&StringMap>, present: Option<&StringMap>) -> StringMap {
    let mut missing = saved.cloned().unwrap_or_default();
    if let Some(present) = present {
        missing.retain(|key, _| !present.contains_key(key));
    }
    missing
}
