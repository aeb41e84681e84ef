//! The webhook's rules for fields that the API server does not let change. They apply the built-in table and a CRD's
//! transition rules, and `check` predicts their findings.
//!
//! The API server's error often names no field. And in many such failures nobody meant to change anything: the manifest
//! only lacks a value that the cluster filled in.

use std::collections::HashSet;

use super::next_step::next_step;
use super::table;
use crate::model::constraint::{Changed, Constraint, MAX_DIFFERENCES, Omitted, Violation};
use crate::model::{
    Class, Doubt, Finding, Kinds, Operation, Phase, Release, Rule, Scope, last_applied,
};
use crate::object::patch::Edit;
use crate::object::{Pair, Path, Side};
use crate::rules::merge::field_managers::{FieldManagers, Manifest};
use crate::rules::merge::recorded::value_in_manifest;
use crate::rules::{Check, Context, Run, data};

pub static OMITTED_FIELD: Rule = Rule {
    id: "omitted-field",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update leaves out an immutable field that the cluster has filled in, such as a PVC's `volumeName`. The \
            guard puts the live value back.",
};

pub static IMMUTABLE_FIELD: Rule = Rule {
    id: "immutable-field",
    class: Class::RealChange,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update changes a field that the API server does not allow to change. The guard refuses it, and names \
            the field and both values. It answers 422, as the API server would, or 403 if the object holds data, so \
            that a forced sync does not delete the object. In `strip` mode it keeps the live value instead.",
};

pub const CHECK: Check = Check {
    rules: &[&OMITTED_FIELD, &IMMUTABLE_FIELD],
    run: Run::Find(check),
};

const CRD_REMEDY: &str = "The CRD forbids this. Revert it in Git, or recreate the object";

/// A constraint that applies to this write, as far as the guard knows.
struct Row<'a> {
    constraint: &'a Constraint,
    /// The advice for a real change of the field, unless `next_step` has more specific advice.
    remedy: &'static str,
    /// Why the API server may no longer enforce the constraint.
    doubt: Option<Doubt>,
}

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let mut findings = Vec::new();
    let mut reported_paths = HashSet::new();
    for row in rows_for(context) {
        let violations = row.constraint.violations(write, &context.objects);
        // Above MAX_DIFFERENCES some violations are not reported, and repairing only the others would not help.
        let may_repair = violations.len() <= MAX_DIFFERENCES;
        for violation in violations {
            if !reported_paths.insert(violation.pair.path.clone()) {
                continue;
            }
            let repair = if may_repair {
                row.constraint.edits_to_restore(write, &violation.pair)
            } else {
                Vec::new()
            };
            let is_omitted_field =
                !repair.is_empty() && lacks_what_cluster_set(context, row.constraint, &violation);
            let mut finding = if is_omitted_field {
                omitted_field(context, row.constraint, violation.pair, repair)
            } else {
                changed_field(context, &row, violation.pair).repaired_by(repair)
            };
            finding.doubt = doubt_about(context, &finding, row.doubt);
            findings.push(finding);
        }
    }
    findings
}

/// The rows of the built-in table for the write's kind, and then its CRD's transition rules.
fn rows_for<'a>(context: &Context<'a>) -> Vec<Row<'a>> {
    let release = context.write.release;
    let mut rows = Vec::new();
    for section in table::sections_for(context.write.kind) {
        for constraint in &section.rows {
            let mut doubt = None;
            if release > Some(Release::NEWEST_KNOWN) {
                doubt = Some(Doubt::NewerRelease);
            }
            if let Some(lifting_gate) = constraint.gate {
                match lifting_gate.is_on(release, context.facts.feature_gates) {
                    Some(true) => continue,
                    Some(false) => {}
                    None => doubt = Some(Doubt::UnknownGate),
                }
            }
            rows.push(Row {
                constraint,
                remedy: section.remedy,
                doubt,
            });
        }
    }
    let doubt = if context.facts.transition_rules_are_stale {
        Some(Doubt::StaleDefinition)
    } else {
        None
    };
    for constraint in context.facts.transition_rules {
        rows.push(Row {
            constraint,
            remedy: CRD_REMEDY,
            doubt,
        });
    }
    rows
}

