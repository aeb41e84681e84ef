//! Argo CD's application controller and repository server, reading Git repositories on this machine.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::git::Repository;
use crate::support::kubelet::fetch;
use crate::support::{
    ADMIN, Cluster, Process, Verb, free_port, holds_within, save, tool, yaml, yaml_documents,
};

const PATIENCE: Duration = Duration::from_mins(4);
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
    pub controller: Process,
    _helpers: [Process; 2],
    folder: TempDir,
}

impl<'a> Argo<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        assert!(
            std::env::var_os("ONLY_LOOPBACK").is_some(),
            "Argo CD's controller listens on every interface, so run this by scripts/end-to-end, which leaves it one"
        );
        for kind in ["Application", "AppProject"] {
            cluster.settle(&cluster.apply(&open_crd(kind)));
        }
        yaml_documents(SETUP)
            .iter()
            .for_each(|object| drop(cluster.apply(object)));
        let account = cluster.service_account_kubeconfig("argocd", "argocd-application-controller");
        let mut kubeconfig = yaml(&std::fs::read_to_string(account).unwrap());
        kubeconfig["contexts"][0]["context"]["namespace"] = json!("argocd");
        let folder = tempfile::tempdir().unwrap();
        save(folder.path(), "kubeconfig", &kubeconfig);

        let [cache, repository, repository_health, health] =
            [(); 4].map(|()| free_port().to_string());
        let flags = ["--bind", "127.0.0.1", "--port", &cache, "--save", ""];
        let mut redis = Process::start(
            tool("redis-server", None)
                .current_dir(folder.path())
                .args(flags),
        );
        let cache = format!("127.0.0.1:{cache}");
        redis.await_ready(|| std::net::TcpStream::connect(&cache).is_ok());
        let start = |name: &str, health: &str, flags: &[&str]| {
            let mut command = component(name, folder.path());
            let mut process = Process::start(
                command
                    .args(["--redis", &cache, "--metrics-port", health])
                    .args(flags),
            );
            let health = format!("127.0.0.1:{health}").parse().unwrap();
            process.await_ready(|| fetch(health, "/healthz").is_some_and(|(code, _)| code == 200));
            process
        };
        let flags = [
            "--disable-tls",
            "--address=127.0.0.1",
            "--metrics-address=127.0.0.1",
            "--port",
            &repository,
        ];
        let repository_server = start("argocd-repo-server", &repository_health, &flags);
        let repository = format!("--repo-server=127.0.0.1:{repository}");
        let flags = [
            "--namespace=argocd",
            &repository,
            "--repo-server-plaintext",
            "--app-resync=3600",
        ];
        let controller = start("argocd-application-controller", &health, &flags);
        Self {
            cluster,
            controller,
            _helpers: [redis, repository_server],
            folder,
        }
    }

    /// An Application with a repository and a namespace of its name. `patch` is merged into it, in YAML.
    pub fn app(&self, name: &str, patch: &str) -> App<'_> {
        let repository = Repository::init(self.folder.path().join("git").join(name));
        let mut manifest = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Application",
            "metadata": {"name": name, "namespace": "argocd", "finalizers": ["resources-finalizer.argocd.argoproj.io"]},
            "spec": {
                "project": "default", "source": {"repoURL": format!("file://{}", repository.path.display()), "path": "."},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
            },
        });
        json_patch::merge(&mut manifest, &yaml(patch));
        let app = App {
            argo: self,
            name: name.to_owned(),
            manifest,
            repository,
        };
        app.commit(&[]);
        self.cluster.namespace(name);
        self.cluster.apply(&app.manifest);
        app
    }
}

/// The program holds every component, and has no CRDs to give.
fn open_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [{
            "name": "v1alpha1", "served": true, "storage": true,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]},
    })
}

fn component(name: &str, folder: &Path) -> Command {
    let mut command = tool("argocd", None);
    command
        .envs([
            ("ARGOCD_BINARY_NAME", name),
            ("ARGOCD_FAKE_IN_CLUSTER", "true"),
            ("ARGOCD_GPG_ENABLED", "false"),
        ])
        .env("GRPC_ENABLE_TXT_SERVICE_CONFIG", "false")
        .envs(["HOME", "TMPDIR", "ARGOCD_PLUGINSOCKFILEPATH"].map(|variable| (variable, folder)))
        .envs([
            ("KUBECONFIG", folder.join("kubeconfig")),
            ("ARGOCD_ASK_PASS_SOCK", folder.join("ask.sock")),
        ]);
    command
}

