//! What `--render` makes of a Kustomization, held against `flux build`.

use serde_json::{Value, json};

use super::pull_request::PullRequest;
use super::report;
use crate::support::{run, save, tool, yaml, yaml_documents};

/// Every object is immutable, so that any difference in what is rendered is a finding.
fn files() -> Vec<(&'static str, String)> {
    let map = |name: &str, more: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}{more}}}\nimmutable: true\ndata:\n  a: x${{A}}\n  b: x${{B:=c}}\n  c: x$${{A}}-${{A^^}}\n"
        )
    };
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {containers: [{name: c, image: 'a:1'}]}}}}";
    vec![
        ("loose/a.yaml", map("a", "")),
        (
            "loose/b.yml",
            map(
                "b",
                ", annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}",
            ),
        ),
        ("loose/c.json", yaml(&map("c", "")).to_string()),
        ("loose/.hidden/d.yaml", map("d", "")),
        ("loose/deep/job.yaml", job.into()),
        (
            "loose/nested/kustomization.yml",
            "{resources: [e.yaml], namePrefix: in-}".into(),
        ),
        ("loose/nested/e.yaml", map("e", ", namespace: own")),
        ("loose/nested/unlisted.yaml", map("f", "")),
        // It sets no image, since Flux 2.8 replaces such an entry and 2.9 merges into it.
        (
            "built/kustomization.yaml",
            "{resources: [../loose/a.yaml, ../loose/deep/job.yaml], namespace: a, nameSuffix: -b}"
                .into(),
        ),
        (
            "part/kustomization.yaml",
            "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [g.yaml]}"
                .into(),
        ),
        ("part/g.yaml", map("g", "")),
    ]
}

#[test]
#[ignore = "needs Flux and kustomize"]
fn a_kustomization_renders_as_flux_builds_it() {
    let settings = [
        "targetNamespace: shop",
        "{namePrefix: p-, nameSuffix: -s}",
        "images: [{name: a, newTag: '3'}]",
        "images: [{name: a, newName: z}]",
        "images: [{name: a, digest: 'sha256:00'}]",
        "components: [../part]",
        "patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /data/p, value: \"${A}\"}'}]",
        "postBuild: {substitute: {A: a}}",
        "postBuild: {substitute: {A: a, B: ''}}",
    ];
    let (files, mut random) = (files(), fastrand::Rng::with_seed(21));
    for round in 0..2 * settings.len() {
        let (path, request) = (
            ["./loose", "./built"][round % 2],
            PullRequest::new(&[], &[]),
        );
        files
            .iter()
            .for_each(|(name, text)| save(request.path(), name, text));
        let mut spec = json!({"path": path, "prune": true, "interval": "1m", "sourceRef": {"kind": "GitRepository", "name": "flux-system"}});
        [random.choice(settings).unwrap(), settings[round / 2]]
            .iter()
            .for_each(|it| json_patch::merge(&mut spec, &yaml(it)));
        let metadata = json!({"name": "shop", "namespace": "flux-system"});
        save(
            request.path(),
            "flux.json",
            &json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec}),
        );
        let mut flux = tool("flux", None);
        flux.current_dir(request.path())
            .env("KUBECONFIG", "/dev/null");
        let built = run(
            flux.args([
                "build",
                "kustomization",
                "shop",
                "--dry-run",
                "--kustomization-file=flux.json",
                "--path",
                path,
            ]),
            "",
        )
        .ok();
        let (earlier, count) = (
            tempfile::tempdir().unwrap(),
            yaml_documents::<Value>(&built).len(),
        );
        save(earlier.path(), "built.yaml", &built);

        let check = |arguments: &str| {
            run(
                &mut request.command(&format!(". --render -o json {arguments}")),
                "",
            )
        };
        let listed = report(check("--list-roots"), 0);
        let own = listed
            .as_array()
            .unwrap()
            .iter()
            .find(|root| root["root"] == "Kustomization flux-system/shop")
            .unwrap();
        // What the root does not read would be a root of its own, with the same objects.
        let unread = if round % 2 == 0 {
            &["built/kustomization.yaml"][..]
        } else {
            &["loose/b.yml", "loose/nested/kustomization.yml"]
        };
        unread
            .iter()
            .for_each(|name| std::fs::remove_file(request.path().join(name)).unwrap());
        let compared = check(&format!("--against {}", earlier.path().display()));
        let found: Value = serde_json::from_str(&compared.stdout).unwrap();
        assert_eq!(
            json!([
                own["objects"],
                found["summary"]["compared"],
                found["findings"]
            ]),
            json!([count, count, []]),
            "{spec}\n{built}"
        );
    }
}
