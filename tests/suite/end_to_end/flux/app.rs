//! A repository as `flux bootstrap` lays it out, whose root applies the owner of one application's objects.

use std::collections::BTreeSet;
use std::panic::Location;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::controllers::{Flux, NAMESPACE};
use crate::end_to_end::git::Repository;
use crate::end_to_end::site::with;
use crate::support::{ADMIN, assert_has, holds_within, program, run, save, tool, yaml};

const PATIENCE: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    Kustomization,
    HelmRelease,
}

pub struct App<'a> {
    pub flux: &'a Flux<'a>,
    /// Of the repository, the application's namespace and its first owner.
    pub name: String,
    /// The Kustomization or `HelmRelease` as it was first committed.
    pub owner: Value,
    pub repository: Repository,
    source: Value,
    root: Value,
}

/// The condition `Ready`.
#[derive(Debug)]
pub struct Readiness {
    pub is_ready: bool,
    pub text: String,
}

impl Readiness {
    #[track_caller]
    pub fn ready(&self) {
        assert!(self.is_ready, "{}", self.text);
    }

    #[track_caller]
    pub fn failed(&self, parts: &[&str]) {
        assert!(!self.is_ready, "{}", self.text);
        assert_has(&self.text, parts);
    }
}

fn flux_object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    with(
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
        "spec: {interval: 1h}",
    )
}

impl<'a> App<'a> {
    /// `patch` is merged into the owner, in YAML. Nothing is synced until the first commit.
    pub fn new(flux: &'a Flux, name: &str, via: Via, patch: &str) -> Self {
        let reference = json!({"kind": "GitRepository", "name": name});
        let kustomization = |name: &str, path: &str| {
            let spec =
                json!({"sourceRef": reference, "path": path, "prune": true, "retryInterval": "3s"});
            flux_object(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                name,
                &spec,
            )
        };
        let owner = match via {
            Via::Kustomization => kustomization(name, "./app/templates"),
            Via::HelmRelease => {
                let spec = json!({
                    "chart": {"spec": {"chart": "./app", "sourceRef": reference, "reconcileStrategy": "Revision"}},
                    "targetNamespace": name, "timeout": "40s",
                    // No pod ever runs here.
                    "install": {"disableWait": true}, "upgrade": {"disableWait": true},
                    "rollback": {"disableWait": true}, "uninstall": {"disableWait": true},
                });
                flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, &spec)
            }
        };
        let spec =
            json!({"url": format!("http://{}/{name}", flux.git_server), "ref": {"branch": "main"}});
        let app = Self {
            flux,
            name: name.to_owned(),
            owner: with(owner, patch),
            repository: Repository::init(flux.repository_path(name)),
            source: flux_object("source.toolkit.fluxcd.io/v1", "GitRepository", name, &spec),
            root: kustomization(&format!("{name}-root"), "./clusters/test"),
        };
        if via == Via::HelmRelease {
            save(
                &app.repository.path,
                "app/Chart.yaml",
                &"{apiVersion: v2, name: app, version: 1.0.0}",
            );
        }
        app.write(None, &[]);
        app.repository.commit();
        flux.cluster.namespace(name);
        flux.cluster.apply(&app.source);
        flux.cluster.apply(&app.root);
        app
    }

    /// A `ConfigMap` that holds no data and is always in Git.
    pub fn anchor(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "anchor", "namespace": self.name}})
    }

    fn write(&self, owner: Option<&Value>, objects: &[Value]) {
        self.repository.write(
            "clusters/test/sync.yaml",
            [&self.source, &self.root].into_iter().chain(owner),
        );
        self.repository.write(
            "app/templates/all.yaml",
            [&self.anchor()].into_iter().chain(objects),
        );
    }

    /// A commit that makes these the application's objects.
    pub fn commit(&self, objects: &[Value]) -> Commit<'_> {
        Commit {
            app: self,
            owner: Some(self.owner.clone()),
            objects: objects.to_vec(),
            rule: None,
        }
    }

    /// As `flux reconcile`. Its flags `--force` and `--reset` are the options `forceAt` and `resetAt`.
    #[must_use]
    #[track_caller]
    pub fn reconcile(&self, owner: &Value, options: &[&str]) -> Readiness {
        let token = self.request(owner, &[&["requestedAt"], options].concat());
        let live = self.await_that(owner, "it is reconciled", |live| {
            // A release with a new name is installed in the round after the old one's uninstall.
            let is_under_way =
                ready(live)["status"] == "Unknown" || ready(live)["reason"] == "UninstallSucceeded";
            live["status"]["lastHandledReconcileAt"] == token && !is_under_way
        });
        Readiness {
            is_ready: ready(&live)["status"] == "True",
            text: format!("{}: {}", self.name, messages(&live)),
        }
    }

    fn request(&self, object: &Value, options: &[&str]) -> String {
        let token = fastrand::u64(..).to_string();
        let annotations = options
            .iter()
            .map(|option| (format!("reconcile.fluxcd.io/{option}"), json!(token)));
        self.patch(
            object,
            &json!({"metadata": {"annotations": serde_json::Map::from_iter(annotations)}})
                .to_string(),
        );
        token
    }

    #[track_caller]
    pub fn patch(&self, object: &Value, patch: &str) {
        let cluster = self.flux.cluster;
        cluster
            .call(
                ADMIN,
                "PATCH",
                &cluster.path(object),
                "application/merge-patch+json",
                &yaml(patch),
            )
            .ok();
    }

    /// Returns the object as it then is, or the status that says that it is gone.
    #[track_caller]
    pub fn await_that(&self, object: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut live = Value::Null;
        let held = holds_within(PATIENCE, || {
            live = self.flux.cluster.read(object).body;
            holds(&live)
        });
        if !held {
            let log = self
                .flux
                .log_of(object["metadata"]["name"].as_str().unwrap());
            let last = Vec::from_iter(
                log.iter()
                    .rev()
                    .take(4)
                    .map(|line| format!("{} {}", line["msg"], line["error"])),
            );
            panic!(
                "{}: gave up waiting until {what}: {}\n{}",
                self.name,
                messages(&live),
                last.join("\n")
            );
        }
        live
    }

    #[track_caller]
    pub fn await_gone(&self, object: &Value) {
        self.await_that(object, "it is gone", |live| live["code"] == 404);
    }
}

