//! The changes for which an object has to be created anew. No guard runs, so the errors are the API server's own.

use std::sync::Arc;

use serde_json::{Value, json};

use super::chart::{Case, Chart, play_with_each_helm};
use super::objects::{
    GENERATED_SECRET, PASSWORD, binding, claim, frozen_config_map, job, service, stateful_set,
    workload,
};
use super::site::{throughout, uids};
use crate::end_to_end::common::with;
use crate::support::pods::{NEVER_STARTS, SimulatedPods};
use crate::support::{Cluster, assert_has, eventually, run, yaml};

#[test]
#[ignore = "needs a control plane"]
fn each_immutable_change_is_mended_or_declined() {
    let cluster = Arc::new(Cluster::start());
    let _pods = SimulatedPods::start(&cluster);
    let case = |name, play| Case { name, play };
    play_with_each_helm(
        &cluster,
        &[
            case("deployment", a_deployment_keeps_its_endpoints_and_replicas),
            case(
                "recreate",
                old_and_new_pods_never_run_together_under_recreate,
            ),
            case(
                "daemon-set",
                a_daemon_set_rolls_and_never_has_two_pods_on_a_node,
            ),
            case(
                "stateful-set",
                a_stateful_set_grows_and_restarts_only_if_it_must,
            ),
            case("small-kinds", several_small_kinds_take_one_run),
            case("declined", what_would_lose_data_is_declined),
            case(
                "scaled",
                one_replica_in_the_chart_is_not_taken_for_the_default,
            ),
            case("patched", data_that_was_added_by_hand_keeps_its_secret),
            case(
                "random",
                a_secret_that_is_random_at_each_rendering_comes_back,
            ),
            case("quoted", an_error_is_shown_without_the_values_of_secrets),
            case(
                "password",
                a_secret_that_the_chart_would_make_up_anew_comes_back,
            ),
        ],
    );
}

fn a_deployment_keeps_its_endpoints_and_replicas(chart: &Chart) {
    let site = &chart.site;
    let old = workload("Deployment", "app: web");
    chart.upgrade(&[service("app: web"), old.clone()]).ok();
    site.scale(&old, 3);
    site.await_settled(&old, 3);

    let new = workload("Deployment", "{app: web, tier: front}");
    chart.upgrade(&[service("app: web"), new.clone()]).exits(1);
    assert_has(
        &chart.stuck().exits(1).stdout,
        &["spec.selector cannot be changed", "mend release/app"],
    );
    assert_has(&chart.mend(&[]).exits(1).stdout, &["-- helm upgrade"]);
    throughout(
        "the Service has three endpoints",
        || site.endpoints() >= 3,
        || {
            chart.mend_and_upgrade(&["--wait"]).ok();
            site.await_settled(&new, 3);
        },
    );
    assert_eq!(site.live(&new)["spec"]["selector"], new["spec"]["selector"]);
    site.assert_tidy();
    chart.stuck().ok();
}

fn old_and_new_pods_never_run_together_under_recreate(chart: &Chart) {
    let site = &chart.site;
    let deployment = |labels| {
        with(
            workload("Deployment", labels),
            "spec: {strategy: {type: Recreate}}",
        )
    };
    chart
        .upgrade(&[service("app: old"), deployment("app: old")])
        .ok();
    site.await_settled(&deployment("app: old"), 1);

    chart
        .upgrade(&[service("app: new"), deployment("app: new")])
        .exits(1);
    assert_has(
        &chart.stuck().exits(1).stdout,
        &["down: Service", "selector that no pod has"],
    );
    throughout(
        "at most one pod exists",
        || site.pods().len() <= 1,
        || {
            chart.mend_and_upgrade(&[]).ok();
            site.await_settled(&deployment("app: new"), 1);
        },
    );
    assert_eq!(site.endpoints(), 1);
}

fn a_daemon_set_rolls_and_never_has_two_pods_on_a_node(chart: &Chart) {
    let site = &chart.site;
    let old = workload("DaemonSet", "app: old");
    chart.upgrade(std::slice::from_ref(&old)).ok();
    site.await_settled(&old, 1);

    let mut new = workload("DaemonSet", "app: new");
    new["spec"]["template"]["spec"]["containers"][0]["image"] = json!("web:2");
    chart.upgrade(std::slice::from_ref(&new)).exits(1);
    throughout(
        "at most one pod exists",
        || site.pods().len() <= 1,
        || {
            chart.mend_and_upgrade(&[]).ok();
            site.await_settled(&new, 1);
        },
    );
    assert_eq!(site.pods()[0]["spec"]["containers"][0]["image"], "web:2");
    site.assert_tidy();
}

