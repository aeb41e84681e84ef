//! The next step that the guard gives when it refuses a delete: how to keep the data, and how to
//! allow the delete. Each command here can be pasted.

use crate::model::{Sender, Write};
use crate::object::Kind;
use crate::object::text::shell_word;
use crate::policy::{DELETIONS_KEY, DeletionMode};
use crate::rules::Context;
use crate::rules::loss::{DataKind, Loss, deleter};
use crate::rules::storage::record;

/// The way to keep the data comes first, because a refusal is most often the first news of a mistake.
pub fn for_refusal(context: &Context<'_>, loss: &Loss<'_>) -> String {
    if has_moved_out_of_helm(context) {
        return "Another tool syncs it now, so it is still in use. Annotate it with helm.sh/resource-policy=keep, in \
                the chart too, for Helm to leave it"
            .to_owned();
    }
    let way_back = way_back(context, loss);
    let way_to_allow = way_to_allow(context, loss);
    // Helm deletes what its own records list, even if another release has taken the object over. A delete does not
    // say which release sends it, so only the user can tell.
    if is_helms(context) {
        return format!(
            "{way_back}. {way_to_allow}, unless the release named here has taken it over and still uses it"
        );
    }
    format!("{way_back}. {way_to_allow}")
}

fn is_helms(context: &Context<'_>) -> bool {
    let annotations = context.live_metadata.get("annotations");
    context.write.kind == Kind::CLAIM && annotations.get("meta.helm.sh/release-name").is_present()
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
        return "Its namespace is being deleted, which no commit takes back. To keep the data, copy it out first".to_owned();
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
        format!("{to_keep}. To free it, delete only its claim, and then run {empty_command}")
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
