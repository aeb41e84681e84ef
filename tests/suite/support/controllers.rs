//! The real kube-controller-manager, and volumes that it can really destroy, for the tests of deletions and the trash.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ADMIN, Cluster, Process, Verb, eventually, tool, yaml};

const CONTROLLERS: &str = "persistentvolume-binder,pvc-protection,pv-protection,garbagecollector,namespace,statefulset,job";

impl Cluster {
    /// Runs the controllers that bind, protect and delete, each under its own service account, as in a cluster.
    pub fn controllers(&self) -> Process {
        self.start_controllers(CONTROLLERS)
    }

    /// As [`Self::controllers`], with those of Deployments and `DaemonSet`s too.
    pub fn controllers_of_all_workloads(&self) -> Process {
        self.start_controllers(&format!("{CONTROLLERS},deployment,replicaset,daemonset"))
    }

    fn start_controllers(&self, controllers: &str) -> Process {
        let mut command = tool("kube-controller-manager", self.version.as_deref());
        command
            .args(["--controllers", controllers])
            .arg("--secure-port=0")
            .arg("--leader-elect=false")
            .arg("--use-service-account-credentials")
            .arg("--pvclaimbinder-sync-period=2s")
            .arg("--kube-api-qps=100")
            .arg("--kube-api-burst=200");
        command.arg("--kubeconfig").arg(self.kubeconfig());
        command
            .arg("--flex-volume-plugin-dir")
            .arg(self.folder.path().join("flex"));

        // The controllers serve no health check here, so they count as ready once the garbage collector has deleted a
        // test object.
        let mut process = Process::start(&mut command);
        let garbage = self.create_garbage();
        process.await_ready(|| self.read(&garbage).code == 404);
        process
    }

    /// Waits until the garbage collector has caught up, by creating an object for it to delete.
    pub fn await_collection(&self) {
        let garbage = self.create_garbage();
        eventually("the garbage is collected", || {
            self.read(&garbage).code == 404
        });
    }

    /// Creates an object whose owner does not exist, so that the garbage collector deletes it.
    fn create_garbage(&self) -> Value {
        let garbage = yaml(
            "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: garbage-, namespace: default, ownerReferences:
              [{apiVersion: v1, kind: ConfigMap, name: gone, uid: 00000000-0000-0000-0000-000000000000}]}}",
        );
        self.write(Verb::Create.by(ADMIN), &garbage).ok()
    }
}

/// A folder with a file in it. Once it is a `PersistentVolume` whose claim is gone, the binder removes the folder.
pub struct Disk {
    folder: TempDir,
}

impl Disk {
    pub fn new() -> Self {
        // The binder deletes a hostPath only if it is under /tmp.
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        std::fs::write(folder.path().join("rows"), "data").unwrap();
        Self { folder }
    }

    /// The manifest of a `PersistentVolume` on this disk.
    pub fn volume(&self, name: &str, class: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": class,
                "persistentVolumeReclaimPolicy": "Delete",
                "hostPath": {"path": self.folder.path()},
            },
        })
    }

    pub fn has_data(&self) -> bool {
        self.folder.path().join("rows").exists()
    }
}
