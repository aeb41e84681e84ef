//! What the trash's copies of Secrets cost the deletion of a namespace, and the guard's memory.
//!
//! Two control planes run the chart's own pods and roles, one of them with `trash.secretsIn: ""`. They take turns, since
//! the machine's speed drifts by more than the cost that is looked for.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::measure::{in_parallel, median, peak_mebibytes, print_aim, print_header, seconds};
use crate::support::kubelet::{Pod, Release};
use crate::support::{ADMIN, Cluster, Disk, Verb, eventually};

const ROUNDS: u64 = 5;
const SECRETS: u64 = 1_000;
const SECRET_BYTES: usize = 2_000;
const MEMORY_LIMIT_MEBIBYTES: f64 = 256.0;

pub fn run() {
    let without_copies = Cluster::start();
    let with_copies = Cluster::start();
    let _controllers = [without_copies.controllers(), with_copies.controllers()];
    let release_without = Release::install(&without_copies, "config: {trash: {secretsIn: ''}}");
    let release_with = Release::install(&with_copies, "{}");
    let [pod_without]: [Pod; 1] = release_without.start();
    let [pod_with]: [Pod; 1] = release_with.start();

    let mut times_without = Vec::new();
    let mut times_with = Vec::new();
    for round in 1..=ROUNDS {
        let namespace = format!("shop-{round}");
        times_without.push(fill_and_delete(&without_copies, &namespace));
        times_with.push(fill_and_delete(&with_copies, &namespace));
        eventually("every Secret has its copy", || {
            pod_with.count("gitops_guard_trash_secrets_copied_total") == round * SECRETS
        });
    }

    let time_without = median(times_without);
    let time_with = median(times_with);
    let ratio = time_with / time_without;
    let peak_without = peak_mebibytes(&pod_without.process).unwrap();
    let peak_with = peak_mebibytes(&pod_with.process).unwrap();
    print_header(&["", "`secretsIn: \"\"`", "the chart's defaults", "ratio"]);
    println!(
        "| median time to delete a namespace with 1,000 Secrets and a PVC | {time_without:.2} s | {time_with:.2} s | {ratio:.2} |"
    );
    println!("| the guard's peak memory | {peak_without:.0} MiB | {peak_with:.0} MiB | |");
    print_aim(
        "at most a fifth slower, and inside the chart's memory limit",
        ratio <= 1.2 && peak_with <= MEMORY_LIMIT_MEBIBYTES,
    );
}

/// Returns the seconds from the delete until the namespace is gone.
fn fill_and_delete(cluster: &Cluster, name: &str) -> f64 {
    let api = &cluster.api;
    api.namespace(name);
    let disk = Disk::new();
    api.apply(&disk.volume(name, name));
    let claim = api.apply(&json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": name, "resources": {"requests": {"storage": "1Gi"}}},
    }));
    eventually("the claim is bound", || {
        api.read(&claim).body["status"]["phase"] == "Bound"
    });
    in_parallel(usize::try_from(SECRETS).unwrap(), |number| {
        api.apply(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": format!("s{number}"), "namespace": name},
            "data": {"key": BASE64_STANDARD.encode([b'x'; SECRET_BYTES])},
        }));
    });

    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    seconds(|| {
        api.write(Verb::Delete.by(ADMIN), &namespace).ok();
        eventually("the namespace is gone", || api.read(&namespace).code == 404);
    })
}
