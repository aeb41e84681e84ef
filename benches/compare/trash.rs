//! What the trash costs the deletion of many claims at once.

use serde_json::{Value, json};

use crate::measure::{header, in_parallel, median, seconds};
use crate::support::{ADMIN, Cluster, FLUX, Guard, Verb, eventually};
use crate::write::{chart_webhooks, put_behind_service};

const NAMESPACE: &str = "shop";
const CLAIMS: usize = 1_000;
const ROUNDS: usize = 3;

fn claim(namespace: &str, number: usize) -> Value {
    let volume = format!("{namespace}-{number}");
    let metadata = json!({"name": volume, "namespace": namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": volume});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
}

/// No provisioner runs, so without the guard a volume ends as `Released` too.
fn fill(cluster: &Cluster, namespace: &str) {
    let api = &cluster.api;
    api.namespace(namespace);
    in_parallel(CLAIMS, |number| {
        let name = format!("{namespace}-{number}");
        let metadata = json!({"name": name, "labels": {"round": namespace}, "annotations": {"pv.kubernetes.io/provisioned-by": "a.test"}});
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": "a.test", "volumeHandle": name},
            "persistentVolumeReclaimPolicy": "Delete",
        });
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec});
        api.write(Verb::Create.by(ADMIN), &volume).ok();
        api.write(Verb::Create.by(FLUX), &claim(namespace, number))
            .ok();
    });
    await_volumes(cluster, namespace, "Bound");
}

fn await_volumes(cluster: &Cluster, round: &str, phase: &str) -> Vec<Value> {
    let mut volumes = Vec::new();
    eventually(&format!("the volumes are {phase}"), || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let listed = cluster
            .get(&format!(
                "/api/v1/persistentvolumes?labelSelector=round={round}"
            ))
            .ok();
        volumes.clone_from(listed["items"].as_array().unwrap());
        volumes
            .iter()
            .all(|volume| volume["status"]["phase"] == phase)
    });
    volumes
}

pub fn run() {
    let rounds = [(); ROUNDS].map(|()| [false, true].map(on_new_cluster));
    header(&["time until", "no guard", "with the trash", "ratio"]);
    for (row, title) in [
        "1,000 claims are gone",
        "their volumes are released, and all kept",
    ]
    .iter()
    .enumerate()
    {
        let [bare, guarded] =
            [0, 1].map(|side| median(rounds.map(|round| round[side][row]).into()));
        println!(
            "| {title} | {bare:.1} s | {guarded:.1} s | {:.2} |",
            guarded / bare
        );
    }
}

/// Only one control plane runs at a time, since the binder of an idle one keeps going over its volumes.
fn on_new_cluster(has_trash: bool) -> [f64; 2] {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let _guard = has_trash.then(|| {
        let guard = Guard::start(
            "trash: {enabled: true}",
            &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
        );
        put_behind_service(&cluster, &guard);
        chart_webhooks(&guard, "config.trash.enabled=true")
            .iter()
            .for_each(|webhooks| drop(cluster.apply(webhooks)));
        eventually("the registration holds", || {
            cluster.probe(FLUX).guard_warnings().contains("repaired")
        });
        guard
    });
    let times = delete_all(&cluster, if has_trash { CLAIMS } else { 0 });
    eprintln!("with the trash: {has_trash}, seconds: {times:.1?}");
    times
}

/// Gives the time until the claims are gone, and until their volumes are released.
fn delete_all(cluster: &Cluster, expected_kept: usize) -> [f64; 2] {
    fill(cluster, NAMESPACE);
    let (api, left) = (
        &cluster.api,
        format!("{}?limit=1", cluster.collection(&claim(NAMESPACE, 0))),
    );
    let gone = seconds(|| {
        in_parallel(CLAIMS, |number| {
            drop(
                api.write(Verb::Delete.by(FLUX), &claim(NAMESPACE, number))
                    .ok(),
            )
        });
        eventually("the claims are gone", || {
            cluster.get(&left).ok()["items"][0].is_null()
        });
    });
    let mut volumes = Vec::new();
    let released = seconds(|| volumes = await_volumes(cluster, NAMESPACE, "Released"));
    let kept = volumes
        .iter()
        .filter(|volume| volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain");
    assert_eq!(kept.count(), expected_kept);
    [gone, gone + released]
}
