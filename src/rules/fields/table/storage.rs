use super::section::Section;
use crate::model::constraint::{Constraint, PreparedExemption};
use crate::model::{Gate, Write};
use crate::object::{Json, Kind, Pair, Quantity};

const GROUP: &str = "storage.k8s.io";
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

pub fn sections() -> Vec<Section> {
    let class = Constraint::fixed(&[
        "provisioner",
        "parameters",
        "reclaimPolicy",
        "volumeBindingMode",
    ])
    .whole();
    let class_remedy =
        "Revert this in Git, or recreate the class; volumes that exist keep their settings";
    let driver = [
        Constraint::fixed(&["spec.attachRequired", "spec.volumeLifecycleModes"]),
        Constraint::fixed(&["spec.podInfoOnMount", "spec.fsGroupPolicy"]).until(29),
    ];
    let node = [
        Constraint::fixed(&["spec.drivers[*].nodeID", "spec.drivers[*].topologyKeys"]),
        Constraint::fixed(&["spec.drivers[*].allocatable"]).until(32),
    ];
    vec![
        claim(),
        volume(),
        Section::new(Kind::new(GROUP, "StorageClass"), class_remedy, [class]),
        Section::fixed(
            GROUP,
            "VolumeAttributesClass",
            &["driverName", "parameters"],
        ),
        Section::new(
            Kind::new(GROUP, "CSIDriver"),
            super::section::RECREATE,
            driver,
        ),
        Section::new(
            Kind::new(GROUP, "CSINode"),
            "Revert this in Git; the kubelet maintains this object",
            node,
        ),
        Section::fixed(
            GROUP,
            "CSIStorageCapacity",
            &["storageClassName", "nodeTopology"],
        ),
        Section::fixed(GROUP, "VolumeAttachment", &["spec"]),
    ]
}

fn claim() -> Section {
    let size = || Constraint::fixed(&["spec.resources.requests.storage"]).whole();
    let attributes = || {
        Constraint::fixed(&["spec.volumeAttributesClassName"])
            .since(34)
            .set_once()
    };
    let rows = [
        Constraint::fixed(&["spec.volumeName"])
            .set_once()
            .assigned(),
        Constraint::fixed(&["spec.storageClassName"])
            .gated_before(26)
            .assigned()
            .allowing_by(
                "a first class that agrees with the class annotation",
                |write| {
                    let annotation = class_annotation(write.live);
                    let agrees = move |class: Json<'_>| {
                        annotation.is_absent() || annotation.text() == class.text()
                    };
                    Box::new(move |pair| pair.live.is_absent() && agrees(pair.sent))
                },
            ),
        Constraint::fixed(&[&format!("metadata.annotations[\"{CLASS_ANNOTATION}\"]")])
            .allowing_by("moving its value to storageClassName", moves_class_to_field),
        Constraint::fixed(&["spec.accessModes", "spec.volumeMode", "spec.selector"]).whole(),
        Constraint::fixed(&["spec.resources.limits", "spec.resources.requests"])
            .whole()
            .except(&["spec.resources.requests.storage"]),
        Constraint::fixed(&["spec.dataSource", "spec.dataSourceRef"])
            .assigned()
            .whole()
            .allowing(
                "leaving out one of the two, which mirror each other",
                is_mirrored_or_dropped,
            ),
        size().when("the claim is not bound", |write| !is_bound(write)),
        size().allowing_by(
            "a size above status.capacity, or above the live one",
            |write| {
                let capacity = Quantity::of(write.live.at("status.capacity.storage"));
                Box::new(
                    move |pair| match (Quantity::of(pair.live), Quantity::of(pair.sent)) {
                        (Some(live), Some(sent)) => {
                            sent >= live || capacity.is_none_or(|capacity| sent > capacity)
                        }
                        _ => pair.sent.is_present(),
                    },
                )
            },
        ),
        attributes().when("the claim is not bound", |write| !is_bound(write)),
        attributes()
            .allowing("another class", |_, pair| !pair.sent.is_blank())
            .when("a class has been applied", |write| {
                write
                    .live
                    .at("status.currentVolumeAttributesClassName")
                    .is_present()
            }),
    ];
    let remedy = "Deleting the claim loses its data. Revert this in Git, or copy the data to a claim with a new name";
    Section::new(Kind::CLAIM, remedy, rows)
}

