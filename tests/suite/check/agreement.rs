//! `check`, `scan` and `review` say the same of the same delete.

use serde_json::{Value, json};

use super::pull_request::PullRequest;
use crate::support::{ADMIN, Cluster, FLUX, Verb, program, run, save};

const KEY: &str = "gitops-guard.io/deletions";

#[test]
#[ignore = "needs a control plane"]
fn the_three_commands_agree_on_what_a_delete_loses() {
    let (cluster, mut random) = (Cluster::start(), fastrand::Rng::with_seed(20));
    let mut marks =
        || random.choice([json!({}), json!({KEY: "allow"}), json!({KEY: "warn"}), json!({KEY: "protect"})]).unwrap();
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "volumeName": "v", "resources": {"requests": {"storage": "1Gi"}}});
    let (mut namespaces, mut objects) = (Vec::new(), Vec::new());
    for number in 0..12 {
        let (name, labels) = (format!("team-{number}"), marks());
        namespaces.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        let metadata = json!({"name": "a", "namespace": name, "annotations": marks()});
        let object = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim});
        cluster.write(Verb::Apply.by(ADMIN), &namespaces[number]).ok();
        let mut live = cluster.write(Verb::Apply.by(FLUX), &object).ok();
        live["status"] = json!({"phase": "Bound"});
        cluster.write(Verb::Put.by(ADMIN).status(), &live).ok();
        objects.push(object);
    }
    let base = [("namespaces.json", &*json!(namespaces).to_string()), ("claims.json", &json!(objects).to_string())];
    let (request, mut verdicts) = (PullRequest::new(&base, &[("claims.json", "")]), Vec::new());
    for config in [
        "deletions: {mode: protect}",
        "deletions: {mode: allow}",
        "{exclude: {namespaces: ['team-1*']}, overrides: {objectMode: false}}",
        "overrides: {namespaceMode: false}",
        "rules: {data-deletion: 'off'}",
    ] {
        save(request.path(), "guard.conf", &config);
        let checked = request.findings(". --config guard.conf");
        let scanned =
            run(cluster.program().current_dir(request.path()).args(["scan", "--config=guard.conf", "-ojson"]), "");
        let scanned: Value = serde_json::from_str(&scanned.stdout).unwrap();
        let listed: Vec<_> =
            scanned["dataAtRisk"].as_array().unwrap().iter().flat_map(|it| it["objects"].as_array().unwrap()).collect();
        for (namespace, object) in namespaces.iter().map(|it| &it["metadata"]).zip(&objects) {
            let mut review = program();
            review.current_dir(request.path()).args(["review", "--delete", "--config=guard.conf", "-ojson", "-"]);
            review.args(namespace["labels"][KEY].as_str().map(|mode| format!("--namespace-deletions={mode}")));
            let reviewed: Value = serde_json::from_str(&run(&mut review, object.to_string()).stdout).unwrap();
            let protection =
                listed.iter().find(|it| it["namespace"] == namespace["name"]).and_then(|it| it["protection"].as_str());
            let said = [
                checked.iter().any(|it| it.ends_with(&format!(" {}/a", namespace["name"].as_str().unwrap()))),
                matches!(protection, Some("protected" | "warned")),
                matches!(reviewed["findings"][0]["action"].as_str(), Some("denied" | "warned")),
            ];
            assert_eq!(said, [said[0]; 3], "{config}: {namespace} {object}");
            verdicts.push(said[0]);
        }
    }
    assert!(verdicts.contains(&true) && verdicts.contains(&false));
}
