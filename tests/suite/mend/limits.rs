//! What `stuck` and `mend` say where they cannot see, cannot reach or may not write.

use serde_json::json;

use super::chart::Chart;
use super::objects::{PASSWORD, claim, frozen_config_map, service};
use super::records::crd;
use super::site::Site;
use crate::end_to_end::common::with;
use crate::support::{ADMIN, Cluster, Verb, assert_has, eventually, run, yaml};

#[test]
#[ignore = "needs a control plane"]
fn what_cannot_be_mended_is_still_listed() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    a_record_that_does_not_decode_is_named(&cluster);
    a_terminating_namespace_names_its_blocker(&cluster);
    an_application_of_another_cluster_is_declined(&cluster);
    a_parent_in_another_cluster_is_not_synced(&cluster);
    a_resumed_run_prunes_no_claim(&cluster);
    a_policy_that_quotes_a_secret_stops_the_run_and_shows_no_value(&cluster);
    a_missing_right_is_an_error_before_any_write(&cluster);
}

fn a_record_that_does_not_decode_is_named(cluster: &Cluster) {
    let site = Site::new(cluster, "damaged");
    cluster.apply(&site.placed(&yaml(
        "{apiVersion: v1, kind: Secret, stringData: {release: hunter2},
          metadata: {name: sh.helm.release.v1.app.v1, labels: {owner: helm, name: app, status: deployed}}}",
    )));
    let listed = site.gitops_guard("stuck", &[]).exits(1).stdout;
    assert_has(
        &listed,
        &["Secret damaged/sh.helm.release.v1.app.v1", "cannot be read"],
    );
}

fn a_terminating_namespace_names_its_blocker(cluster: &Cluster) {
    let site = Site::new(cluster, "leaving");
    let held = with(
        service("app: web"),
        "metadata: {finalizers: [example.com/backup]}",
    );
    cluster.apply(&site.placed(&held));
    let namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: leaving}}");
    cluster.write(Verb::Delete.by(ADMIN), &namespace).ok();
    eventually("the namespace controller has given its reasons", || {
        cluster
            .read(&namespace)
            .body
            .to_string()
            .contains("example.com/backup")
    });

    site.gitops_guard("stuck", &[]).ok();
    let blocker = "Service leaving/web: it waits for the finalizer example.com/backup";
    assert_has(
        &site
            .gitops_guard("stuck", &["--older-than=0s"])
            .exits(1)
            .stdout,
        &[blocker],
    );
    let mended = site.gitops_guard("mend", &["ns/leaving", "--older-than=0s", "--yes"]);
    assert_has(&mended.exits(1).stdout, &[blocker]);
    assert_eq!(
        site.live(&held)["metadata"]["finalizers"],
        json!(["example.com/backup"])
    );
}

fn an_application_of_another_cluster_is_declined(cluster: &Cluster) {
    let site = Site::new(cluster, "argocd");
    cluster.settle(&cluster.apply(&crd("argoproj.io", "Application", &["v1alpha1"])));
    cluster.apply(&site.placed(&yaml(
        "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: far},
          spec: {destination: {name: edge, namespace: shop}},
          status: {operationState: {phase: Failed, message: an error that nobody knows}}}",
    )));
    let listed = Site::new(cluster, "shop")
        .gitops_guard("stuck", &[])
        .exits(1)
        .stdout;
    assert_has(
        &listed,
        &["Application argocd/far", "an error that nobody knows"],
    );
    let mended = site.gitops_guard("mend", &["application/far", "--yes"]);
    assert_has(&mended.exits(1).stdout, &["cannot reach"]);
}

fn a_parent_in_another_cluster_is_not_synced(cluster: &Cluster) {
    let site = Site::new(cluster, "remote-parent");
    let parent = yaml(
        "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: parent}, spec: {destination: {name: edge}},
          status: {resources: [{group: argoproj.io, kind: Application, namespace: remote-parent, name: child}]}}",
    );
    let child = yaml(
        "{apiVersion: argoproj.io/v1alpha1, kind: Application, spec: {destination: {name: in-cluster}},
          metadata: {name: child, finalizers: [resources-finalizer.argocd.argoproj.io],
                     labels: {argocd.argoproj.io/instance: parent}}}",
    );
    cluster.apply(&site.placed(&parent));
    cluster.apply(&site.placed(&child));
    cluster
        .write(Verb::Delete.by(ADMIN), &site.placed(&child))
        .ok();

    let mended = site.gitops_guard("mend", &["application/child", "--older-than=0s", "--yes"]);
    assert_has(
        &mended.exits(1).stdout,
        &["cannot see what its next sync would delete"],
    );
    assert!(site.live(&parent)["operation"].is_null());
    assert_eq!(site.live(&child)["spec"], child["spec"]);
}

