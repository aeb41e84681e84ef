use super::section::{RECREATE, Section, added_items};
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::{Json, Kind};
use crate::rules::crd::Definition;

pub fn sections() -> Vec<Section> {
    let node = [
        Constraint::fixed(&["spec.podCIDR", "spec.podCIDRs", "spec.providerID"])
            .set_once()
            .whole(),
        Constraint::fixed(&["spec.externalID"]),
    ];
    let crd = [
        Constraint::fixed(&["spec.group", "spec.names.plural"]),
        Constraint::fixed(&["spec.scope"]).when("the CRD is established", is_established),
        Constraint::fixed(&["spec.names.kind"])
            .when("the CRD is established", is_established)
            .never_kept(),
    ];
    let crd_remedy = "Deleting the CRD deletes all its objects. Revert this in Git, or add a CRD with a new name";
    let claim = |kind| {
        let spec = Constraint::fixed(&["spec"]).whole().when(
            "no field is added that a feature gate may drop",
            claim_is_ungated,
        );
        Section::new(Kind::new("resource.k8s.io", kind), RECREATE, [spec])
    };
    let slice = Constraint::fixed(&["spec.driver", "spec.nodeName", "spec.pool.name"]).never_kept();
    let signer = Constraint::fixed(&["spec.signerName"]).never_kept();
    vec![
        Section::fixed(
            "scheduling.k8s.io",
            "PriorityClass",
            &["value", "preemptionPolicy"],
        ),
        Section::fixed("node.k8s.io", "RuntimeClass", &["handler"]),
        Section::new(
            Kind::new("", "Node"),
            "Revert this in Git, or drain the node and register it again",
            node,
        ),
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
        Section::new(
            Kind::new("resource.k8s.io", "ResourceSlice"),
            RECREATE,
            [slice],
        ),
        Section::new(
            Kind::new("certificates.k8s.io", "ClusterTrustBundle"),
            RECREATE,
            [signer],
        ),
        Section::fixed(
            "storagemigration.k8s.io",
            "StorageVersionMigration",
            &["spec.resource"],
        ),
        Section::new(Kind::CRD, crd_remedy, crd),
        every_kind(),
    ]
}

fn every_kind() -> Section {
    let rows = vec![
        Constraint::fixed(&["metadata.deletionTimestamp"])
            .may_change()
            .may_be_omitted(),
        Constraint::fixed(&["metadata.deletionGracePeriodSeconds"]).may_be_omitted(),
        Constraint::fixed(&["metadata.finalizers"])
            .may_be_omitted()
            .only("adding one", |list, report| {
                added_items(list, Json::text, report)
            })
            .when("the object is being deleted", |write| {
                write.live.at("metadata.deletionTimestamp").is_present()
            }),
    ];
    Section {
        kind: None,
        remedy: "Remove this from the manifest in Git, or let the deletion finish first",
        rows,
    }
}

fn is_established(write: &Write<'_>) -> bool {
    Definition(write.live).is_established()
}

fn claim_is_ungated(write: &Write<'_>) -> bool {
    let (live, sent) = (write.live.get("spec").text(), write.sent.get("spec").text());
    let gated = [
        "\"adminAccess\"",
        "\"firstAvailable\"",
        "\"tolerations\"",
        "\"capacity\"",
        "\"distinctAttribute\"",
        "\"derivedAttributes\"",
        "\"controller\"",
    ];
    gated
        .iter()
        .all(|name| live.contains(name) || !sent.contains(name))
}