fn is_bound(write: &Write<'_>) -> bool {
    write.live.at("status.phase").is("Bound")
}

fn class_annotation(claim: Json<'_>) -> Json<'_> {
    claim.at("metadata.annotations").get(CLASS_ANNOTATION)
}

fn moves_class_to_field<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let class = write.pair("spec.storageClassName");
    Box::new(move |annotation| {
        let moved = annotation.sent.is_absent()
            && class.live.is_absent()
            && class.sent.text() == annotation.live.text();
        moved || (annotation.live.is_blank() && annotation.sent.is_blank())
    })
}

/// After admission the server fills each source field from the other, and drops new sources that it does not support.
fn is_mirrored_or_dropped(write: &Write<'_>, pair: &Pair<'_>) -> bool {
    let has_source = |claim: Json<'_>| {
        claim
            .get("spec")
            .pick(["dataSource", "dataSourceRef"])
            .iter()
            .any(|s| s.is_present())
    };
    let is_supported = || match pair.path.keys().last() {
        Some("dataSource") => match &*pair.sent.get("apiGroup").string() {
            "" => pair.sent.get("kind").is("PersistentVolumeClaim"),
            group => {
                group == "snapshot.storage.k8s.io" && pair.sent.get("kind").is("VolumeSnapshot")
            }
        },
        _ => true,
    };
    let crosses_namespaces = write.sent.at("spec.dataSourceRef.namespace").is_present();
    match (pair.live.is_absent(), pair.sent.is_absent()) {
        _ if pair.path.0.len() > 2 => false,
        (false, true) => has_source(write.sent),
        (true, false) => has_source(write.live) || crosses_namespaces || !is_supported(),
        _ => false,
    }
}

fn volume() -> Section {
    const SOURCES: [&str; 22] = [
        "spec.csi",
        "spec.local",
        "spec.hostPath",
        "spec.nfs",
        "spec.iscsi",
        "spec.fc",
        "spec.awsElasticBlockStore",
        "spec.azureDisk",
        "spec.azureFile",
        "spec.cephfs",
        "spec.cinder",
        "spec.flexVolume",
        "spec.flocker",
        "spec.gcePersistentDisk",
        "spec.glusterfs",
        "spec.photonPersistentDisk",
        "spec.portworxVolume",
        "spec.quobyte",
        "spec.rbd",
        "spec.scaleIO",
        "spec.storageos",
        "spec.vsphereVolume",
    ];
    let rows = [
        Constraint::fixed(&SOURCES).allowing("a first csi.controllerExpandSecretRef", |_, pair| {
            pair.live.is_absent() && pair.path.keys().last() == Some("controllerExpandSecretRef")
        }),
        Constraint::fixed(&["spec.volumeMode"]),
        Constraint::fixed(&["spec.nodeAffinity"])
            .lifted_by(Gate::VOLUME_AFFINITY)
            .set_once()
            .whole()
            .allowing("renaming a beta node label to the stable one", |_, pair| {
                pair.path.keys().last() == Some("key")
                    && stable_label(&pair.live.string()).is_some_and(|key| pair.sent.is(key))
            }),
        Constraint::fixed(&["spec.volumeAttributesClassName"])
            .since(34)
            .set_once()
            .may_change(),
    ];
    let remedy = "Deleting the volume can lose its data. Revert this in Git, or add a volume with a new name";
    Section::new(Kind::VOLUME, remedy, rows)
}

fn stable_label(beta: &str) -> Option<&'static str> {
    Some(match beta {
        "failure-domain.beta.kubernetes.io/zone" => "topology.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region" => "topology.kubernetes.io/region",
        "beta.kubernetes.io/instance-type" => "node.kubernetes.io/instance-type",
        "beta.kubernetes.io/arch" => "kubernetes.io/arch",
        "beta.kubernetes.io/os" => "kubernetes.io/os",
        _ => return None,
    })
}
