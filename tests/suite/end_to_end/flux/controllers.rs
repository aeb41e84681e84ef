//! Flux's three controllers, each under its own service account, reading Git repositories on this machine.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::end_to_end::git;
use crate::support::kubelet::fetch;
use crate::support::{Cluster, Process, free_port, run, yaml_documents};

pub const NAMESPACE: &str = "flux-system";
const CONTROLLERS: [&str; 3] = [
    "source-controller",
    "kustomize-controller",
    "helm-controller",
];

/// For the spec of a Kustomization or `HelmRelease`. The remote cluster is the same one, reached as an administrator.
pub const AS_TENANT: &str = "serviceAccountName: tenant";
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
    controllers: [Process; 3],
    folder: TempDir,
    mispredictions: Mutex<Vec<String>>,
}

impl<'a> Flux<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        assert!(
            std::env::var_os("ONLY_LOOPBACK").is_some(),
            "run this by scripts/end-to-end"
        );
        let components = format!("--components={}", CONTROLLERS.join(","));
        let manifests = run(
            cluster
                .client("flux")
                .args(["install", "--export", &components]),
            "",
        )
        .ok();
        let is_for_pods = |object: &Value| {
            ["Deployment", "Service", "ResourceQuota"]
                .iter()
                .any(|k| object["kind"] == *k)
        };
        for object in yaml_documents::<Value>(&manifests)
            .iter()
            .filter(|object| !is_for_pods(object))
        {
            cluster.settle(&cluster.apply(object));
        }
        yaml_documents(TENANT)
            .iter()
            .for_each(|object| drop(cluster.apply(object)));
        cluster.apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "remote", "namespace": NAMESPACE},
            "stringData": {"value": cluster.portable_kubeconfig()},
        }));

        let folder = tempfile::tempdir().unwrap();
        let controllers = CONTROLLERS.map(|name| {
            let (mut command, health) = (
                Command::new(name),
                SocketAddr::from(([127, 0, 0, 1], free_port())),
            );
            command
                .args([
                    &format!("--health-addr={health}"),
                    "--metrics-addr=0",
                    "--concurrent=8",
                ])
                .args(["--requeue-dependency=1s", "--max-retry-delay=5s"])
                .env(
                    "KUBECONFIG",
                    cluster.service_account_kubeconfig(NAMESPACE, name),
                )
                .env("RUNTIME_NAMESPACE", NAMESPACE)
                .envs(["HOME", "TMPDIR"].map(|variable| (variable, folder.path())));
            if name == "source-controller" {
                let (address, artifacts) = (
                    format!("127.0.0.1:{}", free_port()),
                    folder.path().join("artifacts"),
                );
                std::fs::create_dir(&artifacts).unwrap();
                command.args([
                    "--storage-addr",
                    &address,
                    "--storage-adv-addr",
                    &address,
                    "--storage-path",
                ]);
                command.arg(artifacts);
            }
            let mut process = Process::start(&mut command);
            process.await_ready(|| fetch(health, "/readyz").is_some_and(|(code, _)| code == 200));
            process
        });
        Self {
            cluster,
            git_server: git::serve(folder.path().join("git")),
            controllers,
            folder,
            mispredictions: Mutex::default(),
        }
    }

    /// Runs a line of the manual with the program `flux`.
    #[track_caller]
    pub fn command(&self, line: &str) {
        run(self.cluster.client("flux").args(line.split(' ')), "").ok();
    }

    pub fn repository_path(&self, name: &str) -> PathBuf {
        self.folder.path().join("git").join(name)
    }

    /// What the controllers have logged of their objects of this name, oldest first for each.
    pub fn log_of(&self, name: &str) -> Vec<Value> {
        let logs = self.controllers.each_ref().map(Process::log);
        let lines = logs
            .iter()
            .flat_map(|log| log.lines())
            .flat_map(serde_json::from_str::<Value>);
        lines.filter(|line| line["name"] == name).collect()
    }

    /// Fails the test at its end, so that a fault of `check` hides none of the guard.
    pub fn mispredicted(&self, what: String) {
        self.mispredictions.lock().unwrap().push(what);
    }
}

impl Drop for Flux<'_> {
    fn drop(&mut self) {
        let mispredictions = self.mispredictions.get_mut().unwrap();
        mispredictions.iter().for_each(|what| eprintln!("{what}"));
        assert!(
            mispredictions.is_empty() || std::thread::panicking(),
            "`check` did not predict what Flux does"
        );
    }
}
