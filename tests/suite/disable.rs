//! `disable` beside the chart's webhooks and the real binder, which destroys any volume that the command misses.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::check::report;
use crate::relay::run_until;
use crate::restore::shop::Shop;
use crate::support::kubelet::{MUTATING, NAMESPACE, Release, VALIDATING};
use crate::support::{
    ADMIN, Cluster, FLUX, HUMAN, Outcome, Verb, assert_has, eventually, items, run, yaml,
};

fn mark_deletions(shop: &Shop<'_>, claim: &str, value: &str) {
    let mark = json!({"metadata": {"annotations": {"gitops-guard.io/deletions": value}}});
    shop.edit(HUMAN, &shop.claim(claim), &mark);
}

fn delete_claim(shop: &Shop<'_>, claim: &str) {
    let manifest = shop.manifest(claim);
    shop.cluster.write(Verb::Delete.by(ADMIN), &manifest).ok();
}

/// The resourceVersions of all that `disable` may write.
fn versions(cluster: &Cluster) -> Vec<Value> {
    let volumes = cluster.get("/api/v1/persistentvolumes").ok();
    let mut objects = items(&volumes["items"]).to_vec();
    objects.push(cluster.get(MUTATING).ok());
    objects.push(cluster.get(VALIDATING).ok());
    let versions = objects
        .iter()
        .map(|object| object["metadata"]["resourceVersion"].clone());
    versions.collect()
}

fn has_webhooks(cluster: &Cluster) -> bool {
    cluster.get(MUTATING).code != 404 || cluster.get(VALIDATING).code != 404
}

/// Retries the delete as a sync would, until the API server has learnt that the webhooks are gone.
fn retry_prune(shop: &Shop<'_>, claim: &str) {
    eventually("the delete passes", || {
        let manifest = shop.manifest(claim);
        shop.cluster.write(Verb::Delete.by(FLUX), &manifest).is_ok()
    });
}

/// Deletes a claim that `disable` had no reason to care for. Once its data is gone, the binder has had its chance at
/// the other volumes too.
fn await_binder(shop: &Shop<'_>, released: &[&String], claim: &str, volume: &str) {
    for volume in released {
        eventually("the volume is released", || {
            shop.phase(volume) == "Released"
        });
    }
    retry_prune(shop, claim);
    eventually("the binder destroys a volume", || !shop.has_data(volume));
}

/// Runs a command of `disable`'s output in a shell, as a user would paste it.
fn paste(cluster: &Cluster, command: &Value) -> Outcome {
    let kubectl = cluster.client("kubectl");
    let command = command.as_str().unwrap().replacen("kubectl", "\"$0\"", 1);
    let mut shell = cluster.aim(std::process::Command::new("sh"));
    shell.args(["-c", &command]).arg(kubectl.get_program());
    run(&mut shell, "")
}

#[test]
#[ignore = "needs a control plane"]
fn with_no_pod_running_it_keeps_what_waits_is_terminating_or_is_being_refused() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let values = "{profile: protect, webhook: {timeoutSeconds: 25, failurePolicy: Fail}}";
    let release = Release::install(&cluster, values);
    let [replica] = release.start();
    let mut shop = Shop::open(&cluster, "shop");
    let waiting = shop.provide("waiting");
    let terminating = shop.provide("terminating");
    let refused = shop.provide("refused");
    let reverted = shop.provide("reverted");
    let ordinary = shop.provide("ordinary");
    let pod = shop.put_to_use("terminating");
    mark_deletions(&shop, "waiting", "allow");
    mark_deletions(&shop, "terminating", "allow");
    for claim in ["refused", "reverted"] {
        mark_deletions(&shop, claim, "protect");
        let answer = cluster.write(Verb::Delete.by(FLUX), &shop.manifest(claim));
        answer.refused(403, "Forbidden", &["would destroy"]);
    }
    eventually("both refusals have their Events", || {
        let path = "/api/v1/namespaces/shop/events?fieldSelector=reason%3DGitOpsWriteDenied";
        items(&cluster.get(path).ok()["items"]).len() == 2
    });

    drop(replica);
    delete_claim(&shop, "waiting");
    delete_claim(&shop, "terminating");
    eventually("the claim is gone", || shop.claim("waiting")["code"] == 404);
    assert_eq!(shop.phase(&waiting), "Bound");

    let before = versions(&cluster);
    let unasked = shop.guard("disable").exits(2).stderr;
    assert_has(&unasked, &["pass --yes or --dry-run"]);
    let plan = shop.guard("disable --dry-run").exits(1).stdout;
    assert_has(
        &plan,
        &[
            "retain the volume shop-0 (1Gi), since its PVC shop/waiting is gone",
            "retain the volume shop-1 (1Gi), since its PVC shop/terminating is being deleted",
            "retain the volume shop-2 (1Gi), since its PVC shop/refused may go with a delete",
            "delete the MutatingWebhookConfiguration zz-gitops-guard",
            "delete the ValidatingWebhookConfiguration zz-gitops-guard",
            "the delete of PersistentVolumeClaim shop/refused has been refused",
            "Helm release guard/gitops-guard has installed the guard",
            "Nothing was changed",
        ],
    );
    assert!(!plan.contains(&ordinary), "{plan}");
    assert_eq!(versions(&cluster), before);

    let done = report(shop.guard("disable --yes -o json"), 0);
    assert!(!has_webhooks(&cluster));
    let staying = items(&done["volumes"]);
    let names: Vec<_> = staying
        .iter()
        .map(|entry| entry["volume"].clone())
        .collect();
    assert_eq!(
        json!(names),
        json!([waiting, terminating, refused, reverted])
    );
    assert_eq!(staying[0].get("undo"), None);

    retry_prune(&shop, "refused");
    cluster.write(Verb::Delete.by(ADMIN), &pod).ok();
    await_binder(
        &shop,
        &[&waiting, &terminating, &refused],
        "ordinary",
        &ordinary,
    );
    assert_eq!(shop.lost(), [&ordinary]);

    // Each command that it has printed does what it says, and the undo harms no volume whose claim has gone since.
    paste(&cluster, &staying[2]["undo"]).exits(1);
    assert_eq!(shop.policy(&refused), "Retain");
    paste(&cluster, &staying[3]["undo"]).ok();
    assert_eq!(shop.policy(&reverted), "Delete");
    assert_has(
        &shop.guard("trash").ok(),
        &["not set: `disable` has retained it"],
    );
    assert_eq!(staying[0]["free"], "gitops-guard trash --empty shop-0");
    shop.guard("trash --empty shop-0 --yes").ok();
    eventually("the volume is freed", || !shop.has_data(&waiting));
    shop.guard("restore refused --yes").ok();
    shop.sync("refused");
    shop.await_binding("refused", &refused);
    assert_eq!(shop.policy(&refused), "Delete");

    assert_has(
        &shop.guard("disable").ok(),
        &[
            "has no webhook configuration",
            "shop-1 (1Gi) of the deleted PVC shop/terminating stays",
        ],
    );
}

