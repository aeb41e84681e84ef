//! `stuck` and `mend` beside Argo CD, with the guard installed.

use std::sync::Arc;

use serde_json::{Value, json};

use super::argo::{App, Argo};
use super::common::{DEFAULTS, merge_patch, with};
use crate::mend::interruptions::InterruptedChange;
use crate::mend::objects::{GENERATED_SECRET, claim, frozen_config_map, service, workload};
use crate::mend::site::{Site, throughout, uids};
use crate::support::kubelet::Release;
use crate::support::pods::{NEVER_STARTS, SimulatedPods};
use crate::support::{Cluster, Outcome, assert_has, run, save, yaml};

#[test]
#[ignore = "needs scripts/end-to-end"]
fn each_stuck_application_is_mended() {
    let cluster = Arc::new(Cluster::start());
    let _pods = SimulatedPods::start(&cluster);
    let argo = Argo::start(&cluster);
    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    std::thread::scope(|scope| {
        scope.spawn(|| an_automated_sync_that_keeps_retrying_gets_its_new_selector(&argo));
        scope.spawn(|| an_operation_gives_way_to_a_newer_commit(&argo));
        scope.spawn(|| an_operation_gives_way_to_a_deletion(&argo));
        scope.spawn(|| a_deleted_application_that_is_back_in_git_goes_on(&argo));
        scope.spawn(|| a_secret_from_a_chart_is_not_replaced(&argo));
        scope.spawn(|| killed_while_argo_cd_retries_it_ends_right(&cluster, &argo));
    });
}

fn mend(app: &App, flags: &[&str]) -> Outcome {
    let target = format!("application/{}", app.name);
    let mut mend = app.argo.cluster.program();
    mend.args(["mend", &target, "-n", "argocd", "--yes"])
        .args(flags);
    run(&mut mend, "")
}

fn await_message(app: &App, text: &str) {
    app.await_that(text, |live| live["status"].to_string().contains(text));
}

fn an_automated_sync_that_keeps_retrying_gets_its_new_selector(argo: &Argo) {
    let policy = "spec: {syncPolicy: {automated: {}, retry: {limit: -1}, syncOptions: [ServerSideApply=true]}}";
    let app = argo.app("automated", policy);
    let site = Site::new(argo.cluster, &app.name);
    await_message(&app, "Succeeded");
    let old = workload("Deployment", "app: web");
    app.commit(&[service("app: web"), old.clone()]);
    app.compare();
    site.await_settled(&old, 1);

    let new = workload("Deployment", "{app: web, tier: front}");
    app.commit(&[service("app: web"), new.clone()]);
    app.compare();
    await_message(&app, "Retrying attempt");
    await_message(&app, "`gitops-guard mend application/automated -n argocd`");
    throughout(
        "the Service has an endpoint",
        || site.endpoints() >= 1,
        || {
            mend(&app, &[]).ok();
            site.await_settled(&new, 1);
        },
    );
    let managers = site.live(&new)["metadata"]["managedFields"].to_string();
    assert_has(&managers, &["\"Apply\""]);
}

/// The second wave waits for the Deployment to be healthy.
fn two_waves(image: &str) -> [Value; 2] {
    let mut deployment = workload("Deployment", "app: web");
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image);
    let later = "metadata: {annotations: {argocd.argoproj.io/sync-wave: '1'}}";
    [deployment, with(frozen_config_map("one"), later)]
}

fn an_operation_gives_way_to_a_newer_commit(argo: &Argo) {
    let app = argo.app("blocked", "{}");
    let site = Site::new(argo.cluster, &app.name);
    app.start_sync(&two_waves(NEVER_STARTS));
    await_message(&app, "waiting for healthy state");
    app.commit(&two_waves("web:2"));
    app.compare();

    site.gitops_guard("stuck", &[]).ok();
    assert_has(
        &site
            .gitops_guard("stuck", &["--older-than=0s"])
            .exits(1)
            .stdout,
        &["blocks a newer commit"],
    );
    mend(&app, &["--older-than=0s"]).ok();
    assert_eq!(site.live(&frozen_config_map(""))["data"]["key"], "one");
}