/// Why the API server might accept the write after all.
fn doubt_about(
    context: &Context<'_>,
    finding: &Finding<'_>,
    rows_doubt: Option<Doubt>,
) -> Option<Doubt> {
    // If the constraint itself may no longer exist, the doubt always counts. Any other doubt is ignored for an object
    // with data, because the API server's 422 would let a forced sync delete that object.
    if matches!(
        rows_doubt,
        Some(Doubt::StaleDefinition | Doubt::UnknownGate)
    ) {
        return rows_doubt;
    }
    if data::holds_data(context) {
        return None;
    }
    if rows_doubt.is_some() && *finding.rule == IMMUTABLE_FIELD {
        return rows_doubt;
    }
    if context.facts.mutator_may_follow {
        return Some(Doubt::LaterMutator);
    }
    None
}

/// Whether the write only lacks a value that the cluster filled in, and so changes nothing in Git.
fn lacks_what_cluster_set(
    context: &Context<'_>,
    constraint: &Constraint,
    violation: &Violation<'_>,
) -> bool {
    let field = &violation.pair;
    if !field.sent.is_blank() || field.live.is_absent() {
        return false;
    }
    // Leaving out a part of a selector, say, changes what the selector means.
    if !violation.is_whole_field && constraint.changed == Changed::RefusedAsWhole {
        return false;
    }
    // A Secret's value is never restored, because the patch would carry it into the audit log.
    if !data::may_show(context.write.kind, &field.path) {
        return false;
    }
    if violation.is_whole_field && constraint.omitted == Omitted::Assigned {
        return true;
    }
    context.is_set_by_cluster(&field.path) && !has_left_git(context, &field.path)
}

/// Whether the previous manifest set this field and no controller owns it, so that Git has removed it on purpose.
/// managedFields cannot show that: a client-side apply that adopts an object does not become the owner of the values
/// that it repeats. Only the last-applied annotation shows that Git had them.
fn has_left_git(context: &Context<'_>, path: &Path) -> bool {
    let live = context.write.live;
    last_applied::with_manifest(context.live_metadata, |previous_manifest| {
        if value_in_manifest(previous_manifest, live, Side::Live, path).is_blank() {
            return false;
        }
        let managers = FieldManagers::new(context, Manifest::Whole(previous_manifest));
        let is_a_controllers = context
            .live_entries()
            .iter()
            .any(|entry| entry.owns(live, Side::Live, path) && managers.is_controller(entry));
        !is_a_controllers
    })
}

fn changed_field<'a>(context: &Context<'a>, row: &Row<'_>, change: Pair<'a>) -> Finding<'a> {
    let remedy = next_step(context, &change, row.remedy);
    Finding::new(&IMMUTABLE_FIELD, change, "cannot be changed", remedy)
}

