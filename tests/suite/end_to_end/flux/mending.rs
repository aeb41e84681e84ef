//! `stuck` and `mend` beside Flux's controllers. `losses` has the ways back from the guard's refusals.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::app::{App, OwnerKind};
use super::controllers::{Flux, NAMESPACE};
use crate::end_to_end::common::{DEFAULTS, with};
use crate::mend::interruptions::InterruptedChange;
use crate::mend::objects::{
    GENERATED_SECRET, PASSWORD, binding, claim, frozen_config_map, job, service, stateful_set,
    workload,
};
use crate::mend::site::{Site, throughout, uids};
use crate::support::kubelet::Release;
use crate::support::pods::SimulatedPods;
use crate::support::{ADMIN, Cluster, Verb, assert_has, eventually, run, save, yaml};

const IMMUTABLE: &str = "immutable-field";

fn placed(site: &Site, objects: &[Value]) -> Vec<Value> {
    objects.iter().map(|object| site.placed(object)).collect()
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn without_the_guard_each_stuck_sync_is_mended() {
    let cluster = Arc::new(Cluster::start());
    let _pods = SimulatedPods::start(&cluster);
    let flux = Flux::start(&cluster);
    std::thread::scope(|scope| {
        scope.spawn(|| a_service_keeps_its_endpoints_when_a_label_changes_its_value(&flux));
        scope.spawn(|| objects_that_flux_names_one_by_one_take_one_run(&flux));
        scope.spawn(|| a_stateful_set_with_a_renamed_template_comes_back(&flux));
        scope.spawn(|| a_claim_that_leaves_git_in_the_stuck_commit_is_kept(&flux));
        scope.spawn(|| a_claim_stays_protected_if_the_sync_fails_after_the_remedy(&flux));
        scope.spawn(|| a_substituted_value_is_not_shown(&flux));
        scope.spawn(|| a_release_that_is_out_of_retries_goes_on(&flux));
        scope.spawn(|| a_release_grows_its_claims_and_can_still_roll_back(&flux));
        scope.spawn(|| killed_while_flux_retries_it_ends_right(&cluster, &flux));
    });
}

fn a_service_keeps_its_endpoints_when_a_label_changes_its_value(flux: &Flux) {
    let app = App::new(flux, "relabelled", OwnerKind::Kustomization, "{}");
    let site = Site::new(flux.cluster, &app.name);
    let objects = |labels| {
        let deployment = with(workload("Deployment", labels), "spec: {replicas: 2}");
        placed(&site, &[deployment, service(labels)])
    };
    app.commit(&objects("app: old")).sync().ready();
    site.await_settled(&objects("app: old")[0], 2);

    let new = objects("{app: new, tier: front}");
    app.commit(&new)
        .flagged(IMMUTABLE)
        .sync()
        .failed(&["field is immutable"]);
    let mut dependent = with(app.owner.clone(), "metadata: {name: dependent}");
    dependent["spec"]["dependsOn"] = json!([{"name": app.name}]);
    flux.cluster.apply(&dependent);
    eventually("the dependent is folded under its cause", || {
        let listed = site.gitops_guard("stuck", &[]).stdout;
        listed.contains("holds up Kustomization flux-system/dependent")
            && listed.contains("mend kustomization/relabelled")
    });
    flux.cluster.write(Verb::Delete.by(ADMIN), &dependent).ok();

    throughout(
        "the Service has two endpoints",
        || site.endpoints() >= 2,
        || {
            app.mend().ok();
            site.await_settled(&new[0], 2);
        },
    );
    eventually(
        "the Deployment's own pods have replaced the temporary ones",
        || {
            let pods = site.pods();
            pods.len() == 2 && !json!(pods).to_string().contains("bridge")
        },
    );
    site.assert_tidy();
}

fn objects_that_flux_names_one_by_one_take_one_run(flux: &Flux) {
    let app = App::new(flux, "several", OwnerKind::Kustomization, "{}");
    let site = Site::new(flux.cluster, &app.name);
    let objects = |version, role| {
        placed(
            &site,
            &[job(version), frozen_config_map(version), binding(role)],
        )
    };
    app.commit(&objects("one", "view")).sync().ready();
    eventually("the Job has finished", || {
        site.live(&job(""))["status"]["completionTime"].is_string()
    });

    app.commit(&objects("two", "edit"))
        .flagged(IMMUTABLE)
        .sync()
        .failed(&["dry-run failed"]);
    app.mend().ok();
    assert_eq!(site.live(&binding(""))["roleRef"]["name"], "edit");
    assert_eq!(site.live(&frozen_config_map(""))["data"]["key"], "two");
    site.gitops_guard("stuck", &[]).ok();
    site.assert_tidy();
}

/// The API server's error names no field, so `mend` learns of the rename only from the new object.
fn a_stateful_set_with_a_renamed_template_comes_back(flux: &Flux) {
    let app = App::new(flux, "renamed", OwnerKind::Kustomization, "{}");
    let site = Site::new(flux.cluster, &app.name);
    let set = |template| site.placed(&stateful_set("app: web", template, "1Gi"));
    app.commit(&[set("data")]).sync().ready();
    site.scale(&set("data"), 2);
    site.await_settled(&set("data"), 2);
    let pods = uids(&site.pods());
    let claims = uids(&site.claims());

    app.commit(&[set("rows")])
        .flagged(IMMUTABLE)
        .sync()
        .failed(&["updates to statefulset spec"]);
    assert_has(
        &app.mend().exits(1).stdout,
        &["starts empty", "the old one comes back"],
    );
    site.await_settled(&set("data"), 2);
    flux.cluster.await_collection();
    assert_eq!(uids(&site.pods()), pods);
    assert_eq!(uids(&site.claims())[..2], claims);
    let templates = site.live(&set("data"))["spec"]["volumeClaimTemplates"].take();
    assert_eq!(templates[0]["metadata"]["name"], "data");
    site.assert_tidy();
}

fn a_claim_that_leaves_git_in_the_stuck_commit_is_kept(flux: &Flux) {
    let app = App::new(flux, "pruned", OwnerKind::Kustomization, "{}");
    let site = Site::new(flux.cluster, &app.name);
    let staying = with(claim("fast"), "metadata: {name: staying}");
    let old = [claim("fast"), staying.clone(), frozen_config_map("one")];
    app.commit(&placed(&site, &old)).sync().ready();
    let claims = uids(&site.claims());

    let changed = [claim("fast"), staying.clone(), frozen_config_map("two")];
    app.commit(&placed(&site, &changed))
        .flagged(IMMUTABLE)
        .push();
    app.commit(&placed(&site, &changed[1..]))
        .flagged("data-deletion")
        .sync()
        .failed(&["dry-run failed"]);
    assert_has(
        &app.mend().ok(),
        &["PersistentVolumeClaim pruned/data is no longer in Git"],
    );
    assert_eq!(uids(&site.claims()), claims);
    let annotations = site.live(&staying)["metadata"]["annotations"].take();
    assert_eq!(
        annotations["kustomize.toolkit.fluxcd.io/prune"],
        Value::Null
    );
    site.assert_tidy();
}

fn a_claim_stays_protected_if_the_sync_fails_after_the_remedy(flux: &Flux) {
    let app = App::new(flux, "transient", OwnerKind::Kustomization, "{}");
    let site = Site::new(flux.cluster, &app.name);
    let secret = |value: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "immutable": true, "data": {"key": value}});
    let staying = with(claim("fast"), "metadata: {name: staying}");
    let old = [claim("fast"), staying.clone(), secret("YQ==")];
    app.commit(&placed(&site, &old)).sync().ready();
    let claims = uids(&site.claims());

    // The Service passes Flux's dry run, and fails its apply, which comes after that of the Secret.
    flux.cluster.apply(&yaml(
        r#"{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: transient}, spec: {
             matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [services]}]},
             validations: [{expression: "request.namespace != 'transient' || request.dryRun", reason: Forbidden, message: not now}]}}"#,
    ));
    let policy_binding = yaml(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: transient},
          spec: {policyName: transient, validationActions: [Deny]}}",
    );
    flux.cluster.apply(&policy_binding);
    let probe = site.placed(&with(service("app: web"), "metadata: {name: probe}"));
    eventually("the policy is in force", || {
        let created = flux.cluster.write(Verb::Create.by(ADMIN), &probe);
        created.body.to_string().contains("not now")
    });

    let never_pruned = "metadata: {annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}}";
    let changed = [
        claim("fast"),
        with(staying.clone(), never_pruned),
        secret("Yg=="),
        service("app: web"),
    ];
    app.commit(&placed(&site, &changed))
        .flagged(IMMUTABLE)
        .push();
    app.commit(&placed(&site, &changed[1..]))
        .flagged("data-deletion")
        .sync()
        .failed(&["immutable"]);
    eventually("stuck offers to replace the Secret", || {
        let listed = site.gitops_guard("stuck", &[]).stdout;
        listed.contains("next: gitops-guard mend kustomization/transient")
    });
    assert_has(
        &app.mend().exits(1).stdout,
        &["not now", "transient/data stays annotated"],
    );

    flux.cluster
        .write(Verb::Delete.by(ADMIN), &policy_binding)
        .ok();
    eventually("Flux has applied the commit", || {
        let _readiness = app.reconcile(&app.owner, &[]);
        site.live(&service("app: web"))["kind"] == "Service"
    });
    assert_has(&app.mend().ok(), &["transient/data is no longer in Git"]);
    assert_eq!(uids(&site.claims()), claims);
    let annotations = site.live(&staying)["metadata"]["annotations"].take();
    assert_eq!(annotations["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    site.assert_tidy();
}

fn a_substituted_value_is_not_shown(flux: &Flux) {
    let variables = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "variables", "namespace": NAMESPACE},
        "stringData": {"name": PASSWORD},
    });
    flux.cluster.apply(&variables);
    let patch = "spec: {postBuild: {substituteFrom: [{kind: Secret, name: variables}]}}";
    let app = App::new(flux, "substituted", OwnerKind::Kustomization, patch);
    let site = Site::new(flux.cluster, &app.name);
    app.commit(&[]).sync().ready();
    let invalid = with(service("app: web"), "spec: {type: '${name}'}");
    app.commit(&[site.placed(&invalid)])
        .sync()
        .failed(&[PASSWORD]);
    eventually("the error is listed", || {
        let listed = site.gitops_guard("stuck", &["-o=json"]).stdout;
        listed.contains("spec.type: Unsupported value: (hidden)")
    });
}

