//! The table's rows for nodes, CRDs, devices and the other kinds that run a cluster, and the rows that apply to every
//! kind.

use super::section::{RECREATE, Section, report_added_items};
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::{Json, Kind, Pair};
use crate::rules::crd::Definition;

const EVENT_FIELDS: [&str; 9] = [
    "note",
    "reason",
    "action",
    "type",
    "regarding",
    "related",
    "eventTime",
    "reportingController",
    "reportingInstance",
];
/// A feature gate may drop these keys from a resource claim's spec, at whatever depth they are.
const GATED_CLAIM_KEYS: [&str; 7] = [
    "adminAccess",
    "firstAvailable",
    "tolerations",
    "capacity",
    "distinctAttribute",
    "derivedAttributes",
    "controller",
];

pub fn sections() -> Vec<Section> {
    vec![
        Section::fixed(
            "scheduling.k8s.io",
            "PriorityClass",
            &["value", "preemptionPolicy"],
        ),
        Section::fixed("node.k8s.io", "RuntimeClass", &["handler"]),
        node(),
        Section::fixed("events.k8s.io", "Event", &EVENT_FIELDS),
        resource_claim("ResourceClaim"),
        resource_claim("ResourceClaimTemplate"),
        resource_slice(),
        cluster_trust_bundle(),
        Section::fixed(
            "storagemigration.k8s.io",
            "StorageVersionMigration",
            &["spec.resource"],
        ),
        crd(),
        every_kind(),
    ]
}

fn node() -> Section {
    let rows = vec![
        Constraint::fixed(&["spec.podCIDR", "spec.podCIDRs", "spec.providerID"])
            .set_once()
            .whole(),
        Constraint::fixed(&["spec.externalID"]),
    ];
    let remedy = "Revert this in Git, or drain the node and register it again";
    Section::new(Kind::new("", "Node"), remedy, rows)
}

fn resource_claim(kind: &'static str) -> Section {
    let spec = Constraint::fixed(&["spec"]).whole().when(
        "no field is added that a feature gate may drop",
        adds_no_gated_key,
    );
    Section::new(Kind::new("resource.k8s.io", kind), RECREATE, vec![spec])
}

/// Whether the write adds no feature-gated key. The API server may drop such a key after admission, so adding one need
/// not be a change. A key that the live spec already uses is never dropped, and so does not count as added.
fn adds_no_gated_key(write: &Write<'_>) -> bool {
    let spec = write.pair("spec");
    GATED_CLAIM_KEYS.iter().all(|key| {
        let quoted = format!("\"{key}\"");
        spec.live.text().contains(&quoted) || !spec.sent.text().contains(&quoted)
    })
}

fn resource_slice() -> Section {
    // Never restored, because the sent devices would end up listed under the old driver, node or pool.
    let row = Constraint::fixed(&["spec.driver", "spec.nodeName", "spec.pool.name"]).never_kept();
    Section::new(
        Kind::new("resource.k8s.io", "ResourceSlice"),
        RECREATE,
        vec![row],
    )
}

fn cluster_trust_bundle() -> Section {
    // Never restored, because the sent certificates would end up trusted for the old signer.
    let signer = Constraint::fixed(&["spec.signerName"]).never_kept();
    let kind = Kind::new("certificates.k8s.io", "ClusterTrustBundle");
    Section::new(kind, RECREATE, vec![signer])
}

fn crd() -> Section {
    let rows = vec![
        Constraint::fixed(&["spec.group", "spec.names.plural"]),
        fixed_once_established(&["spec.scope"]),
        // Never restored, because the other names, such as `listKind` and `singular`, derive from the kind.
        fixed_once_established(&["spec.names.kind"]).never_kept(),
    ];
    let remedy = "Deleting the CRD deletes all its objects. Revert this in Git, or add a CRD with a new name";
    Section::new(Kind::CRD, remedy, rows)
}

fn fixed_once_established(paths: &[&str]) -> Constraint {
    Constraint::fixed(paths).when("the CRD is established", |write| {
        Definition(write.live).is_established()
    })
}

fn every_kind() -> Section {
    let rows = vec![
        // Only adding this field is refused. Once it is set, the API server overwrites any sent value with the live
        // one.
        Constraint::fixed(&["metadata.deletionTimestamp"])
            .may_change()
            .may_be_omitted(),
        Constraint::fixed(&["metadata.deletionGracePeriodSeconds"]).may_be_omitted(),
        Constraint::fixed(&["metadata.finalizers"])
            .may_be_omitted()
            .only("adding a finalizer", added_finalizers)
            .when("the object is being deleted", is_being_deleted),
    ];
    Section {
        kind: None,
        remedy: "Remove this from the manifest in Git, or let the deletion finish first",
        rows,
    }
}

fn added_finalizers<'a>(finalizers: &Pair<'a>, report: &mut dyn FnMut(Pair<'a>)) {
    report_added_items(finalizers, Json::text, report);
}

fn is_being_deleted(write: &Write<'_>) -> bool {
    write.live.at("metadata.deletionTimestamp").is_present()
}
