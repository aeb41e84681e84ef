use std::collections::{HashMap, HashSet};

use super::gates;
use super::section::{Section, added_items};
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair};

const RESOURCES: [&str; 2] = [
    "spec.containers[*].resources",
    "spec.initContainers[*].resources",
];
const PLACEMENT: [&str; 2] = ["spec.nodeSelector", "spec.affinity.nodeAffinity"];
const OWN_ROWS: [&str; 6] = [
    "spec.nodeName",
    "spec.resources",
    "spec.activeDeadlineSeconds",
    "spec.terminationGracePeriodSeconds",
    "spec.tolerations",
    "spec.schedulingGates",
];

pub fn sections() -> Vec<Section> {
    let spec = |paths| {
        Constraint::fixed(paths)
            .allowing_by(gates::EXEMPTION, gates::may_be_dropped)
            .kept_with(same_containers)
    };
    let rows = [
        Constraint::fixed(&["spec.nodeName"]).assigned(),
        spec(&["spec"])
            .except(&["spec.containers[*].image", "spec.initContainers[*].image"])
            .except(&OWN_ROWS)
            .except(&PLACEMENT)
            .except(&RESOURCES),
        spec(&RESOURCES).when(
            "in-place resizing is off, or has its own subresource",
            |write| {
                write.is_at_least(32) || !write.live.get("spec").text().contains("\"resizePolicy\"")
            },
        ),
        spec(&["spec.resources"]).may_be_omitted(),
        // Later API servers put it back themselves.
        Constraint::fixed(&["spec.resources"])
            .until(36)
            .set_once()
            .may_change(),
        spec(&PLACEMENT).when("the Pod has no scheduling gate", |write| !is_gated(write)),
        Constraint::fixed(&["spec.nodeSelector"])
            .allowing("new keys, under a scheduling gate", |_, pair| {
                pair.live.is_absent()
            }),
        Constraint::fixed(&["spec.activeDeadlineSeconds"])
            .set_once()
            .allowing("lowering it", |_, pair| {
                pair.sent
                    .as_integer()
                    .is_some_and(|sent| Some(sent) < pair.live.as_integer())
            }),
        Constraint::fixed(&["spec.terminationGracePeriodSeconds"])
            .allowing("mending a negative value", |_, pair| {
                pair.live.as_integer().is_some_and(i64::is_negative)
            }),
        Constraint::fixed(&["spec.tolerations"])
            .set_once()
            .only("dropping one", dropped_tolerations),
        Constraint::fixed(&["spec.schedulingGates"])
            .gated_before(30)
            .may_be_omitted()
            .only("adding one", added_gates),
        Constraint::fixed(&["metadata.annotations"])
            .only("the AppArmor and mirror annotations", fixed_annotations),
    ];
    vec![Section::new(
        Kind::POD,
        "Revert this in Git, or delete the Pod so that the next sync recreates it",
        rows,
    )]
}

/// Containers that were renamed or reordered cannot be put back field by field.
pub fn same_containers<'a>(_: &Write<'a>, pair: &Pair<'a>) -> Option<Vec<Edit<'a>>> {
    let mut keys = pair.path.keys().rev();
    (!matches!(
        (keys.next(), keys.next()),
        (Some("name"), Some("containers" | "initContainers"))
    ))
    .then(Vec::new)
}

fn is_gated(write: &Write<'_>) -> bool {
    !write.live.at("spec.schedulingGates").is_blank()
}

fn dropped_tolerations<'a>(list: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    let identity = |toleration: Json<'a>| {
        toleration
            .pick(["key", "operator", "value", "effect"])
            .map(Json::text)
    };
    let (sent, end): (HashSet<_>, _) = (
        list.sent.items().map(identity).collect(),
        list.sent.items().count(),
    );
    for (index, live) in list
        .live
        .items()
        .enumerate()
        .filter(|(_, live)| !sent.contains(&identity(*live)))
    {
        report(Pair {
            path: list.path.clone().item(index, end + index),
            live,
            sent: Json::ABSENT,
        });
    }
}

fn added_gates<'a>(list: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    added_items(list, |gate| gate.get("name").text(), report);
}

fn fixed_annotations<'a>(annotations: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    let is_fixed = |key: &str| {
        key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            || key == "kubernetes.io/config.mirror"
    };
    let fixed = |side: Json<'a>| side.members().filter(move |(key, _)| is_fixed(key));
    let mut unmatched: HashMap<_, _> = fixed(annotations.sent).collect();
    let mut pairs: Vec<_> = fixed(annotations.live)
        .map(|(key, live)| (unmatched.remove(&key).unwrap_or_default(), live, key))
        .collect();
    pairs.extend(
        fixed(annotations.sent)
            .filter(|(key, _)| unmatched.contains_key(key))
            .map(|(k, v)| (v, Json::ABSENT, k)),
    );
    // The server reads a missing annotation as an empty one.
    for (sent, live, key) in pairs
        .into_iter()
        .filter(|(sent, live, _)| sent.string() != live.string())
    {
        report(Pair {
            path: annotations.path.clone().key(&key),
            live,
            sent,
        });
    }
}
