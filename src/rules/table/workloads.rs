use std::collections::HashMap;

use super::pod::same_containers;
use super::{Section, gates};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair, Path};
use crate::rules::Change;
use crate::rules::row::{MAX_DIFFERENCES, Row};

const GENERATED_LABELS: [&str; 4] = [
    "spec.template.metadata.labels.controller-uid",
    "spec.template.metadata.labels.job-name",
    "spec.template.metadata.labels[\"batch.kubernetes.io/controller-uid\"]",
    "spec.template.metadata.labels[\"batch.kubernetes.io/job-name\"]",
];
/// What a queue may set while a Job waits to start.
const PLACEMENT: [&str; 6] = [
    "spec.template.metadata.labels",
    "spec.template.metadata.annotations",
    "spec.template.spec.nodeSelector",
    "spec.template.spec.tolerations",
    "spec.template.spec.affinity.nodeAffinity",
    "spec.template.spec.schedulingGates",
];
const RESOURCES: [&str; 2] =
    ["spec.template.spec.containers[*].resources", "spec.template.spec.initContainers[*].resources"];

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

fn selector() -> Row {
    Row::fixed(&["spec.selector"]).whole().kept_with(selected_labels)
}

/// The live selector must go on matching the pod template.
fn selected_labels<'a>(change: &Change<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let labels = change.pair("spec.template.metadata.labels");
    let (live, sent): (HashMap<_, _>, HashMap<_, _>) =
        (labels.live.members().collect(), labels.sent.members().collect());
    let [exact, expressions] = change.live.at("spec.selector").pick(["matchLabels", "matchExpressions"]);
    let keys = exact.members().map(|(key, _)| key).chain(expressions.items().map(|term| term.get("key").string()));
    let restore = |key: std::borrow::Cow<'a, str>| {
        let [live, sent] = [&live, &sent].map(|labels| labels.get(&key).copied().unwrap_or_default());
        (live.text() != sent.text()).then(|| Edit::restoring(&Pair { path: labels.path.clone().key(&key), live, sent }))
    };
    Some(keys.filter_map(restore).take(MAX_DIFFERENCES + 1).collect::<Vec<_>>())
        .filter(|edits| edits.len() <= MAX_DIFFERENCES)
}

fn stateful_set() -> Section {
    let rows = [
        selector(),
        Row::fixed(&["spec.serviceName", "spec.podManagementPolicy"]),
        Row::fixed(&["spec.volumeClaimTemplates"]).whole().kept_with(|change, _| {
            // The pod template mounts these by name.
            let names =
                |set| Json::at(set, "spec.volumeClaimTemplates").items().map(|claim| claim.at("metadata.name").text());
            names(change.live).eq(names(change.sent)).then(Vec::new)
        }),
        Row::fixed(&["spec.revisionHistoryLimit"]).until(32),
    ];
    let remedy = "Revert this in Git, or run `kubectl delete statefulset --cascade=orphan`, which keeps its pods and \
                  claims, and sync again";
    Section::new(Kind::STATEFUL_SET, remedy, rows)
}

fn job() -> Section {
    let template =
        |paths| Row::fixed(paths).allowing(gates::ALLOWANCE, gates::may_be_dropped).kept_with(same_containers);
    let suspended = |paths| template(paths).when("the Job is suspended", is_suspended);
    let rows = [
        Row::fixed(&["spec.selector"]).assigned().whole().when("the selector is generated", has_generated_selector),
        selector().when("the selector is manual", |change| change.live.at("spec.manualSelector").is_true()),
        Row::fixed(&GENERATED_LABELS).set_once().assigned().when("the selector is generated", has_generated_selector),
        template(&["spec.template"])
            .except(&GENERATED_LABELS)
            .when("the Job is not suspended", |change| !is_suspended(change)),
        suspended(&["spec.template"]).except(&PLACEMENT).except(&RESOURCES),
        suspended(&PLACEMENT).except(&GENERATED_LABELS).until(34).when("it has started", has_started),
        suspended(&RESOURCES).until(34),
        Row::fixed(&["spec.completions"]).allowing(
            "an Indexed Job's completions, along with parallelism",
            |change, pair| {
                let [mode, parallelism] = change.sent.get("spec").pick(["completionMode", "parallelism"]);
                mode.is("Indexed") && pair.sent.is_present() && pair.sent.text() == parallelism.text()
            },
        ),
        Row::fixed(&["spec.completionMode"]).gated_before(24).never_kept(),
        Row::fixed(&["spec.podFailurePolicy"]).gated_before(31).whole().kept_with(replacement_policy),
        Row::fixed(&["spec.successPolicy"]).gated_before(33).whole().never_kept(),
        Row::fixed(&["spec.backoffLimitPerIndex"]).gated_before(33).kept_with(|change, pair| {
            (pair.live.is_present() || change.sent.at("spec.maxFailedIndexes").is_absent()).then(Vec::new)
        }),
        Row::fixed(&["spec.managedBy"]).gated_before(35),
    ];
    let remedy = "Give the Job a new name in Git, or delete it so that the next sync runs it again";
    Section::new(Kind::JOB, remedy, rows)
}

fn is_suspended(change: &Change<'_>) -> bool {
    change.live.at("spec.suspend").is_true()
}

fn has_started(change: &Change<'_>) -> bool {
    change.live.at("status.startTime").is_present()
}

/// A Job that has not started may turn manual and drop some generated labels in the same write.
fn has_generated_selector(change: &Change<'_>) -> bool {
    let is_manual = |job: Json<'_>| job.at("spec.manualSelector").is_true();
    let turns_manual = is_manual(change.sent) && is_suspended(change);
    !is_manual(change.live) && !turns_manual
}

/// Without a failure policy, the replacement policy was defaulted to a value that cannot go with one.
#[expect(clippy::unnecessary_wraps, reason = "the table needs this signature")]
fn replacement_policy<'a>(change: &Change<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    const POLICY: &str = "spec.podReplacementPolicy";
    let live = change.live.at(POLICY);
    Some(Vec::from_iter((live.is("Failed") && change.differs(POLICY)).then(|| Edit::Set(Path::of(POLICY), live))))
}
