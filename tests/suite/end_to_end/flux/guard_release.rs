//! The guard as a `HelmRelease` of its own.

use std::process::Command;

use serde_json::Value;

use super::app::{App, OwnerKind};
use super::app_with_data::{AppWithData, Loss};
use super::controllers::Flux;
use crate::end_to_end::common::{assert_still_bound, with};
use crate::support::kubelet::{MUTATING, NAMESPACE, Release, VALIDATING};
use crate::support::{Cluster, eventually, repository, run};

const SPEC: &str = "spec: {releaseName: gitops-guard, driftDetection: {mode: enabled},
    chart: {spec: {chart: ./gitops-guard, reconcileStrategy: ChartVersion}}, values: {webhook: {timeoutSeconds: 25}}}";

/// Has Flux install or upgrade the guard with these values, and returns the `HelmRelease`.
#[track_caller]
fn deploy(guard: &App, values: &str) -> Value {
    let owner = with(guard.owner.clone(), &format!("spec: {{values: {values}}}"));
    guard.commit(&[]).owned_by(owner.clone()).push();
    guard.await_that(&owner, "it is released", |live| {
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && live["status"]["history"].is_array()
    });
    guard.reconcile(&owner, &[]).ready();
    owner
}

fn guard_app<'a>(flux: &'a Flux) -> App<'a> {
    let guard = App::new(flux, NAMESPACE, OwnerKind::HelmRelease, SPEC);
    run(
        Command::new("cp")
            .arg("-R")
            .arg(repository("charts/gitops-guard"))
            .arg(&guard.repository.path),
        "",
    )
    .ok();
    guard
}

fn ca_bundles(cluster: &Cluster) -> Vec<Value> {
    let entries = [MUTATING, VALIDATING].map(|path| cluster.get(path).ok()["webhooks"].take());
    entries
        .iter()
        .flat_map(|list| list.as_array().unwrap())
        .map(|entry| entry["clientConfig"]["caBundle"].clone())
        .collect()
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn flux_installs_upgrades_and_removes_the_guard() {
    let cluster = Cluster::start();
    let flux = Flux::start(&cluster);
    let guard = guard_app(&flux);
    deploy(&guard, "{profile: warn}");
    let release = Release::adopt(&cluster);
    let [mut pod] = release.start();
    let bundle = ca_bundles(&cluster).remove(0);

    let owner = deploy(&guard, "{webhook: {failurePolicy: Fail}}");
    eventually("each new entry has the CA", || {
        ca_bundles(&cluster).iter().all(|other| *other == bundle)
    });
    let version = |path| cluster.get(path).ok()["metadata"]["resourceVersion"].take();
    let before = [MUTATING, VALIDATING].map(version);
    guard.reconcile(&owner, &[]).ready();
    assert_eq!(
        [MUTATING, VALIDATING].map(version),
        before,
        "drift correction leaves the caBundle alone"
    );
    guard.await_that(&owner, "it has no drift", |live| {
        live["status"].to_string().contains("NoDriftDetected")
    });
    release.await_guarding();

    // With writes failing open again, Flux can remove the guard while no replica answers.
    deploy(&guard, "{webhook: {keepOnPrune: false}}");
    pod.process.kill();
    guard.commit(&[]).owned_by(None).push();
    guard.await_gone(&owner);
    assert_eq!(
        [MUTATING, VALIDATING].map(|path| cluster.get(path).code),
        [404, 404]
    );
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn a_prune_of_the_guard_leaves_the_data_protected() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let guard = guard_app(&flux);
    let owner = deploy(&guard, "{}");
    let release = Release::adopt(&cluster);
    let [mut pod] = release.start();
    let shop = AppWithData::deploy(&flux, Loss::Pruned);

    guard.commit(&[]).owned_by(None).push();
    guard.await_gone(&owner);
    assert_eq!(
        cluster
            .get("/apis/apps/v1/namespaces/guard/deployments/gitops-guard")
            .code,
        404
    );
    pod.process.kill();
    shop.trigger_loss();
    shop.app
        .reconcile(&shop.app.owner, &[])
        .failed(&["failed calling webhook", "gitops-guard.io"]);
    assert_still_bound(&cluster, &shop.claim);

    // The revert adopts what was kept.
    deploy(&guard, "{}");
    cluster.get(MUTATING).ok();
}
