//! Helm, Flux and kubectl themselves, and another webhook, beside the guard.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::rewriter::{MIRROR, image_rewriter};
use crate::support::{
    CONTROLLER, Cluster, FLUX, HUMAN, Verb, assert_has, eventually, run, save, tool, yaml,
};

fn claim(spec: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data, namespace: default}},
           spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}, {spec}}}}}"
    ))
}

#[test]
#[ignore = "needs a control plane"]
fn helm_replaces_a_bound_claim() {
    let (cluster, chart) = (Cluster::start(), tempfile::tempdir().unwrap());
    save(
        chart.path(),
        "Chart.yaml",
        &"{apiVersion: v2, name: app, version: 1.0.0}",
    );
    save(chart.path(), "templates/claim.yaml", &claim(""));
    let helm = |flags: &[&str]| {
        let mut helm = cluster.aim(tool("helm", Some("4.2.0")));
        run(
            helm.args(["upgrade", "--install", "--server-side=false", "app"])
                .arg(chart.path())
                .args(flags),
            "",
        )
    };
    helm(&[]).ok();
    cluster
        .write(
            Verb::Patch.by(CONTROLLER),
            &claim("volumeName: pv-1, storageClassName: fast"),
        )
        .ok();
    assert_has(
        &helm(&["--force-replace"]).exits(1).stderr,
        &["spec is immutable after creation"],
    );

    let _guard = cluster.guard("managers: {presets: [helm]}");
    assert_has(
        &helm(&["--force-replace"]).exits(0).stderr,
        &["gitops-guard: spec.volumeName"],
    );
    let stored = cluster.read(&claim("")).ok();
    assert_eq!(stored["spec"]["volumeName"], "pv-1");
    assert_eq!(
        stored["metadata"]["finalizers"],
        json!(["kubernetes.io/pvc-protection"])
    );
}

fn service(port: u16) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"ports": [{"name": "web", "port": port}]},
    })
}

#[test]
#[ignore = "needs a control plane"]
fn helm_3_upgrades_a_service_whose_only_port_was_edited_by_hand() {
    let cluster = Cluster::start();
    let chart = tempfile::tempdir().unwrap();
    save(
        chart.path(),
        "Chart.yaml",
        &"{apiVersion: v2, name: app, version: 1.0.0}",
    );
    save(chart.path(), "templates/service.yaml", &service(3000));
    let upgrade = || {
        let mut helm = cluster.aim(tool("helm", Some("3.19.0")));
        run(
            helm.args(["upgrade", "--install", "app"]).arg(chart.path()),
            "",
        )
    };
    upgrade().ok();
    cluster.write(Verb::Patch.by(HUMAN), &service(80)).ok();
    assert_has(&upgrade().exits(1).stderr, &[r#"Duplicate value: "web""#]);

    let _guard = cluster.guard("managers: {presets: [helm]}");
    assert_has(
        &upgrade().exits(0).stderr,
        &[
            "gitops-guard: spec.ports[1] is left over from a hand edit",
            "undoes that change",
        ],
    );
    assert_eq!(
        cluster.read(&service(3000)).ok()["spec"]["ports"],
        json!([{"name": "web", "port": 3000, "protocol": "TCP", "targetPort": 3000}])
    );
    let next_upgrade = upgrade().exits(0).stderr;
    assert!(!next_upgrade.contains("gitops-guard"), "{next_upgrade}");
}

#[test]
#[ignore = "needs a control plane"]
fn flux_diffs_a_claim_whose_volume_name_it_owns() {
    let (cluster, git) = (Cluster::start(), tempfile::tempdir().unwrap());
    let flux_manifests = run(
        cluster.client("flux").args([
            "install",
            "--export",
            "--components=kustomize-controller,source-controller",
        ]),
        "",
    )
    .ok();
    for crd in flux_manifests
        .split("\n---\n")
        .filter(|document| document.contains("\nkind: CustomResourceDefinition"))
    {
        cluster.apply(&yaml(crd));
    }
    let kustomization = yaml(
        "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: default},
          spec: {interval: 1h, path: ./apps, prune: true, sourceRef: {kind: GitRepository, name: repo}}}",
    );
    cluster.apply(&kustomization);
    save(git.path(), "sync.yaml", &kustomization);
    let mut live = claim("storageClassName: fast, volumeName: pv-1");
    live["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "default"});
    cluster.write(Verb::Apply.by(FLUX), &live).ok();
    let diff = |spec: &str| {
        save(git.path(), "apps/claim.yaml", &claim(spec));
        let arguments = [
            "diff",
            "kustomization",
            "apps",
            "-n=default",
            "--path=apps",
            "--kustomization-file=sync.yaml",
        ];
        run(
            cluster
                .client("flux")
                .current_dir(git.path())
                .args(arguments)
                .arg("--progress-bar=false"),
            "",
        )
    };
    assert_has(
        &diff("storageClassName: fast").exits(2).stderr,
        &["Invalid", "spec is immutable after creation"],
    );

    let guard = cluster.guard("");
    diff("storageClassName: fast").ok();
    let refusal = diff("storageClassName: slow").exits(2).stderr;
    assert_has(
        &refusal,
        &[
            "Forbidden",
            r#"spec.storageClassName cannot be changed (live "fast", sent "slow")"#,
        ],
    );
    assert!(!refusal.contains("immutable"), "{refusal}");
    let is_traced =
        |line: &Value| line["dry_run"] == true && line["owner"] == "Kustomization default/apps";
    eventually("the dry run is logged with its owner", || {
        guard.log_lines().iter().any(is_traced)
    });
}

fn job(image: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: a}},
           spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: c, image: '{image}'}}]}}}}}}}}"
    ))
}