fn an_operation_gives_way_to_a_deletion(argo: &Argo) {
    let app = argo.app("leaving", "{}");
    let site = Site::new(argo.cluster, &app.name);
    // In the last wave, Argo CD does not wait for the claim to be bound.
    let last_wave = "metadata: {annotations: {argocd.argoproj.io/sync-wave: '2'}}";
    let data = with(claim("fast"), last_wave);
    app.sync(std::slice::from_ref(&data)).succeeded();
    app.start_sync(
        &[
            two_waves(NEVER_STARTS).as_slice(),
            std::slice::from_ref(&data),
        ]
        .concat(),
    );
    await_message(&app, "waiting for healthy state");
    app.compare();
    app.delete();
    assert_has(
        &mend(&app, &["--older-than=0s"]).exits(1).stdout,
        &["deletes PersistentVolumeClaim leaving/data", "Delete=false"],
    );

    let keep =
        json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-options": "Delete=false"}}});
    merge_patch(argo.cluster, &site.placed(&data), &keep);
    assert_has(
        &mend(&app, &["--older-than=0s"]).ok(),
        &["no longer blocked"],
    );
    app.await_that("it is gone", |live| live["code"] == 404);
    assert_eq!(uids(&site.claims()).len(), 1);
}

fn a_deleted_application_that_is_back_in_git_goes_on(argo: &Argo) {
    let parent = argo.app("parent", "{}");
    let child = argo.app("child", "{}");
    let site = Site::new(argo.cluster, &child.name);
    let protected = with(
        claim("fast"),
        "metadata: {annotations: {gitops-guard.io/deletions: protect}}",
    );
    let declared = std::slice::from_ref(&child.manifest);
    let of_parent = Site::new(argo.cluster, &parent.name).placed(&claim("fast"));
    parent
        .sync(&[child.manifest.clone(), of_parent.clone()])
        .succeeded();
    child.sync(std::slice::from_ref(&protected)).succeeded();
    let uid = site.live(&protected)["metadata"]["uid"].take();

    parent.commit(&[]);
    parent.compare();
    child.delete();
    await_message(&child, "DeletionError");
    assert_has(&mend(&child, &[]).exits(1).stdout, &["put it back in Git"]);

    // Nothing is wrong with the parent, but to repeat its last sync would prune its own claim. Only Flux heeds this
    // annotation.
    let for_flux =
        json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}});
    merge_patch(argo.cluster, &of_parent, &for_flux);
    let revision = parent.commit(declared);
    parent.compare();
    parent.patch(&json!({"status": {"operationState": {"syncResult": {"revision": revision}}}}));
    assert_has(
        &mend(&child, &[]).exits(1).stdout,
        &["deletes PersistentVolumeClaim parent/data"],
    );

    parent.commit(&[child.manifest.clone(), of_parent]);
    parent.compare();
    assert_has(&mend(&child, &[]).ok(), &["so that Argo CD lets it go"]);
    let live = argo.cluster.read(&child.manifest).ok();
    assert_eq!(
        live["spec"]["destination"],
        child.manifest["spec"]["destination"]
    );
    assert_eq!(site.live(&protected)["metadata"]["uid"], uid);
    site.gitops_guard("stuck", &[]).ok();
}

fn a_secret_from_a_chart_is_not_replaced(argo: &Argo) {
    let app = argo.app("generated", "{}");
    let site = Site::new(argo.cluster, &app.name);
    let write = |file, text: &str| save(&app.repository.path, file, &text);
    write("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    write("templates/secret.yaml", GENERATED_SECRET);
    app.sync(&[]).succeeded();
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    let before = site.live(&secret);

    let retyped = format!("{GENERATED_SECRET}type: example.com/other\n");
    write("templates/secret.yaml", &retyped);
    app.sync(&[]).failed(&["cannot be changed"]);
    app.compare();
    assert_has(
        &mend(&app, &[]).exits(1).stdout,
        &["Secret generated/db", "A chart can generate new values"],
    );
    assert_eq!(site.live(&secret), before);
}

fn killed_while_argo_cd_retries_it_ends_right(cluster: &Arc<Cluster>, argo: &Argo) {
    let policy = "spec: {syncPolicy: {automated: {prune: true, selfHeal: true},
                                      retry: {limit: -1, backoff: {duration: 2s, factor: 1}}}}";
    let app = argo.app("killed", policy);
    let site = Site::new(argo.cluster, &app.name);
    await_message(&app, "Succeeded");
    let commit = |objects: &[Value]| {
        app.commit(objects);
        app.compare();
    };
    let change = InterruptedChange::start(&site, commit);
    commit(&change.new);
    await_message(&app, "Retrying attempt");
    change.mend(cluster, "application/killed -n argocd --yes", 4);
}
