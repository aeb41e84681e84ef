//! Fields that the API server does not let change.
//!
//! Its own error often names no field. And many such failures are no change at all, only a manifest that lacks what
//! the cluster filled in.

use foldhash::HashSet;

use super::next_step::next_step;
use super::table;
use crate::model::constraint::{Changed, Constraint, MAX_DIFFERENCES, Omitted, Violation};
use crate::model::{
    Class, Doubt, Finding, Kinds, Operation, Phase, Release, Rule, Scope, last_applied,
};
use crate::object::patch::Edit;
use crate::object::{Pair, Path, Side};
use crate::rules::merge::recorded::counterpart;
use crate::rules::merge::standing::{Manifest, Standings};
use crate::rules::{Check, Context, Run, data};

pub static OMITTED_FIELD: Rule = Rule {
    id: "omitted-field",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update lacks an immutable field that the cluster filled in, such as a claim's `volumeName`. The guard \
            puts the live value back.",
};

pub static IMMUTABLE_FIELD: Rule = Rule {
    id: "immutable-field",
    class: Class::RealChange,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update changes a field that the API server does not let change. The guard denies it and names the \
            field, with a 403 if a recreate would lose data. In `strip` mode it keeps the live value.",
};

pub const CHECK: Check = Check {
    rules: &[&OMITTED_FIELD, &IMMUTABLE_FIELD],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let is_newer = (write.release > Some(Release::NEWEST_KNOWN)).then_some(Doubt::NewerRelease);
    let is_stale = context
        .facts
        .learned_is_stale
        .then_some(Doubt::StaleDefinition);
    let built_in = table::sections_for(write.kind)
        .map(|section| (&section.rows[..], section.remedy, is_newer));
    let learned = (
        context.facts.learned,
        "The CRD forbids this. Revert it in Git, or recreate the object",
        is_stale,
    );

    let (mut findings, mut seen) = (Vec::new(), HashSet::default());
    for (rows, remedy, outdated) in built_in.chain([learned]) {
        for row in rows {
            let outdated = match row
                .gate
                .map(|gate| gate.is_on(write.release, context.facts.feature_gates))
            {
                Some(Some(true)) => continue,
                Some(None) => Some(Doubt::UnknownGate),
                Some(Some(false)) | None => outdated,
            };
            let violations = row.violations(&context.write, &context.objects);
            let complete = violations.len() <= MAX_DIFFERENCES;
            for violation in violations
                .into_iter()
                .filter(|violation| seen.insert(violation.pair.path.clone()))
            {
                // Mending only some of the differences would be no repair.
                let repair = if complete {
                    row.restoration(write, &violation.pair)
                } else {
                    Vec::new()
                };
                let finding =
                    if !repair.is_empty() && is_filled_by_cluster(context, row, &violation) {
                        omission(context, row, violation.pair, repair)
                    } else {
                        let remedy = next_step(context, &violation.pair).unwrap_or(remedy.into());
                        Finding::new(
                            &IMMUTABLE_FIELD,
                            violation.pair,
                            "cannot be changed",
                            remedy,
                        )
                        .repaired_by(repair)
                    };
                findings.push(Finding {
                    doubt: doubt(context, &finding, outdated),
                    ..finding
                });
            }
        }
    }
    findings
}

/// A refusal that protects data stands, unless the rule itself may be gone.
fn doubt(context: &Context<'_>, finding: &Finding<'_>, outdated: Option<Doubt>) -> Option<Doubt> {
    let doubt = match outdated {
        Some(Doubt::StaleDefinition | Doubt::UnknownGate) => return outdated,
        Some(_) if *finding.rule == IMMUTABLE_FIELD => outdated,
        _ => context
            .facts
            .mutator_may_follow
            .then_some(Doubt::LaterMutator),
    };
    doubt.filter(|_| !data::holds_data(context))
}

fn is_filled_by_cluster(
    context: &Context<'_>,
    row: &Constraint,
    violation: &Violation<'_>,
) -> bool {
    let Violation {
        pair,
        is_whole_field,
    } = violation;
    let is_omission = pair.sent.is_blank() && pair.live.is_present();
    let is_assigned = *is_whole_field && row.omitted == Omitted::Assigned;
    is_omission
        && (*is_whole_field || row.changed != Changed::RefusedAsWhole)
        && data::may_show(context.write.kind, &pair.path)
        && (is_assigned || (context.cluster_set(&pair.path) && !has_left_git(context, &pair.path)))
}

