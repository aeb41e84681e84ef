use std::collections::HashMap;

use super::gates;
use super::pod::same_containers;
use super::section::Section;
use crate::model::constraint::{Constraint, MAX_DIFFERENCES};
use crate::model::{Release, Write};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair, Path};

const GENERATED_LABELS: [&str; 4] = [
    "spec.template.metadata.labels.controller-uid",
    "spec.template.metadata.labels.job-name",
    "spec.template.metadata.labels[\"batch.kubernetes.io/controller-uid\"]",
    "spec.template.metadata.labels[\"batch.kubernetes.io/job-name\"]",
];
/// What a queue may set while a Job waits to start.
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

pub fn sections() -> Vec<Section> {
    let remedy = "Revert this in Git, or recreate the object, which restarts all its pods at once";
    let by_selector = |kind| Section::new(Kind::new("apps", kind), remedy, [selector()]);
    vec![
        by_selector("Deployment"),
        by_selector("ReplicaSet"),
        by_selector("DaemonSet"),
        stateful_set(),
        Section::fixed("apps", "ControllerRevision", &["data"]),
        job(),
    ]
}

fn selector() -> Constraint {
    Constraint::fixed(&["spec.selector"])
        .whole()
        .kept_with(selected_labels)
}

/// The live selector must go on matching the pod template.
fn selected_labels<'a>(write: &Write<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let labels = write.pair("spec.template.metadata.labels");
    let (live, sent): (HashMap<_, _>, HashMap<_, _>) = (
        labels.live.members().collect(),
        labels.sent.members().collect(),
    );
    let [exact, expressions] = write
        .live
        .at("spec.selector")
        .pick(["matchLabels", "matchExpressions"]);
    let keys = exact
        .members()
        .map(|(key, _)| key)
        .chain(expressions.items().map(|term| term.get("key").string()));
    let restore = |key: std::borrow::Cow<'a, str>| {
        let [live, sent] =
            [&live, &sent].map(|labels| labels.get(&key).copied().unwrap_or_default());
        (live.text() != sent.text()).then(|| {
            Edit::restoring(Pair {
                path: labels.path.clone().key(&key),
                live,
                sent,
            })
        })
    };
    Some(
        keys.filter_map(restore)
            .take(MAX_DIFFERENCES + 1)
            .collect::<Vec<_>>(),
    )
    .filter(|edits| edits.len() <= MAX_DIFFERENCES)
}

fn stateful_set() -> Section {
    let rows = [
        selector(),
        Constraint::fixed(&["spec.serviceName", "spec.podManagementPolicy"]),
        Constraint::fixed(&["spec.volumeClaimTemplates"])
            .whole()
            .kept_with(|write, _| {
                // The pod template mounts these by name.
                let names = |set| {
                    Json::at(set, "spec.volumeClaimTemplates")
                        .items()
                        .map(|claim| claim.at("metadata.name").text())
                };
                names(write.live).eq(names(write.sent)).then(Vec::new)
            }),
        Constraint::fixed(&["spec.revisionHistoryLimit"]).until(32),
    ];
    let remedy = "Revert this in Git, or run `kubectl delete statefulset --cascade=orphan`, which keeps its pods and \
                  claims, and sync again";
    Section::new(Kind::STATEFUL_SET, remedy, rows)
}

fn job() -> Section {
    let template = |paths| {
        Constraint::fixed(paths)
            .allowing_by(gates::EXEMPTION, gates::may_be_dropped)
            .kept_with(same_containers)
    };
    let suspended = |paths| template(paths).when("the Job is suspended", is_suspended);
    let rows = [
        Constraint::fixed(&["spec.selector"])
            .assigned()
            .whole()
            .when("the selector is generated", has_generated_selector),
        selector().when("the selector is manual", |write| {
            write.live.at("spec.manualSelector").is_true()
        }),
        Constraint::fixed(&GENERATED_LABELS)
            .set_once()
            .assigned()
            .when("the selector is generated", has_generated_selector),
        template(&["spec.template"])
            .except(&GENERATED_LABELS)
            .when("the Job is not suspended", |write| !is_suspended(write)),
        suspended(&["spec.template"])
            .except(&PLACEMENT)
            .except(&RESOURCES),
        suspended(&PLACEMENT)
            .except(&GENERATED_LABELS)
            .when("it has started", has_started)
            .when(STOPPING, stays_fixed),
        suspended(&RESOURCES).when(STOPPING, stays_fixed),
        Constraint::fixed(&["spec.completions"]).allowing_by(
            "an Indexed Job's completions, along with parallelism",
            |write| {
                let [mode, parallelism] = write
                    .sent
                    .get("spec")
                    .pick(["completionMode", "parallelism"]);
                let is_indexed = mode.is("Indexed");
                Box::new(move |pair| {
                    is_indexed && pair.sent.is_present() && pair.sent.text() == parallelism.text()
                })
            },
        ),
        Constraint::fixed(&["spec.completionMode"])
            .gated_before(24)
            .never_kept(),
        Constraint::fixed(&["spec.podFailurePolicy"])
            .gated_before(31)
            .whole()
            .kept_with(replacement_policy),
        Constraint::fixed(&["spec.successPolicy"])
            .gated_before(33)
            .whole()
            .never_kept(),
        Constraint::fixed(&["spec.backoffLimitPerIndex"])
            .gated_before(33)
            .kept_with(|write, pair| {
                (pair.live.is_present() || write.sent.at("spec.maxFailedIndexes").is_absent())
                    .then(Vec::new)
            }),
        Constraint::fixed(&["spec.managedBy"]).gated_before(35),
        Constraint::fixed(&["spec.scheduling"])
            .since(37)
            .set_once()
            .except(&["spec.scheduling.schedulingPolicy.gang.minCount"])
            .never_kept(),
    ];
    let remedy = "Give the Job a new name in Git, or delete it so that the next sync runs it again";
    Section::new(Kind::JOB, remedy, rows)
}

fn is_suspended(write: &Write<'_>) -> bool {
    write.live.at("spec.suspend").is_true()
}

fn has_started(write: &Write<'_>) -> bool {
    write.live.at("status.startTime").is_present()
}

const STOPPING: &str = "on 1.35 and later, it has not come to rest";

/// From 1.35, feature gates can free the resources and the placement of a suspended Job that runs no pod.
fn stays_fixed(write: &Write<'_>) -> bool {
    let [active, conditions] = write.live.get("status").pick(["active", "conditions"]);
    let has_stopped = || {
        conditions
            .items()
            .any(|it| it.get("type").is("Suspended") && it.get("status").is("True"))
    };
    let is_at_rest =
        active.as_integer().unwrap_or(0) == 0 && (!has_started(write) || has_stopped());
    !is_at_rest || write.release.is_some_and(|release| release < Release(35))
}

/// A Job that has not started may turn manual and drop some generated labels in the same write.
fn has_generated_selector(write: &Write<'_>) -> bool {
    let is_manual = |job: Json<'_>| job.at("spec.manualSelector").is_true();
    let turns_manual = is_manual(write.sent) && is_suspended(write);
    !is_manual(write.live) && !turns_manual
}

/// Without a failure policy, the replacement policy was defaulted to a value that cannot go with one.
#[expect(clippy::unnecessary_wraps, reason = "the table needs this signature")]
fn replacement_policy<'a>(write: &Write<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    const POLICY: &str = "spec.podReplacementPolicy";
    let live = write.live.at(POLICY);
    Some(Vec::from_iter(
        (live.is("Failed") && write.differs(POLICY)).then(|| Edit::Set(Path::of(POLICY), live)),
    ))
}
