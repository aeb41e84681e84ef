//! The table's rows for a Pod. The rows for a Job's template are built like them.

use std::collections::{HashMap, HashSet};

use super::gates;
use super::section::{Section, kept_alone_if, report_added_items};
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

const IMAGES: [&str; 2] = ["spec.containers[*].image", "spec.initContainers[*].image"];
const RESOURCES: [&str; 2] = [
    "spec.containers[*].resources",
    "spec.initContainers[*].resources",
];
const PLACEMENT: [&str; 2] = ["spec.nodeSelector", "spec.affinity.nodeAffinity"];
const FIELDS_WITH_OWN_ROWS: [&str; 6] = [
    "spec.nodeName",
    "spec.resources",
    "spec.activeDeadlineSeconds",
    "spec.terminationGracePeriodSeconds",
    "spec.tolerations",
    "spec.schedulingGates",
];

pub fn section() -> Section {
    let rows = vec![
        Constraint::fixed(&["spec.nodeName"]).assigned(),
        fixed_pod_fields(&["spec"])
            .except(&IMAGES)
            .except(&FIELDS_WITH_OWN_ROWS)
            .except(&PLACEMENT)
            .except(&RESOURCES),
        fixed_pod_fields(&RESOURCES).when(
            "in-place resizing is off, or has its own subresource",
            cannot_resize_by_update,
        ),
        fixed_pod_fields(&["spec.resources"]).may_be_omitted(),
        // From 1.37, the API server puts omitted resources back by itself.
        Constraint::fixed(&["spec.resources"])
            .until(36)
            .set_once()
            .may_change(),
        fixed_pod_fields(&PLACEMENT).when("the Pod has no scheduling gate", has_no_scheduling_gate),
        Constraint::fixed(&["spec.nodeSelector"])
            .allowing("new keys while the Pod has a scheduling gate", is_added),
        Constraint::fixed(&["spec.activeDeadlineSeconds"])
            .set_once()
            .allowing("lowering it", is_lowered),
        Constraint::fixed(&["spec.terminationGracePeriodSeconds"])
            .allowing("correcting a negative value", was_negative),
        Constraint::fixed(&["spec.tolerations"])
            .set_once()
            .only("removing a toleration", dropped_tolerations),
        Constraint::fixed(&["spec.schedulingGates"])
            .gated_before(30)
            .may_be_omitted()
            .only("adding a scheduling gate", added_scheduling_gates),
        Constraint::fixed(&["metadata.annotations"]).only(
            "the AppArmor and mirror annotations",
            changed_fixed_annotations,
        ),
    ];
    let remedy = "Revert this in Git, or delete the Pod so that the next sync recreates it";
    Section::new(Kind::POD, remedy, rows)
}

/// A row for parts of a Pod or of a pod template, which may contain feature-gated fields and containers.
pub fn fixed_pod_fields(paths: &[&str]) -> Constraint {
    Constraint::fixed(paths)
        .allowing_by(gates::EXEMPTION, gates::may_be_dropped)
        .kept_with(nothing_unless_container_name)
}

/// Allows restoring a field with no further edit, unless it is a container's name. Containers that were renamed or
/// reordered cannot be restored field by field.
fn nothing_unless_container_name<'a>(_: &Write<'a>, change: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let mut keys_upwards = change.path.keys().rev();
    let is_container_name = keys_upwards.next() == Some("name")
        && matches!(keys_upwards.next(), Some("containers" | "initContainers"));
    kept_alone_if(!is_container_name)
}

/// Whether a plain update cannot resize this Pod. Before Kubernetes 1.32 a feature gate allowed that, and the
/// containers have a `resizePolicy` if that gate is on.
fn cannot_resize_by_update(write: &Write<'_>) -> bool {
    write.is_at_least(32) || !write.live.get("spec").text().contains("\"resizePolicy\"")
}

fn has_no_scheduling_gate(write: &Write<'_>) -> bool {
    write.live.at("spec.schedulingGates").is_blank()
}

fn is_added(_: &Write<'_>, change: &Pair<'_>) -> bool {
    change.live.is_absent()
}

fn is_lowered(_: &Write<'_>, change: &Pair<'_>) -> bool {
    match (change.live.as_integer(), change.sent.as_integer()) {
        (Some(live), Some(sent)) => sent < live,
        _ => false,
    }
}

fn was_negative(_: &Write<'_>, change: &Pair<'_>) -> bool {
    change.live.as_integer().is_some_and(i64::is_negative)
}

/// All of a toleration but its `tolerationSeconds`, which may change.
#[derive(PartialEq, Eq, Hash)]
struct Toleration<'a> {
    key: &'a str,
    operator: &'a str,
    value: &'a str,
    effect: &'a str,
}

impl<'a> Toleration<'a> {
    fn of(item: Json<'a>) -> Self {
        Self {
            key: item.get("key").text(),
            operator: item.get("operator").text(),
            value: item.get("value").text(),
            effect: item.get("effect").text(),
        }
    }
}

fn dropped_tolerations<'a>(list: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    let sent_tolerations: HashSet<_> = list.sent.items().map(Toleration::of).collect();
    let end = list.sent.items().count();
    for (index, item) in list.live.items().enumerate() {
        if !sent_tolerations.contains(&Toleration::of(item)) {
            // A repair appends the dropped tolerations, so each needs a position past the end.
            report(Pair {
                path: list.path.clone().item(index, end + index),
                live: item,
                sent: Json::ABSENT,
            });
        }
    }
}

fn added_scheduling_gates<'a>(list: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    report_added_items(list, |gate| gate.get("name").text(), report);
}

fn changed_fixed_annotations<'a>(annotations: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    let mut report_if_changed = |key: &str, live: Json<'a>, sent: Json<'a>| {
        // The API server reads a missing annotation as an empty one.
        if is_fixed_annotation(key) && live.string() != sent.string() {
            let path = annotations.path.clone().key(key);
            report(Pair { path, live, sent });
        }
    };
    let mut only_sent: HashMap<_, _> = annotations.sent.members().collect();
    for (key, live) in annotations.live.members() {
        let sent = only_sent.remove(&key).unwrap_or_default();
        report_if_changed(&key, live, sent);
    }
    for (key, sent) in annotations.sent.members() {
        if only_sent.contains_key(&key) {
            report_if_changed(&key, Json::ABSENT, sent);
        }
    }
}

fn is_fixed_annotation(key: &str) -> bool {
    key.starts_with("container.apparmor.security.beta.kubernetes.io/")
        || key == "kubernetes.io/config.mirror"
}
