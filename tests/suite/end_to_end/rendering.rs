//! What `check --render` makes of an Application, held against what Argo CD's repo server gives the cluster.

use serde_json::{Value, json};

use super::argo::{App, Argo};
use super::common::in_parallel;
use crate::support::{Cluster, run, save};

const SOURCES: [&str; 11] = [
    "path: plain",
    "path: plain, directory: {recurse: true, include: '**/*.yaml'}",
    "path: plain, directory: {recurse: true, exclude: '{deep/*,b.*}'}",
    "path: built, directory: {recurse: false}",
    "path: built, directory: {include: 'a*'}",
    "path: built, kustomize: {namePrefix: p-, images: ['a=b:2'], commonLabels: {app: $ARGOCD_APP_NAME}}",
    "path: built, kustomize: {images: ['a:3'], commonAnnotations: {a: b}, labelWithoutSelector: true, commonLabels: {c: d}}",
    "path: chart, helm: {valueFiles: [more.yaml, /top.yaml, none.yaml], ignoreMissingValueFiles: true}",
    "path: chart, helm: {values: 'a: text', valuesObject: {b: null}, releaseName: other}",
    "path: chart, helm: {parameters: [{name: a, value: 'x,$ARGOCD_APP_NAMESPACE'}, {name: b, value: '1', forceString: true}, {name: c, value: '{1,2}'}]}",
    "path: chart, helm: {fileParameters: [{name: a, path: more.yaml}]}",
];

/// The name and the text of each file in the repository. Every object is immutable, so that any difference in what is
/// rendered is a finding.
fn files() -> Vec<(&'static str, String)> {
    let map = |name: &str, value: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\nimmutable: true\ndata:\n  a: {value}\n"
        )
    };
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {suspend: true, template: \
               {spec: {restartPolicy: Never, containers: [{name: c, image: 'a:1'}]}}}}";
    vec![
        ("plain/a.yaml", map("a", "a")),
        ("plain/b.yml", map("b", "b")),
        ("plain/deep/c.yaml", map("c", "c")),
        ("plain/other/deeper/d.yaml", map("d", "d")),
        (
            "plain/skipped.yaml",
            map("e", "e # +argocd:skip-file-rendering"),
        ),
        (
            "built/kustomization.yaml",
            "{resources: [a.yaml, job.yaml], nameSuffix: -s}".into(),
        ),
        ("built/a.yaml", map("a", "a")),
        ("built/job.yaml", job.into()),
        (
            "chart/Chart.yaml",
            "{apiVersion: v2, name: c, version: 1.0.0}".into(),
        ),
        ("chart/values.yaml", "{a: 1, b: 2, c: 3}".into()),
        ("chart/more.yaml", "{a: 4, b: 5}".into()),
        ("top.yaml", "b: 6".into()),
        (
            "chart/templates/a.yaml",
            map(
                "{{ .Release.Name }}",
                "{{ list .Values .Release.Namespace .Release.IsInstall | toJson | quote }}",
            ),
        ),
    ]
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn an_application_renders_as_the_repo_server_does() {
    let cluster = Cluster::start();
    let argo = Argo::start(&cluster);
    let numbered_sources: Vec<_> = SOURCES.iter().enumerate().collect();
    in_parallel(&numbered_sources, |(number, source)| {
        let settings = format!("spec: {{source: {{{source}}}}}");
        let app = argo.app(&format!("app-{number}"), &settings);
        for (name, text) in files() {
            save(&app.repository.path, name, &text);
        }
        app.sync(&[]).succeeded();
        let live = cluster.read(&app.manifest).ok();
        let resources = &live["status"]["operationState"]["syncResult"]["resources"];
        let synced = resources.as_array().unwrap().len();

        save(&app.repository.path, "app.json", &app.manifest);
        let roots = check(&app, "--list-roots");
        let report = check(&app, "--cluster");
        assert_eq!(roots[0]["objects"], synced, "{source}: {roots}");
        // The Application itself is compared too.
        let compared = &report["summary"]["compared"];
        assert_eq!(*compared, synced + 1, "{source}: {report}");
        assert_eq!(report["findings"], json!([]), "{source}: {report}");
    });
}

/// The JSON output of `check --render` on the Application's own manifest.
fn check(app: &App, flag: &str) -> Value {
    let mut check = app.argo.cluster.program();
    check.current_dir(&app.repository.path);
    check.args(["check", "app.json", "--render", "-ojson", flag]);
    serde_json::from_str(&run(&mut check, "").stdout).unwrap()
}
