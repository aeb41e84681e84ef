//! A delete that loses data.
//!
//! A prune, a rename, a removed application and a forced sync all end in a DELETE, and most of them send nothing
//! before it. So this is the one place at which every loss can be stopped.

use std::borrow::Cow;

use crate::gitops::owner;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::text::{object_name, shell_word};
use crate::object::{Kind, Path};
use crate::policy::{Audience, DELETIONS_KEY, DeletionMode};
use crate::rules::{Check, Context, Run};

pub static DATA_DELETION: Rule = Rule {
    id: "data-deletion",
    class: Class::Loss,
    scope: Scope::Writes { phases: &[Phase::Validate], operations: &[Operation::Delete], kinds: Kinds::All },
    about: "A GitOps tool deletes an object whose data goes with it, such as a bound claim, a CRD or a database. The \
            guard warns, or with `deletions.mode: protect` refuses with a 403.",
};

pub const CHECK: Check = Check { rules: &[&DATA_DELETION], run: Run::Find(check) };

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let Some(loss) = context.loss() else { return Vec::new() };
    let [namespace, name] = context.live_metadata.pick(["namespace", "name"]).map(crate::object::Json::string);
    let object = object_name(context.write.kind.name, &namespace, &name);
    let of_owner = owner(context.live_metadata).map(|owner| format!(" of {owner}")).unwrap_or_default();
    let remedy = match loss.mode(&context.settings) {
        DeletionMode::Protect => way_to_allow(context, &namespace, &name),
        DeletionMode::Warn => "To refuse such deletes, set deletions.mode to protect".into(),
        DeletionMode::Allow => "A label, an annotation or deletions.mode says that it may go".into(),
    };
    let problem = format!("deleting {object}{of_owner} would destroy {loss}");
    vec![Finding::at(&DATA_DELETION, Path::default(), problem, remedy)]
}

/// The narrowest way that the configuration leaves open.
fn way_to_allow(context: &Context<'_>, namespace: &str, name: &str) -> Cow<'static, str> {
    let (settings, kind) = (&context.settings, context.write.kind);
    let command = |verb: &str, kind: Kind<'_>, namespace: &str, name: &str| {
        let place = if namespace.is_empty() { String::new() } else { format!(" -n {}", shell_word(namespace)) };
        let [kind, name] = [&kind.to_string().to_lowercase(), name].map(shell_word);
        format!("To allow it, run `kubectl {verb} {kind} {name}{place} {DELETIONS_KEY}=allow --overwrite`").into()
    };
    let mut claims = context.loss().into_iter().flat_map(super::Loss::claims);
    match claims.find(|claim| claim.own_mode(settings) == Some(DeletionMode::Protect)) {
        Some(claim) => command("annotate", Kind::CLAIM, claim.namespace, claim.name),
        None if settings.policy.heeds_annotations() => command("annotate", kind, namespace, name),
        None if settings.policy.heeds_labels() && !context.write.namespace.is_empty() => {
            command("label", Kind::NAMESPACE, "", context.write.namespace)
        }
        None if settings.policy.deletions.applies_to == Audience::Gitops => "An administrator can delete it".into(),
        None => "The guard's configuration lets nobody allow it".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::data::Storage;
    use crate::rules::trial::Trial;
    use crate::testing::parse;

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
        check(&trial.context(Phase::Validate)).iter().map(|it| format!("{}. {}", it.problem, it.remedy)).collect()
    }

    #[test]
    fn a_refusal_names_the_loss_the_owner_and_the_command() {
        let labels =
            json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "ops"});
        let trial = Trial { config: PROTECT, ..Trial::delete(Kind::CLAIM, &claim(&json!({"labels": labels}))) };
        let expected = "deleting PersistentVolumeClaim shop/db of Kustomization ops/apps would destroy the volume pv-1 \
                        (2Gi). To allow it, run `kubectl annotate persistentvolumeclaim db -n shop \
                        gitops-guard.io/deletions=allow --overwrite`";
        assert_eq!(said(&trial), [expected]);
    }

    #[test]
    fn the_next_step_is_one_that_the_overrides_leave_open() {
        for (config, step) in [
            ("{deletions: {mode: protect}, overrides: {objectMode: false}}", "kubectl label namespace shop gitops-"),
            ("{deletions: {mode: protect}, overrides: {objectMode: false, namespaceMode: false}}", "An administrator"),
        ] {
            let said = said(&Trial { config, ..Trial::delete(Kind::CLAIM, &claim(&json!({}))) });
            assert!(said[0].contains(step), "{said:?}");
        }
    }

    #[test]
    fn a_claim_that_protects_itself_is_the_one_to_annotate() {
        let mut storage = Storage::default();
        storage.add(Kind::CLAIM, parse(claim(&json!({"annotations": {DELETIONS_KEY: "protect"}}))));
        let mut trial = Trial::delete(Kind::NAMESPACE, &json!({"metadata": {"name": "shop"}}));
        trial.facts.storage = Some(Box::leak(Box::new(storage)));
        let said = said(&trial);
        assert!(
            said[0].contains("the claim shop/db (volume pv-1, 2Gi). To allow it, run `kubectl annotate persistentv")
        );
    }
}
