//! `--cluster`, with `--rehearse` and with a base in Git.

use std::path::Path;

use serde_json::json;

use super::pull_request::{NONE, PullRequest, claim};
use super::rehearsal::{crd, deployment, findings, object};
use super::report;
use crate::support::{
    ADMIN, Cluster, HUMAN, Verb, assert_has, eventually, run, save, yaml, yaml_documents,
};

const SETUP: &str = "
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: calm}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [configmaps]}]},
  validations: [{expression: \"!has(object.data) || !('loud' in object.data)\", message: no loud keys}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: calm},
  spec: {policyName: calm, validationActions: [Deny]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
  rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
  roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: ServiceAccount, name: reader, namespace: default}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: syncer},
  rules: [{apiGroups: ['*'], resources: [configmaps, deployments, namespaces, customresourcedefinitions], verbs: ['*']}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: syncer},
  roleRef: {kind: ClusterRole, name: syncer}, subjects: [{kind: ServiceAccount, name: syncer, namespace: default}]}
";

#[test]
#[ignore = "needs Helm and a control plane"]
#[expect(clippy::too_many_lines, reason = "its cases share one setup")]
fn finds_a_conflict_a_denial_and_a_missing_right_and_stores_nothing() {
    let cluster = Cluster::start_with(Cluster::versions().last().copied(), &[]);
    let folder = cluster.folder.path();
    let installed = [
        deployment("web", "", "replicas: 1"),
        object("ConfigMap", "kept", "data: {a: b}"),
    ];
    save(
        folder,
        "chart/Chart.yaml",
        &"{apiVersion: v2, name: web, version: 1.0.0}",
    );
    save(folder, "chart/templates/all.yaml", &installed.concat());
    let helm = |verb| {
        run(
            cluster
                .aim(crate::support::tool("helm", Some("4.2.0")))
                .args([verb, "web"])
                .arg(folder.join("chart")),
            "",
        )
    };
    helm("install").ok();
    let mut scaled = cluster.read(&yaml(&installed[0])).ok();
    scaled["spec"]["replicas"] = json!(5);
    cluster.write(Verb::Put.by(HUMAN), &scaled).ok();
    yaml_documents(SETUP)
        .iter()
        .for_each(|object| drop(cluster.apply(object)));
    let loud = object("ConfigMap", "loud", "data: {loud: a}");
    eventually("the policy holds", || {
        !cluster
            .write(Verb::Create.by(ADMIN).dry(), &yaml(&loud))
            .is_ok()
    });

    let changed = [
        installed[0].clone(),
        object("ConfigMap", "kept", "data: {a: c}"),
        object("ConfigMap", "fine", "data: {a: c}"),
        loud,
        object("Secret", "login", "stringData: {a: hunter2}"),
        object("Namespace", "farms", "spec: {}"),
        crd("size: {type: integer}", ""),
        object("ConfigMap", "early, namespace: farms", "data: {}"),
        object("example.com/v1/Farm", "early", "spec: {}"),
        object("ConfigMap", "lost, namespace: nowhere", "data: {}"),
    ];
    let check = |kubeconfig: &Path, flags: &str| {
        let mut check = cluster.program();
        check
            .env("KUBECONFIG", kubeconfig)
            .args(["check", "-", "--cluster", "-o", "json"])
            .args(flags.split_whitespace());
        run(&mut check, changed.concat())
    };
    // An object's resourceVersion is the revision of etcd at which it was last written.
    let revisions = || {
        changed.each_ref().map(|text| yaml(text)).map(|object| {
            let answer = cluster
                .serves(&object)
                .then(|| cluster.read(&object))
                .filter(crate::support::Answer::is_ok);
            answer.map(|found| found.ok()["metadata"]["resourceVersion"].take())
        })
    };
    let before = revisions();
    assert_eq!(before.iter().flatten().count(), 2);

    let found = report(
        check(
            &cluster.kubeconfig(),
            "--rehearse --as system:serviceaccount:default:syncer",
        ),
        1,
    );
    let expected = [
        "ConfigMap loud",
        "ConfigMap nowhere/lost",
        "Deployment web spec.replicas",
        "Secret login",
    ];
    assert_eq!(
        findings(&found),
        expected.map(|it| format!("api-refusal {it}")),
        "{found:#}"
    );
    let reasons = [
        "no loud keys",
        r#"conflict with \"kubectl-edit\""#,
        "lacks the RBAC permission",
        r#"\"nowhere\" not found"#,
    ];
    assert_has(&found.to_string(), &reasons);
    assert_eq!(
        found["summary"]["rehearsal"]["notRehearsed"],
        json!({"waiting": 2})
    );
    assert_eq!(revisions(), before);
    assert_has(
        &helm("upgrade").exits(1).stderr,
        &["conflict with \"kubectl-edit\"", ".spec.replicas"],
    );

    let reader = cluster.service_account_kubeconfig("default", "reader");
    assert_eq!(report(check(&reader, ""), 0)["summary"]["compared"], 2);
    assert_has(
        &check(&reader, "--rehearse").exits(2).stdout,
        &["a dry run needs the same permission as the write"],
    );
    assert_has(
        &check(&reader, "--rehearse --as a").exits(2).stdout,
        &["you may not impersonate"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn the_live_object_takes_the_place_of_the_base() {
    let cluster = Cluster::start_with(Cluster::versions().last().copied(), &[]);
    let check = |request: &PullRequest, flags: &str| {
        let mut check = request.command(&format!(". -o json {flags}"));
        run(check.env("KUBECONFIG", cluster.kubeconfig()), "")
    };

    // The cluster has refused the class `slow`, which the base has.
    cluster.apply(&yaml(&claim("store", "quick")));
    let base = [
        ("store.yaml", &*claim("store", "slow")),
        ("cache.yaml", &claim("cache", "quick")),
    ];
    let revert = PullRequest::new(&base, &[("store.yaml", &claim("store", "quick"))]);
    let refused = "immutable-field PersistentVolumeClaim store spec.storageClassName";
    let without_cluster = report(check(&revert, "--git-base base"), 1);
    assert_eq!(findings(&without_cluster), [refused]);
    let with_cluster = report(check(&revert, "--git-base base --cluster"), 0);
    assert_eq!(findings(&with_cluster), NONE);

    let harmful = [
        ("store.yaml", &*claim("store", "third")),
        ("cache.yaml", ""),
    ];
    let harmful = PullRequest::new(&base, &harmful);
    let found = findings(&report(check(&harmful, "--git-base base --cluster"), 1));
    assert_eq!(found.len(), 2, "{found:?}");
    assert_has(
        &found.join("\n"),
        &[refused, "data-deletion PersistentVolumeClaim cache"],
    );

    // Two overlays have different versions of one CRD, and only the second makes the size immutable.
    let free = crd("size: {type: integer}", "");
    let fixed = crd(
        "size: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}",
        "",
    );
    let farm = |name, size| {
        object(
            "example.com/v1/Farm",
            name,
            &format!("spec: {{size: {size}}}"),
        )
    };
    cluster.settle(&cluster.apply(&yaml(&free)));
    cluster.apply(&yaml(&farm("a", 1)));
    cluster.apply(&yaml(&farm("b", 1)));
    let overlays = PullRequest::new(
        &[],
        &[
            ("a/kustomization.yaml", "resources: [all.yaml]"),
            ("a/all.yaml", &(free + &farm("a", 2))),
            ("b/kustomization.yaml", "resources: [all.yaml]"),
            ("b/all.yaml", &(fixed + &farm("b", 2))),
        ],
    );
    let found = report(check(&overlays, "--cluster"), 1);
    assert_eq!(findings(&found), ["immutable-field Farm b spec.size"]);
}
