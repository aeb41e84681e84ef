//! The copy of a claim that outlives it.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::cluster::{Address, Cluster, FIELD_MANAGER};
use crate::ops::procedure::objects::{is_terminating, locked, owners, read, text, uid_of};
use crate::ops::procedure::ownership::{giving_back, lasting, managers};
use crate::policy::DELETIONS_KEY;

/// How the annotations start that tie a claim to its volume, and to that volume's node.
const BINDING: [&str; 3] = [
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
];

pub fn copy_of(claim: &Value) -> Value {
    let mut metadata = Map::new();
    for key in [
        "namespace",
        "name",
        "uid",
        "labels",
        "annotations",
        "ownerReferences",
    ] {
        metadata.extend(
            claim["metadata"]
                .get(key)
                .map(|value| (key.to_owned(), value.clone())),
        );
    }
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|key, _| !BINDING.iter().any(|prefix| key.starts_with(prefix)));
        if managers(claim).iter().any(has_allowed_deletion) {
            annotations.remove(DELETIONS_KEY);
        }
    }
    metadata.insert("managedFields".to_owned(), lasting(claim).into());
    json!({"metadata": metadata, "spec": claim["spec"]})
}

/// Whether the entry is of a transfer that has let this claim past a guard that is down.
fn has_allowed_deletion(entry: &Value) -> bool {
    let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
    entry["manager"] == FIELD_MANAGER && annotations[format!("f:{DELETIONS_KEY}")].is_object()
}

/// The body that creates it again, on `volume`. It leaves out the owners that have gone since, for which the garbage
/// collector would delete it.
pub async fn manifest(cluster: &Cluster, saved: &Value, volume: &str) -> Result<Value> {
    let mut living = Vec::new();
    for owner in owners(saved) {
        let exists = exists(cluster, text(&saved["metadata"]["namespace"]), owner).await;
        let title = || {
            format!(
                "cannot read its owner, {} {}",
                text(&owner["kind"]),
                text(&owner["name"])
            )
        };
        living.extend(exists.with_context(title)?.then_some(owner));
    }
    let mut claim = saved.clone();
    let edit = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"volumeName": volume},
        "metadata": {"uid": null, "managedFields": null, "ownerReferences": living},
    });
    json_patch::merge(&mut claim, &edit);
    Ok(claim)
}

async fn exists(cluster: &Cluster, namespace: &str, owner: &Value) -> Result<bool> {
    let resources = cluster.resources_of(text(&owner["apiVersion"])).await?;
    let Some(resource) = resources
        .iter()
        .find(|resource| owner["kind"] == resource.kind_name)
    else {
        return Ok(false);
    };
    let found = read(
        cluster,
        Address {
            resource,
            namespace,
            name: text(&owner["name"]),
        },
    )
    .await?;
    Ok(found.is_some_and(|found| *uid_of(&found) == owner["uid"] && !is_terminating(&found)))
}

/// The next patch that makes `successor` like the saved claim. A sync or a `StatefulSet` may have created it, without
/// what others had added.
pub fn mending(saved: &Value, successor: &Value) -> Option<Value> {
    let missing = |key: &str| {
        let all = saved["metadata"][key].as_object().into_iter().flatten();
        let missing = all.filter(|(name, _)| successor["metadata"][key].get(name).is_none());
        Map::from_iter(missing.map(|(name, value)| (name.clone(), value.clone())))
    };
    let [labels, annotations] = ["labels", "annotations"].map(missing);
    if labels.is_empty() && annotations.is_empty() {
        return giving_back(saved, successor, |entry| entry["manager"] == FIELD_MANAGER);
    }
    Some(locked(
        successor,
        json!({"metadata": {"labels": labels, "annotations": annotations}}),
    ))
}
