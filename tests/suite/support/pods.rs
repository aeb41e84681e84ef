//! Stands in for a kubelet, so that workloads roll and Jobs finish. No container runs, and no pod is scheduled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};

use super::{ADMIN, Api, Cluster, Process, items, yaml};

/// A pod with this image stays pending, so its workload is never ready and its Job never ends.
pub const NEVER_STARTS: &str = "never-starts";

/// The workloads' controllers, and a thread that marks each new pod as ready, or as finished if it is a Job's.
pub struct SimulatedPods {
    is_dropped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    _controllers: Process,
}

impl SimulatedPods {
    pub fn start(cluster: &Arc<Cluster>) -> Self {
        // A DaemonSet needs a node, and the API server taints a new one as not ready.
        cluster.apply(&yaml(
            "{apiVersion: v1, kind: Node, metadata: {name: node}}",
        ));
        patch(
            cluster,
            "/api/v1/nodes/node",
            &json!({"spec": {"taints": null}}),
        );

        let is_dropped = Arc::new(AtomicBool::new(false));
        let must_stop = Arc::clone(&is_dropped);
        let shared_cluster = Arc::clone(cluster);
        let thread = std::thread::spawn(move || {
            while !must_stop.load(Ordering::Relaxed) {
                start_pending_pods(&shared_cluster);
                std::thread::sleep(Duration::from_millis(500));
            }
        });
        Self {
            is_dropped,
            thread: Some(thread),
            _controllers: cluster.controllers_of_all_workloads(),
        }
    }
}

impl Drop for SimulatedPods {
    fn drop(&mut self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.join().unwrap();
        }
    }
}

/// A patch that fails is sent again in the next round.
fn patch(api: &Api, path: &str, body: &Value) {
    api.call(ADMIN, "PATCH", path, "application/merge-patch+json", body);
}

fn start_pending_pods(api: &Api) {
    let pending = api.get("/api/v1/pods?fieldSelector=status.phase%3DPending");
    for pod in items(&pending.body["items"]) {
        if pod["spec"]["containers"][0]["image"] == NEVER_STARTS {
            continue;
        }
        let status = if pod["spec"]["restartPolicy"] == "Always" {
            let since = &pod["metadata"]["creationTimestamp"];
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": since}]})
        } else {
            json!({"phase": "Succeeded"})
        };
        let namespace = pod["metadata"]["namespace"].as_str().unwrap();
        let name = pod["metadata"]["name"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
        patch(api, &path, &json!({"status": status}));
    }
}
