//! The table's rows for a `PersistentVolumeClaim`.

use super::section::Section;
use crate::model::Write;
use crate::model::constraint::{Constraint, PreparedExemption};
use crate::object::{Json, Kind, Pair, Quantity};

/// Claims named their class in this annotation before they had `storageClassName`.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const SIZE: &str = "spec.resources.requests.storage";

pub fn section() -> Section {
    let class_annotation_path = format!("metadata.annotations[\"{CLASS_ANNOTATION}\"]");
    let rows = vec![
        Constraint::fixed(&["spec.volumeName"])
            .set_once()
            .assigned(),
        Constraint::fixed(&["spec.storageClassName"])
            .gated_before(26)
            .assigned()
            .allowing_by(
                "setting it for the first time, to the StorageClass that the annotation names",
                sets_first_class,
            ),
        Constraint::fixed(&[&class_annotation_path])
            .allowing_by("moving its value to storageClassName", moves_class_to_field),
        Constraint::fixed(&["spec.accessModes", "spec.volumeMode", "spec.selector"]).whole(),
        Constraint::fixed(&["spec.resources.limits", "spec.resources.requests"])
            .whole()
            .except(&[SIZE]),
        Constraint::fixed(&["spec.dataSource", "spec.dataSourceRef"])
            .assigned()
            .whole()
            .allowing(
                "leaving out one of the two, which mirror each other",
                is_mirrored_or_dropped,
            ),
        Constraint::fixed(&[SIZE])
            .whole()
            .when("the PVC is not bound", is_unbound),
        Constraint::fixed(&[SIZE]).whole().allowing_by(
            "a size above status.capacity, or above the live one",
            is_allowed_size,
        ),
        attributes_class().when("the PVC is not bound", is_unbound),
        attributes_class()
            .allowing("a change to another class", |_, class| {
                !class.sent.is_blank()
            })
            .when(
                "a VolumeAttributesClass has been applied",
                has_applied_attributes_class,
            ),
    ];
    let remedy = "Deleting the PVC loses its data. Revert this in Git, or copy the data to a PVC with a new name";
    Section::new(Kind::CLAIM, remedy, rows)
}

fn attributes_class() -> Constraint {
    Constraint::fixed(&["spec.volumeAttributesClassName"])
        .since(34)
        .set_once()
}

fn is_unbound(write: &Write<'_>) -> bool {
    !write.live.at("status.phase").is("Bound")
}

fn has_applied_attributes_class(write: &Write<'_>) -> bool {
    let applied_class = write.live.at("status.currentVolumeAttributesClassName");
    applied_class.is_present()
}

fn sets_first_class<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let annotation = write.live.at("metadata.annotations").get(CLASS_ANNOTATION);
    Box::new(move |class| {
        let agrees = annotation.is_absent() || annotation.text() == class.sent.text();
        class.live.is_absent() && agrees
    })
}

fn moves_class_to_field<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let class = write.pair("spec.storageClassName");
    Box::new(move |annotation| {
        let is_moved = annotation.sent.is_absent()
            && class.live.is_absent()
            && class.sent.text() == annotation.live.text();
        // The API server reads a missing annotation as an empty one.
        let stays_empty = annotation.live.is_blank() && annotation.sent.is_blank();
        is_moved || stays_empty
    })
}

fn is_allowed_size<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let capacity = Quantity::of(write.live.at("status.capacity.storage"));
    Box::new(move |size| {
        let (Some(live), Some(sent)) = (Quantity::of(size.live), Quantity::of(size.sent)) else {
            // A size that the guard cannot compare is left to the API server.
            return size.sent.is_present();
        };
        sent >= live || capacity.is_none_or(|capacity| sent > capacity)
    })
}

/// Whether the API server itself undoes this difference in `dataSource` or `dataSourceRef`. After admission it fills
/// each of the two fields from the other, and drops a new source that it does not support.
fn is_mirrored_or_dropped(write: &Write<'_>, source: &Pair<'_>) -> bool {
    let is_inside_the_source = source.path.depth() > 2;
    if is_inside_the_source {
        return false;
    }
    let is_removed = source.live.is_present() && source.sent.is_absent();
    if is_removed {
        return has_data_source(write.sent);
    }
    let is_added = source.live.is_absent() && source.sent.is_present();
    if !is_added {
        return false;
    }
    // A source in another namespace needs a feature gate, and is dropped if that gate is off.
    let crosses_namespaces = write.sent.at("spec.dataSourceRef.namespace").is_present();
    let is_unsupported =
        source.path.keys().last() == Some("dataSource") && !is_claim_or_snapshot(source.sent);
    has_data_source(write.live) || crosses_namespaces || is_unsupported
}

fn has_data_source(claim: Json<'_>) -> bool {
    claim.at("spec.dataSource").is_present() || claim.at("spec.dataSourceRef").is_present()
}

fn is_claim_or_snapshot(source: Json<'_>) -> bool {
    let kind = source.get("kind");
    match &*source.get("apiGroup").string() {
        "" => kind.is("PersistentVolumeClaim"),
        "snapshot.storage.k8s.io" => kind.is("VolumeSnapshot"),
        _ => false,
    }
}
