//! The table's rows for the kinds in `apps`, and the row for a selector, which a Job has too.

use super::section::{Section, kept_alone_if};
use crate::model::Write;
use crate::model::constraint::{Constraint, MAX_DIFFERENCES};
use crate::object::lookup::Members;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

const HAND_OVER_PODS: &str = "Revert this in Git, or run `gitops-guard stuck` for the `mend` command that recreates it and \
                              hands its pods over";
const RESTART_PODS: &str =
    "Revert this in Git, or recreate the object, which restarts all its pods at once";

pub fn sections() -> Vec<Section> {
    vec![
        with_fixed_selector("Deployment", HAND_OVER_PODS),
        with_fixed_selector("ReplicaSet", RESTART_PODS),
        with_fixed_selector("DaemonSet", HAND_OVER_PODS),
        stateful_set(),
        Section::fixed("apps", "ControllerRevision", &["data"]),
    ]
}

fn with_fixed_selector(kind: &'static str, remedy: &'static str) -> Section {
    Section::new(Kind::new("apps", kind), remedy, vec![selector()])
}

pub fn selector() -> Constraint {
    Constraint::fixed(&["spec.selector"])
        .whole()
        .kept_with(live_selected_labels)
}

/// Restores the pod template's labels that the live selector reads, because the selector must still match the template.
fn live_selected_labels<'a>(write: &Write<'a>, _: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let selector = write.live.at("spec.selector");
    let label_keys = selector.get("matchLabels").members().map(|(key, _)| key);
    let expressions = selector.get("matchExpressions").items();
    let expression_keys = expressions.map(|expression| expression.get("key").string());

    let labels = write.pair("spec.template.metadata.labels");
    let mut live_labels = Members::of(labels.live);
    let mut sent_labels = Members::of(labels.sent);
    let mut edits = Vec::new();
    for key in label_keys.chain(expression_keys) {
        let live = live_labels.get(&key);
        let sent = sent_labels.get(&key);
        if live.text() == sent.text() {
            continue;
        }
        if edits.len() == MAX_DIFFERENCES {
            return None;
        }
        let path = labels.path.clone().key(&key);
        edits.push(Edit::restoring(Pair { path, live, sent }));
    }
    Some(edits)
}

fn stateful_set() -> Section {
    let rows = vec![
        selector(),
        Constraint::fixed(&["spec.serviceName", "spec.podManagementPolicy"]),
        Constraint::fixed(&["spec.volumeClaimTemplates"])
            .whole()
            .kept_with(|write, _| kept_alone_if(keeps_template_names(write))),
        Constraint::fixed(&["spec.revisionHistoryLimit"]).until(32),
    ];
    let remedy = "Revert this in Git, or run `gitops-guard stuck` for the `mend` command that recreates it and keeps \
                  its pods and PVCs";
    Section::new(Kind::STATEFUL_SET, remedy, rows)
}

/// Whether the claim templates have the same names as before. The pod template mounts them by name, so the live
/// templates can be restored only in that case.
fn keeps_template_names(write: &Write<'_>) -> bool {
    template_names(write.live) == template_names(write.sent)
}

fn template_names(stateful_set: Json<'_>) -> Vec<&str> {
    let templates = stateful_set.at("spec.volumeClaimTemplates").items();
    templates
        .map(|template| template.at("metadata.name").text())
        .collect()
}
