//! What the trash does not copy, and how it says so.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::site::{await_copying, copied_names};
use crate::restore::shop::Shop;
use crate::support::kubelet::{Pod, Release};
use crate::support::{ADMIN, Cluster, Verb, eventually, items, yaml};

fn secret(namespace: &str, name: &str, bytes: usize) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "data": {"key": BASE64_STANDARD.encode(vec![b'x'; bytes])},
    })
}

fn create_and_delete(cluster: &Cluster, secret: &Value) {
    cluster.write(Verb::Create.by(ADMIN), secret).ok();
    let deleted = cluster.write(Verb::Delete.by(ADMIN), secret);
    assert_eq!(deleted.guard_warnings(), "");
    deleted.ok();
}

#[track_caller]
fn await_report(cluster: &Cluster, replica: &Pod, reason: &str, words: &[&str]) {
    eventually("an Event says so", || {
        let events = cluster
            .get("/api/v1/events?fieldSelector=reason=SecretNotCopied")
            .ok();
        items(&events["items"]).iter().any(|event| {
            let message = event["message"].as_str().unwrap();
            words.iter().all(|word| message.contains(word))
        })
    });
    let series = format!("gitops_guard_trash_secrets_not_copied_total{{reason=\"{reason}\"}}");
    assert!(replica.count(&series) > 0);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_is_not_copied_is_still_deleted_and_is_reported() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, "webhook: {timeoutSeconds: 25}");
    let replicas: [Pod; 1] = release.start();
    let [replica] = &replicas;
    let mut greedy = Shop::open(&cluster, "greedy");
    let mut modest = Shop::open(&cluster, "modest");
    greedy.provide("data");
    modest.provide("data");
    cluster.namespace("stateless");
    await_copying(&cluster, &replicas);

    create_and_delete(&cluster, &secret("greedy", "huge", 900_000));
    await_report(
        &cluster,
        replica,
        "too_large",
        &["greedy/huge", "larger than 1 MiB"],
    );
    // Each of these is just under 1 MiB as JSON.
    for number in 0..17 {
        create_and_delete(
            &cluster,
            &secret("greedy", &format!("big-{number}"), 780_000),
        );
    }
    await_report(
        &cluster,
        replica,
        "namespace_limit",
        &["greedy/big-16", "2000 Secrets or 16 MiB"],
    );

    create_and_delete(&cluster, &secret("stateless", "token", 1));
    let mut record = secret("modest", "sh.helm.release.v1.db.v1", 1);
    record["type"] = json!("helm.sh/release.v1");
    create_and_delete(&cluster, &record);
    let tried = cluster.apply(&secret("modest", "tried", 1));
    cluster.write(Verb::Delete.by(ADMIN).dry(), &tried).ok();
    // The copies are written in order, so this one comes after any of the others.
    create_and_delete(&cluster, &secret("modest", "db", 1));
    eventually("another namespace has room", || {
        !copied_names(&cluster, "modest").is_empty()
    });
    assert_eq!(copied_names(&cluster, "modest"), ["db"]);
    assert_eq!(copied_names(&cluster, "stateless"), [""; 0]);
    assert_eq!(copied_names(&cluster, "greedy").len(), 16);

    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: full, namespace: guard},
                  spec: {hard: {secrets: '0'}}, status: {hard: {secrets: '0'}, used: {secrets: '0'}}}";
    cluster.apply(&yaml(quota));
    cluster
        .write(Verb::Apply.by(ADMIN).status(), &yaml(quota))
        .ok();
    eventually("the quota holds", || {
        !cluster
            .write(Verb::Create.by(ADMIN).dry(), &secret("guard", "probe", 1))
            .is_ok()
    });
    create_and_delete(&cluster, &secret("modest", "late", 1));
    await_report(
        &cluster,
        replica,
        "write_failed",
        &["modest/late", "exceeded quota"],
    );
}