fn killed_while_flux_retries_it_ends_right(cluster: &Arc<Cluster>, flux: &Flux) {
    let patch = "spec: {retryInterval: 1s}";
    let app = App::new(flux, "killed", OwnerKind::Kustomization, patch);
    let site = Site::new(flux.cluster, &app.name);
    let change = InterruptedChange::start(&site, |old| app.commit(old).sync().ready());
    app.commit(&change.new)
        .flagged(IMMUTABLE)
        .sync()
        .failed(&["dry-run failed"]);
    change.mend(cluster, "kustomization/killed -n flux-system --yes", 4);
}

fn a_release_that_is_out_of_retries_goes_on(flux: &Flux) {
    let app = App::new(flux, "retries", OwnerKind::HelmRelease, "{}");
    let site = Site::new(flux.cluster, &app.name);
    app.commit(&[]).sync().ready();
    let in_missing_namespace = with(
        frozen_config_map("one"),
        "metadata: {namespace: retries-later}",
    );
    app.commit(std::slice::from_ref(&in_missing_namespace))
        .sync()
        .failed(&["not found"]);
    app.await_condition("Stalled");

    assert_has(
        &site.gitops_guard("stuck", &[]).exits(1).stdout,
        &["retries-later", "mend helmrelease/retries"],
    );
    assert_has(
        &app.mend().exits(1).stdout,
        &["still fails", "retries-later"],
    );
    let mut as_plain_release = flux.cluster.program();
    as_plain_release.args(["mend", "release/retries-retries", "-n", NAMESPACE, "--yes"]);
    assert_has(
        &run(&mut as_plain_release, "").exits(1).stdout,
        &["mend helmrelease/retries"],
    );

    flux.cluster.namespace("retries-later");
    app.mend().ok();
    flux.cluster.read(&in_missing_namespace).ok();
}