#[must_use]
pub struct Commit<'a> {
    app: &'a App<'a>,
    owner: Option<Value>,
    objects: Vec<Value>,
    rule: Option<&'static str>,
}

impl Commit<'_> {
    /// Git holds this owner in place of the first, or none.
    pub fn owned_by(self, owner: impl Into<Option<Value>>) -> Self {
        Self {
            owner: owner.into(),
            ..self
        }
    }

    /// `check` must find this rule in the commit. Otherwise it must find nothing.
    pub fn flagged(self, rule: impl Into<Option<&'static str>>) -> Self {
        Self {
            rule: rule.into(),
            ..self
        }
    }

    /// Waits until the root has applied it, and returns its revision.
    #[track_caller]
    pub fn push(&self) -> String {
        let app = self.app;
        app.write(self.owner.as_ref(), &self.objects);
        let revision = app.repository.commit();
        self.check();
        app.request(&app.source, &["requestedAt"]);
        app.await_that(&app.root, "the root has applied the commit", |root| {
            root["status"]["lastAppliedRevision"]
                .to_string()
                .contains(&revision)
        });
        revision
    }

    /// Also waits until the owner has tried it.
    #[must_use]
    #[track_caller]
    pub fn sync(&self) -> Readiness {
        let (revision, owner) = (self.push(), self.owner.as_ref().unwrap());
        self.app
            .await_that(owner, "it has tried the commit", |live| {
                live["status"]["lastAttemptedRevision"]
                    .to_string()
                    .contains(&revision[..12])
            });
        self.app.reconcile(owner, &[])
    }

    #[track_caller]
    fn check(&self) {
        let tools = ["helm", "kustomize"].map(|name| PathBuf::from(tool(name, None).get_program()));
        let path = std::env::var_os("PATH").unwrap();
        let path = tools
            .iter()
            .map(|tool| tool.parent().unwrap().to_owned())
            .chain(std::env::split_paths(&path));
        let mut check = program();
        check
            .current_dir(&self.app.repository.path)
            .env("PATH", std::env::join_paths(path).unwrap());
        let report = run(
            check.args([
                "check",
                ".",
                "--render",
                "--offline",
                "--git-base=HEAD^",
                "--output=json",
            ]),
            "",
        );
        let findings = yaml(&report.stdout)["findings"].take();
        let rules = findings
            .as_array()
            .into_iter()
            .flatten()
            .map(|finding| finding["rule"].as_str().unwrap());
        if (report.code, BTreeSet::from_iter(rules))
            != (self.rule.is_some().into(), BTreeSet::from_iter(self.rule))
        {
            let (name, place) = (&self.app.name, Location::caller());
            let output = format!("{} {}", yaml(&report.stdout), report.stderr);
            self.app.flux.mispredicted(format!(
                "{name}, {place}: expected {:?}, and got {output}",
                self.rule
            ));
        }
    }
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
}

fn ready(object: &Value) -> &Value {
    conditions(object)
        .find(|condition| condition["type"] == "Ready")
        .unwrap_or(&Value::Null)
}

pub fn messages(object: &Value) -> String {
    let describe = |condition: &Value| {
        ["type", "reason", "message"]
            .map(|key| condition[key].as_str().unwrap())
            .join(" ")
    };
    Vec::from_iter(conditions(object).map(describe)).join("\n")
}
