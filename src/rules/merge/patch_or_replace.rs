//! Tells a patch from a replace (a PUT), which look alike in a review. Rules use this to learn whether a missing field
//! was removed on purpose.
//!
//! A patch starts from the live object, so it inherits the fields that the API server maintains. A replace has only
//! what its manifest has.

use crate::model::last_applied;
use crate::object::Json;
use crate::rules::Context;

/// The fields that the API server sets. A manifest lacks them, or has old values if it is an export.
const SERVER_FIELDS: [&str; 4] = [
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "status",
];

/// Whether the write shows that it starts from the live object, so that whatever it lacks was
/// removed on purpose.
pub fn is_patch(context: &Context<'_>) -> bool {
    if context.live_metadata.get("uid").is_absent() {
        return false;
    }
    let changed_fields: Vec<&str> = SERVER_FIELDS
        .into_iter()
        .filter(|field| context.write.differs(field))
        .collect();
    if changed_fields.is_empty() {
        return true;
    }
    may_be_client_side_apply(context) && manifests_explain(context, &changed_fields)
}

/// Whether the sent object has no creationTimestamp although the live one has, as it is when a
/// manifest is sent in place of the object.
pub fn drops_creation_timestamp(context: &Context<'_>) -> bool {
    context.live_metadata.get("creationTimestamp").is_present()
        && context.sent_metadata.get("creationTimestamp").is_absent()
}

/// Whether the write has a last-applied annotation and is not a known replace. A replace can have the annotation too,
/// but its field manager is `kubectl-replace`, or empty in Argo CD.
fn may_be_client_side_apply(context: &Context<'_>) -> bool {
    let field_manager = &*context.write.sender.field_manager;
    let is_replace = field_manager.is_empty() || field_manager == "kubectl-replace";
    !is_replace && last_applied::annotation(context.sent_metadata).is_present()
}

/// Whether a client-side apply accounts for all of `changed_fields`. It sets the fields that its manifest has, and
/// removes those that only its previous manifest had.
fn manifests_explain(context: &Context<'_>, changed_fields: &[&str]) -> bool {
    last_applied::with_manifest(context.sent_metadata, |manifest| {
        last_applied::with_manifest(context.live_metadata, |previous_manifest| {
            changed_fields.iter().all(|field| {
                let is_removed = context.write.sent.at(field).is_absent();
                mentions(manifest, field) || (is_removed && mentions(previous_manifest, field))
            })
        })
    })
}

/// Whether the manifest has the field. A null counts, since it removes the value.
fn mentions(manifest: Json<'_>, field: &str) -> bool {
    !manifest.at(field).text().is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{LAST_APPLIED, Phase};
    use crate::object::Kind;
    use crate::rules::test_write::TestWrite;

    fn counts_as_patch(
        field_manager: &'static str,
        previous_manifest: &Value,
        edit: &Value,
    ) -> bool {
        let live = json!({
            "metadata": {
                "uid": "a",
                "resourceVersion": "9",
                "creationTimestamp": "2026-01-01T00:00:00Z",
                "annotations": {LAST_APPLIED: previous_manifest.to_string()},
            },
            "status": {"ready": true},
        });
        let mut test_write = TestWrite::new(Kind::DEPLOYMENT, &live, edit);
        test_write.field_manager = field_manager;
        is_patch(&test_write.context(Phase::Mutate))
    }

    #[test]
    fn a_patch_inherits_every_server_field_and_an_export_has_old_ones() {
        let by_helm = |edit| counts_as_patch("helm-controller", &json!({}), &edit);
        assert!(by_helm(json!({"metadata": {"creationTimestamp": null}})));
        assert!(!by_helm(json!({"metadata": {"uid": null}})));
        assert!(!by_helm(json!({"metadata": {"resourceVersion": "7"}})));
        assert!(!by_helm(json!({"status": {"ready": false}})));
    }

    #[test]
    fn a_client_side_apply_changes_the_server_fields_of_its_manifests() {
        let export = json!({"metadata": {"uid": "b", "resourceVersion": "7"}});
        let mut pinned = export.clone();
        pinned["metadata"]["annotations"] = json!({LAST_APPLIED: export.to_string()});
        assert!(counts_as_patch("argocd-controller", &json!({}), &pinned));
        assert!(!counts_as_patch("kubectl-replace", &json!({}), &pinned));
        assert!(!counts_as_patch("", &json!({}), &pinned));

        let cleaned = json!({
            "metadata": {"uid": null, "resourceVersion": null, "annotations": {LAST_APPLIED: "{}"}},
        });
        assert!(counts_as_patch("argocd-controller", &export, &cleaned));
        assert!(!counts_as_patch("argocd-controller", &json!({}), &cleaned));
    }
}
