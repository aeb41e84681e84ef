//! Each setting of a root that the manual says `--render` honours.

use super::pull_request::{CHART, LOCAL_CHART, PullRequest, application, claim, flux, release};

const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {containers: [{name: c, image: a}]}}}}";
const CLASS: &str = "immutable-field claim shop/store spec.storageClassName";

#[test]
#[ignore = "needs Helm and kustomize"]
fn each_setting_changes_what_is_compared() {
    let inflated = |class| {
        format!(
            "{{namespace: shop, helmGlobals: {{chartHome: ..}}, helmCharts: [{{name: chart, valuesInline: {{class: {class}}}}}]}}"
        )
    };
    let files = release(
        &LOCAL_CHART.replace("./chart,", "./chart, valuesFiles: [env.yaml],"),
        "",
    );
    let targeted = release(
        LOCAL_CHART,
        "valuesFrom: [{kind: ConfigMap, name: v, valuesKey: c, targetPath: class}]",
    );
    let map = |class| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: v, namespace: shop}}, data: {{c: {class}}}}}"
        )
    };
    let (plain, store) = (
        flux("shop", "./app", ""),
        claim("store, namespace: shop", "quick"),
    );
    let argo = application("shop", "source: {repoURL: r, path: chart}");
    for (base, (file, new), expected) in [
        (
            vec![("app/kustomization.yaml", &*inflated("quick"))],
            ("app/kustomization.yaml", inflated("slow")),
            // kustomize 5.8 does not give the output of helmCharts its namespace.
            "immutable-field claim store spec.storageClassName",
        ),
        (
            vec![("db.yaml", &files), ("env.yaml", "class: quick")],
            ("env.yaml", "class: slow".into()),
            CLASS,
        ),
        (
            vec![("db.yaml", &targeted), ("v.yaml", &map("quick"))],
            ("v.yaml", map("slow")),
            CLASS,
        ),
        (
            vec![("db.yaml", &argo)],
            (
                "chart/.argocd-source.yaml",
                "helm: {parameters: [{name: class, value: slow}]}".into(),
            ),
            CLASS,
        ),
        (
            vec![
                ("flux.yaml", &plain),
                ("app/a.yaml", &store),
                ("app/j.yaml", JOB),
            ],
            (".sourceignore", "a.yaml".into()),
            "data-deletion claim shop/store",
        ),
        (
            vec![("flux.yaml", &plain), ("app/j.yaml", JOB)],
            (
                "flux.yaml",
                flux("shop", "./app", "images: [{name: a, newTag: '2'}]"),
            ),
            "immutable-field Job j spec.template.spec.containers[0].image",
        ),
    ] {
        let findings =
            PullRequest::new(&[&CHART[..], &base].concat(), &[(file, &new)]).findings(". --render");
        assert!(
            matches!(&findings[..], [one] if one.starts_with(file) && one.ends_with(expected)),
            "{file}: {findings:?}"
        );
    }
    let kept = flux(
        "shop",
        "./app",
        "commonMetadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}",
    );
    for (root, expected) in [(&plain, 1), (&kept, 0)] {
        let request = PullRequest::new(
            &[
                ("flux.yaml", root),
                ("app/a.yaml", &store),
                ("app/j.yaml", JOB),
            ],
            &[("app/a.yaml", "")],
        );
        assert_eq!(request.findings(". --render").len(), expected);
    }
}
