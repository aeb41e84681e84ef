//! A Deployment gets a new selector by `mend`, while a client calls its Service through the real kube-proxy.

use std::path::Path;

use serde_json::json;

use super::throwaway::{SHOP, Throwaway};
use crate::mend::objects::{service, workload};
use crate::support::{eventually, items, run, save, tool, yaml};

/// The server goes on answering for a moment after its deletion, as any server must that is to roll without a failure.
const SERVER: &str = "{name: web, image: 'busybox:local',
  command: [/bin/sh, -c, 'mkdir /www; echo hello >/www/index.html; exec httpd -f -p 80 -h /www'],
  readinessProbe: {httpGet: {path: /, port: 80}, periodSeconds: 1, timeoutSeconds: 10},
  lifecycle: {preStop: {exec: {command: [/bin/sh, -c, sleep 8]}}}}";
/// The client logs one line for each call, from the first one that is answered.
const CLIENT: &str = r#"{apiVersion: v1, kind: Pod, metadata: {name: client, namespace: shop}, spec: {
  terminationGracePeriodSeconds: 1, containers: [{name: client, image: 'busybox:local', command: [/bin/sh, -c,
    'call() { wget -qO- "http://$WEB_SERVICE_HOST"; }; until call 2>/dev/null; do sleep 1; done;
     while sleep 0.1; do call || echo failed; done']}]}}"#;

fn write_chart(folder: &Path, labels: &str) {
    let mut deployment = workload("Deployment", labels);
    deployment["spec"]["replicas"] = json!(2);
    deployment["spec"]["template"]["spec"] =
        json!({"terminationGracePeriodSeconds": 10, "containers": [yaml(SERVER)]});
    save(
        folder,
        "Chart.yaml",
        &"{apiVersion: v2, name: web, version: 1.0.0}",
    );
    let objects = format!("---\n{:#}\n---\n{deployment:#}\n", service("app: web"));
    save(folder, "templates/all.yaml", &objects);
}

pub fn mend_under_calls(cluster: &Throwaway) {
    let chart = tempfile::tempdir().unwrap();
    let helm = tool("helm", None);
    let upgrade = format!(
        "upgrade --install web {} -n {SHOP} --wait",
        chart.path().display()
    );
    let run_upgrade = || run(cluster.helm().args(upgrade.split(' ')), "");
    let calls = || cluster.kubectl("logs -n shop client").stdout;

    write_chart(chart.path(), "app: web");
    run_upgrade().ok();
    cluster.apply(&yaml(CLIENT));
    eventually("the client is answered", || calls().contains("hello"));
    write_chart(chart.path(), "{app: web, tier: front}");
    run_upgrade().exits(1);

    let calls_before = calls().lines().count();
    let mend = format!(
        "mend release/web -n {SHOP} --yes -- {} {upgrade}",
        helm.get_program().display()
    );
    cluster.gitops_guard(&mend).ok();
    eventually("only the two new pods are left", || {
        let pods = cluster
            .get("/api/v1/namespaces/shop/pods?labelSelector=app%3Dweb")
            .ok();
        items(&pods["items"]).len() == 2
    });

    let log = calls();
    let calls_since = log.lines().count() - calls_before;
    let failures = log.lines().filter(|line| *line != "hello").count();
    println!("{failures} failures, and {calls_since} calls since the start of mend");
    assert!(calls_since > 10 && failures == 0, "{log}");
}
