//! The tests of `SyncPolicy`.

use serde_json::json;

use super::Reconciler::{Application, HelmRelease, Kustomization, Unknown};
use super::UpdateStrategy::{AlwaysRecreate, InPlace, Never, RecreateIfRefused};
use super::*;
use crate::gitops::read_lenient;

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FLUX_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

/// After which removals an object is deleted.
#[derive(Debug, PartialEq)]
enum Deleted {
    Always,
    OnlyAlone,
    OnlyWithRoot,
    Never,
}

fn when_deleted(policy: &SyncPolicy, object: &Value) -> Deleted {
    let alone = policy.deletes(object, Removal::Alone);
    let with_root = policy.deletes(object, Removal::WithRoot);
    match (alone, with_root) {
        (true, true) => Deleted::Always,
        (true, false) => Deleted::OnlyAlone,
        (false, true) => Deleted::OnlyWithRoot,
        (false, false) => Deleted::Never,
    }
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn kustomization(spec: &Value) -> SyncPolicy {
    SyncPolicy::of_kustomization(&read_lenient(spec))
}

fn application(metadata: &Value, sync_policy: &Value) -> SyncPolicy {
    let spec = json!({"syncPolicy": sync_policy});
    SyncPolicy::of_application(&read_lenient(metadata), &read_lenient(&spec))
}

#[test]
fn the_settings_decide_what_is_deleted() {
    let cascading = json!({"finalizers": ["resources-finalizer.argocd.argoproj.io/background"]});
    for (policy, expected) in [
        (kustomization(&json!({"prune": true})), Deleted::Always),
        (
            kustomization(&json!({"prune": false, "deletionPolicy": "Delete"})),
            Deleted::OnlyWithRoot,
        ),
        (
            kustomization(&json!({"prune": true, "deletionPolicy": "Orphan"})),
            Deleted::OnlyAlone,
        ),
        (
            SyncPolicy::of_release(&read_lenient(&json!({"suspend": true}))),
            Deleted::OnlyAlone,
        ),
        (application(&json!({}), &json!({})), Deleted::OnlyAlone),
        (
            application(&cascading, &json!({"automated": {}})),
            Deleted::OnlyWithRoot,
        ),
        (
            application(&json!({}), &json!({"syncOptions": ["Prune=false"]})),
            Deleted::Never,
        ),
    ] {
        assert_eq!(when_deleted(&policy, &json!({})), expected, "{policy:?}");
    }
}

#[test]
fn only_the_tool_that_reads_an_annotation_keeps_the_object() {
    for (key, value, reconciler, expected) in [
        (FLUX_PRUNE, "Disabled", Kustomization, Deleted::Never),
        (FLUX_PRUNE, "disabled", HelmRelease, Deleted::Always),
        (RESOURCE_POLICY, "keep", HelmRelease, Deleted::Never),
        (RESOURCE_POLICY, "keep", Kustomization, Deleted::Always),
        (RESOURCE_POLICY, "keep", Application, Deleted::OnlyAlone),
        (
            SYNC_OPTIONS,
            "Validate=false, Prune=false",
            Application,
            Deleted::OnlyWithRoot,
        ),
        (
            SYNC_OPTIONS,
            "Delete=false",
            Application,
            Deleted::OnlyAlone,
        ),
        (SYNC_OPTIONS, "Prune=false", Unknown, Deleted::Never),
    ] {
        let deleted = when_deleted(&SyncPolicy::of(reconciler), &annotated(key, value));
        assert_eq!(deleted, expected, "{key} {reconciler:?}");
    }
}

#[test]
fn a_release_is_upgraded_in_the_way_that_it_was_installed() {
    let client_side = json!({"serverSideApply": false});
    for (install, upgrade, expected) in [
        (&json!({}), json!({"force": true}), ApplyMethod::ServerSide),
        (&client_side, json!({}), ApplyMethod::ClientSide),
        (
            &client_side,
            json!({"serverSideApply": "auto", "force": true}),
            ApplyMethod::Replace,
        ),
        (
            &client_side,
            json!({"serverSideApply": "enabled"}),
            ApplyMethod::ServerSide,
        ),
    ] {
        let spec = json!({"install": install, "upgrade": upgrade});
        let policy = SyncPolicy::of_release(&read_lenient(&spec));
        assert_eq!(policy.apply_method(&json!({})), expected, "{spec}");
    }
}

#[test]
fn tells_how_an_object_is_updated() {
    for (key, value, reconciler, expected) in [
        ("helm.sh/hook", "pre-upgrade", Application, AlwaysRecreate),
        ("helm.sh/hook", "pre-upgrade", Kustomization, InPlace),
        (FLUX_SSA, "IfNotPresent", Kustomization, Never),
        (
            "fluxcd.controlplane.io/force",
            "enabled",
            Unknown,
            RecreateIfRefused,
        ),
        (
            SYNC_OPTIONS,
            "Force=true,Replace=true",
            Application,
            AlwaysRecreate,
        ),
        (SYNC_OPTIONS, "Replace=true", Application, InPlace),
    ] {
        let strategy = SyncPolicy::of(reconciler).update_strategy(&annotated(key, value));
        assert_eq!(strategy, expected, "{key}: {value}");
    }
}
