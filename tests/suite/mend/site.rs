//! One test's namespace, and what the tests of `mend` assert of it.

use std::time::Duration;

use serde_json::{Value, json};

use super::objects::PASSWORD;
use crate::support::{ADMIN, Cluster, Outcome, eventually, items, run, yaml};

pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub namespace: String,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &str) -> Self {
        cluster.namespace(namespace);
        Self {
            cluster,
            namespace: namespace.to_owned(),
        }
    }

    pub fn placed(&self, object: &Value) -> Value {
        let mut object = object.clone();
        object["metadata"]["namespace"] = json!(self.namespace);
        object
    }

    /// The live object, or the API server's Status if there is none.
    pub fn live(&self, object: &Value) -> Value {
        self.cluster.read(&self.placed(object)).body
    }

    /// `group` is as in `api/v1` or `apis/apps/v1`.
    pub fn list(&self, group: &str, plural: &str) -> Vec<Value> {
        let path = format!("/{group}/namespaces/{}/{plural}", self.namespace);
        items(&self.cluster.get(&path).ok()["items"]).to_vec()
    }

    pub fn pods(&self) -> Vec<Value> {
        self.list("api/v1", "pods")
    }

    pub fn claims(&self) -> Vec<Value> {
        self.list("api/v1", "persistentvolumeclaims")
    }

    /// Runs a command of `gitops-guard` in the namespace, and asserts that it shows no Secret's value.
    pub fn gitops_guard(&self, command: &str, arguments: &[&str]) -> Outcome {
        let mut program = self.cluster.program();
        program
            .args([command, "-n", &self.namespace])
            .args(arguments);
        let outcome = run(&mut program, "");
        let printed = format!("{}{}", outcome.stdout, outcome.stderr);
        assert!(
            !printed.contains(PASSWORD) && !printed.contains("aHVudGVy"),
            "{printed}"
        );
        outcome
    }

    /// Scales a workload as an autoscaler does.
    pub fn scale(&self, workload: &Value, replicas: usize) {
        let path = format!("{}/scale", self.cluster.path(&self.placed(workload)));
        let patch = json!({"spec": {"replicas": replicas}});
        let content_type = "application/merge-patch+json";
        self.cluster
            .call(ADMIN, "PATCH", &path, content_type, &patch)
            .ok();
    }

    /// Makes volumes for the first claims of the `StatefulSet`, in a class that lets them grow.
    pub fn add_volumes(&self, count: usize) {
        self.cluster.apply(&yaml(
            "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: elastic}, provisioner: example.com/disk,
              allowVolumeExpansion: true}",
        ));
        for ordinal in 0..count {
            let name = format!("{}-{ordinal}", self.namespace);
            let spec = json!({
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": "elastic",
                "csi": {"driver": "example.com", "volumeHandle": name},
                "claimRef": {"namespace": self.namespace, "name": format!("data-web-{ordinal}")},
            });
            let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
            self.cluster.apply(&volume);
        }
    }

    pub fn await_bound_claims(&self, count: usize) {
        eventually(&format!("{}: the claims are bound", self.namespace), || {
            let claims = self.claims();
            claims.len() == count
                && claims
                    .iter()
                    .all(|claim| claim["status"]["phase"] == "Bound")
        });
    }

    /// Waits until the workload has rolled out this many pods, and owns every pod, `ReplicaSet` and revision.
    #[track_caller]
    pub fn await_settled(&self, workload: &Value, count: usize) {
        eventually(
            &format!("{}: {count} pods are settled", self.namespace),
            || {
                let live = self.live(workload);
                let status = &live["status"];
                let mut pods = self.pods();
                pods.retain(|pod| pod["spec"]["restartPolicy"] == "Always");
                let mut children = self.list("apis/apps/v1", "replicasets");
                if children.is_empty() {
                    children = self.list("apis/apps/v1", "controllerrevisions");
                    children.extend_from_slice(&pods);
                }
                let is_owned = |child: &Value| {
                    let owners = items(&child["metadata"]["ownerReferences"]);
                    owners.len() == 1 && owners[0]["uid"] == live["metadata"]["uid"]
                };
                let is_updated =
                    status["updatedReplicas"] == count || status["updatedNumberScheduled"] == count;
                is_updated
                    && pods.len() == count
                    && pods.iter().all(is_ready)
                    && children.iter().all(is_owned)
            },
        );
    }

    /// Asserts that no journal, copy, temporary binding, finalizer or hold is left.
    #[track_caller]
    pub fn assert_tidy(&self) {
        let mut objects = self.claims();
        objects.extend(self.pods());
        objects.extend(self.list("api/v1", "configmaps"));
        objects.extend(self.list("api/v1", "secrets"));
        objects.extend(self.list("apis/rbac.authorization.k8s.io/v1", "rolebindings"));
        for plural in ["deployments", "statefulsets", "replicasets"] {
            objects.extend(self.list("apis/apps/v1", plural));
        }
        for mut object in objects {
            object["metadata"]["managedFields"].take();
            let metadata = object["metadata"].to_string();
            let traces = [
                "gitops-guard-mend",
                "handover",
                "held-for",
                "returning",
                "\"Namespace\"",
            ];
            assert!(
                !traces.iter().any(|trace| metadata.contains(trace)),
                "{metadata}"
            );
        }
    }

    /// The number of ready pods that the Service `web` selects.
    pub fn endpoints(&self) -> usize {
        let service = self.live(&super::objects::service("{}"));
        let selector = service["spec"]["selector"].as_object().unwrap();
        let is_selected = |pod: &Value| {
            selector
                .iter()
                .all(|(key, value)| pod["metadata"]["labels"][key] == *value)
        };
        self.pods()
            .iter()
            .filter(|pod| is_ready(pod) && is_selected(pod))
            .count()
    }
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

/// The uids of those of the objects that are not being deleted.
pub fn uids(objects: &[Value]) -> Vec<Value> {
    let alive = objects
        .iter()
        .filter(|object| object["metadata"]["deletionTimestamp"].is_null());
    alive
        .map(|object| object["metadata"]["uid"].clone())
        .collect()
}

/// Runs `work`, and asserts over and over meanwhile that `holds` is true.
#[track_caller]
pub fn throughout(what: &str, holds: impl Fn() -> bool, work: impl FnOnce() + Send) {
    let mut has_failed = false;
    std::thread::scope(|scope| {
        let working = scope.spawn(work);
        while !working.is_finished() {
            has_failed |= !holds();
            std::thread::sleep(Duration::from_millis(150));
        }
    });
    assert!(!has_failed, "it was not always true that {what}");
}
