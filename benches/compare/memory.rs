//! Memory in a large cluster, and over a long time.

use serde_json::{Value, json};

use crate::measure::{header, in_parallel, mebibytes, sample, seconds};
use crate::support::{ADMIN, Cluster, Guard, Verb, good_review};

/// Unserved, which is all one to the guard, and spares the API server the building of a thousand OpenAPI documents.
fn crd(number: usize, large: &Value) -> Value {
    let field = |index: usize| {
        let rules = if index < 10 {
            json!([{"rule": "self == oldSelf"}])
        } else {
            json!([])
        };
        (
            format!("f{index}"),
            json!({"type": "string", "maxLength": 63, "description": "text ".repeat(200), "x-kubernetes-validations": rules}),
        )
    };
    let mut schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": Value::from_iter((0..100).map(field))}}});
    if number < 20 {
        schema["properties"]["large"] = large["properties"]["spec"].clone();
    }
    let (group, version) = (
        format!("g{number:04}.example.com"),
        json!({"name": "v1", "served": false, "storage": true, "schema": {"openAPIV3Schema": schema}}),
    );
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("things.{group}")},
        "spec": {"group": group, "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"}, "versions": [version]},
    })
}

pub fn watch() {
    let cluster = Cluster::start();
    let (api, large) = (
        &cluster.api,
        &sample("large.json")["request"]["object"]["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
    );
    in_parallel(10_000, |number| {
        let metadata =
            json!({"name": format!("n{number}"), "labels": {"gitops-guard.io/mode": "audit"}});
        api.write(
            Verb::Create.by(ADMIN),
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
        )
        .ok();
    });
    in_parallel(1_000, |number| {
        drop(api.write(Verb::Create.by(ADMIN), &crd(number, large)).ok())
    });
    let mut started = None;
    let ready_after = seconds(|| {
        started = Some(Guard::start(
            "",
            &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
        ))
    });
    let guard = started.unwrap();
    assert_eq!(guard.count("gitops_guard_learned_crds"), 1_000);
    header(&["watched", "ready after", "peak memory"]);
    println!(
        "| 1,000 CRDs and 10,000 namespaces | {ready_after:.1} s | {:.0} MiB |",
        mebibytes(&guard.process, "VmHWM").unwrap()
    );
}

/// Each claim is bound and has an owner, and every other volume is retained.
pub fn claims() {
    const CLAIMS: usize = 20_000;
    let cluster = Cluster::start();
    let (api, template) = (
        &cluster.api,
        sample("delete.json")["request"]["oldObject"].take(),
    );
    in_parallel(CLAIMS, |number| {
        let (name, mut claim) = (format!("pvc-{number:036}"), template.clone());
        let owner = json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "name": "db", "uid": name[4..]});
        let metadata = json!({"name": format!("data-database-{number}"), "resourceVersion": null, "ownerReferences": [owner]});
        json_patch::merge(
            &mut claim,
            &json!({"metadata": metadata, "spec": {"volumeName": name}}),
        );
        let mut made = api.write(Verb::Create.by(ADMIN), &claim).ok();
        made["status"] = claim["status"].take();
        api.write(Verb::Put.by(ADMIN).status(), &made).ok();
        let spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "10Gi"}, "csi": {"driver": "a.test", "volumeHandle": name},
            "persistentVolumeReclaimPolicy": if number % 2 == 0 { "Retain" } else { "Delete" },
            "claimRef": {"namespace": "default", "name": made["metadata"]["name"], "uid": made["metadata"]["uid"]},
        });
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec});
        let mut volume = api.write(Verb::Create.by(ADMIN), &volume).ok();
        volume["status"] = json!({"phase": "Bound"});
        api.write(Verb::Put.by(ADMIN).status(), &volume).ok();
    });
    let mut started = None;
    let ready_after = seconds(|| {
        started = Some(Guard::start(
            "",
            &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
        ))
    });
    let (guard, mut review) = (started.unwrap(), sample("delete.json"));
    review["request"]["kind"]["kind"] = json!("Namespace");
    review["request"]["oldObject"] = json!({"metadata": {"name": "default"}});
    assert!(
        guard
            .review("/validate", &review)
            .to_string()
            .contains(&format!("and {} more", CLAIMS / 2 - 3))
    );
    header(&["watched", "ready after", "peak memory"]);
    let peak = mebibytes(&guard.process, "VmHWM").unwrap();
    println!(
        "| 20,000 bound claims and their 20,000 volumes | {ready_after:.1} s | {peak:.0} MiB |"
    );
}

pub fn soak() {
    const ROUND: usize = 100_000;
    let guard = Guard::launch(
        crate::support::program(),
        "",
        &[],
        Some(std::process::Stdio::null()),
    );
    let (template, client, url) = (
        good_review(),
        &guard.client,
        format!("{}/mutate", guard.url),
    );
    header(&["reviews", "resident memory", "metric series"]);
    for round in 1..=10 {
        in_parallel(ROUND, |number| {
            let body = template
                .replace("\"data\"", &format!("\"data-{number}\""))
                .replace(
                    "flux-system:helm-controller",
                    &format!("team-{number}:sync"),
                );
            assert!(
                client
                    .post(&url)
                    .send(body)
                    .unwrap()
                    .body_mut()
                    .read_to_string()
                    .unwrap()
                    .contains("JSONPatch")
            );
        });
        if [1, 5, 10].contains(&round) {
            let series = guard
                .admin("/metrics")
                .1
                .lines()
                .filter(|line| !line.starts_with('#'))
                .count();
            println!(
                "| {} | {:.1} MiB | {series} |",
                round * ROUND,
                mebibytes(&guard.process, "VmRSS").unwrap()
            );
        }
    }
}