fn image(mut job: Value) -> Value {
    job["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

#[test]
#[ignore = "needs a control plane"]
fn a_job_that_another_webhook_rewrites_is_not_denied() {
    let cluster = Cluster::start();
    let guard = cluster.guard("");
    let (_rewriter, registration) = image_rewriter(MIRROR);
    cluster.apply(&registration);
    eventually("images are rewritten", || {
        image(
            cluster
                .write(Verb::Apply.by(FLUX).dry(), &job("app:1"))
                .ok(),
        ) == "mirror/app:1"
    });

    cluster.write(Verb::Apply.by(FLUX), &job("app:1")).ok();
    assert_eq!(
        image(cluster.write(Verb::Apply.by(FLUX), &job("app:1")).ok()),
        "mirror/app:1"
    );
    let denials = || guard.count_if_any("gitops_guard_findings_total{action=\"denied\"");
    assert_eq!(denials(), None);
    let changed = cluster.write(Verb::Apply.by(FLUX), &job("app:2"));
    changed.refused(
        422,
        "Invalid",
        &[r#"containers[0].image cannot be changed (live "mirror/app:1", sent "mirror/app:2")"#],
    );
    assert!(denials() > Some(0));
}

#[test]
#[ignore = "needs a control plane"]
fn a_job_that_a_reinvoked_webhook_puts_right_is_not_denied() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("");
    // The first moves the image to a mirror, the second back, and the first again once the guard has run.
    let (_first, mut again) = image_rewriter(MIRROR);
    let (_second, mut undo) = image_rewriter("");
    again["webhooks"][0]["reinvocationPolicy"] = json!("IfNeeded");
    undo["metadata"]["name"] = json!("undo");
    cluster.apply(&undo);
    cluster.apply(&again);
    eventually("both run", || {
        image(
            cluster
                .write(Verb::Apply.by(FLUX).dry(), &job("app:1"))
                .ok(),
        ) == "mirror/app:1"
    });
    cluster.write(Verb::Apply.by(FLUX), &job("app:1")).ok();

    eventually("the guard knows of it", || {
        let answer = cluster.write(Verb::Apply.by(FLUX), &job("app:1"));
        answer.is_ok()
            && answer
                .guard_warnings()
                .contains("unless a later mutating webhook or policy corrects it")
    });
    let changed = cluster.write(Verb::Apply.by(FLUX), &job("app:2"));
    changed.refused(422, "Invalid", &["field is immutable"]);
    assert!(!changed.message().contains("gitops-guard"));
}

/// A `ConfigMap` with one short entry for each number.
fn allow_list(customers: Range<usize>, value: &str) -> Value {
    let data: Value = customers
        .map(|number| (format!("customer-{number}"), value))
        .collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "allowed"}, "data": data})
}

#[test]
#[ignore = "needs a control plane"]
fn kubectl_removes_one_of_many_keys_or_is_sent_to_server_side_apply() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("managers: {presets: [kubectl]}");
    let apply = |manifest: &Value, flags: &[&str]| {
        let mut kubectl = cluster.client("kubectl");
        kubectl.args(["apply", "--filename=-"]).args(flags);
        run(&mut kubectl, manifest.to_string())
    };

    let value = "x".repeat(60);
    apply(&allow_list(0..4_000, &value), &[]).ok();
    let one_removed = allow_list(1..4_000, &value);
    apply(&one_removed, &[]).ok();
    assert_eq!(cluster.read(&one_removed).ok()["data"], one_removed["data"]);

    let too_many_keys = allow_list(1..15_000, "x");
    assert_has(
        &apply(&too_many_keys, &[]).exits(1).stderr,
        &["is invalid", "cannot be shrunk", "Use server-side apply"],
    );
    assert_eq!(cluster.read(&one_removed).ok()["data"], one_removed["data"]);
    apply(&too_many_keys, &["--server-side", "--force-conflicts"]).ok();
    assert_eq!(
        cluster.read(&too_many_keys).ok()["data"],
        too_many_keys["data"]
    );
}