pub struct App<'a> {
    pub argo: &'a Argo<'a>,
    pub name: String,
    pub manifest: Value,
    pub repository: Repository,
}

/// How a sync ended.
#[derive(Debug)]
pub struct Operation {
    pub phase: String,
    /// The messages of the operation and of each of its objects.
    pub text: String,
}

impl Operation {
    #[track_caller]
    pub fn succeeded(&self) {
        assert_eq!(self.phase, "Succeeded", "{}", self.text);
    }

    #[track_caller]
    pub fn failed(&self, parts: &[&str]) {
        assert_eq!(self.phase, "Failed", "{}", self.text);
        crate::support::assert_has(&self.text, parts);
    }
}

impl App<'_> {
    /// Makes `objects` all that Git holds, beside a `ConfigMap` that keeps it from being empty. Returns the revision.
    pub fn commit(&self, objects: &[Value]) -> String {
        let anchor = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: anchor}}");
        self.repository
            .write("all.yaml", [&anchor].into_iter().chain(objects));
        self.repository.commit()
    }

    /// Commits, and starts a sync that prunes, with the Application's sync options.
    pub fn start_sync(&self, objects: &[Value]) {
        let options = &self.manifest["spec"]["syncPolicy"]["syncOptions"];
        let sync = json!({"revision": self.commit(objects), "prune": true, "syncOptions": options});
        self.patch(&json!({"operation": {"sync": sync}, "status": {"operationState": null}}));
    }

    #[must_use]
    #[track_caller]
    pub fn sync(&self, objects: &[Value]) -> Operation {
        self.start_sync(objects);
        let has_ended = |app: &Value| {
            app["operation"].is_null() && app["status"]["operationState"]["finishedAt"].is_string()
        };
        let state = self.await_that("its sync ends", has_ended)["status"]["operationState"].take();
        let results = state["syncResult"]["resources"]
            .as_array()
            .into_iter()
            .flatten();
        let messages = Vec::from_iter(
            [&state]
                .into_iter()
                .chain(results)
                .filter_map(|part| part["message"].as_str()),
        );
        Operation {
            phase: state["phase"].as_str().unwrap().to_owned(),
            text: messages.join("\n"),
        }
    }

    /// Has Argo CD compare the last commit with the cluster, and returns `Synced` or `OutOfSync`.
    #[track_caller]
    pub fn compare(&self) -> String {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        self.patch(&json!({"metadata": {"annotations": {REFRESH: "hard"}}}));
        let app = self.await_that("it is refreshed", |app| {
            app["metadata"]["annotations"][REFRESH].is_null()
        });
        app["status"]["sync"]["status"].as_str().unwrap().to_owned()
    }

    pub fn delete(&self) {
        self.argo
            .cluster
            .write(Verb::Delete.by(ADMIN), &self.manifest)
            .ok();
    }

    /// Lets a deleted Application go without its objects, and applies it again.
    pub fn recreate(&self) {
        self.patch(&json!({"metadata": {"finalizers": null}}));
        self.await_that("it is gone", |app| app["code"] == 404);
        self.argo.cluster.apply(&self.manifest);
    }

    /// Returns the Application as it then is.
    #[track_caller]
    pub fn await_that(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut app = Value::Null;
        let held = holds_within(PATIENCE, || {
            app = self.argo.cluster.read(&self.manifest).body;
            holds(&app)
        });
        assert!(
            held,
            "{}: gave up waiting until {what}: {}\n{}",
            self.name,
            app["status"],
            self.last_log_lines()
        );
        app
    }

    fn last_log_lines(&self) -> String {
        let log = self.argo.controller.log();
        let lines = Vec::from_iter(log.lines().filter(|line| line.contains(&self.name)));
        lines[lines.len().saturating_sub(8)..].join("\n")
    }

    pub fn patch(&self, patch: &Value) {
        let cluster = self.argo.cluster;
        cluster
            .call(
                ADMIN,
                "PATCH",
                &cluster.path(&self.manifest),
                "application/merge-patch+json",
                patch,
            )
            .ok();
    }
}
