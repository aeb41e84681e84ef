//! What the end-to-end tests of Argo CD, Flux and Helm share.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{ADMIN, Cluster, Verb, Write, eventually, yaml};

/// Chart values with no setting of the guard. The webhook's timeout is longer only because one machine runs the
/// control plane, the GitOps tool and the test.
pub const DEFAULTS: &str = "webhook: {timeoutSeconds: 25}";
/// As [`DEFAULTS`], but a claim counts as new for only a second, and the trash keeps a volume for only that long. By
/// default a claim may be deleted in its first hour, so that a failed install can clean up.
pub const SHORT_TRASH: &str =
    "{config: {trash: {atLeast: 1s, atMost: 1s}}, webhook: {timeoutSeconds: 25}}";

/// Waits until no claim that exists now counts as new under [`SHORT_TRASH`].
pub fn let_claims_age() {
    std::thread::sleep(Duration::from_secs(2));
}

/// Runs `work` on every item at once, since most of a sync's time is spent waiting.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for item in items {
            threads.push(scope.spawn(|| work(item)));
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// `object`, changed by a merge patch that is written in YAML.
pub fn with(mut object: Value, patch: &str) -> Value {
    json_patch::merge(&mut object, &yaml(patch));
    object
}

/// Sends a merge patch for `object`, as the administrator.
#[track_caller]
pub fn merge_patch(cluster: &Cluster, object: &Value, patch: &Value) {
    let write = Write {
        body: Some(patch),
        ..Verb::Patch.by(ADMIN)
    };
    cluster.write(write, object).ok();
}

/// A claim called `data`. Its class has the name of its namespace, so that it binds to no other test's volume.
pub fn claim(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": namespace},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": namespace,
            "resources": {"requests": {"storage": "1Gi"}},
        },
    })
}

/// Waits until the volume names a claim that is bound, and returns that claim.
pub fn await_bound(cluster: &Cluster, volume_name: &str) -> Value {
    let mut claim = Value::Null;
    eventually(&format!("volume {volume_name} is bound"), || {
        claim = claim_of_volume(cluster, volume_name).unwrap_or_default();
        claim["status"]["phase"] == "Bound"
    });
    claim
}

fn claim_of_volume(cluster: &Cluster, volume_name: &str) -> Option<Value> {
    let volume = cluster.get(&volume_path(volume_name)).body;
    let reference = &volume["spec"]["claimRef"];
    let namespace = reference["namespace"].as_str()?;
    let name = reference["name"].as_str()?;
    let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
    Some(cluster.get(&path).body)
}

/// Asserts that the live claim is the same one, that nothing has begun to delete it, and that its volume still names it.
#[track_caller]
pub fn assert_still_bound(cluster: &Cluster, claim: &Value) {
    let uid = &claim["metadata"]["uid"];
    let live = cluster.read(claim).ok();
    assert_eq!(&live["metadata"]["uid"], uid, "{live}");
    assert_eq!(live["metadata"]["deletionTimestamp"], Value::Null, "{live}");

    let volume_name = live["spec"]["volumeName"].as_str().unwrap();
    let volume = cluster.get(&volume_path(volume_name)).ok();
    assert_eq!(&volume["spec"]["claimRef"]["uid"], uid, "{volume}");
    assert_eq!(volume["status"]["phase"], "Bound", "{volume}");
}

fn volume_path(name: &str) -> String {
    format!("/api/v1/persistentvolumes/{name}")
}
