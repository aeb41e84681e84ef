use super::{RECREATE, Section, added_items};
use crate::object::{Json, Kind};
use crate::rules::Change;
use crate::rules::row::Row;

pub fn sections() -> Vec<Section> {
    let node = [
        Row::fixed(&["spec.podCIDR", "spec.podCIDRs", "spec.providerID"]).set_once().whole(),
        Row::fixed(&["spec.externalID"]),
    ];
    let crd = [
        Row::fixed(&["spec.group", "spec.names.plural"]),
        Row::fixed(&["spec.scope"]).when("the CRD is established", is_established),
        Row::fixed(&["spec.names.kind"]).when("the CRD is established", is_established).never_kept(),
    ];
    let crd_remedy = "Deleting the CRD deletes all its objects. Revert this in Git, or add a CRD with a new name";
    let claim = |kind| {
        let spec =
            Row::fixed(&["spec"]).whole().when("no field is added that a feature gate may drop", claim_is_ungated);
        Section::new(Kind::new("resource.k8s.io", kind), RECREATE, [spec])
    };
    let slice = Row::fixed(&["spec.driver", "spec.nodeName", "spec.pool.name"]).never_kept();
    vec![
        Section::fixed("scheduling.k8s.io", "PriorityClass", &["value", "preemptionPolicy"]),
        Section::fixed("node.k8s.io", "RuntimeClass", &["handler"]),
        Section::new(Kind::new("", "Node"), "Revert this in Git, or drain the node and register it again", node),
        Section::fixed(
            "events.k8s.io",
            "Event",
            &[
                "note",
                "reason",
                "action",
                "type",
                "regarding",
                "related",
                "eventTime",
                "reportingController",
                "reportingInstance",
            ],
        ),
        claim("ResourceClaim"),
        claim("ResourceClaimTemplate"),
        Section::new(Kind::new("resource.k8s.io", "ResourceSlice"), RECREATE, [slice]),
        Section::new(Kind::CRD, crd_remedy, crd),
        every_kind(),
    ]
}

fn every_kind() -> Section {
    let rows = vec![
        Row::fixed(&["metadata.deletionTimestamp"]).may_change().may_be_omitted(),
        Row::fixed(&["metadata.deletionGracePeriodSeconds"]).may_be_omitted(),
        Row::fixed(&["metadata.finalizers"])
            .may_be_omitted()
            .only("adding one", |list, report| added_items(list, Json::text, report))
            .when("the object is being deleted", |change| change.live.at("metadata.deletionTimestamp").is_present()),
    ];
    Section { kind: None, remedy: "Remove this from the manifest in Git, or let the deletion finish first", rows }
}

fn is_established(change: &Change<'_>) -> bool {
    let mut conditions = change.live.at("status.conditions").items();
    conditions.any(|condition| condition.get("type").is("Established") && condition.get("status").is("True"))
}

fn claim_is_ungated(change: &Change<'_>) -> bool {
    let (live, sent) = (change.live.get("spec").text(), change.sent.get("spec").text());
    let gated = [
        "\"adminAccess\"",
        "\"firstAvailable\"",
        "\"tolerations\"",
        "\"capacity\"",
        "\"distinctAttribute\"",
        "\"controller\"",
    ];
    gated.iter().all(|name| live.contains(name) || !sent.contains(name))
}
