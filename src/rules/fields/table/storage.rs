//! The table's rows for a `PersistentVolume`, and for the kinds in `storage.k8s.io`.

use super::section::{RECREATE, Section};
use crate::model::constraint::Constraint;
use crate::model::{Gate, Write};
use crate::object::{Kind, Pair};

const GROUP: &str = "storage.k8s.io";
const VOLUME_SOURCES: [&str; 22] = [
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

pub fn sections() -> Vec<Section> {
    vec![
        volume(),
        storage_class(),
        Section::fixed(
            GROUP,
            "VolumeAttributesClass",
            &["driverName", "parameters"],
        ),
        csi_driver(),
        csi_node(),
        Section::fixed(
            GROUP,
            "CSIStorageCapacity",
            &["storageClassName", "nodeTopology"],
        ),
        Section::fixed(GROUP, "VolumeAttachment", &["spec"]),
    ]
}

fn storage_class() -> Section {
    let paths = [
        "provisioner",
        "parameters",
        "reclaimPolicy",
        "volumeBindingMode",
    ];
    let row = Constraint::fixed(&paths).whole();
    let remedy = "Revert this in Git, or run `gitops-guard stuck` for the `mend` command that recreates it. Existing \
                  volumes keep their settings";
    Section::new(Kind::new(GROUP, "StorageClass"), remedy, vec![row])
}

fn csi_driver() -> Section {
    let rows = vec![
        Constraint::fixed(&["spec.attachRequired", "spec.volumeLifecycleModes"]),
        Constraint::fixed(&["spec.podInfoOnMount", "spec.fsGroupPolicy"]).until(29),
    ];
    Section::new(Kind::new(GROUP, "CSIDriver"), RECREATE, rows)
}

fn csi_node() -> Section {
    let rows = vec![
        Constraint::fixed(&["spec.drivers[*].nodeID", "spec.drivers[*].topologyKeys"]),
        Constraint::fixed(&["spec.drivers[*].allocatable"]).until(32),
    ];
    let remedy = "Revert this in Git, because the kubelet maintains this object";
    Section::new(Kind::new(GROUP, "CSINode"), remedy, rows)
}

fn volume() -> Section {
    let rows = vec![
        Constraint::fixed(&VOLUME_SOURCES).allowing(
            "setting csi.controllerExpandSecretRef for the first time",
            adds_expansion_secret,
        ),
        Constraint::fixed(&["spec.volumeMode"]),
        Constraint::fixed(&["spec.nodeAffinity"])
            .lifted_by(Gate::VOLUME_AFFINITY)
            .set_once()
            .whole()
            .allowing(
                "renaming a beta node label to the stable one",
                renames_beta_label,
            ),
        Constraint::fixed(&["spec.volumeAttributesClassName"])
            .since(34)
            .set_once()
            .may_change(),
    ];
    let remedy = "Deleting the PersistentVolume can lose its data. Revert this in Git, or add a PersistentVolume with \
                  a new name";
    Section::new(Kind::VOLUME, remedy, rows)
}

fn adds_expansion_secret(_: &Write<'_>, change: &Pair<'_>) -> bool {
    change.live.is_absent() && change.path.keys().last() == Some("controllerExpandSecretRef")
}

fn renames_beta_label(_: &Write<'_>, change: &Pair<'_>) -> bool {
    let is_label_key = change.path.keys().last() == Some("key");
    is_label_key && stable_label(&change.live.string()).is_some_and(|stable| change.sent.is(stable))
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
