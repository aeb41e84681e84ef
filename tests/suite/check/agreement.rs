//! `check`, `scan` and `review` say the same of the same delete.

use serde_json::{Value, json};

use super::pull_request::PullRequest;
use crate::support::{ADMIN, Cluster, FLUX, Verb, program, run, save};

const KEY: &str = "gitops-guard.io/deletions";

fn crd(group: &str, kind: &str, categories: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural, "categories": categories},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("{plural}.{group}")});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
}

/// Some hold data by their kind, some by a setting, and some only if they are marked.
fn samples() -> Vec<Value> {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "volumeName": "v", "resources": {"requests": {"storage": "1Gi"}}});
    let set = json!({
        "selector": {"matchLabels": {"a": "b"}}, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    let samples = [
        ("v1", "PersistentVolumeClaim", claim),
        ("apps/v1", "StatefulSet", set),
        (
            "v1",
            "Service",
            json!({"type": "ExternalName", "externalName": "a.test"}),
        ),
        (
            "postgresql.cnpg.io/v1",
            "Database",
            json!({"databaseReclaimPolicy": "delete"}),
        ),
        (
            "postgresql.cnpg.io/v1",
            "Database",
            json!({"databaseReclaimPolicy": "retain"}),
        ),
        ("rds.example.com/v1", "Instance", json!({"forProvider": {}})),
        (
            "rds.example.com/v1",
            "Instance",
            json!({"forProvider": {}, "deletionPolicy": "Orphan"}),
        ),
    ];
    samples
        .map(|(version, kind, spec)| json!({"apiVersion": version, "kind": kind, "spec": spec}))
        .into()
}

#[test]
#[ignore = "needs a control plane"]
fn the_three_commands_agree_on_what_a_delete_loses() {
    let (cluster, mut random) = (Cluster::start(), fastrand::Rng::with_seed(20));
    let mut marks = || {
        random
            .choice([
                json!({}),
                json!({KEY: "allow"}),
                json!({KEY: "warn"}),
                json!({KEY: "protect"}),
            ])
            .unwrap()
    };
    let crds = [
        crd("postgresql.cnpg.io", "Database", &[]),
        crd("rds.example.com", "Instance", &["crossplane", "managed"]),
    ];
    crds.iter()
        .for_each(|crd| cluster.settle(&cluster.apply(crd)));
    let (mut namespaces, mut objects) = (Vec::new(), Vec::new());
    for (number, mut object) in samples().into_iter().cycle().take(28).enumerate() {
        let (name, labels) = (format!("team-{number}"), marks());
        namespaces.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        object["metadata"] = json!({"name": "a", "namespace": name, "annotations": marks()});
        cluster
            .write(Verb::Apply.by(ADMIN), &namespaces[number])
            .ok();
        let mut live = cluster.write(Verb::Apply.by(FLUX), &object).ok();
        if object["kind"] == "PersistentVolumeClaim" {
            live["status"] = json!({"phase": "Bound"});
            cluster.write(Verb::Put.by(ADMIN).status(), &live).ok();
        }
        objects.push(object);
    }
    let lasting = json!([&namespaces[..], &crds].concat()).to_string();
    let base = [
        ("lasting.json", &*lasting),
        ("objects.json", &json!(objects).to_string()),
    ];
    let (request, mut verdicts) = (PullRequest::new(&base, &[("objects.json", "")]), Vec::new());
    for config in [
        "deletions: {mode: protect}",
        "deletions: {mode: allow}",
        "{exclude: {namespaces: ['team-1*']}, overrides: {objectMode: false}}",
        "overrides: {namespaceMode: false}",
        "rules: {data-deletion: 'off'}",
    ] {
        save(request.path(), "guard.conf", &config);
        let checked = request.findings(". --config guard.conf");
        let scanned = run(
            cluster.program().current_dir(request.path()).args([
                "scan",
                "--config=guard.conf",
                "-ojson",
            ]),
            "",
        );
        let scanned: Value = serde_json::from_str(&scanned.stdout).unwrap();
        let listed: Vec<_> = scanned["dataAtRisk"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["objects"].as_array().unwrap())
            .collect();
        for (namespace, object) in namespaces.iter().map(|it| &it["metadata"]).zip(&objects) {
            let mut review = program();
            review.current_dir(request.path()).args([
                "review",
                "--delete",
                "--config=guard.conf",
                "-ojson",
                "-",
            ]);
            review.args(
                namespace["labels"][KEY]
                    .as_str()
                    .map(|mode| format!("--namespace-deletions={mode}")),
            );
            let reviewed: Value =
                serde_json::from_str(&run(&mut review, object.to_string()).stdout).unwrap();
            let protection = listed
                .iter()
                .find(|it| it["namespace"] == namespace["name"])
                .and_then(|it| it["protection"].as_str());
            let said = [
                checked
                    .iter()
                    .any(|it| it.ends_with(&format!(" {}/a", namespace["name"].as_str().unwrap()))),
                matches!(protection, Some("protected" | "warned")),
                matches!(
                    reviewed["findings"][0]["action"].as_str(),
                    Some("denied" | "warned")
                ),
            ];
            assert_eq!(said, [said[0]; 3], "{config}: {namespace} {object}");
            verdicts.push(said[0]);
        }
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}
