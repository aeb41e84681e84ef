//! `--render` with the real kustomize and Helm.

use super::pull_request::{
    CHART, LOCAL_CHART, NONE, PullRequest, application, claim, flux, release,
};
use super::report;
use crate::support::{ADMIN, Cluster, Verb, assert_has, run, yaml};

const RENDER: &str = ". --render";

fn with_chart(file: &str, old: &str, new: &str) -> PullRequest {
    PullRequest::new(&[&CHART[..], &[(file, old)]].concat(), &[(file, new)])
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn builds_a_flux_kustomization_with_its_own_settings() {
    let component =
        "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, namePrefix: new-}";
    let patch = "patches: [{target: {name: store}, patch: '- {op: add, path: /spec/volumeMode, value: Block}'}]";
    let variable = |class| format!("postBuild: {{substitute: {{CLASS: {class}}}}}");
    for (old, new, expected) in [
        (
            "targetNamespace: a",
            "targetNamespace: b",
            "flux.yaml:8 data-deletion claim a/store",
        ),
        (
            "",
            "components: [../part]",
            "flux.yaml:8 data-deletion claim store",
        ),
        (
            "",
            patch,
            "flux.yaml:8 immutable-field claim store spec.volumeMode",
        ),
        (
            &variable("quick"),
            &variable("slow"),
            "flux.yaml:8 immutable-field claim store spec.storageClassName",
        ),
    ] {
        let store = claim("store", "${CLASS}");
        let base = [
            ("flux.yaml", &*flux("shop", "./app", old)),
            ("app/a/b.yaml", &store),
            ("part/kustomization.yaml", component),
        ];
        assert_eq!(
            PullRequest::new(&base, &[("flux.yaml", &flux("shop", "./app", new))]).findings(RENDER),
            [expected]
        );
    }
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn follows_roots_through_one_another_and_renders_only_what_changed() {
    let files: Vec<_> = ["a", "b", "c"]
        .iter()
        .flat_map(|app| {
            let root = flux(app, &format!("./apps/{app}"), "");
            [
                (format!("roots/{app}.yaml"), root),
                (format!("apps/{app}/claim.yaml"), claim(app, "quick")),
            ]
        })
        .chain([(
            "clusters/home/top.yaml".to_owned(),
            flux("top", "./roots", ""),
        )])
        .collect();
    let base: Vec<_> = files
        .iter()
        .map(|(name, text)| (&**name, &**text))
        .collect();
    let request = PullRequest::new(&base, &[("apps/b/claim.yaml", &claim("b", "slow"))]);
    assert_eq!(
        request.findings(RENDER),
        ["apps/b/claim.yaml:7 immutable-field claim b spec.storageClassName"]
    );
    assert_has(
        &request.check(RENDER).stdout,
        &[
            "The change affects 1 of 4 applications",
            "flux-system/b for clusters/home",
        ],
    );
    assert_eq!(request.findings(". --render --exclude apps/b"), NONE);
    assert_eq!(request.git("status --porcelain --ignored"), "");

    let removed = PullRequest::new(&base, &[("roots/c.yaml", "")]);
    assert_eq!(
        removed.findings(RENDER),
        ["roots/c.yaml:3 data-deletion claim c"]
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn pairs_objects_within_one_cluster() {
    let [staging, production] =
        ["staging", "production"].map(|name| flux("apps", &format!("./apps/{name}"), ""));
    let (other, store) = (
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
        claim("store", "quick"),
    );
    let base = [
        ("clusters/staging/apps.yaml", &*staging),
        ("clusters/production/apps.yaml", &production),
        ("apps/staging/other.yaml", other),
        ("apps/production/other.yaml", other),
        ("apps/staging/store.yaml", &store),
    ];
    let request = PullRequest::new(
        &base,
        &[
            ("apps/staging/store.yaml", ""),
            ("apps/production/store.yaml", &claim("store", "slow")),
        ],
    );
    assert_eq!(
        request.findings(RENDER),
        ["apps/staging/store.yaml:4 data-deletion claim store"]
    );
    assert_eq!(
        request.findings(". --render --only-cluster clusters/production"),
        NONE
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_folder_that_gains_or_loses_its_kustomization_loses_nothing() {
    let (store, listing) = (
        ("app/a.yaml", &*claim("store", "quick")),
        ("app/kustomization.yaml", "resources: [a.yaml]"),
    );
    assert_eq!(
        PullRequest::new(&[store], &[listing]).findings(RENDER),
        NONE
    );
    assert_eq!(
        PullRequest::new(&[store, listing], &[(listing.0, "")]).findings(RENDER),
        NONE
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn renders_a_helm_release_as_its_controller_does() {
    let values = |class| {
        let map = format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: v, namespace: shop}}\ndata:\n  values.yaml: 'class: {class}'"
        );
        release(LOCAL_CHART, "valuesFrom: [{kind: ConfigMap, name: v}]") + &map
    };
    let patch = "postRenderers: [{kustomize: {patches: [{target: {name: store}, patch: '- {op: add, path: /spec/volumeMode, value: Block}'}]}}]";
    let plain = release(LOCAL_CHART, "");
    for (old, new, expected) in [
        (
            &values("quick"),
            values("slow"),
            "db.yaml:12 immutable-field claim shop/store spec.storageClassName",
        ),
        (
            &plain,
            release(LOCAL_CHART, patch),
            "db.yaml:6 immutable-field claim shop/store spec.volumeMode",
        ),
        (
            &plain,
            release(LOCAL_CHART, "releaseName: other"),
            "db.yaml:6 data-deletion claim shop/store",
        ),
        (
            &plain,
            String::new(),
            "db.yaml:3 data-deletion claim shop/store",
        ),
    ] {
        assert_eq!(
            with_chart("db.yaml", old, &new).findings(RENDER),
            [expected]
        );
    }
    let kept = CHART[2].1.replace(
        "name: store",
        "name: store\n  annotations: {helm.sh/resource-policy: keep}",
    );
    let request = PullRequest::new(
        &[CHART[0], CHART[1], (CHART[2].0, &kept), ("db.yaml", &plain)],
        &[("db.yaml", "")],
    );
    assert_eq!(request.findings(RENDER), NONE);
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_finding_points_at_the_values_and_not_at_their_manual() {
    let (release, manual) = (release(LOCAL_CHART, ""), |class| {
        format!("storageClassName: {class}")
    });
    let (old, new) = (manual("quick"), manual("slow"));
    let base = [
        &CHART[..],
        &[("db.yaml", &release), ("chart/README.md", &old)],
    ]
    .concat();
    let request = PullRequest::new(
        &base,
        &[(CHART[1].0, "class: slow"), ("chart/README.md", &new)],
    );
    assert_eq!(
        request.findings(RENDER),
        ["chart/values.yaml:1 immutable-field claim shop/store spec.storageClassName"]
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn what_a_chart_makes_at_random_is_no_change() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nimmutable: true\nstringData:\n  key: {{ randAlpha 20 }}\n";
    let (old, new) = (
        release(LOCAL_CHART, ""),
        release(LOCAL_CHART, "values: {other: 1}"),
    );
    let request = PullRequest::new(
        &[
            CHART[0],
            ("chart/templates/a.yaml", secret),
            ("db.yaml", &old),
        ],
        &[("db.yaml", &new)],
    );
    assert_has(
        &request.check(RENDER).ok(),
        &["The change affects 1 of 1 application", "Passed."],
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn renders_each_kind_of_argo_source() {
    let source =
        |more: &str| format!("source: {{repoURL: 'https://git.example.com/a.git', {more}}}");
    let several = "sources: [{repoURL: r, path: chart, helm: {valueFiles: [$v/env/values.yaml]}}, {repoURL: r, ref: v}]";
    let (directory, store) = (
        source("path: plain, directory: {recurse: true}"),
        claim("store", "quick"),
    );
    for (old, change, expected) in [
        (
            &*directory,
            ("db.yaml", application("other", &directory)),
            "db.yaml:5 data-deletion claim shop/store",
        ),
        (
            &source("path: built"),
            (
                "db.yaml",
                application("shop", &source("path: built, kustomize: {namePrefix: a-}")),
            ),
            "db.yaml:6 data-deletion claim shop/built",
        ),
        (
            several,
            ("env/values.yaml", "class: slow".to_owned()),
            "env/values.yaml:1 immutable-field claim shop/store spec.storageClassName",
        ),
    ] {
        let files = [
            ("db.yaml", &*application("shop", old)),
            ("plain/deep/a.yaml", &store),
            ("built/kustomization.yaml", "resources: [a.yaml]"),
            ("built/a.yaml", &claim("built", "quick")),
            ("env/values.yaml", "class: quick"),
        ];
        assert_eq!(
            PullRequest::new(&[&CHART[..], &files].concat(), &[(change.0, &change.1)])
                .findings(RENDER),
            [expected]
        );
    }
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn what_cannot_be_rendered_is_neither_clean_nor_deleted() {
    let plain = release(LOCAL_CHART, "");
    let elsewhere = plain
        .replace("./chart", "./db")
        .replace("flux-system", "charts");
    let generator = "{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: all}, spec: {generators: [{plugin: {}}]}}";
    for (old, new, reason) in [
        (
            &*plain,
            &*release(LOCAL_CHART, "valuesFrom: [{kind: Secret, name: live}]"),
            "the values of Secret shop/live",
        ),
        (
            &elsewhere,
            &format!("{elsewhere}  values: {{a: b}}"),
            "its source charts is another repository",
        ),
        ("# nothing yet", generator, "asks a service outside Git"),
    ] {
        let request = with_chart("db.yaml", old, new);
        assert_has(
            &request.check(RENDER).ok(),
            &["Passed.", "Incomplete: ", "warning: ", reason],
        );
        assert_has(
            &request.check(". --render --require-render").exits(2).stdout,
            &["error: ", reason],
        );
    }
    let slow = CHART[2].1.replace("{{ .Values.class }}", "slow");
    let other = PullRequest::new(
        &[
            ("db/Chart.yaml", CHART[0].1),
            ("db/templates/a.yaml", &slow),
        ],
        &[],
    );
    let mapped = format!(". --render --git-source charts={}", other.path().display());
    let expected = ["db.yaml:5 immutable-field claim shop/store spec.storageClassName"];
    assert_eq!(
        with_chart("db.yaml", &plain, &elsewhere).findings(&mapped),
        expected
    );

    let broken = with_chart(
        "db.yaml",
        &plain,
        &release(LOCAL_CHART, "values: {class: 'a: b'}"),
    );
    assert_has(
        &broken.check(RENDER).exits(2).stdout,
        &["Failed with 1 error.", "db was not rendered: helm failed"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn renders_against_a_folder_and_a_cluster() {
    let [old, new] = ["quick", "slow"].map(|class| {
        let release = release(LOCAL_CHART, &format!("values: {{class: {class}}}"));
        let template = (CHART[2].0, &*claim("store", "{{ .Values.class }}"));
        PullRequest::new(&[CHART[0], template, ("db.yaml", &release)], &[])
    });
    let cluster = Cluster::start();
    cluster.namespace("shop");
    cluster
        .write(
            Verb::Apply.by(ADMIN),
            &yaml(&claim("store, namespace: shop", "quick")),
        )
        .ok();
    for base in [
        "--cluster".to_owned(),
        format!("--against {}", old.path().display()),
    ] {
        let check = |request: &PullRequest| {
            run(
                &mut cluster.aim(request.command(&format!("{RENDER} {base} -o json"))),
                "",
            )
        };
        report(check(&old), 0);
        let finding = &report(check(&new), 1)["findings"][0];
        assert_eq!(
            [&finding["file"], &finding["field"]],
            ["db.yaml", "spec.storageClassName"],
            "{base}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_nothing_names_is_compared_with_the_cluster() {
    let template = claim("store, namespace: default", "{{ .Values.class }}");
    let request = PullRequest::new(
        &[
            CHART[0],
            (CHART[1].0, "class: slow"),
            (CHART[2].0, &template),
        ],
        &[],
    );
    let cluster = Cluster::start();
    let live = yaml(&claim("store, namespace: default", "quick"));
    cluster.write(Verb::Apply.by(ADMIN), &live).ok();
    let outcome = run(
        &mut cluster.aim(request.command(&format!("{RENDER} --cluster"))),
        "",
    );
    assert_has(
        &outcome.exits(1).stdout,
        &["immutable-field", "spec.storageClassName"],
    );
}
