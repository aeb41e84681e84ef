//! Roots that only a generator or a flag gives, and what a run says that it has seen.

use serde_json::json;

use super::pull_request::{CHART, NONE, PullRequest, application, claim, flux};
use super::{column, report};
use crate::support::{assert_has, run, save};

const RENDER: &str = ". --render --offline";

fn set(more: &str, name: &str) -> String {
    let source = "source: {repoURL: r, path: app}, syncPolicy: {automated: {prune: true}}";
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {{name: all, namespace: argocd}}\nspec:\n  {more}\n  \
         template: {{metadata: {{name: \"{name}\"}}, spec: {{destination: {{name: in-cluster, namespace: \"{name}\"}}, {source}}}}}\n"
    )
}

fn roots(request: &PullRequest, arguments: &str) -> Vec<String> {
    let listed = json!({"all": report(run(&mut request.command(&format!("{RENDER} --list-roots -o json {arguments}")), ""), 0)});
    let name = |(root, cluster): (serde_json::Value, serde_json::Value)| {
        format!("{}: {}", cluster.as_str().unwrap(), root.as_str().unwrap())
    };
    column(&listed, "all", "root")
        .into_iter()
        .zip(column(&listed, "all", "cluster"))
        .map(name)
        .collect()
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn each_generator_gives_its_applications() {
    let cluster = |name: &str| {
        let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "tier": name});
        let data =
            json!({"name": name, "server": format!("https://{name}.invalid"), "config": "hunter2"});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "labels": labels}, "stringData": data})
    };
    let (clusters, store) = (
        json!([cluster("east"), cluster("west")]).to_string(),
        claim("store", "quick"),
    );
    let files = [
        ("clusters.json", &*clusters),
        ("app/a.yaml", &store),
        ("teams/A_1/east.json", r#"{"size": 2}"#),
        ("teams/b/west.json", "[{size: 3}, {size: 4}]"),
    ];
    for (generators, name, expected) in [
        (
            "generators: [{git: {repoURL: r, directories: [{path: 'teams/*'}, {path: teams/b, exclude: true}]}}]",
            "{{path[0]}}-{{path.basenameNormalized}}",
            "teams-a-1",
        ),
        (
            "goTemplate: true\n  generators: [{git: {repoURL: r, files: [{path: 'teams/**/*.json'}]}}]",
            "{{ normalize .path.basename }}-{{ .size }}",
            "a-1-2 b-3 b-4",
        ),
        (
            "generators: [{clusters: {}}]",
            "{{name}}",
            "east in-cluster west",
        ),
        (
            "generators: [{clusters: {selector: {matchLabels: {tier: west}}, values: {a: 'x-{{name}}'}}}]",
            "{{values.a}}",
            "x-west",
        ),
        (
            "goTemplate: true\n  generators: [{matrix: {generators: [{list: {elements: [{at: west}]}}, {git: {repoURL: r, files: [{path: 'teams/*/{{ .at }}.json'}]}}]}}]",
            "{{ .at }}-{{ .size }}",
            "west-3 west-4",
        ),
        (
            "generators: [{merge: {mergeKeys: [a], generators: [{list: {elements: [{a: p, b: q}, {a: r, b: s}]}}, {list: {elements: [{a: r, b: t}, {a: u}]}}]}, \
             selector: {matchExpressions: [{key: b, operator: NotIn, values: [q]}]}}]",
            "{{a}}-{{b}}",
            "r-t",
        ),
        (
            "goTemplate: true\n  templatePatch: 'metadata: {name: {{ .a }}}'\n  generators: [{list: {elements: [{a: patched}]}}]",
            "other",
            "patched",
        ),
    ] {
        let request = PullRequest::new(&files, &[("set.yaml", &set(generators, name))]);
        let listed = roots(&request, "");
        let names: Vec<_> = listed
            .iter()
            .filter_map(|root| root.strip_prefix("in-cluster: Application argocd/"))
            .collect();
        assert_eq!(names.join(" "), expected, "{generators}");
    }
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn clusters_that_only_argo_cd_knows_get_stand_ins() {
    let own = |labels: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: a, labels: {{argocd.argoproj.io/secret-type: cluster, {labels}}}}}, \
             stringData: {{name: hub, server: 'https://kubernetes.default.svc'}}}}"
        )
    };
    let members = "{clusters: {selector: {matchLabels: {member: 'yes'}}, values: {dir: base}}}";
    let list = "{list: {elements: [{nameNormalized: east, values.dir: big}, {nameNormalized: hub, values.dir: own}]}}";
    let merged = set(
        &format!(
            "generators: [{{merge: {{mergeKeys: [nameNormalized], generators: [{members}, {list}]}}}}]"
        ),
        "{{name}}-{{values.dir}}",
    );
    let store = claim("store", "quick");
    for (labels, expected) in [
        ("", "east-big in-cluster-base"),
        ("member: 'yes'", "east-big hub-own"),
    ] {
        let request = PullRequest::new(
            &[("hub.yaml", &own(labels)), ("app/a.yaml", &store)],
            &[("set.yaml", &merged)],
        );
        let listed = roots(&request, "");
        let names = listed
            .iter()
            .filter_map(|root| root.strip_prefix("in-cluster: Application argocd/"));
        assert_eq!(Vec::from_iter(names).join(" "), expected, "{labels}");
        assert_has(
            &request.check(RENDER).stdout,
            &["without the clusters that only Argo CD knows"],
        );
    }

    let by_folder = merged.replace("path: app", "path: '{{values.dir}}'");
    let request = PullRequest::new(&[("big/a.yaml", &store)], &[("set.yaml", &by_folder)]);
    assert_eq!(
        roots(&request, "--git-source r=."),
        [
            "in-cluster: Application argocd/east-big",
            "in-cluster: ApplicationSet argocd/all"
        ]
    );
    let request = PullRequest::new(
        &[("big/a.yaml", &store), ("set.yaml", &by_folder)],
        &[("big", "")],
    );
    assert_has(
        &request
            .check(&format!("{RENDER} --git-source r=."))
            .exits(2)
            .stdout,
        &["east-big was not rendered: its path big does not exist"],
    );

    let typo = "{list: {elements: [{name: west, values.dir: typo}]}}";
    let beside = set(&format!("generators: [{members}, {typo}]"), "{{name}}")
        .replace("path: app", "path: '{{values.dir}}'");
    let fixed =
        set(&format!("generators: [{members}]"), "{{name}}").replace("path: app", "path: typo");
    for (mistyped, name) in [(beside, "west"), (fixed, "in-cluster")] {
        let request = PullRequest::new(&[("big/a.yaml", &store)], &[("set.yaml", &mistyped)]);
        let text = request
            .check(&format!("{RENDER} --git-source r=."))
            .exits(0)
            .stdout;
        assert_has(
            &text,
            &[&format!(
                "{name} was not rendered: its path typo does not exist"
            )],
        );
    }

    let plain = set(&format!("generators: [{members}]"), "store");
    let base = [
        ("hub.yaml", &*own("member: 'yes'")),
        ("app/a.yaml", &store),
        ("set.yaml", &plain),
    ];
    let found = PullRequest::new(&base, &[("hub.yaml", &own(""))]).findings(RENDER);
    assert!(
        matches!(&found[..], [one] if one.ends_with("data-deletion claim store/store")),
        "{found:?}"
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_cluster_whose_values_leave_git_is_not_emptied() {
    let base = [
        &CHART[..],
        &[
            ("chart/values-a.yaml", "class: a"),
            ("chart/values-b.yaml", "class: b"),
        ],
    ]
    .concat();
    let text = PullRequest::new(&base, &[("chart/values-b.yaml", "")])
        .check(RENDER)
        .exits(0)
        .stdout;
    assert_has(
        &text,
        &[
            "PersistentVolumeClaim store",
            "may live on in the cluster b, whose values leave Git",
        ],
    );
    let text = PullRequest::new(&base, &[("chart", "")])
        .check(RENDER)
        .exits(1)
        .stdout;
    assert_has(
        &text,
        &[
            "data-deletion",
            "is no longer rendered by chart chart for b",
        ],
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn each_file_of_values_is_a_cluster_until_a_root_names_the_chart() {
    let base = [
        &CHART[..],
        &[
            ("chart/values-a.yaml", "class: a"),
            ("chart/values-b.yaml", "class: b"),
        ],
    ]
    .concat();
    let request = PullRequest::new(&base, &[("chart/values-b.yaml", "class: c")]);
    assert_eq!(
        roots(&request, ""),
        [
            "a: chart chart",
            "b: chart chart",
            "in-cluster: chart chart"
        ]
    );
    assert_has(
        &request.check(RENDER).exits(1).stdout,
        &[
            "in chart chart for b",
            "The change affects 1 of 3 applications",
        ],
    );

    let outside = tempfile::tempdir().unwrap();
    save(
        outside.path(),
        "root",
        &application(
            "shop",
            "source: {repoURL: r, path: chart, helm: {valueFiles: [values-a.yaml]}}",
        ),
    );
    let root = format!("--root {}", outside.path().join("root").display());
    assert_eq!(
        roots(&request, &root),
        ["in-cluster: Application argocd/db"]
    );
    assert_eq!(request.findings(&format!("{RENDER} {root}")), NONE);
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn every_changed_file_is_accounted_for() {
    let change = [
        ("app/a.yaml", &*claim("store", "quick")),
        ("README.md", "text"),
        ("lib/a.jsonnet", "{}"),
    ];
    let request = PullRequest::new(
        &[
            ("flux.yaml", &flux("shop", "./app", "")),
            ("app/b.yaml", &claim("b", "quick")),
        ],
        &change,
    );
    let counts = &report(request.check(&format!("{RENDER} -o json")), 0)["summary"]["changedFiles"];
    assert_eq!(
        *counts,
        json!({"compared": 1, "feedNothing": 1, "notSeen": ["lib/a.jsonnet"]})
    );
    for format in ["human", "github", "markdown", "sarif"] {
        assert_has(
            &request.check(&format!("{RENDER} -o {format}")).ok(),
            &["this change was not seen", "Jsonnet"],
        );
    }
    assert_has(
        &request
            .check(&format!("{RENDER} --require-render"))
            .exits(2)
            .stdout,
        &["Incomplete: 1 of 3 changed files"],
    );
    let unrendered = PullRequest::new(&CHART, &[("chart/values.yaml", "class: slow")]);
    assert_has(
        &unrendered.check(".").ok(),
        &["chart/values.yaml: warning: this change was not seen: it needs --render"],
    );
}

#[test]
fn only_new_leaves_out_what_the_base_has_too() {
    let old = claim("a, uid: b", "quick");
    let change = [
        ("a.yaml", ""),
        (
            "moved.yaml",
            &*old.replace("uid", "resourceVersion: '1', uid"),
        ),
    ];
    let request = PullRequest::new(&[("a.yaml", &old), ("broken.yaml", "a: [")], &change);
    assert_eq!(
        request.findings(". --only-new"),
        ["moved.yaml:4 resource-version claim a metadata.resourceVersion"]
    );
    assert_has(
        &request.check(".").exits(2).stdout,
        &["Failed with 2 findings and 1 error"],
    );
}

#[test]
fn an_update_that_destroys_a_volume_is_a_deletion() {
    let volume = |policy: &str| {
        let spec = json!({"persistentVolumeReclaimPolicy": policy, "claimRef": {"namespace": "shop", "name": "store"}});
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "v"}, "spec": spec}).to_string()
    };
    let base = [
        ("v.json", &*volume("Retain")),
        ("a.yaml", &claim("store, namespace: shop", "quick")),
    ];
    assert_eq!(
        PullRequest::new(&base, &[("a.yaml", "")]).findings("."),
        NONE
    );
    let both = PullRequest::new(&base, &[("a.yaml", ""), ("v.json", &volume("Delete"))]);
    assert_eq!(
        both.findings("."),
        ["a.yaml:1 data-deletion claim shop/store"]
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_root_that_lacks_its_values_does_not_hide_the_chart() {
    let first = application(
        "shop",
        "source: {repoURL: r, path: chart, helm: {valueFiles: ['values-{{ .Values.stage }}.yaml']}}",
    );
    let others = [
        ("first/Chart.yaml", CHART[0].1),
        ("first/templates/a.yaml", &*first),
        ("chart/values-a.yaml", "class: a"),
    ];
    let request = PullRequest::new(
        &[&CHART[..], &others].concat(),
        &[("chart/values-a.yaml", "class: b")],
    );
    assert_has(
        &request.check(RENDER).exits(1).stdout,
        &["spec.storageClassName", "in chart chart for a"],
    );
}

#[test]
fn a_link_to_a_bundle_is_a_removal_unless_it_only_moves() {
    let request = PullRequest::new(
        &[
            ("apps/db/fleet.yaml", "helm: {chart: db}"),
            ("prod/README.md", "text"),
        ],
        &[],
    );
    request.git("checkout -q base");
    std::os::unix::fs::symlink("../apps/db", request.path().join("prod/db")).unwrap();
    request.commit(&[]);
    request.git("checkout -q -B request");

    request.git("mv prod production");
    assert_has(&request.check(".").ok(), &["it is a link", "Incomplete"]);
    request.git("rm -qf production/db");
    assert_has(
        &request.check(".").exits(1).stdout,
        &["unseen-removal: File prod/db: no longer leads to apps/db"],
    );
    std::fs::create_dir_all(request.path().join("prod")).unwrap();
    std::os::unix::fs::symlink("../production", request.path().join("prod/db")).unwrap();
    assert_has(
        &request.check(".").exits(1).stdout,
        &["no longer leads to apps/db"],
    );
}
