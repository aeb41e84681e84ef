use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, Authority, FLUX, Guard, Process, eventually, free_port, program, tool};

/// etcd and kube-apiserver. There is no kubelet, and no controller unless a test starts some.
pub struct Cluster {
    pub api: Api,
    pub minor: u32,
    pub(super) version: Option<String>,
    pub server: Process,
    server_command: Command,
    _etcd: Process,
    pub folder: TempDir,
}

impl std::ops::Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Cluster {
    /// The API servers to test on, oldest first. The newest is the default.
    pub fn versions() -> Vec<&'static str> {
        include_str!("../../kubernetes-versions").lines().collect()
    }

    pub fn start() -> Self {
        Self::start_with(None, &[])
    }

    pub fn start_with(version: Option<&str>, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str, text: &str| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        };
        let [port, client, peer] = [(); 3].map(|()| free_port());
        let [client, peer] = [client, peer].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Process::start(
            tool("etcd", None)
                .args([
                    "--unsafe-no-fsync",
                    "--listen-client-urls",
                    &client,
                    "--advertise-client-urls",
                    &client,
                ])
                .args([
                    "--listen-peer-urls",
                    &peer,
                    "--initial-advertise-peer-urls",
                    &peer,
                ])
                .args([
                    "--initial-cluster",
                    &format!("default={peer}"),
                    "--data-dir",
                ])
                .arg(folder.path().join("etcd")),
        );

        let (authority, url) = (Authority::new(), format!("https://127.0.0.1:{port}"));
        let [certificate, key] = authority.issue(folder.path(), "127.0.0.1");
        let (signer, token) = (
            rcgen::KeyPair::generate().unwrap(),
            format!("{:032x}", fastrand::u128(..)),
        );
        let files = [
            ("--tls-cert-file", certificate),
            ("--tls-private-key-file", key),
            (
                "--token-auth-file",
                file("tokens.csv", &format!("{token},admin,1,system:masters")),
            ),
            (
                "--service-account-key-file",
                file("signer.pub", &signer.public_key_pem()),
            ),
            (
                "--service-account-signing-key-file",
                file("signer.key", &signer.serialize_pem()),
            ),
        ];
        let version = version
            .map(str::to_owned)
            .or_else(|| std::env::var("KUBERNETES_VERSION").ok());
        let mut command = tool("kube-apiserver", version.as_deref());
        command
            .args([
                "--etcd-servers",
                &client,
                "--secure-port",
                &port.to_string(),
                "--service-account-issuer",
                &url,
            ])
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            // On loopback, so that this machine can serve a webhook that is named by its Service.
            .args([
                "--authorization-mode=RBAC",
                "--service-cluster-ip-range=127.96.0.0/16",
            ])
            .args(
                files
                    .into_iter()
                    .flat_map(|(flag, path)| [OsString::from(flag), path.into()]),
            )
            .args(
                if flags.contains(&"--enable-admission-plugins=ServiceAccount") {
                    None
                } else {
                    Some("--disable-admission-plugins=ServiceAccount")
                },
            )
            .args(flags);
        let api = Api::new(url, token, authority.client());
        let mut server = Process::start(&mut command);
        server.await_ready(|| {
            api.get("/readyz").is_ok() && api.get("/api/v1/namespaces/default").is_ok()
        });

        let minor = api.get("/version").ok()["minor"]
            .as_str()
            .unwrap()
            .trim_end_matches('+')
            .parse()
            .unwrap();
        let cluster = Self {
            api,
            minor,
            version,
            server,
            server_command: command,
            _etcd: etcd,
            folder,
        };
        cluster.write_kubeconfig("kubeconfig", &cluster.api.token);
        cluster.authorize_actors();
        cluster
    }

    pub fn restart_server(&mut self) {
        self.server.kill();
        self.server = Process::start(&mut self.server_command);
        self.server.await_ready(|| self.api.get("/readyz").is_ok());
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// The administrator's, with no reference to a file.
    pub fn portable_kubeconfig(&self) -> String {
        super::run(
            self.client("kubectl").args(["config", "view", "--flatten"]),
            "",
        )
        .ok()
    }

    fn write_kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.folder.path().join("ca.crt")}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.folder.path().join(name);
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = self
            .call(
                super::ADMIN,
                "POST",
                &path,
                "application/json",
                &json!({"spec": {}}),
            )
            .ok();
        self.write_kubeconfig(
            &format!("{name}-{}", fastrand::u64(..)),
            issued["status"]["token"].as_str().unwrap(),
        )
    }

    /// kubectl, helm or flux, with nothing of the user's own settings.
    pub fn client(&self, name: &str) -> Command {
        self.aim(tool(name, None))
    }

    pub fn program(&self) -> Command {
        self.aim(program())
    }

    pub fn aim(&self, mut command: Command) -> Command {
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("HOME", self.folder.path());
        command
    }

    /// Starts a guard and registers both its webhooks, failing closed, for all but the group `unguarded`.
    pub fn guard(&self, config: &str) -> Guard {
        let guard = Guard::start(
            config,
            &["--kubeconfig", self.kubeconfig().to_str().unwrap()],
        );
        for (kind, route) in [("Validating", "validate"), ("Mutating", "mutate")] {
            self.apply(&self.registration(&guard, kind, route));
            eventually("the webhook is called", || {
                self.probe(FLUX);
                guard.count(&format!(
                    "gitops_guard_review_duration_seconds_count{{phase=\"{route}\""
                )) > 0
            });
        }
        guard
    }

    pub fn registration(&self, guard: &Guard, kind: &str, route: &str) -> Value {
        let operations = if route == "validate" {
            &["CREATE", "UPDATE", "DELETE"][..]
        } else {
            &["CREATE", "UPDATE"]
        };
        let mut webhook = json!({
            "name": format!("{route}.gitops-guard.io"),
            "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun", "failurePolicy": "Fail",
            "rules": [{"operations": operations, "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
            "clientConfig": {"url": format!("{}/{route}", guard.url), "caBundle": BASE64_STANDARD.encode(guard.authority.pem())},
        });
        if self.minor >= 28 {
            webhook["matchConditions"] = json!([{"name": "guarded", "expression": "!('unguarded' in request.userInfo.groups)"}]);
        }
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": "zz-gitops-guard"}, "webhooks": [webhook],
        })
    }
}