/// A client-side apply that adopts an object comes to own none of the values that it repeats. Only its record shows
/// that Git had them.
fn has_left_git(context: &Context<'_>, path: &Path) -> bool {
    let live = context.write.live;
    last_applied::with_manifest(context.live_metadata, |earlier| {
        if counterpart(earlier, live, Side::Live, path).is_blank() {
            return false;
        }
        let standings = Standings::new(context, Manifest::Whole(earlier));
        !context
            .live_entries()
            .iter()
            .any(|entry| entry.owns(live, Side::Live, path) && standings.is_controller(entry))
    })
}

fn omission<'a>(
    context: &Context<'a>,
    row: &Constraint,
    pair: Pair<'a>,
    mut repair: Vec<Edit<'a>>,
) -> Finding<'a> {
    if pair.sent.is_absent() {
        let remedy = "Put the live value in Git, or else run `gitops-guard scan --fix` and stop replacing the object";
        return Finding::new(
            &OMITTED_FIELD,
            pair,
            "was left out, but the cluster set it",
            remedy,
        )
        .repaired_by(repair);
    }
    if row.omitted != Omitted::Assigned {
        // Sending an empty value has made the sender its owner. Left so, the next sync would look like a real change.
        repair.extend(context.releases(&pair.path, |entry| context.is_author(entry)));
    }
    let remedy = "Remove the empty value from the manifest in Git";
    Finding::new(
        &OMITTED_FIELD,
        pair,
        "was sent empty, but the cluster set it",
        remedy,
    )
    .repaired_by(repair)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;
    use crate::rules::trial::Trial;

    #[test]
    fn a_larger_claim_template_gets_the_command() {
        let set = |sizes: [&str; 2]| {
            let template = |(name, size)| json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": size}}}});
            let templates = Value::from_iter(["data", "wal"].into_iter().zip(sizes).map(template));
            json!({"metadata": {"namespace": "shop", "name": "db"}, "spec": {"volumeClaimTemplates": templates}})
        };
        let advice = |sizes| {
            Trial::new(Kind::STATEFUL_SET, &set(["1Gi", "1Gi"]), &set(sizes))
                .find(&CHECK)
                .remove(0)
                .remedy
        };
        assert!(advice(["1Gi", "2Gi"]).contains("`gitops-guard resize db -n shop --to wal=2Gi`"));
        assert!(advice(["3Gi", "2Gi"]).contains("--to data=3Gi --to wal=2Gi`"));
        assert!(!advice(["500Mi", "1Gi"]).contains("resize"));
    }

    #[test]
    fn a_job_gets_the_advice_of_its_tool() {
        let label = |prefix: &str| json!({"labels": {format!("{prefix}/name"): "apps"}});
        for (field_manager, metadata, expected) in [
            (
                "argocd-controller",
                json!({"annotations": {"argocd.argoproj.io/hook": "PreSync"}}),
                "BeforeHookCreation",
            ),
            ("argocd-controller", json!({}), "a new name"),
            (
                "kustomize-controller",
                label("kustomize.toolkit.fluxcd.io"),
                "kustomize.toolkit.fluxcd.io/force",
            ),
            (
                "flux-operator",
                label("resourceset.fluxcd.controlplane.io"),
                "fluxcd.controlplane.io/force",
            ),
            (
                "helm-controller",
                label("helm.toolkit.fluxcd.io"),
                "a new name",
            ),
        ] {
            let live = json!({"metadata": metadata, "spec": {"completions": 1}});
            let trial = Trial {
                field_manager,
                ..Trial::new(Kind::JOB, &live, &json!({"spec": {"completions": 2}}))
            };
            assert!(
                trial.find(&CHECK)[0].remedy.contains(expected),
                "{field_manager} {metadata}"
            );
        }
    }

    #[test]
    fn a_later_mutator_casts_doubt_except_on_data_and_a_stale_definition_on_all() {
        let change = |kind, spec: &str| {
            Trial::new(
                kind,
                &json!({"spec": {spec: "a"}}),
                &json!({"spec": {spec: "b"}}),
            )
        };
        let doubt = |mut trial: Trial| {
            trial.facts.mutator_may_follow = true;
            trial.find(&CHECK)[0].doubt
        };
        assert_eq!(
            doubt(change(Kind::STATEFUL_SET, "serviceName")),
            Some(Doubt::LaterMutator)
        );
        assert_eq!(doubt(change(Kind::CLAIM, "storageClassName")), None);
        let mut database = change(Kind::new("postgresql.cnpg.io", "Cluster"), "zone");
        database.facts.learned = vec![Constraint::fixed(&["spec.zone"])].leak();
        assert_eq!(doubt(database.clone()), None);
        database.facts.learned_is_stale = true;
        assert_eq!(doubt(database), Some(Doubt::StaleDefinition));
    }
}
