//! What the tests here share.

use serde_json::{Value, json};

use crate::support::{Cluster, eventually};

/// Runs `work` on every item at once, since most of a sync's time is spent waiting.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.iter().map(|item| scope.spawn(|| work(item))));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}

/// `object`, with a merge patch in YAML.
pub fn with(mut object: Value, patch: &str) -> Value {
    json_patch::merge(&mut object, &crate::support::yaml(patch));
    object
}

/// A claim called `data`, whose class has the name of its namespace.
pub fn claim(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": namespace},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": namespace, "resources": {"requests": {"storage": "1Gi"}}},
    })
}

/// Waits until both sides say so, and returns the claim.
pub fn await_bound(cluster: &Cluster, volume: &str) -> Value {
    let mut claim = Value::Null;
    eventually(&format!("volume {volume} is bound"), || {
        let reference = cluster
            .get(&format!("/api/v1/persistentvolumes/{volume}"))
            .body["spec"]["claimRef"]
            .take();
        let [namespace, name] =
            ["namespace", "name"].map(|key| reference[key].as_str().unwrap_or("none"));
        claim = cluster
            .get(&format!(
                "/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            ))
            .body;
        claim["status"]["phase"] == "Bound"
    });
    claim
}

/// The claim is the same one, nothing has begun to delete it, and its volume still names it.
#[track_caller]
pub fn assert_still_bound(cluster: &Cluster, claim: &Value) {
    let (live, uid) = (cluster.read(claim).ok(), &claim["metadata"]["uid"]);
    assert_eq!(
        (
            &live["metadata"]["uid"],
            &live["metadata"]["deletionTimestamp"]
        ),
        (uid, &Value::Null),
        "{live}"
    );
    let volume = cluster
        .get(&format!(
            "/api/v1/persistentvolumes/{}",
            live["spec"]["volumeName"].as_str().unwrap()
        ))
        .ok();
    assert_eq!(
        (
            &volume["spec"]["claimRef"]["uid"],
            &volume["status"]["phase"]
        ),
        (uid, &json!("Bound")),
        "{volume}"
    );
}
