//! The guard's memory in a large cluster, and over a long time.

use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};

use crate::measure::{in_parallel, peak_mebibytes, print_header, resident_mebibytes};
use crate::support::{ADMIN, Cluster, Guard, Verb, assert_has, good_review, program};
use crate::{chart, samples};

/// Starts a guard, and prints how long it took to become ready and its peak memory. `check` must show that the guard
/// has read all that the title says.
fn measure_start(cluster: &Cluster, title: &str, check: impl FnOnce(&Guard)) {
    let started = Instant::now();
    let guard = chart::start_guard(cluster, "");
    let ready_after = started.elapsed().as_secs_f64();
    check(&guard);
    let peak = peak_mebibytes(&guard.process).unwrap();
    print_header(&["watched", "ready after", "peak memory"]);
    println!("| {title} | {ready_after:.1} s | {peak:.0} MiB |");
}

pub fn watch() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    in_parallel(10_000, |number| {
        let metadata =
            json!({"name": format!("n{number}"), "labels": {"gitops-guard.io/mode": "audit"}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        api.write(Verb::Create.by(ADMIN), &namespace).ok();
    });
    let large_crd = samples::manifest("large.json");
    let large_schema = &large_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    in_parallel(1_000, |number| {
        api.write(Verb::Create.by(ADMIN), &crd(number, large_schema))
            .ok();
    });
    measure_start(&cluster, "1,000 CRDs and 10,000 namespaces", |guard| {
        assert_eq!(guard.count("gitops_guard_learned_crds"), 1_000);
    });
}

/// A CRD with a hundred fields, ten of them immutable. The first twenty CRDs also hold `large_schema`.
fn crd(number: usize, large_schema: &Value) -> Value {
    let mut fields = json!({});
    for field_number in 0..100 {
        let mut field =
            json!({"type": "string", "maxLength": 63, "description": "text ".repeat(200)});
        if field_number < 10 {
            field["x-kubernetes-validations"] = json!([{"rule": "self == oldSelf"}]);
        }
        fields[format!("f{field_number}")] = field;
    }
    let mut schema =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    if number < 20 {
        schema["properties"]["large"] = large_schema["properties"]["spec"].clone();
    }
    // The guard reads a version that is not served all the same, and the API server is spared a thousand OpenAPI
    // documents.
    let version = json!({"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let group = format!("g{number:04}.example.com");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("things.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"}, "versions": [version]},
    })
}

/// Each claim is bound and has an owner, and every other volume is retained.
pub fn claims() {
    const CLAIMS: usize = 20_000;
    let cluster = Cluster::start();
    let api = &cluster.api;
    let template = samples::json("delete.json")["request"]["oldObject"].take();
    in_parallel(CLAIMS, |number| {
        let mut claim = api
            .write(Verb::Create.by(ADMIN), &owned_claim(&template, number))
            .ok();
        claim["status"] = template["status"].clone();
        api.write(Verb::Put.by(ADMIN).status(), &claim).ok();

        let reclaim_policy = if number % 2 == 0 { "Retain" } else { "Delete" };
        let mut volume = api
            .write(Verb::Create.by(ADMIN), &volume_of(&claim, reclaim_policy))
            .ok();
        volume["status"] = json!({"phase": "Bound"});
        api.write(Verb::Put.by(ADMIN).status(), &volume).ok();
    });

    let mut namespace_delete = samples::json("delete.json");
    namespace_delete["request"]["kind"]["kind"] = json!("Namespace");
    namespace_delete["request"]["oldObject"] = json!({"metadata": {"name": "default"}});
    measure_start(
        &cluster,
        "20,000 bound claims and their 20,000 volumes",
        |guard| {
            // The answer names three of the claims that would lose their data, and counts the others.
            let answer = guard.review("/validate", &namespace_delete).to_string();
            assert_has(&answer, &[&format!("and {} more", CLAIMS / 2 - 3)]);
        },
    );
}

fn owned_claim(template: &Value, number: usize) -> Value {
    let uid = format!("{number:036}");
    let owner =
        json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "db", "uid": uid});
    let changes = json!({
        "metadata": {"name": format!("data-database-{number}"), "resourceVersion": null, "ownerReferences": [owner]},
        "spec": {"volumeName": format!("pvc-{uid}")},
    });
    let mut claim = template.clone();
    json_patch::merge(&mut claim, &changes);
    claim
}

fn volume_of(claim: &Value, reclaim_policy: &str) -> Value {
    let name = &claim["spec"]["volumeName"];
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "10Gi"},
            "csi": {"driver": "a.test", "volumeHandle": name},
            "persistentVolumeReclaimPolicy": reclaim_policy,
            "claimRef": {"namespace": "default", "name": claim["metadata"]["name"], "uid": claim["metadata"]["uid"]},
        },
    })
}

/// Repairs many distinct objects, each from its own user. Neither the memory nor the metrics may grow with them.
pub fn soak() {
    const OBJECTS: usize = 100_000;
    let guard = Guard::launch(program(), "", &[], Some(Stdio::null()));
    let template = good_review();
    print_header(&["reviews", "resident memory", "metric series"]);
    for round in 1..=10 {
        in_parallel(OBJECTS, |number| {
            let body = template
                .replace("\"data\"", &format!("\"data-{number}\""))
                .replace(
                    "flux-system:helm-controller",
                    &format!("team-{number}:sync"),
                );
            assert_has(&guard.send("/mutate", body).body, &["JSONPatch"]);
        });
        if [1, 5, 10].contains(&round) {
            let metrics = guard.metrics();
            let series = metrics
                .lines()
                .filter(|line| !line.starts_with('#'))
                .count();
            let memory = resident_mebibytes(&guard.process).unwrap();
            println!("| {} | {memory:.1} MiB | {series} |", round * OBJECTS);
        }
    }
}
