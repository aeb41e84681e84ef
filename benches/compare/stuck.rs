//! `stuck` on many Applications and Helm records, and the time that `mend` adds to an upgrade.

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::measure::{in_parallel, peak_mebibytes_until_exit, print_aim, print_header, seconds};
use crate::samples;
use crate::support::pods::SimulatedPods;
use crate::support::{ADMIN, Cluster, Process, Verb, eventually, run, save, tool, yaml};

const APPLICATION_COUNTS: [usize; 2] = [500, 2_000];
/// Growth counts as linear if the time for each Application rises by no more than this factor.
const LINEAR_TOLERANCE: f64 = 1.5;
const RECORDS_OF_A_RELEASE: usize = 5;
/// One Application and one release in this many has failed.
const STUCK_SHARE: usize = 20;
/// All releases are in one namespace, as under Flux. That is where a listing for each stuck one would cost the most.
const NAMESPACE: &str = "default";
const APPLICATION_CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: applications.argoproj.io},
  spec: {group: argoproj.io, scope: Namespaced, names: {kind: Application, plural: applications}, versions: [{name: v1alpha1,
    served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}";

pub fn stuck() {
    let cluster = Cluster::start();
    cluster.settle(&cluster.apply(&yaml(APPLICATION_CRD)));
    print_header(&[
        "Applications",
        "Helm records",
        "stuck",
        "kubectl get -o json",
        "ratio",
        "peak memory",
    ]);
    let mut created = 0;
    let mut is_met = true;
    let mut times_for_each = Vec::new();
    for count in APPLICATION_COUNTS {
        add_applications(&cluster, created..count);
        created = count;

        // This run is not timed. It lets the API server finish with the writes, and warms its caches.
        run(cluster.program().arg("stuck"), "").exits(1);

        let mut kubectl = cluster.client("kubectl");
        kubectl
            .args(["get", "applications,secrets", "-A", "-o=json"])
            .stdout(Stdio::null());
        let kubectl_time = seconds(|| assert!(kubectl.status().unwrap().success()));

        let started = Instant::now();
        let mut stuck = Process::start(cluster.program().arg("stuck"));
        let peak = peak_mebibytes_until_exit(&stuck);
        let time = started.elapsed().as_secs_f64();
        assert_eq!(stuck.await_exit().code(), Some(1), "{}", stuck.log());
        assert!(
            stuck
                .log()
                .ends_with(&format!("\n{} syncs are stuck.\n", 2 * count / STUCK_SHARE))
        );

        let ratio = time / kubectl_time;
        let records = count * RECORDS_OF_A_RELEASE;
        println!(
            "| {count} | {records} | {time:.1} s | {kubectl_time:.1} s | {ratio:.2} | {peak:.0} MiB |"
        );
        is_met &= ratio <= 2.0 && peak < 200.0;
        times_for_each.push(time / f64::from(u32::try_from(count).unwrap()));
    }
    print_aim("at most twice kubectl's time, in under 200 MiB", is_met);
    let growth = times_for_each[1] / times_for_each[0];
    print_aim("linear growth", growth <= LINEAR_TOLERANCE);
}

/// Adds these Applications, and a Helm release for each.
fn add_applications(cluster: &Cluster, numbers: Range<usize>) {
    let api = &cluster.api;
    let deployment = serde_saphyr::to_string(&samples::manifest("medium.json")).unwrap();
    let manifest = format!("---\n# Source: app/templates/all.yaml\n{deployment}").repeat(5);
    in_parallel(numbers.len(), |offset| {
        let number = numbers.start + offset;
        let name = format!("app-{number}");
        let is_stuck = number.is_multiple_of(STUCK_SHARE);
        api.write(
            Verb::Create.by(ADMIN),
            &application(&name, if is_stuck { "Failed" } else { "Succeeded" }),
        )
        .ok();
        for revision in 1..=RECORDS_OF_A_RELEASE {
            let status = match revision {
                RECORDS_OF_A_RELEASE if is_stuck => "failed",
                RECORDS_OF_A_RELEASE => "deployed",
                _ => "superseded",
            };
            api.write(
                Verb::Create.by(ADMIN),
                &record(&name, revision, status, &manifest),
            )
            .ok();
        }
    });
}

fn application(name: &str, phase: &str) -> Value {
    let resource = json!({"group": "apps", "kind": "Deployment", "namespace": NAMESPACE, "name": name, "status": "Synced"});
    let resources = vec![resource; 15];
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name},
        "spec": {"destination": {"name": "in-cluster", "namespace": NAMESPACE}},
        "status": {
            "resources": resources,
            "operationState": {"phase": phase, "message": "a message", "syncResult": {"resources": resources}},
        },
    })
}

fn record(name: &str, revision: usize, status: &str, manifest: &str) -> Value {
    let info = json!({"status": status, "description": "a message"});
    let release = json!({"name": name, "namespace": NAMESPACE, "version": revision, "info": info, "manifest": manifest});
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(release.to_string().as_bytes()).unwrap();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "helm.sh/release.v1",
        "metadata": {
            "namespace": NAMESPACE,
            "name": format!("sh.helm.release.v1.{name}.v{revision}"),
            "labels": {"owner": "helm", "name": name, "status": status, "version": revision.to_string()},
        },
        "stringData": {"release": BASE64_STANDARD.encode(encoder.finish().unwrap())},
    })
}

pub fn mend() {
    let cluster = Arc::new(Cluster::start());
    let _pods = SimulatedPods::start(&cluster);
    let chart = tempfile::tempdir().unwrap();
    save(
        chart.path(),
        "Chart.yaml",
        &"{apiVersion: v2, name: web, version: 1.0.0}",
    );
    let write_chart = |app: &str| {
        let labels = json!({"app": app});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web"}]}});
        let spec =
            json!({"replicas": 10, "selector": {"matchLabels": labels}, "template": template});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
        save(
            chart.path(),
            "templates/web.yaml",
            &format!("---\n{deployment:#}"),
        );
    };
    let helm = tool("helm", None);
    let mut upgrade = cluster.aim(Command::new(helm.get_program()));
    upgrade
        .args(["upgrade", "--install", "web"])
        .arg(chart.path());

    write_chart("old");
    run(&mut upgrade, "").ok();
    eventually("the pods are ready", || {
        let deployment = cluster.get("/apis/apps/v1/namespaces/default/deployments/web");
        deployment.body["status"]["readyReplicas"] == 10
    });
    let upgrade_time = seconds(|| run(&mut upgrade, "").ok());
    write_chart("new");
    run(&mut upgrade, "").exits(1);
    let mut mend = cluster.program();
    mend.args(["mend", "release/web", "--yes", "--"])
        .arg(upgrade.get_program())
        .args(upgrade.get_args());
    let mend_time = seconds(|| run(&mut mend, "").ok());

    print_header(&["change", "helm upgrade alone", "mend, with that upgrade"]);
    println!(
        "| the selector of a Deployment of 10 pods | {upgrade_time:.1} s | {mend_time:.1} s |"
    );
    print_aim("at most ten seconds more", mend_time - upgrade_time <= 10.0);
}
