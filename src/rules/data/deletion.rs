//! A delete that loses data.
//!
//! A prune, a rename, a removed application and a forced sync all end in a DELETE, and most of them send nothing
//! before it. So this is the one place at which every loss can be stopped.

use std::borrow::Cow;

use super::deleter::{Deleter, deleter};
use super::loss::Loss;
use crate::gitops::owner;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, Sender, Write};
use crate::object::text::{object_name, shell_word};
use crate::object::{Json, Kind, Path};
use crate::policy::{DELETIONS_KEY, DeletionMode, Tool};
use crate::rules::{Check, Context, Run};

pub static DATA_DELETION: Rule = Rule {
    id: "data-deletion",
    class: Class::Loss,
    scope: Scope::Writes {
        phases: &[Phase::Validate],
        operations: &[Operation::Delete, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A GitOps tool deletes an object whose data goes with it, such as a bound claim, a CRD or a database. An \
            update after which a volume is destroyed counts too. The guard warns, or with `deletions.mode: protect` \
            refuses with a 403.",
};

pub const CHECK: Check = Check {
    rules: &[&DATA_DELETION],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let Some((loss, mode)) = judged_loss(context).zip(context.deletion_mode()) else {
        return Vec::new();
    };
    let [namespace, name] = context
        .live_metadata
        .pick(["namespace", "name"])
        .map(Json::string);
    let object = object_name(context.write.kind.name, &namespace, &name);
    let owner = owner(context.live_metadata).unwrap_or_default();
    let remedy = match mode {
        DeletionMode::Protect => format!(
            "{}. {}",
            way_back(context, loss, &name),
            way_to_allow(context, &namespace, &name)
        )
        .into(),
        DeletionMode::Warn if loss.is_all_new() => {
            Cow::from("What it holds is new, so it is left to the trash")
        }
        DeletionMode::Warn => "To refuse such deletes, set deletions.mode to protect".into(),
        DeletionMode::Allow => {
            "A label, an annotation or deletions.mode says that it may go".into()
        }
    };
    let act = if context.write.operation == Operation::Delete {
        "deleting"
    } else {
        "this change to"
    };
    let of = if owner.is_empty() { "" } else { " of " };
    let problem = [
        act,
        " ",
        &object,
        of,
        &owner,
        " would destroy ",
        &loss.text(),
    ]
    .concat();
    vec![Finding::at(
        &DATA_DELETION,
        Path::default(),
        problem,
        remedy,
    )]
}

fn judged_loss<'c, 'a>(context: &'c Context<'a>) -> Option<&'c Loss<'a>> {
    let write = &context.write;
    // The trash and its commands destroy a volume on purpose.
    let may_destroy =
        write.kind == Kind::VOLUME && write.sender.field_manager != Tool::COMMANDS_FIELD_MANAGER;
    if write.operation == Operation::Update && !may_destroy {
        return None;
    }
    let loss = context.loss()?;
    let is_judged = deleter(context.settings.policy, write)? != Deleter::Sweeper
        || (loss.is_irreplaceable() && !write.kind.is_claim_or_volume());
    is_judged.then_some(loss)
}

/// What keeps the data. It comes first, because a refusal is most often the first news of a mistake.
fn way_back(context: &Context<'_>, loss: &Loss<'_>, name: &str) -> Cow<'static, str> {
    let write = &context.write;
    let is_unseen =
        context.may_be_protected_unseen() && context.settings.deletions != DeletionMode::Protect;
    match write.kind {
        _ if is_unseen => {
            "The guard cannot see just now whether its namespace protects it, so try again".into()
        }
        _ if loss.is_conjecture() => {
            "Try again once the guard can read the cluster, or revert the change in Git".into()
        }
        Kind::VOLUME => {
            "To keep it, revert the change in Git, or give the volume the reclaim policy Retain"
                .into()
        }
        Kind::CLAIM => {
            let [name, namespace] = [name, write.namespace].map(shell_word);
            let command = format!("`gitops-guard move {name} -n {namespace} --to NAME`");
            format!("To keep it, revert the change in Git, or after a rename run {command}").into()
        }
        _ => "To keep it, revert the change in Git".into(),
    }
}

/// The narrowest way that the configuration leaves open.
fn way_to_allow(context: &Context<'_>, namespace: &str, name: &str) -> Cow<'static, str> {
    let (settings, kind) = (&context.settings, context.write.kind);
    let command = |verb: &str, kind: Kind<'_>, namespace: &str, name: &str| {
        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" -n {}", shell_word(namespace))
        };
        let [kind, name] = [&kind.to_string().to_lowercase(), name].map(shell_word);
        format!("To allow it, run `kubectl {verb} {kind} {name}{place} {DELETIONS_KEY}=allow --overwrite`").into()
    };
    let person = Sender {
        user: "administrator".into(),
        ..Sender::default()
    };
    let mut claims = context.loss().into_iter().flat_map(Loss::claims);
    match claims.find(|claim| claim.own_mode(settings) == Some(DeletionMode::Protect)) {
        Some(claim) => command("annotate", Kind::CLAIM, claim.namespace, claim.name),
        None if settings.policy.heeds_annotations() => command("annotate", kind, namespace, name),
        None if settings.policy.heeds_labels() && !context.write.namespace.is_empty() => {
            command("label", Kind::NAMESPACE, "", context.write.namespace)
        }
        None if deleter(
            settings.policy,
            &Write {
                sender: &person,
                ..context.write
            },
        )
        .is_none() =>
        {
            "An administrator can delete it".into()
        }
        None => "The guard's configuration lets nobody allow it".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::trial::Trial;

    const PROTECT: &str = "deletions: {mode: protect}";

    fn claim(metadata: &Value) -> Value {
        let mut claim = json!({
            "metadata": {"namespace": "shop", "name": "db"},
            "spec": {"volumeName": "pv-1"}, "status": {"phase": "Bound", "capacity": {"storage": "2Gi"}},
        });
        json_patch::merge(&mut claim["metadata"], metadata);
        claim
    }

    fn said(trial: &Trial) -> Vec<String> {
        check(&trial.context(Phase::Validate))
            .iter()
            .map(|it| format!("{}. {}", it.problem, it.remedy))
            .collect()
    }

    #[test]
    fn a_refusal_names_the_loss_the_owner_and_the_command() {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "ops"});
        let trial = Trial {
            config: PROTECT,
            ..Trial::delete(Kind::CLAIM, &claim(&json!({"labels": labels})))
        };
        let expected = "deleting PersistentVolumeClaim shop/db of Kustomization ops/apps would destroy the volume pv-1 \
                        (2Gi). To keep it, revert the change in Git, or after a rename run `gitops-guard move db -n shop \
                        --to NAME`. To allow it, run `kubectl annotate persistentvolumeclaim db -n shop \
                        gitops-guard.io/deletions=allow --overwrite`";
        assert_eq!(said(&trial), [expected]);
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
            let said = said(&Trial {
                config,
                ..Trial::delete(Kind::CLAIM, &claim)
            });
            assert!(said[0].contains(step), "{said:?}");
        }
    }
}
