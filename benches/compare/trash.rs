//! What the trash costs the deletion of many claims at once.
//!
//! Only one control plane runs at a time, since the volume binder of an idle one keeps going over its volumes.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::chart;
use crate::measure::{in_parallel, median, print_header};
use crate::support::{ADMIN, Cluster, FLUX, Guard, Verb, eventually, items};

const NAMESPACE: &str = "shop";
const CLAIMS: usize = 1_000;
const ROUNDS: usize = 3;

/// What one round has found. Its times are in seconds since the first delete.
struct Round {
    claims_gone: f64,
    volumes_released: f64,
    volumes_kept: usize,
}

pub fn run() {
    let mut bare = Vec::new();
    let mut guarded = Vec::new();
    for _ in 0..ROUNDS {
        bare.push(round_with_no_guard());
        guarded.push(round_with_trash());
    }
    let print_row = |title: &str, time: fn(&Round) -> f64| {
        let bare = median(bare.iter().map(time));
        let guarded = median(guarded.iter().map(time));
        let ratio = guarded / bare;
        println!("| {title} | {bare:.1} s | {guarded:.1} s | {ratio:.2} |");
    };
    print_header(&["time until", "no guard", "with the trash", "ratio"]);
    print_row("1,000 claims are gone", |round| round.claims_gone);
    print_row("their volumes are released, and all kept", |round| {
        round.volumes_released
    });
}

fn round_with_no_guard() -> Round {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let round = create_and_delete_claims(&cluster);
    assert_eq!(round.volumes_kept, 0);
    round
}

fn round_with_trash() -> Round {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let _guard = install_trash(&cluster);
    let round = create_and_delete_claims(&cluster);
    assert_eq!(round.volumes_kept, CLAIMS);
    round
}

/// Deletes only draw a warning here, since by default Flux could not delete the claims at all.
fn install_trash(cluster: &Cluster) -> Guard {
    let config = "{deletions: {mode: warn}, trash: {enabled: true}}";
    let guard = chart::start_guard_behind_service(cluster, config);
    let settings = ["profile=warn", "config.trash.enabled=true"];
    for configuration in chart::webhook_configurations(&guard, &settings) {
        cluster.apply(&configuration);
    }
    eventually("the API server calls the guard", || {
        cluster.probe(FLUX).guard_warnings().contains("repaired")
    });
    guard
}

fn create_and_delete_claims(cluster: &Cluster) -> Round {
    let api = &cluster.api;
    api.namespace(NAMESPACE);
    in_parallel(CLAIMS, |number| {
        api.write(Verb::Create.by(ADMIN), &volume(number)).ok();
        api.write(Verb::Create.by(FLUX), &claim(number)).ok();
    });
    await_volumes(cluster, "Bound");

    let started = Instant::now();
    in_parallel(CLAIMS, |number| {
        api.write(Verb::Delete.by(FLUX), &claim(number)).ok();
    });
    let first_claim = format!("{}?limit=1", cluster.collection(&claim(0)));
    eventually("the claims are gone", || {
        cluster.get(&first_claim).ok()["items"][0].is_null()
    });
    let claims_gone = started.elapsed().as_secs_f64();

    // No provisioner runs, so a volume ends as Released without the guard too.
    let volumes = await_volumes(cluster, "Released");
    let is_kept = |volume: &&Value| volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain";
    Round {
        claims_gone,
        volumes_released: started.elapsed().as_secs_f64(),
        volumes_kept: volumes.iter().filter(is_kept).count(),
    }
}

fn claim(number: usize) -> Value {
    let name = format!("data-{number}");
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": NAMESPACE, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name},
    })
}

fn volume(number: usize) -> Value {
    let name = format!("data-{number}");
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": "a.test"}},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "a.test", "volumeHandle": name},
            "persistentVolumeReclaimPolicy": "Delete",
        },
    })
}

/// Waits until all volumes are in `phase`, and returns them.
fn await_volumes(cluster: &Cluster, phase: &str) -> Vec<Value> {
    let mut volumes = Vec::new();
    eventually(&format!("the volumes are {phase}"), || {
        // Listing them more often would slow the API server that is being measured.
        std::thread::sleep(Duration::from_secs(1));
        let list = cluster.get("/api/v1/persistentvolumes").ok();
        volumes = items(&list["items"]).to_vec();
        volumes
            .iter()
            .all(|volume| volume["status"]["phase"] == phase)
    });
    volumes
}
