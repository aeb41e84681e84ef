//! The real kube-controller-manager, and volumes that it can really destroy.

use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ADMIN, Cluster, Process, Verb, eventually, tool, yaml};

const CONTROLLERS: &str = "persistentvolume-binder,pvc-protection,pv-protection,garbagecollector,namespace,statefulset,job";

impl Cluster {
    /// Runs the controllers that bind, protect and delete, each under its own service account, as in a cluster.
    pub fn controllers(&self) -> Process {
        let mut command = tool("kube-controller-manager", self.version.as_deref());
        command
            .args([
                "--secure-port=0",
                "--leader-elect=false",
                "--use-service-account-credentials",
            ])
            .args([
                "--pvclaimbinder-sync-period=2s",
                "--kube-api-qps=100",
                "--kube-api-burst=200",
            ])
            .args(["--controllers", CONTROLLERS])
            .args([PathBuf::from("--kubeconfig"), self.kubeconfig()])
            .args([
                PathBuf::from("--flex-volume-plugin-dir"),
                self.folder.path().join("flex"),
            ]);
        let mut process = Process::start(&mut command);
        let garbage = self.litter();
        process.await_ready(|| self.read(&garbage).code == 404);
        process
    }

    /// Waits until the garbage collector has got to an object that is newer than all others.
    pub fn await_collection(&self) {
        let garbage = self.litter();
        eventually("the garbage is collected", || {
            self.read(&garbage).code == 404
        });
    }

    fn litter(&self) -> Value {
        let garbage = yaml(
            "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: garbage-, namespace: default, ownerReferences:
              [{apiVersion: v1, kind: ConfigMap, name: gone, uid: 00000000-0000-0000-0000-000000000000}]}}",
        );
        self.write(Verb::Create.by(ADMIN), &garbage).ok()
    }
}

/// A folder with a file in it. As a `PersistentVolume`, the binder removes it once its claim is gone.
pub struct Disk(TempDir);

impl Disk {
    pub fn new() -> Self {
        // The binder deletes a hostPath nowhere else.
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        std::fs::write(folder.path().join("rows"), "data").unwrap();
        Self(folder)
    }

    pub fn volume(&self, name: &str, class: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": class,
            "persistentVolumeReclaimPolicy": "Delete", "hostPath": {"path": self.0.path()},
        }})
    }

    pub fn has_data(&self) -> bool {
        self.0.path().join("rows").exists()
    }
}
