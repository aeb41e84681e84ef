//! What a resize reads in a `StatefulSet`.

use serde_json::Value;

use crate::cluster::FIELD_MANAGER;

/// Whether an entry of managedFields comes from a resize. The other commands write only metadata.
pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER && entry["fieldsV1"]["f:spec"].is_object()
}

pub fn retention(set: &Value) -> &Value {
    &set["spec"]["persistentVolumeClaimRetentionPolicy"]
}

pub fn deletes_its_claims(set: &Value) -> bool {
    retention(set)["whenDeleted"] == "Delete"
}
