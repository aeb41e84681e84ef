//! What the chart renders.

use serde_json::{Value, json};

use crate::support::{
    Outcome, assert_has, items, repository, run, save, tool, yaml, yaml_documents,
};

const EVERYTHING: &str = "
    {certificates: {mode: cert-manager, clientCAConfigMap: clients}, networkPolicy: {enabled: true}, hostNetwork: true, port: 9443,
     monitoring: {serviceMonitor: {enabled: true, labels: {a: b}}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}}";

fn render(helm: &str, values: &str) -> Outcome {
    run(
        tool("helm", Some(helm))
            .args(["template", "-f-", "-n=ops", "guard"])
            .arg(repository("charts/gitops-guard")),
        values,
    )
}

#[test]
#[ignore = "needs helm"]
fn renders_the_same_every_time_in_helm_3_and_4() {
    for values in [
        "",
        EVERYTHING,
        "certificates: {mode: files, files: {secretName: own}}",
    ] {
        let text = render("4.2.0", values).ok();
        assert_eq!(text, render("4.2.0", values).ok());
        let objects = yaml_documents::<Value>(&text);
        let from_helm_3 = yaml_documents::<Value>(&render("3.19.0", values).ok());
        assert!(
            objects.len() == from_helm_3.len()
                && objects.iter().all(|object| from_helm_3.contains(object))
        );
        for object in objects {
            assert_ne!(object["kind"], "Secret");
            assert!(
                !object["webhooks"].to_string().contains("caBundle")
                    && !object["metadata"].to_string().contains("helm.sh/hook")
            );
            assert!(!object["rules"].to_string().contains('*'), "{object}");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn cert_manager_issues_what_the_pods_mount_for_the_name_that_is_called() {
    let objects = yaml_documents::<Value>(&render("4.2.0", EVERYTHING).ok());
    let find = |kind: &str, name: &str| {
        objects
            .iter()
            .find(|o| o["kind"] == kind && o["metadata"]["name"] == name)
            .expect(kind)
    };
    let certificate = &find("Certificate", "guard-gitops-guard")["spec"];
    let volumes = &find("Deployment", "guard-gitops-guard")["spec"]["template"]["spec"]["volumes"];
    assert_eq!(
        volumes[1]["secret"]["secretName"],
        certificate["secretName"]
    );
    assert_eq!(certificate["dnsNames"][0], "guard-gitops-guard.ops.svc");
    let issuer = find("Issuer", certificate["issuerRef"]["name"].as_str().unwrap());
    assert_eq!(
        issuer["spec"]["ca"]["secretName"],
        find("Certificate", "guard-gitops-guard-root")["spec"]["secretName"]
    );
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        assert_eq!(
            find(kind, "zz-guard-gitops-guard")["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
            "ops/guard-gitops-guard"
        );
    }
    assert_eq!(
        find("ServiceMonitor", "guard-gitops-guard")["metadata"]["labels"]["a"],
        "b"
    );

    let runbooks = std::fs::read_to_string(repository("docs/operations.md")).unwrap();
    for rule in find("PrometheusRule", "guard-gitops-guard")["spec"]["groups"][0]["rules"]
        .as_array()
        .unwrap()
    {
        assert_has(&runbooks, &[rule["alert"].as_str().unwrap()]);
    }
}

#[test]
#[ignore = "needs helm"]
fn kinds_that_hold_data_get_their_own_entry_when_their_policy_differs() {
    let policies = |values| {
        let objects = yaml_documents::<Value>(&render("4.2.0", values).ok());
        let mutating = objects
            .iter()
            .find(|object| object["kind"] == "MutatingWebhookConfiguration")
            .unwrap();
        let entry = |webhook: &Value| {
            (
                webhook["name"].as_str().unwrap().to_owned(),
                webhook["failurePolicy"].clone(),
            )
        };
        Value::from_iter(mutating["webhooks"].as_array().unwrap().iter().map(entry))
    };
    assert_eq!(policies(""), json!({"mutate.gitops-guard.io": "Ignore"}));
    assert_eq!(
        policies("webhook: {dataFailurePolicy: Fail}"),
        json!({"mutate.gitops-guard.io": "Ignore", "data.gitops-guard.io": "Fail"})
    );
}

#[test]
#[ignore = "needs helm"]
fn refuses_values_that_mean_nothing() {
    for (values, cause) in [
        ("replicas: 3", "replicas"),
        ("config: {mode: repiar}", "mode"),
        ("config: {managers: {user: [a]}}", "user"),
        ("config: {rules: {stale: audit}}", "stale"),
        ("certificates: {mode: files}", "secretName must be set"),
        ("hostNetwork: true", "kubelet"),
    ] {
        assert_has(&render("4.2.0", values).exits(1).stderr, &[cause]);
    }
}

#[test]
#[ignore = "needs helm"]
fn the_guard_may_read_secrets_only_where_it_keeps_copies() {
    let namespaces_with_rights = |values: &str| {
        let objects = yaml_documents::<Value>(&render("4.2.0", values).ok());
        let mut namespaces = Vec::new();
        for role in &objects {
            let reads_secrets = |rule: &Value| {
                rule["resources"] == json!(["secrets"])
                    && rule["verbs"].to_string().contains("list")
            };
            if items(&role["rules"]).iter().any(reads_secrets) {
                namespaces.push(role["metadata"]["namespace"].clone());
            }
        }
        let has_entry = json!(objects)
            .to_string()
            .contains("secrets.gitops-guard.io");
        assert_eq!(has_entry, !namespaces.is_empty(), "{values}");
        json!(namespaces)
    };
    for (values, expected) in [
        ("", json!(["ops"])),
        ("config: {trash: {secretsIn: vault}}", json!(["vault"])),
        ("config: {trash: {secretsIn: ''}}", json!([])),
        (
            "config: {trash: {enabled: false, secretsIn: vault}}",
            json!([]),
        ),
        ("profile: warn", json!([])),
    ] {
        assert_eq!(namespaces_with_rights(values), expected, "{values}");
    }
}

#[test]
#[ignore = "needs helm"]
fn works_as_a_subchart() {
    let parent = tempfile::tempdir().unwrap();
    let dependency = "{name: gitops-guard, version: '*', condition: gitops-guard.enabled}";
    save(
        parent.path(),
        "Chart.yaml",
        &format!(
            "{{apiVersion: v2, name: platform, version: 1.0.0, dependencies: [{dependency}]}}"
        ),
    );
    save(
        parent.path(),
        "values.yaml",
        &"{global: {a: b}, gitops-guard: {enabled: true}}",
    );
    run(
        tool("helm", None)
            .arg("package")
            .arg(repository("charts/gitops-guard"))
            .arg("-d")
            .arg(parent.path().join("charts")),
        "",
    )
    .ok();
    assert_has(
        &run(
            tool("helm", None)
                .args(["template", "all"])
                .arg(parent.path()),
            "",
        )
        .ok(),
        &["name: zz-all-gitops-guard"],
    );
}

#[test]
#[ignore = "needs helm"]
fn every_profile_but_warn_protects_and_set_values_win() {
    let policy = |values: &str| {
        let objects = yaml_documents::<Value>(&render("4.2.0", values).ok());
        let find = |kind: &str| {
            objects
                .iter()
                .find(|object| object["kind"] == kind)
                .unwrap()
        };
        let config = yaml(find("ConfigMap")["data"]["config.yaml"].as_str().unwrap());
        let annotations = &find("ValidatingWebhookConfiguration")["metadata"]["annotations"];
        let is_kept_on_prune = annotations["helm.sh/resource-policy"] == "keep";
        json!([
            config["deletions"]["mode"],
            config["deletions"]["appliesTo"],
            config["trash"]["enabled"],
            is_kept_on_prune
        ])
    };
    for values in ["", "profile: ''", "profile: null", "profile: protect"] {
        assert_eq!(
            policy(values),
            json!(["protect", "synced", true, true]),
            "{values}"
        );
    }
    assert_eq!(
        policy("profile: warn"),
        json!(["warn", "gitops", false, false])
    );
    let overridden = "{config: {deletions: {mode: warn}, trash: {enabled: false}}, webhook: {keepOnPrune: false}}";
    assert_eq!(policy(overridden), json!(["warn", "synced", false, false]));
}