/// Nothing is wrong with the Application any more, but a newer commit has taken a claim out of it.
fn a_resumed_run_prunes_no_claim(cluster: &Cluster) {
    let site = Site::new(cluster, "resumed");
    let application = yaml(
        "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: shop},
          spec: {destination: {name: in-cluster}, syncPolicy: {automated: {prune: true}}},
          status: {sync: {status: OutOfSync},
                   resources: [{kind: PersistentVolumeClaim, namespace: resumed, name: data, requiresPruning: true}]}}",
    );
    let progress = json!({"sync": {"kind": "application", "namespace": "resumed", "name": "shop"}, "objects": []});
    let journal = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gitops-guard-mend-application-shop"},
        "data": {"mend.json": progress.to_string()},
    });
    for object in [&application, &journal, &claim("fast")] {
        cluster.apply(&site.placed(object));
    }
    let mended = site.gitops_guard("mend", &["application/shop", "--yes"]);
    assert_has(
        &mended.exits(1).stdout,
        &["deletes PersistentVolumeClaim resumed/data"],
    );
    assert!(site.live(&application)["operation"].is_null());
    site.assert_tidy();
}

/// `Site::gitops_guard` asserts that the password is not printed.
fn a_policy_that_quotes_a_secret_stops_the_run_and_shows_no_value(cluster: &Cluster) {
    let chart = Chart::new(cluster, "strict", None);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "weak"}, "stringData": {"key": PASSWORD}});
    chart.upgrade(std::slice::from_ref(&secret)).ok();
    let retyped = with(secret.clone(), "type: example.com/other");
    chart.upgrade(&[retyped]).exits(1);
    // This chart has copied a Secret's value into a ConfigMap.
    let copying = Chart::new(cluster, "copying", None);
    cluster.apply(&copying.site.placed(&secret));
    let copy = |value| with(frozen_config_map(value), "metadata: {name: weak}");
    copying.upgrade(&[copy(PASSWORD)]).ok();
    copying.upgrade(&[copy("other")]).exits(1);
    for object in [
        r#"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: strict}, spec: {
             matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets, configmaps]}]},
             validations: [{expression: "object.metadata.name != 'weak'", reason: Forbidden,
                            messageExpression: "'the value ' + string(object.data.key) + ' is too short'"}]}}"#,
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: strict},
          spec: {policyName: strict, validationActions: [Deny]}}",
    ] {
        cluster.apply(&yaml(object));
    }
    eventually("the policy is in force", || {
        let created = cluster.write(Verb::Create.by(ADMIN), &chart.site.placed(&secret));
        created.body.to_string().contains("too short")
    });
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(2).stderr,
        &["could not be brought back", "its message is withheld"],
    );
    assert_has(
        &copying.mend_and_upgrade(&[]).exits(2).stderr,
        &[
            "could not be brought back",
            "the value (hidden) is too short",
        ],
    );
}

fn a_missing_right_is_an_error_before_any_write(cluster: &Cluster) {
    let chart = Chart::new(cluster, "tenant", None);
    chart.upgrade(&[frozen_config_map("one")]).ok();
    chart.upgrade(&[frozen_config_map("two")]).exits(1);
    for object in [
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant},
          rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, create, delete]}]}",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
          roleRef: {kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant}]}",
    ] {
        cluster.apply(&chart.site.placed(&yaml(object)));
    }
    let kubeconfig = cluster.service_account_kubeconfig("tenant", "tenant");
    let as_tenant = |arguments: &[&str]| {
        run(
            cluster
                .program()
                .env("KUBECONFIG", &kubeconfig)
                .args(arguments),
            "",
        )
    };

    let listed = as_tenant(&["stuck", "-n", "tenant"]).exits(2).stdout;
    assert_has(
        &listed,
        &[
            "Helm release tenant/app",
            "cannot list applications.argoproj.io",
        ],
    );
    let mended = as_tenant(&["mend", "release/app", "-n", "tenant", "--yes", "--", "true"]);
    assert_has(&mended.exits(2).stderr, &["you may not patch configmaps"]);
    let mistyped = chart.mend(&["--", "no-such-helm"]);
    assert_has(&mistyped.exits(2).stderr, &["no such program"]);
    chart.site.assert_tidy();
}
