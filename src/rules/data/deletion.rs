//! The webhook's rule for a delete that loses data.
//!
//! A prune, a rename, a removed application and a forced sync all end in a DELETE, and most of them send no other
//! request first. So the DELETE is the only request at which all these losses can be stopped.

use super::advice;
use crate::gitops::synced_by;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::text::object_name;
use crate::object::{Kind, Path};
use crate::policy::{DeletionMode, Mode};
use crate::rules::loss::{Loss, deleter};
use crate::rules::{Check, Context, Run};

pub static DATA_DELETION: Rule = Rule {
    id: "data-deletion",
    class: Class::Loss,
    scope: Scope::Writes {
        phases: &[Phase::Validate],
        operations: &[Operation::Delete, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A delete would destroy data, as that of a bound PVC, a CRD or an operator's database does. An update that \
            gets a PersistentVolume destroyed counts too. By default this applies to deletes by GitOps tools, and to \
            anyone's delete of an object that such a tool syncs. The guard refuses with a 403, or only warns if \
            `deletions.mode` is `warn`.",
};

pub const CHECK: Check = Check {
    rules: &[&DATA_DELETION],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let Some(loss) = judged_loss(context) else {
        return Vec::new();
    };
    let remedy = match context.deletion_mode(loss) {
        DeletionMode::Protect => advice::for_refusal(context, loss),
        DeletionMode::Warn if loss.is_all_new() => {
            "The volume is younger than trash.atLeast, so the guard relies on the trash to keep it"
                .to_owned()
        }
        DeletionMode::Warn => "To refuse such deletes, set deletions.mode to protect".to_owned(),
        DeletionMode::Allow => {
            "The delete is allowed by deletions.mode, or by a gitops-guard.io label or annotation"
                .to_owned()
        }
    };
    let problem = format!("{} would destroy {}", describe_write(context), loss.text());
    vec![Finding::at(
        &DATA_DELETION,
        Path::default(),
        problem,
        remedy,
    )]
}

/// Whether the validating webhook is going to refuse this write for the data that it destroys.
pub(super) fn is_refused(context: &Context<'_>) -> bool {
    let is_enforced = !matches!(
        context.settings.mode(&DATA_DELETION),
        Mode::Audit | Mode::Off
    );
    let mode = judged_loss(context).map(|loss| context.deletion_mode(loss));
    is_enforced && mode == Some(DeletionMode::Protect)
}

/// The data that the write destroys, if delete protection applies to this write and its sender.
fn judged_loss<'c, 'a>(context: &'c Context<'a>) -> Option<&'c Loss<'a>> {
    let write = &context.write;
    // The only update that can destroy data is that of a PersistentVolume. The trash and the guard's commands send such
    // updates on purpose, and are exempt by their field manager. Any client can choose that name, so this exemption is
    // for cooperation and is not a security boundary.
    let is_judged_update = write.kind == Kind::VOLUME && !context.is_own_write();
    if write.operation == Operation::Update && !is_judged_update {
        return None;
    }
    let loss = context.loss()?;
    deleter::is_judged(context.settings.policy, write, loss).then_some(loss)
}

/// Describes the write for a message, as in "deleting `PersistentVolumeClaim` shop/db of Application shop".
fn describe_write(context: &Context<'_>) -> String {
    let verb = match context.write.operation {
        Operation::Delete => "deleting",
        _ => "this change to",
    };
    let namespace = context.live_metadata.get("namespace").string();
    let name = context.live_metadata.get("name").string();
    let object = object_name(context.write.kind.name, &namespace, &name);
    match synced_by(context.live_metadata) {
        Some(sync) => format!("{verb} {object} of {sync}"),
        None => format!("{verb} {object}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::test_write::TestWrite;

    const PROTECT: &str = "deletions: {mode: protect}";

    fn claim(metadata: &Value) -> Value {
        let mut claim = json!({
            "metadata": {"namespace": "shop", "name": "db"},
            "spec": {"volumeName": "pv-1"}, "status": {"phase": "Bound", "capacity": {"storage": "2Gi"}},
        });
        json_patch::merge(&mut claim["metadata"], metadata);
        claim
    }

    fn said(test_write: &TestWrite) -> Vec<String> {
        check(&test_write.context(Phase::Validate))
            .iter()
            .map(|finding| format!("{}. {}", finding.problem, finding.remedy))
            .collect()
    }

    #[test]
    fn a_refusal_names_the_loss_the_owner_and_the_command() {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "ops"});
        let test_write = TestWrite {
            config: PROTECT,
            ..TestWrite::delete(Kind::CLAIM, &claim(&json!({"labels": labels})))
        };
        let expected = "deleting PersistentVolumeClaim shop/db of Kustomization ops/apps would destroy the volume pv-1 \
                        (2Gi). To keep it, revert the change in Git, or after a rename run `gitops-guard move db -n shop \
                        --to NAME`. To allow it, run `kubectl annotate persistentvolumeclaim db -n shop \
                        gitops-guard.io/deletions=allow --overwrite`";
        assert_eq!(said(&test_write), [expected]);
    }

    #[test]
    fn a_claim_that_another_tool_has_taken_from_helm_is_not_offered_allow() {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
        let mut delete = TestWrite::delete(Kind::CLAIM, &claim(&json!({"labels": labels})));
        delete.user = "system:serviceaccount:flux-system:helm-controller";

        let message = &said(&delete)[0];
        assert!(
            message.contains("helm.sh/resource-policy=keep"),
            "{message}"
        );
        assert!(!message.contains("=allow"), "{message}");
    }

    #[test]
    fn a_terminating_namespace_is_not_told_to_revert() {
        let database = json!({"metadata": {"name": "db", "managedFields": [{"manager": "argocd-controller"}]}});
        let kind = Kind::new("rds.services.k8s.aws", "DBInstance");
        let mut delete = TestWrite::delete(kind, &database);
        delete.user = "system:serviceaccount:kube-system:namespace-controller";

        let message = &said(&delete)[0];
        assert!(
            message.contains("Its namespace is being deleted"),
            "{message}"
        );
        assert!(!message.contains("revert"), "{message}");
    }

    #[test]
    fn the_next_step_is_one_that_the_overrides_leave_open() {
        for (config, step) in [
            (
                "{deletions: {mode: protect}, overrides: {objectMode: false}}",
                "kubectl label namespace shop gitops-",
            ),
            (
                "{deletions: {mode: protect}, overrides: {objectMode: false, namespaceMode: false}}",
                "An administrator",
            ),
            (
                "{deletions: {mode: protect}, overrides: {objectMode: false, namespaceMode: false}, managers: {presets: [helm]}}",
                "lets nobody allow it",
            ),
        ] {
            let claim = claim(&json!({"managedFields": [{"manager": "helm"}]}));
            let said = said(&TestWrite {
                config,
                ..TestWrite::delete(Kind::CLAIM, &claim)
            });
            assert!(said[0].contains(step), "{said:?}");
        }
    }
}
