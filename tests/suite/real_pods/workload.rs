//! What goes on in the cluster while the guard is changed: a stream of writes, and a database.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::throwaway::{GUARD, SHOP, Throwaway};
use crate::support::{FLUX, Verb, eventually, yaml};

const UUID_LENGTH: usize = 36;

/// Runs `change` while Flux applies a pinned resourceVersion over and over, and asserts that none of those writes fails.
/// Such a write fails whenever the API server does not reach the guard.
#[track_caller]
pub fn under_writes(cluster: &Throwaway, what: &str, change: impl FnOnce() + Send) {
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "written", "namespace": SHOP}});
    cluster.write(Verb::Apply.by(FLUX), &object).ok();
    object["metadata"]["resourceVersion"] = json!("7");

    let start = Instant::now();
    let mut writes = 0;
    let mut failures = Vec::new();
    std::thread::scope(|scope| {
        let changing = scope.spawn(change);
        while !changing.is_finished() {
            writes += 1;
            object["data"] = json!({"write": format!("{what} {writes}")});
            let answer = cluster.write(Verb::Apply.by(FLUX), &object);
            if !answer.is_ok() {
                let elapsed = start.elapsed();
                let message = answer.message();
                failures.push(format!("after {elapsed:.1?}: {} {message}", answer.code));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    });

    let failed = failures.len();
    let elapsed = start.elapsed();
    println!("{what}: {failed} of {writes} writes failed, in {elapsed:.0?}");
    assert!(writes > 0, "{what}: nothing was written");
    assert!(
        failures.is_empty(),
        "{what}: from {:?} to {:?}",
        failures.first(),
        failures.last()
    );
}

/// Creates a volume that is a folder on the node.
pub fn add_volume(cluster: &Throwaway, name: &str) -> Value {
    // The binder deletes a hostPath only if it is under /tmp.
    let path = format!("/tmp/{GUARD}-test-{}", fastrand::u64(..));
    cluster.apply(&json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "labels": {"test": GUARD}},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "by-hand",
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": path, "type": "DirectoryOrCreate"},
        },
    }))
}

/// Has Flux create a claim, and waits until it is bound to a new volume.
pub fn add_claim(cluster: &Throwaway, name: &str) -> Value {
    add_volume(cluster, name);
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": SHOP},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "by-hand",
            "resources": {"requests": {"storage": "1Gi"}},
        },
    });
    cluster.write(Verb::Apply.by(FLUX), &claim).ok();
    eventually("the claim is bound", || {
        cluster.read(&claim).ok()["status"]["phase"] == "Bound"
    });
    claim
}

/// A `StatefulSet` that plays a database. On an empty disk it writes a random UUID as its rows, and at each start it
/// logs the rows that it has. So its log shows which volume it runs on.
pub fn database() -> Value {
    yaml(
        "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}, spec: {
          serviceName: db, selector: {matchLabels: {app: db}},
          template: {metadata: {labels: {app: db}}, spec: {terminationGracePeriodSeconds: 1, containers: [{
            name: db, image: 'busybox:local', volumeMounts: [{name: data, mountPath: /data}],
            command: [/bin/sh, -c, '[ -e /data/rows ] || cat /proc/sys/kernel/random/uuid >/data/rows; cat /data/rows; sleep 3600']}]}},
          volumeClaimTemplates: [{metadata: {name: data}, spec: {
            accessModes: [ReadWriteOnce], storageClassName: by-hand, resources: {requests: {storage: 1Gi}}}}]}}",
    )
}

/// Waits until the database runs on other rows than `earlier`, and returns them.
#[track_caller]
pub fn rows_other_than(cluster: &Throwaway, earlier: &str) -> String {
    let mut rows = String::new();
    eventually("the database runs on other rows", || {
        rows = cluster.kubectl("logs -n shop db-0").stdout;
        rows.trim().len() == UUID_LENGTH && rows != earlier
    });
    rows
}
