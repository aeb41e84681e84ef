//! What the guard learns from a real cluster, and what it tells it.

use serde_json::{Value, json};

use crate::support::{
    ARGO, Answer, Cluster, FLUX, Guard, HUMAN, Verb, assert_has, eventually, yaml,
};

fn label_default_namespace(cluster: &Cluster, mode: Option<&str>) {
    let labels = mode.map_or(json!({}), |mode| json!({"gitops-guard.io/mode": mode}));
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": labels}}));
}

fn crd(zone: &str) -> Value {
    yaml(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: disks.example.com}},
           spec: {{group: example.com, scope: Namespaced, names: {{plural: disks, kind: Disk}}, versions: [{{name: v1,
             served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{zone: {zone}}}}}}}}}]}}}}"
    ))
}

fn apply_disk(cluster: &Cluster, zone: &str) -> Answer {
    cluster.write(
        Verb::Apply.by(FLUX),
        &json!({"apiVersion": "example.com/v1", "kind": "Disk", "metadata": {"name": "a"}, "zone": zone}),
    )
}

#[test]
#[ignore = "needs a control plane"]
fn watches_follow_the_cluster_and_recover_from_its_absence() {
    let mut cluster = Cluster::start();
    let guard = cluster.guard("");
    cluster.apply(&crd(
        "{type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}",
    ));
    apply_disk(&cluster, "a").ok();
    apply_disk(&cluster, "b").refused(
        422,
        "Invalid",
        &[r#"gitops-guard: zone cannot be changed (live "a", sent "b")"#],
    );
    label_default_namespace(&cluster, Some("reject"));
    eventually("the label holds", || cluster.probe(FLUX).code == 403);

    cluster.server.kill();
    eventually("the guard has noticed", || {
        guard.count("gitops_guard_errors_total{reason=\"cluster\"") > 0
    });
    let pinned = json!({"metadata": {"resourceVersion": "1"}});
    let answer = guard.review(
        "/mutate",
        &crate::support::review("v1", "ConfigMap", &Value::Null, &pinned),
    );
    assert_eq!(
        (&answer["status"]["code"], guard.get("/readyz").code),
        (&json!(403), 200)
    );

    let disk = |zone| json!({"metadata": {"resourceVersion": "1"}, "zone": zone});
    let mut change = crate::support::review("example.com/v1", "Disk", &disk("a"), &disk("b"));
    change["request"]["resource"] = json!({"resource": "disks"});
    eventually("a rule that may have been lifted only warns", || {
        guard.review("/mutate", &change)["allowed"] == true
    });
    assert_has(
        &guard.review("/mutate", &change)["warnings"].to_string(),
        &["unless its CRD has changed"],
    );

    cluster.restart_server();
    eventually("the rule is trusted again", || {
        guard.review("/mutate", &change)["allowed"] == false
    });
    label_default_namespace(&cluster, Some("adit"));
    eventually("the mistake is quoted", || {
        cluster
            .probe(FLUX)
            .guard_warnings()
            .contains("\"adit\" in the namespace's label")
    });
    label_default_namespace(&cluster, None);
    eventually("the label is forgotten", || {
        !cluster.probe(FLUX).guard_warnings().contains("adit")
    });
    cluster.apply(&crd("{type: string}"));
    eventually("the rule is forgotten", || {
        apply_disk(&cluster, "b").is_ok()
    });
    assert_eq!(guard.count("gitops_guard_learned_crds"), 0);
}

#[test]
#[ignore = "needs a control plane"]
fn the_validating_webhook_works_alone() {
    let cluster = Cluster::start();
    let config =
        "frozen: [{kind: ConfigMap, path: 'data[\"a.b\"]', action: keep, appliesTo: everyone}]";
    let guard = Guard::start(config, &[]);
    cluster.apply(&Cluster::registration(&guard, "Validating", "validate"));
    eventually("it warns of a pinned version", || {
        cluster
            .probe(FLUX)
            .guard_warnings()
            .contains("is set in the manifest")
    });

    let map = |metadata: &str, value: &str| {
        yaml(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a, {metadata}}}, data: {{a.b: '{value}'}}}}"
        ))
    };
    let pinned = map(
        "resourceVersion: '7', annotations: {gitops-guard.io/mode: reject}",
        "1",
    );
    cluster.write(Verb::Apply.by(FLUX), &pinned).refused(
        403,
        "Forbidden",
        &["metadata.resourceVersion is set in the manifest"],
    );
    cluster.write(Verb::Apply.by(FLUX), &map("", "1")).ok();
    let lifted = map("annotations: {gitops-guard.io/mode: 'off'}", "2");
    cluster.write(Verb::Put.by(HUMAN), &lifted).refused(
        403,
        "Forbidden",
        &[r#"data["a.b"] is frozen"#],
    );

    cluster.apply(&Cluster::registration(&guard, "Mutating", "mutate"));
    eventually("the mutating one keeps the value", || {
        cluster.write(Verb::Put.by(HUMAN), &lifted).body["data"]["a.b"] == "1"
    });
}

#[test]
#[ignore = "needs a control plane"]
fn repairs_and_denials_become_events_once_and_dry_runs_never() {
    let cluster = Cluster::start();
    let _guard = cluster.guard("");
    let class = |handler: &str| {
        yaml(&format!(
            "{{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {{name: a}}, handler: {handler}}}"
        ))
    };
    let uid = cluster.write(Verb::Create.by(ARGO), &class("a")).ok()["metadata"]["uid"].take();
    assert_eq!(
        cluster.write(Verb::Put.by(ARGO).dry(), &class("dry")).code,
        422
    );
    for _ in 0..3 {
        cluster.write(Verb::Put.by(ARGO), &class("a")).ok();
    }
    assert_eq!(cluster.write(Verb::Put.by(ARGO), &class("b")).code, 422);

    let events = || {
        cluster
            .get("/api/v1/events?fieldSelector=involvedObject.name=a")
            .ok()["items"]
            .as_array()
            .unwrap()
            .clone()
    };
    let with_reason = |reason: &str| {
        Vec::from_iter(
            events()
                .into_iter()
                .filter(|event| event["reason"] == reason),
        )
    };
    eventually("the last Event is written", || {
        with_reason("GitOpsWriteDenied")
            .iter()
            .any(|e| e["message"].to_string().contains("sent \\\"b"))
    });
    let repairs = with_reason("GitOpsWriteRepaired");
    assert_eq!(
        (
            repairs.len(),
            events().len(),
            &repairs[0]["involvedObject"]["uid"]
        ),
        (1, 2, &uid)
    );
    assert_has(
        repairs[0]["message"].as_str().unwrap(),
        &[
            "metadata.resourceVersion is missing",
            ARGO.user,
            "out of Git",
        ],
    );
}
