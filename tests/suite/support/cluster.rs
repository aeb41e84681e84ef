//! A private control plane for one test, and the ways to point clients and a guard at it.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    ADMIN, Api, Authority, FLUX, Guard, Process, eventually, free_port, program, run, tool,
};

/// etcd and kube-apiserver. There is no kubelet, and no controller unless a test starts some.
pub struct Cluster {
    pub api: Api,
    /// The minor version of Kubernetes, as in 34.
    pub minor: u32,
    /// The version that was asked for, which kube-controller-manager must have too.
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

    /// `flags` go to the API server. With no `version`, `KUBERNETES_VERSION` can name one.
    pub fn start_with(version: Option<&str>, flags: &[&str]) -> Self {
        let version = match version {
            Some(version) => Some(version.to_owned()),
            None => std::env::var("KUBERNETES_VERSION").ok(),
        };
        let folder = tempfile::tempdir().unwrap();
        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let etcd = start_etcd(&etcd_url, folder.path());

        let port = free_port();
        let authority = Authority::new();
        let url = format!("https://127.0.0.1:{port}");
        let token = format!("{:032x}", fastrand::u128(..));
        let api = Api::new(url, token, authority.client());

        let mut command = tool("kube-apiserver", version.as_deref());
        command
            .args(["--etcd-servers", &etcd_url])
            .args(["--secure-port", &port.to_string()])
            .arg("--bind-address=127.0.0.1")
            .arg("--advertise-address=127.0.0.1")
            .arg("--endpoint-reconciler-type=none")
            .arg("--authorization-mode=RBAC")
            // Services get loopback addresses, so that this machine can serve a webhook that is named by its Service.
            .arg("--service-cluster-ip-range=127.96.0.0/16");
        add_credentials(&mut command, &api, &authority, folder.path());
        // The ServiceAccount plugin is off unless a test asks for it. It refuses every pod here, since no controller
        // creates the default service accounts.
        if !flags.contains(&"--enable-admission-plugins=ServiceAccount") {
            command.arg("--disable-admission-plugins=ServiceAccount");
        }
        command.args(flags);

        let mut server = Process::start(&mut command);
        server.await_ready(|| {
            api.get("/readyz").is_ok() && api.get("/api/v1/namespaces/default").is_ok()
        });
        let cluster = Self {
            minor: minor_version(&api),
            api,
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

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    /// The text of the administrator's kubeconfig, with no reference to a file.
    pub fn portable_kubeconfig(&self) -> String {
        let mut kubectl = self.client("kubectl");
        kubectl.args(["config", "view", "--flatten"]);
        run(&mut kubectl, "").ok()
    }

    /// A kubeconfig with a new token of this service account.
    pub fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> PathBuf {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = json!({"spec": {}});
        let answer = self.call(ADMIN, "POST", &path, "application/json", &request);
        let issued = answer.ok();
        let token = issued["status"]["token"].as_str().unwrap();
        self.write_kubeconfig(&format!("{name}-{}", fastrand::u64(..)), token)
    }

    fn write_kubeconfig(&self, file_name: &str, token: &str) -> PathBuf {
        let ca = self.folder.path().join("ca.crt");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": ca}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let path = self.folder.path().join(file_name);
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// kubectl, helm or flux, for this cluster.
    pub fn client(&self, name: &str) -> Command {
        self.aim(tool(name, None))
    }

    /// `gitops-guard`, for this cluster.
    pub fn program(&self) -> Command {
        self.aim(program())
    }

    /// Points `command` at this cluster, and hides the settings in the user's own home from it.
    pub fn aim(&self, mut command: Command) -> Command {
        command.env("KUBECONFIG", self.kubeconfig());
        command.env("HOME", self.folder.path());
        command
    }

    /// Starts a guard, registers both of its webhooks, and waits until the API server calls them.
    pub fn guard(&self, config: &str) -> Guard {
        let kubeconfig = self.kubeconfig();
        let guard = Guard::start(config, &["--kubeconfig", kubeconfig.to_str().unwrap()]);
        self.register(&guard, "Validating", "validate");
        self.register(&guard, "Mutating", "mutate");
        guard
    }

    fn register(&self, guard: &Guard, kind: &str, route: &str) {
        self.apply(&Self::registration(guard, kind, route));
        let reviews = format!("gitops_guard_review_duration_seconds_count{{phase=\"{route}\"");
        eventually("the webhook is called", || {
            self.probe(FLUX);
            guard.count(&reviews) > 0
        });
    }

    /// A webhook configuration that fails closed and sends every write to `route`, except the writes of users in the
    /// user group `unguarded`. `kind` is `Mutating` or `Validating`.
    pub fn registration(guard: &Guard, kind: &str, route: &str) -> Value {
        let mut operations = vec!["CREATE", "UPDATE"];
        if route == "validate" {
            operations.push("DELETE");
        }
        let webhook = json!({
            "name": format!("{route}.gitops-guard.io"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Fail",
            "rules": [{"operations": operations, "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
            "matchConditions": [{"name": "guarded", "expression": "!('unguarded' in request.userInfo.groups)"}],
            "clientConfig": {
                "url": format!("{}/{route}", guard.url),
                "caBundle": BASE64_STANDARD.encode(guard.authority.pem()),
            },
        });
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": "zz-gitops-guard"},
            "webhooks": [webhook],
        })
    }
}

fn start_etcd(client_url: &str, folder: &Path) -> Process {
    let peer_url = format!("http://127.0.0.1:{}", free_port());
    let mut etcd = tool("etcd", None);
    etcd.arg("--unsafe-no-fsync")
        .args(["--listen-client-urls", client_url])
        .args(["--advertise-client-urls", client_url])
        .args(["--listen-peer-urls", &peer_url])
        .args(["--initial-advertise-peer-urls", &peer_url])
        .args(["--initial-cluster", &format!("default={peer_url}")])
        .arg("--data-dir")
        .arg(folder.join("etcd"));
    Process::start(&mut etcd)
}

/// Gives the API server its certificate, the administrator's token, and a key to sign service accounts' tokens with.
fn add_credentials(server: &mut Command, api: &Api, authority: &Authority, folder: &Path) {
    let tls = authority.certify(folder, "127.0.0.1");
    server.arg("--tls-cert-file").arg(tls.certificate);
    server.arg("--tls-private-key-file").arg(tls.key);

    let tokens = folder.join("tokens.csv");
    std::fs::write(&tokens, format!("{},admin,1,system:masters", api.token)).unwrap();
    server.arg("--token-auth-file").arg(tokens);

    let signer = rcgen::KeyPair::generate().unwrap();
    let public_key = folder.join("signer.pub");
    let private_key = folder.join("signer.key");
    std::fs::write(&public_key, signer.public_key_pem()).unwrap();
    std::fs::write(&private_key, signer.serialize_pem()).unwrap();
    server.args(["--service-account-issuer", &api.url]);
    server.arg("--service-account-key-file").arg(public_key);
    server
        .arg("--service-account-signing-key-file")
        .arg(private_key);
}

fn minor_version(api: &Api) -> u32 {
    let version = api.get("/version").ok();
    // A build that is not Kubernetes' own release reports a version such as "34+".
    let minor = version["minor"].as_str().unwrap().trim_end_matches('+');
    minor.parse().unwrap()
}
