//! The ways in which Helm's own records and marks block a release.

use std::time::Duration;

use serde_json::{Value, json};

use super::chart::{Case, Chart, play_with_each_helm};
use super::objects::{GENERATED_SECRET, claim, frozen_config_map, job};
use super::site::uids;
use crate::end_to_end::common::{merge_patch, with};
use crate::support::pods::NEVER_STARTS;
use crate::support::{ADMIN, Cluster, Process, Verb, assert_has, eventually, run, yaml};

const AT_ONCE: &str = "--older-than=0s";

#[test]
#[ignore = "needs a control plane"]
fn each_state_of_helms_own_is_mended() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("{}");
    let case = |name, play| Case { name, play };
    play_with_each_helm(
        &cluster,
        &[
            case(
                "pending",
                a_pending_record_is_failed_once_it_is_old_and_no_hook_runs,
            ),
            case(
                "uninstall",
                a_refused_uninstall_is_undone_with_the_same_password,
            ),
            case("unserved", kinds_that_are_not_served_are_moved_or_forgotten),
            case("adoption", an_adopted_object_is_safe_from_its_old_release),
            case(
                "unforeseen",
                an_upgrade_that_left_no_record_deletes_no_claim,
            ),
            case(
                "taken-over",
                a_claim_that_another_release_took_over_is_left_to_it,
            ),
        ],
    );
}

fn settings(value: &str) -> Value {
    with(frozen_config_map(value), "immutable: null")
}

fn a_pending_record_is_failed_once_it_is_old_and_no_hook_runs(chart: &Chart) {
    let site = &chart.site;
    chart.upgrade(&[settings("one")]).ok();
    let hook = with(
        job(NEVER_STARTS),
        "metadata: {annotations: {helm.sh/hook: pre-upgrade}}",
    );
    chart.write(&[settings("two"), hook.clone()]);
    let mut helm = Process::start(chart.helm().args(&chart.upgrade_command()[1..]));
    helm.await_ready(|| site.live(&hook)["kind"] == "Job");
    helm.kill();
    assert_has(
        &chart.upgrade(&[settings("two")]).exits(1).stderr,
        &["another operation"],
    );

    chart.stuck().ok();
    assert_has(
        &chart.mend(&[]).exits(1).stdout,
        &["may still be under way"],
    );
    assert_has(&chart.mend(&[AT_ONCE]).exits(1).stdout, &["still runs"]);
    site.cluster
        .write(Verb::Delete.by(ADMIN), &site.placed(&hook))
        .ok();
    // No garbage collector runs here, so the finalizer of the orphaning has to be taken off by hand.
    let patch = json!({"metadata": {"finalizers": null}});
    merge_patch(site.cluster, &site.placed(&hook), &patch);

    let listed = yaml(
        &site
            .gitops_guard("stuck", &[AT_ONCE, "-o=json"])
            .exits(1)
            .stdout,
    );
    let command = format!(
        "gitops-guard mend release/app -n {} --older-than 0s",
        site.namespace
    );
    assert_eq!(listed["stuck"][0]["command"], command);
    assert_has(&chart.mend(&[AT_ONCE]).ok(), &["no longer blocked"]);
    chart.stuck().ok();
    chart.upgrade(&[settings("two")]).ok();
}

fn a_refused_uninstall_is_undone_with_the_same_password(chart: &Chart) {
    let site = &chart.site;
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    let protected = with(
        claim("fast"),
        "metadata: {annotations: {gitops-guard.io/deletions: protect}}",
    );
    chart.add_template(GENERATED_SECRET);
    chart.upgrade(&[protected.clone(), settings("one")]).ok();
    let password = site.live(&secret)["data"].take();

    run(chart.helm().args(["uninstall", "app"]), "").exits(1);
    assert_eq!(site.live(&secret)["code"], 404);
    assert_has(
        &chart.stuck().exits(1).stdout,
        &["no other release is known to use it", "deletions=allow"],
    );
    assert_has(
        &chart.mend(&[]).exits(1).stdout,
        &["make sure that Helm has ended"],
    );
    chart.mend(&[AT_ONCE]).ok();
    assert_eq!(site.live(&settings(""))["data"]["key"], "one");

    // Under Helm 4 this upgrade would meet a conflict if the ConfigMap had another field manager.
    chart.upgrade(&[protected, settings("two")]).ok();
    assert_eq!(site.live(&secret)["data"], password);
}

fn kinds_that_are_not_served_are_moved_or_forgotten(chart: &Chart) {
    let cluster = chart.site.cluster;
    let group = format!("{}.example.com", chart.site.namespace);
    let object = |kind: &str, version: &str| json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": {"name": "one"}});
    cluster.settle(&cluster.apply(&crd(&group, "Widget", &["v1", "v2"])));
    let gadgets = cluster.apply(&crd(&group, "Gadget", &["v1"]));
    cluster.settle(&gadgets);
    chart
        .upgrade(&[object("Widget", "v1"), object("Gadget", "v1")])
        .ok();
    let widget = chart.site.live(&object("Widget", "v2"));

    let mut without_v1 = crd(&group, "Widget", &["v1", "v2"]);
    without_v1["spec"]["versions"][0]["served"] = json!(false);
    cluster.apply(&without_v1);
    let gadgets = crd(&group, "Gadget", &["v1"]);
    cluster.apply(&with(
        gadgets.clone(),
        "metadata: {annotations: {gitops-guard.io/deletions: allow}}",
    ));
    cluster.write(Verb::Delete.by(ADMIN), &gadgets).ok();
    eventually("v1 is not served", || {
        cluster.get(&format!("/apis/{group}/v1")).code == 404
    });

    assert_has(
        &chart.stuck().exits(1).stdout,
        &["a Widget of", "a Gadget of"],
    );
    assert_has(
        &chart.mend(&[]).ok(),
        &["move each Widget", "forget each Gadget"],
    );
    chart.upgrade(&[object("Widget", "v2")]).ok();
    assert_eq!(
        chart.site.live(&widget)["metadata"]["uid"],
        widget["metadata"]["uid"]
    );
}

