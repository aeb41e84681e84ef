//! Flux's three controllers, each under its own service account, reading Git repositories on this machine.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::end_to_end::git;
use crate::support::{Cluster, Process, answers_with, free_port, run, yaml_documents};

pub const NAMESPACE: &str = "flux-system";
const CONTROLLERS: [&str; 3] = [
    "source-controller",
    "kustomize-controller",
    "helm-controller",
];
/// The controllers run as processes here, so these parts of Flux's manifests have no use.
const KINDS_FOR_PODS: [&str; 3] = ["Deployment", "Service", "ResourceQuota"];

/// In the spec of a Kustomization or `HelmRelease`, this has Flux impersonate a tenant's service account.
pub const AS_TENANT: &str = "serviceAccountName: tenant";
/// Likewise, this has Flux write to a remote cluster. That is the same cluster, reached as an administrator.
pub const AS_REMOTE: &str = "kubeConfig: {secretRef: {name: remote}}";
const TENANT: &str = "
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: flux-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: tenant},
 roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, name: tenant, namespace: flux-system}]}
";

pub struct Flux<'a> {
    pub cluster: &'a Cluster,
    pub git_server: SocketAddr,
    controllers: Vec<Process>,
    folder: TempDir,
    /// The commits in which `gitops-guard check` did not find what the test expected.
    mispredictions: Mutex<Vec<String>>,
}

impl<'a> Flux<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        assert!(
            std::env::var_os("ONLY_LOOPBACK").is_some(),
            "run this by scripts/end-to-end"
        );
        install_manifests(cluster);
        add_tenant_and_remote(cluster);

        let folder = tempfile::tempdir().unwrap();
        let mut controllers = Vec::new();
        for name in CONTROLLERS {
            controllers.push(start_controller(cluster, name, folder.path()));
        }
        Self {
            cluster,
            git_server: git::serve(folder.path().join("git")),
            controllers,
            folder,
            mispredictions: Mutex::default(),
        }
    }

    /// Where a repository must be for `git_server` to serve it under `name`.
    pub fn repository_path(&self, name: &str) -> PathBuf {
        self.folder.path().join("git").join(name)
    }

    /// What the controllers have logged of their objects of this name. Each controller's lines are oldest first.
    pub fn log_of(&self, name: &str) -> Vec<Value> {
        let mut entries = Vec::new();
        for controller in &self.controllers {
            for line in controller.log().lines() {
                if let Ok(entry) = serde_json::from_str::<Value>(line)
                    && entry["name"] == name
                {
                    entries.push(entry);
                }
            }
        }
        entries
    }

    /// Fails the test only at its end, so that a fault of `check` hides no fault of the webhook.
    pub fn record_misprediction(&self, description: String) {
        self.mispredictions.lock().unwrap().push(description);
    }
}

impl Drop for Flux<'_> {
    fn drop(&mut self) {
        let mispredictions = self.mispredictions.get_mut().unwrap();
        for description in mispredictions.iter() {
            eprintln!("{description}");
        }
        // A second panic would abort the whole test program.
        if !std::thread::panicking() {
            assert!(
                mispredictions.is_empty(),
                "`check` did not predict what Flux does"
            );
        }
    }
}

/// Applies Flux's own CRDs, service accounts and roles.
fn install_manifests(cluster: &Cluster) {
    let mut export = cluster.client("flux");
    export.args([
        "install",
        "--export",
        "--components",
        &CONTROLLERS.join(","),
    ]);
    let manifests = run(&mut export, "").ok();
    for object in yaml_documents::<Value>(&manifests) {
        if KINDS_FOR_PODS.iter().all(|kind| object["kind"] != *kind) {
            let stored = cluster.apply(&object);
            cluster.settle(&stored);
        }
    }
}

/// Creates what [`AS_TENANT`] and [`AS_REMOTE`] refer to.
fn add_tenant_and_remote(cluster: &Cluster) {
    for object in yaml_documents(TENANT) {
        cluster.apply(&object);
    }
    cluster.apply(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "remote", "namespace": NAMESPACE},
        "stringData": {"value": cluster.portable_kubeconfig()},
    }));
}

fn start_controller(cluster: &Cluster, name: &str, folder: &Path) -> Process {
    let health = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let kubeconfig = cluster.service_account_kubeconfig(NAMESPACE, name);
    let mut command = Command::new(name);
    command
        .arg(format!("--health-addr={health}"))
        .arg("--metrics-addr=0")
        .arg("--concurrent=8")
        .arg("--requeue-dependency=1s")
        .arg("--max-retry-delay=5s")
        .env("KUBECONFIG", kubeconfig)
        .env("RUNTIME_NAMESPACE", NAMESPACE)
        .env("HOME", folder)
        .env("TMPDIR", folder);
    if name == "source-controller" {
        // The other two controllers download each revision from this address.
        let address = format!("127.0.0.1:{}", free_port());
        let artifacts = folder.join("artifacts");
        std::fs::create_dir(&artifacts).unwrap();
        command.args(["--storage-addr", &address]);
        command.args(["--storage-adv-addr", &address]);
        command.arg("--storage-path").arg(artifacts);
    }
    let mut process = Process::start(&mut command);
    process.await_ready(|| answers_with(health, "/readyz", 200));
    process
}
