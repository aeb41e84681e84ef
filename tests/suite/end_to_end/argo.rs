//! Argo CD's application controller and repository server, reading Git repositories on this machine.
//!
//! There is no API server of Argo CD's own, so a test drives an Application by patching it.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::common::{merge_patch, with};
use super::git::Repository;
use crate::support::{
    ADMIN, Cluster, Process, Verb, answers_with, assert_has, free_port, holds_within, items, save,
    tool, yaml, yaml_documents,
};

const TIMEOUT: Duration = Duration::from_mins(4);
/// The least that Argo CD's controller needs in the cluster, beside its CRDs.
const SETUP: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: argocd-application-controller, namespace: argocd}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: argocd},
 roleRef: {kind: ClusterRole, name: cluster-admin},
 subjects: [{kind: ServiceAccount, name: argocd-application-controller, namespace: argocd}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}}
---
{apiVersion: v1, kind: Secret, stringData: {server.secretkey: unused},
 metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}}
---
{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default, namespace: argocd},
 spec: {sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}], clusterResourceWhitelist: [{group: '*', kind: '*'}]}}
";

pub struct Argo<'a> {
    pub cluster: &'a Cluster,
    controller: Process,
    _repo_server: Process,
    _redis: Process,
    folder: TempDir,
}

impl<'a> Argo<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        assert!(
            std::env::var_os("ONLY_LOOPBACK").is_some(),
            "Argo CD's controller listens on every interface, so run this by scripts/end-to-end, which leaves it one"
        );
        for kind in ["Application", "AppProject"] {
            let crd = cluster.apply(&schemaless_crd(kind));
            cluster.settle(&crd);
        }
        for object in yaml_documents(SETUP) {
            cluster.apply(&object);
        }
        let folder = tempfile::tempdir().unwrap();
        write_kubeconfig(cluster, folder.path());

        let redis_address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let redis = start_redis(redis_address, folder.path());

        let repo_server_port = free_port();
        let mut command = component("argocd-repo-server", folder.path(), redis_address);
        command
            .arg(format!("--port={repo_server_port}"))
            .arg("--address=127.0.0.1")
            .arg("--metrics-address=127.0.0.1")
            .arg("--disable-tls");
        let repo_server = start_component(command);

        let mut command = component(
            "argocd-application-controller",
            folder.path(),
            redis_address,
        );
        command
            .arg("--namespace=argocd")
            .arg(format!("--repo-server=127.0.0.1:{repo_server_port}"))
            .arg("--repo-server-plaintext")
            .arg("--app-resync=3600");
        Self {
            cluster,
            controller: start_component(command),
            _repo_server: repo_server,
            _redis: redis,
            folder,
        }
    }

    /// Creates an Application, with a repository and a namespace of its name. `patch` is YAML, and is merged into it.
    pub fn app(&self, name: &str, patch: &str) -> App<'_> {
        let repository = Repository::init(self.folder.path().join("git").join(name));
        let manifest = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd", "finalizers": ["resources-finalizer.argocd.argoproj.io"]},
            "spec": {
                "project": "default",
                "source": {"repoURL": format!("file://{}", repository.path.display()), "path": "."},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
            },
        });
        let app = App {
            argo: self,
            name: name.to_owned(),
            manifest: with(manifest, patch),
            repository,
        };
        app.commit(&[]);
        self.cluster.namespace(name);
        self.cluster.apply(&app.manifest);
        app
    }
}

/// The program `argocd` holds every component, but cannot print its CRDs. So these take any fields.
fn schemaless_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// The controller runs under its own service account, since the guard knows Argo CD by that name.
fn write_kubeconfig(cluster: &Cluster, folder: &Path) {
    let path = cluster.service_account_kubeconfig("argocd", "argocd-application-controller");
    let mut kubeconfig = yaml(&std::fs::read_to_string(path).unwrap());
    kubeconfig["contexts"][0]["context"]["namespace"] = json!("argocd");
    save(folder, "kubeconfig", &kubeconfig);
}

fn start_redis(address: SocketAddr, folder: &Path) -> Process {
    let mut command = tool("redis-server", None);
    command
        .current_dir(folder)
        .args(["--bind", &address.ip().to_string()])
        .args(["--port", &address.port().to_string()])
        .args(["--save", ""]);
    let mut redis = Process::start(&mut command);
    redis.await_ready(|| TcpStream::connect(address).is_ok());
    redis
}

/// The command of one component of Argo CD, which keeps all its files in `folder`.
fn component(name: &str, folder: &Path, redis: SocketAddr) -> Command {
    let mut command = tool("argocd", None);
    command
        .env("ARGOCD_BINARY_NAME", name)
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("ARGOCD_GPG_ENABLED", "false")
        .env("GRPC_ENABLE_TXT_SERVICE_CONFIG", "false")
        .env("HOME", folder)
        .env("TMPDIR", folder)
        .env("ARGOCD_PLUGINSOCKFILEPATH", folder)
        .env("ARGOCD_ASK_PASS_SOCK", folder.join("ask.sock"))
        .env("KUBECONFIG", folder.join("kubeconfig"))
        .arg(format!("--redis={redis}"));
    command
}