fn a_stateful_set_grows_and_restarts_only_if_it_must(chart: &Chart) {
    let site = &chart.site;
    let mut set = stateful_set("app: web", "data", "1Gi");
    site.add_volumes(2);
    chart.upgrade(std::slice::from_ref(&set)).ok();
    site.scale(&set, 2);
    site.await_settled(&set, 2);
    site.await_bound_claims(2);
    let pods = uids(&site.pods());
    let claims = uids(&site.claims());
    let mend_to = |set: &Value| {
        chart.upgrade(std::slice::from_ref(set)).exits(1);
        chart.mend_and_upgrade(&[]).ok();
        site.await_settled(set, 2);
    };

    set = with(
        stateful_set("app: web", "data", "2Gi"),
        "spec: {podManagementPolicy: Parallel}",
    );
    mend_to(&set);
    assert_eq!(uids(&site.pods()), pods);
    for claim in site.claims() {
        assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "2Gi");
    }

    set = with(set, "spec: {serviceName: other}");
    chart.upgrade(std::slice::from_ref(&set)).exits(1);
    assert_has(
        &chart.stuck().exits(1).stdout,
        &["web: spec.serviceName cannot be changed"],
    );
    mend_to(&set);
    eventually("the pods have the new subdomain", || {
        site.pods()
            .iter()
            .filter(|pod| pod["spec"]["subdomain"] == "other")
            .count()
            == 2
    });

    mend_to(&stateful_set("app: shop", "data", "2Gi"));
    site.cluster.await_collection();
    assert_eq!(uids(&site.claims()), claims);
    site.assert_tidy();
}

fn several_small_kinds_take_one_run(chart: &Chart) {
    let site = &chart.site;
    let objects = |version: &str, role, address| {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "immutable": true,
            "stringData": {"key": format!("{PASSWORD}-{version}")},
        });
        let class = json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": site.namespace},
            "provisioner": "example.com/disk", "parameters": {"version": version},
        });
        let service = with(service("app: web"), address);
        [
            job(version),
            frozen_config_map(version),
            binding(role),
            service,
            class,
            secret,
        ]
    };
    chart.upgrade(&objects("one", "view", "{}")).ok();
    eventually("the Job has finished", || {
        site.live(&job(""))["status"]["completionTime"].is_string()
    });

    let new = objects("two", "edit", "spec: {clusterIP: None}");
    chart.upgrade(&new).exits(1);
    chart.stuck().exits(1);
    let is_bound = || {
        !site
            .list("apis/rbac.authorization.k8s.io/v1", "rolebindings")
            .is_empty()
    };
    throughout("the team has a binding", is_bound, || {
        assert_has(
            &chart.mend_and_upgrade(&[]).ok(),
            &["takes no traffic until", "has synced"],
        );
    });
    let pointers = [
        "/spec/template/spec/containers/0/image",
        "/data/key",
        "/roleRef/name",
        "/spec/clusterIP",
        "/parameters",
    ];
    for (object, pointer) in new.iter().zip(pointers) {
        assert_eq!(site.live(object).pointer(pointer), object.pointer(pointer));
    }
    assert_eq!(site.live(&new[5])["data"]["key"], "aHVudGVyMi10d28=");
    for pod in site.pods() {
        assert!(pod["metadata"]["ownerReferences"].is_array(), "{pod}");
    }
    site.assert_tidy();
}

fn what_would_lose_data_is_declined(chart: &Chart) {
    let site = &chart.site;
    let set = stateful_set("app: web", "data", "1Gi");
    let old = [
        claim("fast"),
        set.clone(),
        job(NEVER_STARTS),
        frozen_config_map("one"),
    ];
    chart.upgrade(&old).ok();
    let live_uids = || uids(&old.clone().map(|object| site.live(&object)));
    let before = live_uids();

    let renamed = stateful_set("app: web", "rows", "1Gi");
    chart
        .upgrade(&[claim("slow"), renamed, job("two"), frozen_config_map("two")])
        .exits(1);
    let declined = chart.mend_and_upgrade(&[]).exits(1).stdout;
    assert_has(
        &declined,
        &["copy the data", "starts empty", "has not finished"],
    );

    // Helm would delete the claim as soon as the ConfigMap was out of its way.
    chart
        .upgrade(&[set, job(NEVER_STARTS), frozen_config_map("two")])
        .exits(1);
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(1).stdout,
        &["it deletes PersistentVolumeClaim"],
    );
    assert_eq!(live_uids(), before);
    site.assert_tidy();
}

