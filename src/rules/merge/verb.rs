//! Tells a patch from a replace, which a review does not show.
//!
//! A patch starts from the live object, so it inherits all that the API server keeps there. A replace has only what its
//! manifest has.

use crate::model::last_applied;
use crate::object::Json;
use crate::rules::Context;

/// What no manifest needs, and an export has as they were at the time.
const STAMPS: [&str; 4] = [
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "status",
];

/// Whether the write shows that it starts from the live object, so that whatever it lacks was removed on purpose.
pub fn is_merge(context: &Context<'_>) -> bool {
    let write = &context.write;
    if context.live_metadata.get("uid").is_absent() {
        return false;
    }
    let mut changed = STAMPS
        .into_iter()
        .filter(|stamp| write.differs(stamp))
        .peekable();
    if changed.peek().is_none() {
        return true;
    }
    // A client-side apply also changes the stamps that its manifest has, or had the last time. A replace by kubectl
    // records its manifest too, and in Argo CD it names no field manager.
    let may_be_apply = !matches!(&*write.sender.field_manager, "" | "kubectl-replace")
        && last_applied::annotation(context.sent_metadata).is_present();
    may_be_apply
        && last_applied::with_manifest(context.sent_metadata, |new| {
            last_applied::with_manifest(context.live_metadata, |old| {
                changed.all(|stamp| {
                    is_set_by(new, stamp)
                        || (write.sent.at(stamp).is_absent() && is_set_by(old, stamp))
                })
            })
        })
}

/// A null counts, since it removes the value.
fn is_set_by(manifest: Json<'_>, stamp: &str) -> bool {
    !manifest.at(stamp).text().is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{LAST_APPLIED, Phase};
    use crate::object::Kind;
    use crate::rules::trial::Trial;

    fn merges(field_manager: &'static str, earlier: &Value, edit: &Value) -> bool {
        let metadata = json!({"uid": "a", "resourceVersion": "9", "creationTimestamp": "2026-01-01T00:00:00Z",
                              "annotations": {LAST_APPLIED: earlier.to_string()}});
        let live = json!({"metadata": metadata, "status": {"ready": true}});
        is_merge(
            &Trial {
                field_manager,
                ..Trial::new(Kind::DEPLOYMENT, &live, edit)
            }
            .context(Phase::Mutate),
        )
    }

    #[test]
    fn a_patch_inherits_every_stamp_and_an_export_has_old_ones() {
        let by_helm = |edit| merges("helm-controller", &json!({}), &edit);
        assert!(by_helm(json!({"metadata": {"creationTimestamp": null}})));
        assert!(!by_helm(json!({"metadata": {"uid": null}})));
        assert!(!by_helm(json!({"metadata": {"resourceVersion": "7"}})));
        assert!(!by_helm(json!({"status": {"ready": false}})));
    }

    #[test]
    fn a_client_side_apply_changes_the_stamps_of_its_manifests() {
        let export = json!({"metadata": {"uid": "b", "resourceVersion": "7"}});
        let pinned = json!({"metadata": {"uid": "b", "resourceVersion": "7", "annotations": {LAST_APPLIED: export.to_string()}}});
        let senders = ["argocd-controller", "kubectl-replace", ""];
        assert_eq!(
            senders.map(|manager| merges(manager, &json!({}), &pinned)),
            [true, false, false]
        );

        let cleaned = json!({"metadata": {"uid": null, "resourceVersion": null, "annotations": {LAST_APPLIED: "{}"}}});
        assert!(merges("argocd-controller", &export, &cleaned));
        assert!(!merges("argocd-controller", &json!({}), &cleaned));
    }
}