/// Starts a component, and waits for the health check that it serves beside its metrics.
fn start_component(mut command: Command) -> Process {
    let metrics = SocketAddr::from(([127, 0, 0, 1], free_port()));
    command.arg(format!("--metrics-port={}", metrics.port()));
    let mut process = Process::start(&mut command);
    process.await_ready(|| answers_with(metrics, "/healthz", 200));
    process
}

/// An Argo CD Application, and the repository that it syncs.
pub struct App<'a> {
    pub argo: &'a Argo<'a>,
    /// The name of the Application, of its repository and of its objects' namespace.
    pub name: String,
    pub manifest: Value,
    pub repository: Repository,
}

impl App<'_> {
    /// Makes `objects` all that Git holds, beside a `ConfigMap` that keeps it from being empty. Returns the revision.
    pub fn commit(&self, objects: &[Value]) -> String {
        let anchor = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: anchor}}");
        let all = std::iter::once(&anchor).chain(objects);
        self.repository.write("all.yaml", all);
        self.repository.commit()
    }

    /// Commits `objects`, and starts a sync that prunes and has the Application's sync options.
    pub fn start_sync(&self, objects: &[Value]) {
        let revision = self.commit(objects);
        let options = &self.manifest["spec"]["syncPolicy"]["syncOptions"];
        self.patch(&json!({
            "operation": {"sync": {"revision": revision, "prune": true, "syncOptions": options}},
            "status": {"operationState": null},
        }));
    }

    /// As [`Self::start_sync`], and waits for the sync to end.
    #[must_use]
    #[track_caller]
    pub fn sync(&self, objects: &[Value]) -> SyncResult {
        self.start_sync(objects);
        let live = self.await_that("its sync ends", |live| {
            live["operation"].is_null()
                && live["status"]["operationState"]["finishedAt"].is_string()
        });
        SyncResult::from_operation_state(&live["status"]["operationState"])
    }

    /// Has Argo CD compare the last commit with the cluster, and returns `Synced`, `OutOfSync` or `Unknown`.
    #[track_caller]
    pub fn compare(&self) -> String {
        // Argo CD removes this annotation once it has compared.
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        self.patch(&json!({"metadata": {"annotations": {REFRESH: "hard"}}}));
        let live = self.await_that("it is refreshed", |live| {
            live["metadata"]["annotations"][REFRESH].is_null()
        });
        let status = live["status"]["sync"]["status"].as_str().unwrap();
        status.to_owned()
    }

    pub fn delete(&self) {
        let cluster = self.argo.cluster;
        cluster.write(Verb::Delete.by(ADMIN), &self.manifest).ok();
    }

    /// Lets a deleted Application go without its objects, and applies it again.
    pub fn recreate(&self) {
        self.patch(&json!({"metadata": {"finalizers": null}}));
        self.await_that("it is gone", |live| live["code"] == 404);
        self.argo.cluster.apply(&self.manifest);
    }

    pub fn patch(&self, patch: &Value) {
        merge_patch(self.argo.cluster, &self.manifest, patch);
    }

    /// Waits until `holds` is true of the live Application, and returns that.
    #[track_caller]
    pub fn await_that(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut live = Value::Null;
        let held = holds_within(TIMEOUT, || {
            live = self.argo.cluster.read(&self.manifest).body;
            holds(&live)
        });
        assert!(
            held,
            "{}: gave up waiting until {what}: {}\n{}",
            self.name,
            live["status"],
            self.last_log_lines()
        );
        live
    }

    fn last_log_lines(&self) -> String {
        let log = self.argo.controller.log();
        let lines: Vec<&str> = log
            .lines()
            .filter(|line| line.contains(&self.name))
            .collect();
        let first_shown = lines.len().saturating_sub(8);
        lines[first_shown..].join("\n")
    }
}

/// How a sync ended.
#[derive(Debug)]
pub struct SyncResult {
    pub phase: String,
    /// The messages of the operation and of each of its objects.
    pub text: String,
}

impl SyncResult {
    fn from_operation_state(state: &Value) -> Self {
        let resources = items(&state["syncResult"]["resources"]);
        let messages: Vec<&str> = std::iter::once(state)
            .chain(resources)
            .filter_map(|part| part["message"].as_str())
            .collect();
        Self {
            phase: state["phase"].as_str().unwrap().to_owned(),
            text: messages.join("\n"),
        }
    }

    #[track_caller]
    pub fn succeeded(&self) {
        assert_eq!(self.phase, "Succeeded", "{}", self.text);
    }

    /// Asserts that the sync failed, and that its messages have each of `parts`.
    #[track_caller]
    pub fn failed(&self, parts: &[&str]) {
        assert_eq!(self.phase, "Failed", "{}", self.text);
        assert_has(&self.text, parts);
    }
}
