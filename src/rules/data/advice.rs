//! The next step that the guard gives when it refuses a delete: how to keep the data, and how to
//! allow the delete. Each command here can be pasted.

use crate::model::{Sender, Write};
use crate::object::text::shell_word;
use crate::object::{Kind, Path, Side, managed};
use crate::policy::{DELETIONS_KEY, DeletionMode, Tool};
use crate::rules::Context;
use crate::rules::loss::{DataKind, Loss, deleter};
use crate::rules::storage::record;

const HELM_RELEASE_KEY: &str = "meta.helm.sh/release-name";

/// The way to keep the data comes first, because a refusal is most often the first news of a mistake.
pub fn for_refusal(context: &Context<'_>, loss: &Loss<'_>) -> String {
    if has_moved_out_of_helm(context) {
        return "Another tool syncs it now, so it is still in use. To make Helm leave it alone, annotate it with \
                helm.sh/resource-policy=keep, both in the cluster and in the chart"
            .to_owned();
    }
    let way_back = way_back(context, loss);
    if may_have_changed_release(context) {
        return format!("{way_back}. {}", way_to_ask_helms_records(context));
    }
    format!("{way_back}. {}", way_to_allow(context, loss))
}

/// Whether Helm may be deleting a PVC that another release has taken over. Helm deletes what its own release records
/// list, and a delete does not say which release sends it. A takeover rewrites Helm's ownership annotation, so there has
/// been none if the manager of that annotation has not written to the PVC since its creation.
fn may_have_changed_release(context: &Context<'_>) -> bool {
    let account = context.write.sender.service_account();
    let is_other_deleter = context.tool == Some(Tool::ArgoCd)
        || matches!(
            account,
            Some("kustomize-controller" | "namespace-controller")
        );
    if context.write.kind != Kind::CLAIM || is_other_deleter {
        return false;
    }
    let annotation = Path::of("metadata.annotations").key(HELM_RELEASE_KEY);
    // Both times are in UTC and in one format, so their texts have the same order as they do.
    let created = context.live_metadata.get("creationTimestamp").string();
    managed::entries(context.live_metadata).iter().any(|entry| {
        entry.time() > created && entry.owns(context.write.live, Side::Live, &annotation)
    })
}

fn way_to_ask_helms_records(context: &Context<'_>) -> String {
    let advice = format!(
        "Another Helm release may have taken it over and still use it. To find out, and for the way to allow the delete, \
         run `gitops-guard stuck -n {}`",
        shell_word(context.write.namespace)
    );
    if context.write.sender.service_account() == Some("helm-controller") {
        return advice;
    }
    // The Helm CLI's delete looks the same as kubectl's, of which `stuck` knows nothing.
    format!(
        "{advice}. If you are deleting it by hand, first set its annotation {DELETIONS_KEY} to allow"
    )
}

/// Whether helm-controller deletes an object that a Kustomization or an Application has taken over.
fn has_moved_out_of_helm(context: &Context<'_>) -> bool {
    let metadata = context.live_metadata;
    let kustomization = metadata
        .get("labels")
        .get("kustomize.toolkit.fluxcd.io/name");
    let application = metadata
        .get("annotations")
        .get("argocd.argoproj.io/tracking-id");
    context.write.sender.service_account() == Some("helm-controller")
        && (kustomization.is_present() || application.is_present())
}

fn way_back(context: &Context<'_>, loss: &Loss<'_>) -> String {
    if context.may_be_protected_unseen() && context.settings.deletions != DeletionMode::Protect {
        return "The guard cannot see just now whether its namespace protects it, so try again"
            .to_owned();
    }
    if loss.is_conjecture() {
        return "Try again once the guard can read the cluster, or revert the change in Git"
            .to_owned();
    }
    if context.write.sender.service_account() == Some("namespace-controller") {
        return "Its namespace is being deleted, which no commit can undo. To keep the data, copy it out first".to_owned();
    }
    match context.write.kind {
        Kind::VOLUME => way_back_for_volume(context, loss),
        Kind::CLAIM => {
            let name = context.live_metadata.get("name").string();
            format!(
                "To keep it, revert the change in Git, or after a rename run \
                 `gitops-guard move {} -n {} --to NAME`",
                shell_word(&name),
                shell_word(context.write.namespace)
            )
        }
        _ => "To keep it, revert the change in Git".to_owned(),
    }
}

