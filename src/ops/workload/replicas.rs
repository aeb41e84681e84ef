//! How many replicas a workload that is created anew should have, and what it would cost to get that wrong.

use serde_json::Value;

use crate::cluster::Fields;
use crate::model::last_applied::LAST_APPLIED;

pub fn replicas_of(workload: &Value) -> i64 {
    workload.at("spec.replicas").as_i64().unwrap_or(1)
}

/// Whether the manifest that has just created the workload set `spec.replicas`. After a plain create, managedFields
/// lists the default of 1 as if it had been sent. So a 1 counts only if a server-side apply or the last-applied
/// annotation shows the field. `workload` can also be the manifest itself, which has no defaults.
fn has_replicas_from_manifest(workload: &Value) -> bool {
    let is_manifest = workload.at("metadata.generation").is_null();
    if is_manifest {
        return workload.at("spec.replicas").is_number();
    }
    let last_applied = workload.annotation(LAST_APPLIED).unwrap_or_default();
    let last_applied: Value = serde_json::from_str(last_applied).unwrap_or_default();
    let mut entries = workload.items("metadata.managedFields").iter();
    let is_applied = entries.any(|entry| {
        entry["operation"] == "Apply" && entry.at("fieldsV1.f:spec.f:replicas").is_object()
    });
    replicas_of(workload) != 1 || is_applied || last_applied.at("spec.replicas").is_number()
}

fn was_scaled(workload: &Value) -> bool {
    let mut entries = workload.items("metadata.managedFields").iter();
    entries.any(|entry| entry["subresource"] == "scale")
}

fn deletes_claims_when_scaled(set: &Value) -> bool {
    set.text("spec.persistentVolumeClaimRetentionPolicy.whenScaled") == "Delete"
}

/// The old workload's replicas, if the new one has to be given them: because its manifest has none, or has fewer than
/// an autoscaler had come to. `in_manifest` is the number in the new manifest, if that is known.
pub fn replicas_to_carry_over(old: &Value, new: &Value, in_manifest: Option<i64>) -> Option<i64> {
    let before = replicas_of(old);
    let after = replicas_of(new);
    let is_from_manifest = in_manifest == Some(after) || has_replicas_from_manifest(new);
    let must_carry_over = if after < before {
        // Git may scale a workload down, but not below what an autoscaler has chosen.
        !is_from_manifest || was_scaled(old)
    } else {
        // A workload that was scaled to zero gets the default of 1. It is scaled back, unless that deletes a PVC.
        after > before && !is_from_manifest && !deletes_claims_when_scaled(new)
    };
    if must_carry_over {
        return Some(before);
    }
    None
}

/// Whether the new `StatefulSet` would scale away pods of the old one, and delete their claims.
pub fn would_delete_claims(old: &Value, new: &Value) -> bool {
    let first_ordinal = |set: &Value| set.at("spec.ordinals.start").as_i64().unwrap_or(0);
    let has_fewer = has_replicas_from_manifest(new) && replicas_of(new) < replicas_of(old);
    deletes_claims_when_scaled(new) && (has_fewer || first_ordinal(new) != first_ordinal(old))
}

/// Why the `StatefulSet` cannot be recreated now, if its rollout is paused at a partition. Only its status records the
/// revision of the pods below the partition, and a new `StatefulSet` would lose that status.
pub fn held_rollout(set: &Value) -> Option<String> {
    let partition = set.at("spec.updateStrategy.rollingUpdate.partition");
    let is_rolling_out = set.at("status.currentRevision") != set.at("status.updateRevision");
    if partition.as_i64().unwrap_or(0) == 0 || !is_rolling_out {
        return None;
    }
    Some(format!(
        "Its rollout is held at partition {partition}, which a new StatefulSet would forget. Finish the rollout first"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_replicas(replicas: i64, writer: &Value) -> Value {
        json!({"metadata": {"generation": 1, "managedFields": [writer]}, "spec": {"replicas": replicas}})
    }

    #[test]
    fn the_replicas_stay_unless_git_changes_them() {
        let created = json!({"operation": "Update", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let applied = json!({"operation": "Apply", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        let scaled = json!({"operation": "Update", "subresource": "scale"});
        for (old, new, carried) in [
            (
                with_replicas(3, &applied),
                with_replicas(1, &created),
                Some(3),
            ),
            (
                with_replicas(0, &scaled),
                with_replicas(1, &created),
                Some(0),
            ),
            (
                with_replicas(5, &scaled),
                with_replicas(2, &applied),
                Some(5),
            ),
            (with_replicas(3, &applied), with_replicas(1, &applied), None),
            (with_replicas(3, &applied), with_replicas(2, &created), None),
            (with_replicas(3, &scaled), with_replicas(4, &applied), None),
        ] {
            assert_eq!(
                replicas_to_carry_over(&old, &new, None),
                carried,
                "{old} {new}"
            );
        }
        let (old, new) = (with_replicas(3, &created), with_replicas(1, &created));
        assert_eq!(replicas_to_carry_over(&old, &new, Some(1)), None);
    }
}