/// The last version is the storage version.
pub fn crd(group: &str, kind: &str, versions: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let describe = |name: &&str| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});
    let versions: Vec<Value> = versions.iter().map(describe).collect();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
    })
}

fn an_adopted_object_is_safe_from_its_old_release(chart: &Chart) {
    let site = &chart.site;
    let of_no_release = with(settings("one"), "metadata: {name: by-hand}");
    site.cluster.apply(&site.placed(&of_no_release));
    chart.write(&[settings("one")]);
    run(
        chart
            .helm()
            .args(["install", "old"])
            .arg(chart.folder.path()),
        "",
    )
    .ok();
    let uid = site.live(&settings(""))["metadata"]["uid"].take();

    assert_has(
        &chart
            .upgrade(&[settings("one"), of_no_release])
            .exits(1)
            .stderr,
        &["cannot be imported"],
    );
    // Helm checks ownership before it writes anything, so the cluster holds nothing that `stuck` could list.
    assert_eq!(site.list("api/v1", "secrets").len(), 1);
    assert_eq!(site.list("api/v1", "events"), Vec::<Value>::new());
    chart.mend_and_upgrade(&[]).ok();
    run(chart.helm().args(["uninstall", "old"]), "").ok();
    let adopted = site.live(&settings(""));
    assert_eq!(adopted["metadata"]["uid"], uid);
    assert_eq!(
        adopted["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "app"
    );
}

/// Nothing tells beforehand that the new chart lacks a claim, since Helm stops at the object of no release.
fn an_upgrade_that_left_no_record_deletes_no_claim(chart: &Chart) {
    let site = &chart.site;
    let named = |name: &str| with(claim("fast"), &format!("metadata: {{name: {name}}}"));
    let keep = "metadata: {annotations: {helm.sh/resource-policy: keep}}";
    chart
        .upgrade(&[named("leaves"), named("stays"), named("is-kept")])
        .ok();
    site.cluster.apply(&site.placed(&settings("one")));
    let new = [
        named("stays"),
        with(named("is-kept"), keep),
        settings("one"),
    ];
    chart.upgrade(&new).exits(1);

    let mended = chart.mend_and_upgrade(&[]).ok();
    assert_has(&mended, &["has synced", "/leaves is no longer in Git"]);
    assert_eq!(mended.matches("no longer in Git").count(), 1, "{mended}");
    assert_eq!(uids(&site.claims()).len(), 3);
    let policy_of =
        |name| site.live(&named(name))["metadata"]["annotations"]["helm.sh/resource-policy"].take();
    assert_eq!(policy_of("stays"), Value::Null);
    assert_eq!(policy_of("is-kept"), "keep");
    site.assert_tidy();
}

fn a_claim_that_another_release_took_over_is_left_to_it(chart: &Chart) {
    let site = &chart.site;
    let protected = with(
        claim("fast"),
        "metadata: {annotations: {gitops-guard.io/deletions: protect}}",
    );
    chart.upgrade(std::slice::from_ref(&protected)).ok();
    // The times in managedFields are whole seconds.
    std::thread::sleep(Duration::from_secs(1));
    let mut take_over = chart.helm();
    take_over.args(["install", "new", "--take-ownership"]);
    run(take_over.arg(chart.folder.path()), "").ok();
    // An upgrade of the old release writes its own name back, so only the records show that the new one has the claim.
    let upgraded = with(protected, "metadata: {labels: {version: two}}");
    let in_list = json!({"apiVersion": "v1", "kind": "List", "items": [upgraded]});
    chart.upgrade(&[in_list]).ok();
    let annotations = site.live(&upgraded)["metadata"]["annotations"].take();
    assert_eq!(annotations["meta.helm.sh/release-name"], "app");

    let uninstall = || run(chart.helm().args(["uninstall", "app", "--debug"]), "");
    let refusal = uninstall().exits(1).stderr;
    assert_has(
        &refusal,
        &["may have taken it over", "`gitops-guard stuck -n"],
    );
    assert!(!refusal.contains("--older-than"), "{refusal}");
    assert!(!refusal.contains("=allow"), "{refusal}");
    let listed = chart.stuck().exits(1).stdout;
    assert_has(&listed, &["/new uses it now", "mend release/app"]);
    assert!(!listed.contains("=allow"), "{listed}");

    assert_has(&chart.mend(&[]).ok(), &["no longer blocked"]);
    uninstall().ok();
    assert_eq!(uids(&site.claims()).len(), 1);
    site.gitops_guard("stuck", &[AT_ONCE]).ok();
}