fn omitted_field<'a>(
    context: &Context<'a>,
    constraint: &Constraint,
    field: Pair<'a>,
    mut repair: Vec<Edit<'a>>,
) -> Finding<'a> {
    if field.sent.is_absent() {
        let problem = "was left out, but the cluster set it";
        let remedy = "Put the live value in Git. Or run `gitops-guard scan --fix`, and apply the object rather than \
                      replace it";
        return Finding::new(&OMITTED_FIELD, field, problem, remedy).repaired_by(repair);
    }
    // Sending an empty value has made the sender the field's owner, so the next sync would look like a real change.
    // Remove that ownership, except for an assigned field, which counts as set by the cluster whoever owns it.
    if constraint.omitted != Omitted::Assigned {
        repair.extend(context.edits_to_disown(&field.path, |entry| context.is_author(entry)));
    }
    let problem = "was sent empty, but the cluster set it";
    let remedy = "Remove the empty value from the manifest in Git";
    Finding::new(&OMITTED_FIELD, field, problem, remedy).repaired_by(repair)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;
    use crate::rules::test_write::TestWrite;

    fn claim_template(name: &str, size: &str) -> Value {
        json!({"metadata": {"name": name}, "spec": {"resources": {"requests": {"storage": size}}}})
    }

    fn stateful_set(data_size: &str, wal_size: &str) -> Value {
        let templates = [
            claim_template("data", data_size),
            claim_template("wal", wal_size),
        ];
        json!({
            "metadata": {"namespace": "shop", "name": "db"},
            "spec": {"volumeClaimTemplates": templates},
        })
    }

    #[test]
    fn a_larger_claim_template_gets_the_command() {
        let live = stateful_set("1Gi", "1Gi");
        let advice = |data_size, wal_size| {
            let test_write = TestWrite::new(
                Kind::STATEFUL_SET,
                &live,
                &stateful_set(data_size, wal_size),
            );
            test_write.find(&CHECK).remove(0).remedy
        };
        assert!(advice("1Gi", "2Gi").contains("`gitops-guard resize db -n shop --to wal=2Gi`"));
        assert!(advice("3Gi", "2Gi").contains("--to data=3Gi --to wal=2Gi`"));
        assert!(!advice("500Mi", "1Gi").contains("resize"));
    }

    #[test]
    fn a_stateful_set_is_sent_to_mend_only_for_a_change_that_mend_makes() {
        let mut live = stateful_set("1Gi", "1Gi");
        live["metadata"]["labels"] =
            json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "ops"});
        let advice = |pointer: &str, value: Value| {
            let mut sent = live.clone();
            json_patch::merge(sent.pointer_mut(pointer).unwrap(), &value);
            let test_write = TestWrite::new(Kind::STATEFUL_SET, &live, &sent);
            test_write.find(&CHECK).remove(0).remedy
        };
        let command = "`gitops-guard mend helmrelease/db -n ops`, which";
        let template = "/spec/volumeClaimTemplates/0";
        assert!(advice("/spec", json!({"serviceName": "a"})).contains(command));
        assert!(advice(template, claim_template("data", "2Gi")).contains(command));
        assert!(advice(template, claim_template("rows", "1Gi")).contains("starts empty"));
        let other_class = json!({"spec": {"storageClassName": "a"}});
        assert!(advice(template, other_class).contains("copy the data"));
    }

    #[test]
    fn a_job_gets_the_advice_of_its_tool() {
        let labelled = |prefix: &str| json!({"labels": {format!("{prefix}/name"): "apps"}});
        let hook = json!({"annotations": {"argocd.argoproj.io/hook": "PreSync"}});
        for (field_manager, metadata, expected) in [
            ("argocd-controller", hook, "BeforeHookCreation"),
            ("argocd-controller", json!({}), "a new name"),
            (
                "kustomize-controller",
                labelled("kustomize.toolkit.fluxcd.io"),
                "kustomize.toolkit.fluxcd.io/force",
            ),
            (
                "flux-operator",
                labelled("resourceset.fluxcd.controlplane.io"),
                "fluxcd.controlplane.io/force",
            ),
            (
                "helm-controller",
                labelled("helm.toolkit.fluxcd.io"),
                "a new name",
            ),
        ] {
            let live = json!({"metadata": metadata, "spec": {"completions": 1}});
            let mut test_write =
                TestWrite::new(Kind::JOB, &live, &json!({"spec": {"completions": 2}}));
            test_write.field_manager = field_manager;
            let remedy = test_write.find(&CHECK).remove(0).remedy;
            assert!(remedy.contains(expected), "{field_manager} {metadata}");
        }
    }

    /// A change of one member of the spec, in a cluster where another mutator runs after the guard.
    fn change_before_a_mutator(kind: Kind<'static>, key: &str) -> TestWrite {
        let mut test_write = TestWrite::new(
            kind,
            &json!({"spec": {key: "a"}}),
            &json!({"spec": {key: "b"}}),
        );
        test_write.facts.mutator_may_follow = true;
        test_write
    }

    #[test]
    fn a_later_mutator_casts_doubt_except_on_data_and_a_stale_definition_on_all() {
        let doubt = |test_write: &TestWrite| test_write.find(&CHECK)[0].doubt;
        let workload = change_before_a_mutator(Kind::STATEFUL_SET, "serviceName");
        assert_eq!(doubt(&workload), Some(Doubt::LaterMutator));
        let claim = change_before_a_mutator(Kind::CLAIM, "storageClassName");
        assert_eq!(doubt(&claim), None);

        let mut database =
            change_before_a_mutator(Kind::new("postgresql.cnpg.io", "Cluster"), "zone");
        database.facts.transition_rules = vec![Constraint::fixed(&["spec.zone"])].leak();
        assert_eq!(doubt(&database), None);
        database.facts.transition_rules_are_stale = true;
        assert_eq!(doubt(&database), Some(Doubt::StaleDefinition));
    }
}
