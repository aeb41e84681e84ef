//! Reading the objects of a resize. They stay untyped, so that a copy keeps the fields of any release.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::cluster::FIELD_MANAGER;

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn uid_of(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

pub fn owners(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

pub fn managers(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

/// Whether an entry of managedFields comes from a resize. The other commands write only metadata.
pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["fieldsV1"]["f:spec"].is_object()
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// A command that deletes an object in order to create it again cannot answer for someone else's finalizer.
pub fn refuse_finalizers(object: &Value, title: &str) -> Result<()> {
    const KUBERNETES: [&str; 3] = ["orphan", "foregroundDeletion", "kubernetes.io/pvc-protection"];
    let mut names = items(&object["metadata"]["finalizers"]).iter().filter_map(Value::as_str);
    let Some(name) = names.find(|name| !KUBERNETES.contains(name)) else { return Ok(()) };
    bail!(
        "{title} has the finalizer {name}, whose controller would hold up the delete or take it for a real one; \
         remove the finalizer, and put it back afterwards"
    )
}

pub fn retention(set: &Value) -> &Value {
    &set["spec"]["persistentVolumeClaimRetentionPolicy"]
}

pub fn deletes_its_claims(set: &Value) -> bool {
    retention(set)["whenDeleted"] == "Delete"
}
