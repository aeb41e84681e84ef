//! Registers a guard with a real API server as the chart does, for the benchmarks that go through the API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Cluster, Guard, repository, run, tool, yaml_documents};

/// A guard that watches the cluster, and is not registered with it.
pub fn start_guard(cluster: &Cluster, config: &str) -> Guard {
    let kubeconfig = cluster.kubeconfig();
    Guard::start(config, &["--kubeconfig", kubeconfig.to_str().unwrap()])
}

/// A guard behind the Service that the chart's webhooks name. The API server speaks HTTP/1.1 to a Service, as it does in
/// a real cluster, but not to a loopback URL.
pub fn start_guard_behind_service(cluster: &Cluster, config: &str) -> Guard {
    let guard = start_guard(cluster, config);
    guard
        .authority
        .certify(guard.folder.path(), "gitops-guard.guard.svc");
    cluster.namespace("guard");
    cluster.apply(&json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "gitops-guard", "namespace": "guard"},
        "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
    }));
    guard
}

/// The chart's mutating and validating webhook configuration. `settings` are as for `helm --set`.
///
/// Every entry is made to fail closed, so that a call that fails cannot pass for a fast one.
pub fn webhook_configurations(guard: &Guard, settings: &[&str]) -> Vec<Value> {
    let mut helm = tool("helm", None);
    helm.args(["template", "gitops-guard"]);
    helm.arg(repository("charts/gitops-guard"));
    helm.args(["--namespace=guard", "--show-only=templates/webhooks.yaml"]);
    helm.arg(format!("--set=service.port={}", guard.port));
    for setting in settings {
        helm.arg(format!("--set={setting}"));
    }
    let mut configurations: Vec<Value> = yaml_documents(&run(&mut helm, "").ok());

    let ca_bundle = BASE64_STANDARD.encode(guard.authority.pem());
    for configuration in &mut configurations {
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["caBundle"] = json!(ca_bundle);
            webhook["failurePolicy"] = json!("Fail");
        }
    }
    configurations
}
