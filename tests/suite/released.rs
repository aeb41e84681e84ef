//! The files and the Secret of release 0.1.0 still open, and every key in them still has its effect.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Guard, Process, assert_has, client_trusting, eventually, free_port, good_review,
    repository, review, run, tool, yaml, yaml_documents,
};

fn fixture(name: &str) -> String {
    std::fs::read_to_string(repository("tests/data/released").join(name)).unwrap()
}

/// An update by a user whom the configuration names, with `changes` merged into the request and its new object.
fn update(manifest: &str, object_changes: &str, request_changes: &str) -> Value {
    let old = yaml(&fixture(&format!("manifests/before/{manifest}.yaml")));
    let mut new = old.clone();
    json_patch::merge(&mut new, &yaml(object_changes));
    let mut update = review(
        old["apiVersion"].as_str().unwrap(),
        old["kind"].as_str().unwrap(),
        &old,
        &new,
    );
    json_patch::merge(
        &mut update["request"],
        &yaml("{namespace: shop, userInfo: {username: a@ci.example.com}}"),
    );
    json_patch::merge(&mut update["request"], &yaml(request_changes));
    update
}

#[test]
fn the_configuration_opens_whole() {
    const RENAMED: &str =
        "spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}";
    const NEW_IMAGE: &str = "spec: {template: {spec: {containers: [{name: web, image: 'web:2'}]}}}";
    const OFF: &str = "{object: {metadata: {annotations: {gitops-guard.io/mode: 'off'}}}}";
    const GROWN: &str = "{namespace: databases, oldObject: {spec: {resources: {requests: {storage: 2Gi}}}, status: {phase: Bound, capacity: {storage: 2Gi}}}}";
    const RELABELLED: &str = "{userInfo: {username: jane}, oldObject: {metadata: {labels: {app.kubernetes.io/name: a}}}}";
    let guard = Guard::start(&fixture("config.yaml"), &[]);
    let verdict = |review: Value| {
        let [mutated, validated] =
            ["/mutate", "/validate"].map(|route| guard.review(route, &review));
        let code = mutated["status"]["code"]
            .as_u64()
            .or(validated["status"]["code"].as_u64());
        match (mutated["patch"].as_str(), code) {
            (Some(patch), _) => String::from_utf8(BASE64_STANDARD.decode(patch).unwrap()).unwrap(),
            (None, Some(code)) => format!(
                "{code} {}{}",
                mutated["status"]["message"], validated["status"]["message"]
            ),
            (None, None) => "allowed".to_owned(),
        }
    };
    let flux = "{userInfo: {username: 'system:serviceaccount:flux-system:kustomize-controller'}}";
    for (key, manifest, object, request, expected) in [
        (
            "users, and rules over mode",
            "deployment",
            RENAMED,
            "{}",
            "422",
        ),
        (
            "groups",
            "deployment",
            RENAMED,
            "{userInfo: {username: a, groups: [deployers]}}",
            "422",
        ),
        (
            "fieldManagers",
            "deployment",
            RENAMED,
            "{userInfo: {username: a}, options: {fieldManager: pipeline-1}}",
            "422",
        ),
        (
            "presets",
            "deployment",
            RENAMED,
            "{userInfo: {username: a}, options: {fieldManager: helm}}",
            "422",
        ),
        ("builtIn", "deployment", RENAMED, flux, "allowed"),
        ("overrides", "deployment", RENAMED, OFF, "422"),
        (
            "exclude",
            "deployment",
            RENAMED,
            "{namespace: sandbox-1}",
            "allowed",
        ),
        (
            "rules",
            "claim",
            "{}",
            "{oldObject: {spec: {volumeName: pv-1}}}",
            "403",
        ),
        (
            "dataKinds",
            "deployment",
            RENAMED,
            "{kind: {group: batch, kind: Job}}",
            "403",
        ),
        ("optIns", "claim", "{}", GROWN, "2Gi"),
        ("frozen, kept", "deployment", NEW_IMAGE, "{}", "web:1"),
        (
            "frozen, for everyone",
            "deployment",
            "{}",
            RELABELLED,
            "Ask the platform team.",
        ),
    ] {
        let verdict = verdict(update(manifest, object, request));
        assert!(verdict.contains(expected), "{key}: {verdict}");
    }
}

#[test]
fn the_keys_of_deletions_refuse_what_they_did_and_nothing_harmless() {
    let guard = Guard::start(&fixture("config-deletions.yaml"), &[]);
    let code = |user: &str, manifest: &str, live: &str| {
        let request =
            format!("{{operation: DELETE, userInfo: {{username: '{user}'}}, oldObject: {live}}}");
        guard.review("/validate", &update(manifest, "{}", &request))["status"]["code"].take()
    };
    let bound =
        "{metadata: {managedFields: [{manager: kustomize-controller}]}, status: {phase: Bound}}";
    assert_eq!(code("jane", "claim", bound), 403);
    for (user, manifest, live) in [
        ("jane", "claim", "{status: {phase: Pending}}"),
        ("jane", "deployment", "{}"),
        ("jane", "widget", "{}"),
        (
            "system:serviceaccount:kube-system:namespace-controller",
            "claim",
            bound,
        ),
    ] {
        assert_eq!(code(user, manifest, live), Value::Null, "{user} {manifest}");
    }
}

