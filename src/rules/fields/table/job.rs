//! The table's rows for a Job.

use super::pod::fixed_pod_fields;
use super::section::{Section, kept_alone_if};
use super::workloads::selector;
use crate::model::constraint::{Constraint, PreparedExemption};
use crate::model::{Release, Write};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

const GENERATED_LABELS: [&str; 4] = [
    "spec.template.metadata.labels.controller-uid",
    "spec.template.metadata.labels.job-name",
    "spec.template.metadata.labels[\"batch.kubernetes.io/controller-uid\"]",
    "spec.template.metadata.labels[\"batch.kubernetes.io/job-name\"]",
];
/// The fields that a job queue may set while a suspended Job waits to start.
const PLACEMENT: [&str; 5] = [
    "spec.template.metadata",
    "spec.template.spec.nodeSelector",
    "spec.template.spec.tolerations",
    "spec.template.spec.affinity.nodeAffinity",
    "spec.template.spec.schedulingGates",
];
const RESOURCES: [&str; 2] = [
    "spec.template.spec.containers[*].resources",
    "spec.template.spec.initContainers[*].resources",
];
const NOT_AT_REST: &str =
    "on 1.35 and later, it has active pods, or has started and lacks the condition Suspended";

pub fn section() -> Section {
    let rows = vec![
        Constraint::fixed(&["spec.selector"])
            .assigned()
            .whole()
            .when("the selector is generated", has_generated_selector),
        selector().when("the selector is manual", |write| {
            has_manual_selector(write.live)
        }),
        Constraint::fixed(&GENERATED_LABELS)
            .set_once()
            .assigned()
            .when("the selector is generated", has_generated_selector),
        fixed_pod_fields(&["spec.template"])
            .except(&GENERATED_LABELS)
            .when("the Job is not suspended", |write| !is_suspended(write)),
        fixed_while_suspended(&["spec.template"])
            .except(&PLACEMENT)
            .except(&RESOURCES),
        fixed_while_suspended(&PLACEMENT)
            .except(&GENERATED_LABELS)
            .when("it has started", has_started)
            .when(NOT_AT_REST, no_gate_can_allow_a_change),
        fixed_while_suspended(&RESOURCES).when(NOT_AT_REST, no_gate_can_allow_a_change),
        Constraint::fixed(&["spec.completions"]).allowing_by(
            "an Indexed Job's completions, along with parallelism",
            scales_indexed_job,
        ),
        Constraint::fixed(&["spec.completionMode"])
            .gated_before(24)
            .never_kept(),
        Constraint::fixed(&["spec.podFailurePolicy"])
            .gated_before(31)
            .whole()
            .kept_with(live_replacement_policy),
        Constraint::fixed(&["spec.successPolicy"])
            .gated_before(33)
            .whole()
            .never_kept(),
        Constraint::fixed(&["spec.backoffLimitPerIndex"])
            .gated_before(33)
            .kept_with(nothing_unless_limit_is_needed),
        Constraint::fixed(&["spec.managedBy"]).gated_before(35),
        Constraint::fixed(&["spec.scheduling"])
            .since(37)
            .set_once()
            .except(&["spec.scheduling.schedulingPolicy.gang.minCount"])
            .never_kept(),
    ];
    let remedy = "Give the Job a new name in Git, or run `gitops-guard stuck` for the `mend` command that runs it \
                  again once it has finished";
    Section::new(Kind::JOB, remedy, rows)
}

fn fixed_while_suspended(paths: &[&str]) -> Constraint {
    fixed_pod_fields(paths).when("the Job is suspended", is_suspended)
}

fn is_suspended(write: &Write<'_>) -> bool {
    write.live.at("spec.suspend").is_true()
}

fn has_started(write: &Write<'_>) -> bool {
    write.live.at("status.startTime").is_present()
}

/// Whether no feature gate can make this Job's resources or placement mutable. Since Kubernetes 1.35, gates can do so
/// for a suspended Job that runs no pod.
fn no_gate_can_allow_a_change(write: &Write<'_>) -> bool {
    let predates_the_gates = write.release.is_some_and(|release| release < Release(35));
    predates_the_gates || !is_at_rest(write)
}

fn is_at_rest(write: &Write<'_>) -> bool {
    let active_pods = write.live.at("status.active").as_integer().unwrap_or(0);
    let mut conditions = write.live.at("status.conditions").items();
    let has_stopped = conditions.any(|condition| {
        condition.get("type").is("Suspended") && condition.get("status").is("True")
    });
    active_pods == 0 && (!has_started(write) || has_stopped)
}

fn has_manual_selector(job: Json<'_>) -> bool {
    job.at("spec.manualSelector").is_true()
}

/// Whether the Job's selector is generated, and stays so. A suspended Job may switch to a manual selector and drop some
/// generated labels in the same write.
fn has_generated_selector(write: &Write<'_>) -> bool {
    let turns_manual = has_manual_selector(write.sent) && is_suspended(write);
    !has_manual_selector(write.live) && !turns_manual
}

fn scales_indexed_job<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let is_indexed = write.sent.at("spec.completionMode").is("Indexed");
    let parallelism = write.sent.at("spec.parallelism");
    Box::new(move |completions| {
        is_indexed && completions.sent.is_present() && completions.sent.text() == parallelism.text()
    })
}

/// Restores `podReplacementPolicy` together with `podFailurePolicy`. Without a failure policy, the API server defaults
/// the replacement policy to a value that is invalid once the failure policy is back.
#[expect(clippy::unnecessary_wraps, reason = "the table needs this signature")]
fn live_replacement_policy<'a>(write: &Write<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let policy = write.pair("spec.podReplacementPolicy");
    let mut edits = Vec::new();
    if policy.live.is("Failed") && policy.live.text() != policy.sent.text() {
        edits.push(Edit::Set(policy.path, policy.live));
    }
    Some(edits)
}

/// Allows restoring `backoffLimitPerIndex` with no further edit, unless that would remove it from a Job with
/// `maxFailedIndexes`, which is invalid without it.
fn nothing_unless_limit_is_needed<'a>(
    write: &Write<'a>,
    limit: &Pair<'a>,
) -> Option<Vec<Edit<'a>>> {
    let needs_a_limit = write.sent.at("spec.maxFailedIndexes").is_present();
    kept_alone_if(limit.live.is_present() || !needs_a_limit)
}
