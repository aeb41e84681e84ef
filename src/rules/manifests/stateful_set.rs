//! Which claims a `StatefulSet` creates, and which of them a scale-down deletes.
//!
//! Those claims are not in Git, and no GitOps tool deletes them, so `check` learns of their loss only from here.

use std::ops::Range;

use serde_json::{Value, json};

use super::declared::DeclaredObject;
use crate::gitops;
use crate::object::Kind;

/// The claim that the `StatefulSet` controller creates from one template for one pod.
pub struct PodClaim<'a> {
    namespace: &'a str,
    pub name: String,
    manifest: Value,
}

impl PodClaim<'_> {
    pub fn as_declared(&self) -> DeclaredObject<'_> {
        DeclaredObject {
            kind: Kind::CLAIM,
            namespace: self.namespace,
            name: &self.name,
            manifest: &self.manifest,
        }
    }
}

/// Returns the `volumeClaimTemplates` of a `StatefulSet`, and nothing for any other kind.
pub fn claim_templates(object: DeclaredObject<'_>) -> &[Value] {
    match object.manifest["spec"]["volumeClaimTemplates"].as_array() {
        Some(templates) if object.kind == Kind::STATEFUL_SET => templates,
        _ => &[],
    }
}

/// Returns the claims of the pod with this ordinal, one for each template.
pub fn claims_of_pod(set: DeclaredObject<'_>, ordinal: u64) -> Vec<PodClaim<'_>> {
    let mut claims = Vec::new();
    for template in claim_templates(set) {
        let template_name: String = gitops::read_lenient(&template["metadata"]["name"]);
        let name = format!("{template_name}-{}-{ordinal}", set.name);
        let mut manifest = template.clone();
        let identity = json!({"metadata": {"name": name, "namespace": set.namespace}});
        json_patch::merge(&mut manifest, &identity);
        claims.push(PodClaim {
            namespace: set.namespace,
            name,
            manifest,
        });
    }
    claims
}

/// Returns the ordinals of the pods whose claims the controller deletes once `new` replaces `old`, if there are any.
pub fn ordinals_losing_claims(old: &Value, new: &Value) -> Option<Range<u64>> {
    if new["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] != "Delete" {
        return None;
    }
    if new["spec"]["replicas"].is_null() && is_scaled_by_another(old) {
        return None;
    }
    let old_ordinals = ordinals(old)?;
    let new_ordinals = ordinals(new)?;
    let removed = if new_ordinals.start > old_ordinals.start {
        old_ordinals.start..new_ordinals.start.min(old_ordinals.end)
    } else {
        new_ordinals.end.max(old_ordinals.start)..old_ordinals.end
    };
    if removed.is_empty() {
        return None;
    }
    Some(removed)
}

/// Whether a live set has its replica count from something else than its manifest, such as an autoscaler. A manifest
/// with no count then leaves it alone.
fn is_scaled_by_another(set: &Value) -> bool {
    let entries = set["metadata"]["managedFields"].as_array();
    entries.into_iter().flatten().any(|entry| {
        entry["subresource"] == "scale" && entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
    })
}

/// The ordinals of the set's pods, or `None` if the count is a variable. A count that leaves the manifest is reset to
/// the default of 1, by every kind of apply.
fn ordinals(set: &Value) -> Option<Range<u64>> {
    let replicas = match &set["spec"]["replicas"] {
        Value::Null => 1,
        count => count.as_u64()?,
    };
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    Some(start..start.saturating_add(replicas))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(ordinals: Range<u64>, when_scaled: &str) -> Value {
        json!({"spec": {
            "ordinals": {"start": ordinals.start},
            "replicas": ordinals.end - ordinals.start,
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled},
        }})
    }

    #[test]
    fn a_count_that_leaves_git_is_reset_unless_an_autoscaler_has_set_it() {
        let mut old = set(0..3, "Delete");
        let mut new = old.clone();
        new["spec"]["replicas"] = Value::Null;
        assert_eq!(ordinals_losing_claims(&old, &new), Some(1..3));
        assert_eq!(ordinals_losing_claims(&new, &new), None);

        let scaled = json!({"subresource": "scale", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
        old["metadata"] = json!({"managedFields": [scaled]});
        assert_eq!(ordinals_losing_claims(&old, &new), None);
    }

    #[test]
    fn only_the_pods_that_go_under_when_scaled_delete_lose_their_claims() {
        let old = set(0..3, "Retain");
        for (new, expected) in [
            (set(0..1, "Delete"), Some(1..3)),
            (set(2..5, "Delete"), Some(0..2)),
            (set(0..4, "Delete"), None),
            (set(0..1, "Retain"), None),
        ] {
            assert_eq!(ordinals_losing_claims(&old, &new), expected, "{new}");
        }
    }
}