fn a_release_grows_its_claims_and_can_still_roll_back(flux: &Flux) {
    let app = App::new(
        flux,
        "grown",
        OwnerKind::HelmRelease,
        "spec: {upgrade: {remediation: {retries: 1}}}",
    );
    let site = Site::new(flux.cluster, &app.name);
    let set = |size| site.placed(&stateful_set("app: web", "data", size));
    site.add_volumes(1);
    app.commit(&[set("1Gi")]).sync().ready();
    site.await_settled(&set("1Gi"), 1);
    site.await_bound_claims(1);
    let pods = uids(&site.pods());
    let resized = site.gitops_guard("resize", &["web", "--to=2Gi", "--yes"]);
    assert_has(&resized.exits(2).stderr, &["mend helmrelease/grown"]);

    app.commit(&[set("2Gi")]).flagged(IMMUTABLE).push();
    app.await_condition("RetriesExceeded");
    app.mend().ok();
    site.await_settled(&set("2Gi"), 1);
    assert_eq!(uids(&site.pods()), pods);
    assert_eq!(
        site.claims()[0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );

    let invalid = site.placed(&with(service("app: web"), "spec: {ports: [{port: 70000}]}"));
    app.commit(&[set("2Gi"), invalid]).push();
    app.await_condition("RollbackSucceeded");
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_refused_delete_of_a_release_is_mended() {
    let cluster = Cluster::start();
    let flux = Flux::start(&cluster);
    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    std::thread::scope(|scope| {
        scope.spawn(|| a_pruned_release_comes_back_with_its_password(&flux));
        scope.spawn(|| claims_that_another_release_took_over_are_left_to_it(&flux));
    });
}

fn claims_that_another_release_took_over_are_left_to_it(flux: &Flux) {
    let old = App::new(flux, "old", OwnerKind::HelmRelease, "{}");
    let new = App::new(flux, "new", OwnerKind::HelmRelease, "{}");
    let site = Site::new(flux.cluster, &old.name);
    let claims = ["first", "second"].map(|name| {
        let metadata = format!(
            "metadata: {{name: {name}, annotations: {{gitops-guard.io/deletions: protect}}}}"
        );
        site.placed(&with(claim("fast"), &metadata))
    });
    old.commit(&claims).sync().ready();
    let claim_uids = uids(&site.claims());
    // The times in managedFields are whole seconds.
    std::thread::sleep(Duration::from_secs(1));
    new.commit(&claims).sync().ready();

    let uninstalled = old.commit(&claims).owned_by(None);
    uninstalled.flagged("data-deletion").push();
    old.await_condition("failed to delete release");
    let listed = site
        .gitops_guard("stuck", &["--older-than=0s"])
        .exits(1)
        .stdout;
    assert_has(&listed, &["Helm release new/new-new uses it now"]);
    assert_has(&old.mend().ok(), &["no longer blocked"]);
    old.await_gone(&old.owner);

    // Now it is an upgrade that would delete a claim, after a third release has taken that over.
    let third = App::new(flux, "third", OwnerKind::HelmRelease, "{}");
    third.commit(&claims[1..]).sync().ready();
    new.commit(&claims[..1])
        .flagged("data-deletion")
        .sync()
        .failed(&["may have taken it over"]);
    assert_has(&new.mend().ok(), &["old/second out of Helm's record"]);
    assert_eq!(uids(&site.claims()), claim_uids);
}

fn a_pruned_release_comes_back_with_its_password(flux: &Flux) {
    let app = App::new(flux, "shop", OwnerKind::HelmRelease, "{}");
    let site = Site::new(flux.cluster, &app.name);
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    let protected = "metadata: {annotations: {gitops-guard.io/deletions: protect}}";
    let objects = [site.placed(&with(claim("fast"), protected))];
    save(
        &app.repository.path,
        "app/templates/secret.yaml",
        &GENERATED_SECRET,
    );
    app.commit(&objects).sync().ready();
    let password = site.live(&secret)["data"].take();

    app.commit(&objects)
        .owned_by(None)
        .flagged("data-deletion")
        .push();
    app.await_condition("failed to delete release");
    assert_eq!(site.live(&secret)["code"], 404);
    assert_has(&app.mend().exits(1).stdout, &["put it back in Git"]);

    app.commit(&objects).push();
    app.mend().ok();
    assert_eq!(site.live(&secret)["data"], password);
    site.gitops_guard("stuck", &[]).ok();
}