#[test]
#[ignore = "needs helm"]
fn the_values_open_whole() {
    let render = |flags: &[&str]| {
        let mut helm = tool("helm", None);
        helm.args(["template", "-f-", "any"])
            .arg(repository("charts/gitops-guard"))
            .args(flags);
        json!(yaml_documents::<Value>(
            &run(&mut helm, fixture("values.yaml")).ok()
        ))
        .to_string()
    };
    let values = yaml(&fixture("values.yaml"));
    let copied_whole = [
        "/image/pullSecrets",
        "/networkPolicy/webhookFrom",
        "/networkPolicy/metricsFrom",
        "/resources",
        "/priorityClassName",
        "/nodeSelector",
        "/tolerations",
        "/affinity",
        "/topologySpreadConstraints",
        "/podSecurityContext",
    ];
    let rendered = render(&[]);
    copied_whole
        .iter()
        .for_each(|key| assert_has(&rendered, &[&values.pointer(key).unwrap().to_string()]));
    let settings = r#""registry.example.com/guard:pinned-tag" "imagePullPolicy":"Always" audit *@ci.example.com
        "name":"zzz-last" "failurePolicy":"Ignore" "failurePolicy":"Fail" "timeoutSeconds":7 left-alone
        --ca-lifetime=90d --ca-overlap=20m --leaf-lifetime=12h "api-server-ca" "replicas":3 "maxUnavailable":2
        "containerPort":9443 "containerPort":9090 "port":443 "hostNetwork":true --no-events --shutdown-delay=17s
        --log-format=text --log-level=warn "example.com/team":"platform" "tier":"control" "scrape":"main"
        "interval":"45s" "alerts":"main" "grafana_dashboard":"2" "serviceAccountName":"guard""#;
    assert_has(&rendered, &Vec::from_iter(settings.split_whitespace()));
    assert_has(
        &render(&["--set=certificates.mode=cert-manager"]),
        &["ClusterIssuer", "internal-ca"],
    );
    let with_files = render(&["--set=certificates.mode=files"]);
    assert!(
        with_files.contains("own-certificate") && !with_files.contains("--tls-ca="),
        "{with_files}"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn the_ca_secret_opens_at_each_stage_of_a_rotation() {
    let cluster = Cluster::start();
    let steady = yaml(&fixture("ca-secret-steady.json"));
    let client = client_trusting(
        &BASE64_STANDARD
            .decode(steady["data"]["ca.crt"].as_str().unwrap())
            .unwrap(),
    );
    let guards = ["publishing", "retiring", "steady"].map(|stage| {
        let (mut secret, port) = (
            yaml(&fixture(&format!("ca-secret-{stage}.json"))),
            free_port(),
        );
        secret["metadata"]["namespace"] = json!(stage);
        cluster.namespace(stage);
        cluster.apply(&secret);
        let mut serve = cluster.program();
        serve.args([
            "serve",
            "--metrics-listen=127.0.0.1:0",
            "--tls-name=127.0.0.1",
            "--ca-overlap=2s",
        ]);
        serve.args([
            format!("--listen=127.0.0.1:{port}"),
            format!("--ca-secret={stage}/gitops-guard-ca"),
        ]);
        (
            secret,
            port,
            Process::start(serve.arg("--kubeconfig").arg(cluster.kubeconfig())),
        )
    });
    for (secret, port, mut process) in guards {
        process.await_ready(|| {
            client
                .post(format!("https://127.0.0.1:{port}/mutate"))
                .send(good_review())
                .is_ok()
        });
        eventually("the rotation ends with the same CA", || {
            cluster.read(&secret).ok()["data"] == steady["data"]
        });
    }
}

#[test]
#[ignore = "needs helm"]
fn the_values_of_the_trash_open_whole() {
    let mut helm = tool("helm", None);
    helm.args(["template", "-f-", "any"])
        .arg(repository("charts/gitops-guard"));
    let objects = yaml_documents::<Value>(&run(&mut helm, fixture("values-trash.yaml")).ok());
    let config_map = objects
        .iter()
        .find(|object| object["kind"] == "ConfigMap")
        .unwrap();
    let config = config_map["data"]["config.yaml"].as_str().unwrap();

    let mut expected = yaml(&fixture("values-trash.yaml"))["config"].take();
    expected["mode"] = json!("repair");
    expected["deletions"] = json!({"mode": "protect", "appliesTo": "synced"});
    expected["trash"]["secretsIn"] = json!("default");
    assert_eq!(yaml(config), expected);
    assert_eq!(Guard::start(config, &[]).get("/readyz").code, 200);
}