/// Stores a Kustomization whose status has this message, as kustomize-controller leaves it after a failed prune.
fn fail_prune(cluster: &Cluster, message: &str) {
    let crd = cluster.apply(&yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
          metadata: {name: kustomizations.kustomize.toolkit.fluxcd.io},
          spec: {group: kustomize.toolkit.fluxcd.io, scope: Namespaced, names: {kind: Kustomization, plural: kustomizations},
            versions: [{name: v1, served: true, storage: true,
              schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}",
    ));
    cluster.settle(&crd);
    let ready =
        json!({"type": "Ready", "status": "False", "reason": "PruneFailed", "message": message});
    cluster.apply(&json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "apps", "namespace": "shop"},
        "status": {"conditions": [ready]},
    }));
}

#[test]
#[ignore = "needs a control plane"]
fn after_an_uninstall_and_killed_after_each_write_it_finishes_and_loses_nothing() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let release = Release::install(
        &cluster,
        "{profile: protect, webhook: {timeoutSeconds: 25}}",
    );
    let [replica] = release.start();
    let mut shop = Shop::open(&cluster, "shop");
    let waiting = shop.provide("waiting");
    let refused = shop.provide("refused");
    let ordinary = shop.provide("ordinary");
    mark_deletions(&shop, "waiting", "allow");
    drop(replica);
    let uninstall = ["uninstall", "gitops-guard", "-n", NAMESPACE];
    run(cluster.client("helm").args(uninstall), "").ok();

    // With no pod there is no Event, and only the sync's status tells of the delete that fails closed.
    delete_claim(&shop, "waiting");
    let answer = cluster.write(Verb::Delete.by(FLUX), &shop.manifest("refused"));
    answer.refused(500, "InternalError", &["failed calling webhook"]);
    let cause = answer.message();
    fail_prune(
        &cluster,
        &format!(
            "delete failed, errors: PersistentVolumeClaim/shop/refused delete failed: {cause};"
        ),
    );
    let labels = json!({"helm.toolkit.fluxcd.io/namespace": "flux-system", "helm.toolkit.fluxcd.io/name": "guard"});
    let configuration = cluster.get(VALIDATING).ok();
    shop.edit(
        ADMIN,
        &configuration,
        &json!({"metadata": {"labels": labels}}),
    );
    eventually("the claim is gone", || shop.claim("waiting")["code"] == 404);
    assert_has(
        &shop.guard("disable --dry-run").exits(1).stdout,
        &[
            "the delete of PersistentVolumeClaim shop/refused has been refused",
            "HelmRelease flux-system/guard has installed the guard. If it still exists",
        ],
    );

    let mut killed_runs = 0;
    while run_until(&cluster, "shop", "disable --yes", |_| true) {
        killed_runs += 1;
    }
    assert_eq!(killed_runs, 3, "two volumes and one configuration");
    assert!(!has_webhooks(&cluster));

    retry_prune(&shop, "refused");
    await_binder(&shop, &[&waiting, &refused], "ordinary", &ordinary);
    assert_eq!(shop.lost(), [&ordinary]);
    assert_has(
        &shop.guard("disable --yes").ok(),
        &[
            "`gitops-guard trash --empty shop-0`",
            "`gitops-guard trash --empty shop-1`",
        ],
    );
}