fn way_back_for_volume(context: &Context<'_>, loss: &Loss<'_>) -> String {
    let volume = context.write.live;
    let name = volume.at("metadata.name").string();
    let empty_command = format!("`gitops-guard trash --empty {}`", shell_word(&name));
    if record::is_kept(volume) {
        return format!("To free the disk now, run {empty_command}");
    }
    let to_keep =
        "To keep it, revert the change in Git, or give the volume the reclaim policy Retain";
    if loss.own_kind() == Some(DataKind::TrashVolume) {
        format!("{to_keep}. To free it, delete only its PVC, and then run {empty_command}")
    } else {
        to_keep.to_owned()
    }
}

/// The narrowest way to allow the delete that the configuration leaves open.
fn way_to_allow(context: &Context<'_>, loss: &Loss<'_>) -> String {
    let policy = context.settings.policy;
    let write = &context.write;

    if let Some(claim) = loss.protected_claims(policy).next() {
        return allow_command(
            "annotate",
            Kind::CLAIM,
            &claim.name.namespace,
            &claim.name.name,
        );
    }
    if policy.heeds_annotations() {
        let namespace = context.live_metadata.get("namespace").string();
        let name = context.live_metadata.get("name").string();
        return allow_command("annotate", write.kind, &namespace, &name);
    }
    if policy.heeds_labels() && !write.namespace.is_empty() {
        return allow_command("label", Kind::NAMESPACE, "", write.namespace);
    }

    let administrator = Sender {
        user: "administrator".into(),
        ..Sender::default()
    };
    let by_administrator = Write {
        sender: &administrator,
        ..*write
    };
    if deleter::is_judged(policy, &by_administrator, loss) {
        "The guard's configuration lets nobody allow it".to_owned()
    } else {
        "An administrator can delete it".to_owned()
    }
}

fn allow_command(verb: &str, kind: Kind<'_>, namespace: &str, name: &str) -> String {
    let kind = kind.to_string().to_lowercase();
    let object = format!("{} {}", shell_word(&kind), shell_word(name));
    let namespace_flag = match namespace {
        "" => String::new(),
        _ => format!(" -n {}", shell_word(namespace)),
    };
    format!(
        "To allow it, run `kubectl {verb} {object}{namespace_flag} {DELETIONS_KEY}=allow --overwrite`"
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Phase;
    use crate::rules::test_write::TestWrite;

    #[test]
    fn a_claim_that_may_have_changed_its_release_is_not_offered_allow() {
        let created = "2026-01-01T00:00:00Z";
        let fields = json!({"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}});
        for (written, is_offered) in [(created, true), ("2026-02-01T00:00:00Z", false)] {
            let claim = json!({
                "metadata": {
                    "namespace": "shop", "name": "db", "creationTimestamp": created,
                    "annotations": {HELM_RELEASE_KEY: "new"},
                    "managedFields": [{"manager": "helm-controller", "time": written, "fieldsV1": fields}],
                },
                "spec": {"volumeName": "pv-1"}, "status": {"phase": "Bound"},
            });
            let mut delete = TestWrite::delete(Kind::CLAIM, &claim);
            delete.user = "system:serviceaccount:flux-system:helm-controller";
            let context = delete.context(Phase::Validate);
            let advice = for_refusal(&context, context.loss().unwrap());
            assert_eq!(advice.contains(DELETIONS_KEY), is_offered, "{advice}");
            assert_eq!(
                advice.contains("`gitops-guard stuck -n shop"),
                !is_offered,
                "{advice}"
            );
        }
    }
}
