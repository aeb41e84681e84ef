//! Merges that fail in Argo CD although Git is right, and what Argo CD does once the guard has let them through.

use serde_json::{Value, json};

use super::argo::{App, Argo};
use super::common::{in_parallel, with};
use crate::support::kubelet::Release;
use crate::support::{Cluster, HUMAN, Verb, yaml};

/// `LARGE_CRD` may name a file with a real one to use in its place.
fn large_crd() -> Value {
    if let Some(path) = std::env::var_os("LARGE_CRD") {
        return yaml(&std::fs::read_to_string(path).unwrap());
    }
    let field = |number| {
        (
            format!("field{number}"),
            json!({"type": "string", "description": "text ".repeat(200)}),
        )
    };
    let schema = json!({"type": "object", "properties": Value::from_iter((0..400).map(field))});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.large.test"},
        "spec": {"group": "large.test", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
                 "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]},
    })
}

fn probed(namespace: &str, handler: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: app, namespace: {namespace}}},
           spec: {{selector: {{matchLabels: {{app: a}}}}, template: {{metadata: {{labels: {{app: a}}}},
                  spec: {{containers: [{{name: c, image: 'app:1', livenessProbe: {{{handler}: {{port: 80}}}}}}]}}}}}}}}"
    ))
}

/// With self-healing on, an application that is not in sync starts another operation at once.
#[track_caller]
fn assert_settled(app: &App<'_>) {
    let started =
        || app.await_that("it is read", |_| true)["status"]["operationState"]["startedAt"].take();
    let before = started();
    app.patch(&yaml("spec: {syncPolicy: {automated: {selfHeal: true}}}"));
    assert_eq!(
        [app.compare(), app.compare(), app.compare()],
        ["Synced"; 3],
        "{}",
        app.name
    );
    assert_eq!(started(), before, "{}", app.name);
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn a_large_crd_and_a_new_probe_handler_end_synced_with_no_loop() {
    let cluster = Cluster::start();
    let argo = Argo::start(&cluster);
    let (crds, labelled) = (
        argo.app("crds", "{}"),
        with(large_crd(), "metadata: {labels: {dropped: later}}"),
    );
    crds.sync(std::slice::from_ref(&labelled))
        .failed(&["Too long"]);
    let settings = [
        ("client-side", "{}"),
        (
            "server-side",
            "spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}",
        ),
    ];
    let apps = in_parallel(&settings, |(name, settings)| {
        let app = argo.app(name, settings);
        cluster
            .write(Verb::Create.by(HUMAN), &probed(name, "httpGet"))
            .ok();
        app.sync(&[probed(name, "tcpSocket")])
            .failed(&["more than 1 handler type"]);
        app
    });

    let release = Release::install(&cluster, "webhook: {timeoutSeconds: 25}");
    let [_pod] = release.start();
    crds.sync(std::slice::from_ref(&labelled)).succeeded();
    crds.sync(&[large_crd()]).succeeded();
    let stored = cluster.read(&labelled).ok();
    assert_eq!(stored["metadata"]["labels"]["dropped"], Value::Null);
    assert!(stored["spec"].to_string().len() > 256 * 1_024);
    assert_settled(&crds);
    in_parallel(&apps, |app| {
        let manifest = probed(&app.name, "tcpSocket");
        app.sync(std::slice::from_ref(&manifest)).succeeded();
        let probe = cluster.read(&manifest).ok()["spec"]["template"]["spec"]["containers"][0]["livenessProbe"].take();
        assert!(
            probe["httpGet"].is_null() && probe["tcpSocket"].is_object(),
            "{probe}"
        );
        assert_settled(app);
    });
}