fn a_secret_that_the_chart_would_make_up_anew_comes_back(chart: &Chart) {
    let site = &chart.site;
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    chart.add_template(GENERATED_SECRET);
    chart.upgrade(&[]).ok();
    let before = site.live(&secret);

    chart.add_template(&format!("{GENERATED_SECRET}type: example.com/other\n"));
    chart.upgrade(&[]).exits(1);
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(1).stdout,
        &["generates a new value for password"],
    );
    let after = site.live(&secret);
    assert_eq!(after["data"], before["data"]);
    assert_eq!(
        after["metadata"]["managedFields"],
        before["metadata"]["managedFields"]
    );
    site.assert_tidy();
}

fn a_secret_that_is_random_at_each_rendering_comes_back(chart: &Chart) {
    let site = &chart.site;
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}}");
    let template = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nimmutable: true\nstringData:\n  password: ";
    chart.add_template(&format!("{template}a{{{{ randAlphaNum 16 }}}}\n"));
    chart.upgrade(&[]).ok();
    let before = site.live(&secret);

    chart.upgrade(&[]).exits(1);
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(1).stdout,
        &[
            "generates a new value for password",
            "/gitops-guard-rejected-",
        ],
    );
    assert_eq!(site.live(&secret)["data"], before["data"]);
    let mut saved = site.list("api/v1", "secrets");
    saved.retain(|found| found["metadata"]["name"].to_string().contains("rejected"));
    assert_eq!(saved.len(), 1);
    assert!(saved[0]["data"]["password"].is_string());
    assert_ne!(saved[0]["data"], before["data"]);

    // A value that the user has chosen is accepted.
    chart.add_template(&format!("{template}b\n"));
    chart.upgrade(&[]).exits(1);
    chart.mend_and_upgrade(&[]).ok();
    assert_eq!(site.live(&secret)["data"]["password"], "Yg==");
    site.assert_tidy();
}

fn one_replica_in_the_chart_is_not_taken_for_the_default(chart: &Chart) {
    let site = &chart.site;
    let set = |patch| [with(stateful_set("app: web", "data", "1Gi"), patch)];
    let old = set("spec: {replicas: 2}");
    chart.upgrade(&old).ok();
    site.await_settled(&old[0], 2);

    chart
        .upgrade(&set("spec: {replicas: 1, podManagementPolicy: Parallel}"))
        .exits(1);
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(1).stdout,
        &["scales it down", "deletes PVCs"],
    );

    let keeping = set(
        "spec: {replicas: 1, podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: null}",
    );
    chart.upgrade(&keeping).exits(1);
    chart.mend_and_upgrade(&[]).ok();
    site.await_settled(&keeping[0], 1);
    assert_eq!(site.live(&keeping[0])["spec"]["replicas"], 1);
}

fn data_that_was_added_by_hand_keeps_its_secret(chart: &Chart) {
    let site = &chart.site;
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {user: YQ==}}");
    chart.upgrade(std::slice::from_ref(&secret)).ok();
    let patch = json!({"stringData": {"password": PASSWORD}}).to_string();
    let mut kubectl = site.cluster.client("kubectl");
    kubectl.args(["patch", "secret/db", "-n", &site.namespace, "-p", &patch]);
    run(&mut kubectl, "").ok();
    let before = site.live(&secret);

    chart
        .upgrade(&[with(secret.clone(), "type: example.com/other")])
        .exits(1);
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(1).stdout,
        &["kubectl-patch has written some of its data"],
    );
    assert_eq!(site.live(&secret), before);
}

/// `Site::gitops_guard` asserts that the password is not printed.
fn an_error_is_shown_without_the_values_of_secrets(chart: &Chart) {
    let invalid_port = format!("spec: {{ports: [{{port: 80, name: {PASSWORD}_}}]}}");
    let failed = chart.upgrade(&[with(service("app: web"), &invalid_port)]);
    assert_has(&failed.exits(1).stderr, &[PASSWORD]);
    assert_has(
        &chart.stuck().exits(1).stdout,
        &["spec.ports[0].name: Invalid value: (hidden): a lowercase RFC 1123 label"],
    );

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"key": PASSWORD}});
    chart.site.cluster.apply(&chart.site.placed(&secret));
    chart.add_template(
        r#"{{ (lookup "v1" "Secret" .Release.Namespace "db").data.key | b64dec | printf "%s is too short" | fail }}"#,
    );
    assert_has(&chart.upgrade(&[]).exits(1).stderr, &[PASSWORD]);
    assert_has(
        &chart.mend_and_upgrade(&[]).exits(1).stdout,
        &["(hidden) is too short"],
    );
}
