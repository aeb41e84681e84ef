//! One application in a repository that is laid out as `flux bootstrap` does it, and the commits that change it.
//!
//! ```text
//! clusters/test/sync.yaml    the GitRepository, the root Kustomization that applies this file, and the owner
//! app/templates/all.yaml     the application's objects
//! ```
//!
//! The owner is the Kustomization or `HelmRelease` that applies the application's objects. Every commit also goes
//! through `gitops-guard check`, which must predict what Flux then does.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::panic::Location;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::controllers::{Flux, NAMESPACE};
use crate::end_to_end::common::{merge_patch, with};
use crate::end_to_end::git::Repository;
use crate::support::{Outcome, assert_has, holds_within, items, program, run, save, tool, yaml};

const TIMEOUT: Duration = Duration::from_mins(3);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnerKind {
    Kustomization,
    HelmRelease,
}

pub struct App<'a> {
    pub flux: &'a Flux<'a>,
    /// The name of the repository, of the application's namespace and of its first owner.
    pub name: String,
    /// The Kustomization or `HelmRelease` as it was first committed.
    pub owner: Value,
    pub repository: Repository,
    source: Value,
    root: Value,
}

impl<'a> App<'a> {
    /// `patch` is YAML, and is merged into the owner. The owner is not in Git until the first commit is pushed.
    pub fn new(flux: &'a Flux, name: &str, owner_kind: OwnerKind, patch: &str) -> Self {
        let repository = Repository::init(flux.repository_path(name));
        let owner = match owner_kind {
            OwnerKind::Kustomization => kustomization(name, name, "./app/templates"),
            OwnerKind::HelmRelease => {
                let chart = "{apiVersion: v2, name: app, version: 1.0.0}";
                save(&repository.path, "app/Chart.yaml", &chart);
                helm_release(name)
            }
        };
        let app = Self {
            flux,
            name: name.to_owned(),
            owner: with(owner, patch),
            repository,
            source: git_repository(name, &format!("http://{}/{name}", flux.git_server)),
            root: kustomization(&format!("{name}-root"), name, "./clusters/test"),
        };
        app.write_files(None, &[]);
        app.repository.commit();
        flux.cluster.namespace(name);
        flux.cluster.apply(&app.source);
        flux.cluster.apply(&app.root);
        app
    }

    /// A `ConfigMap` that is always in Git. It stands for the objects that hold no data.
    pub fn anchor(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "anchor", "namespace": self.name}})
    }

    fn write_files(&self, owner: Option<&Value>, objects: &[Value]) {
        let mut flux_objects = vec![&self.source, &self.root];
        if let Some(owner) = owner {
            flux_objects.push(owner);
        }
        self.repository
            .write("clusters/test/sync.yaml", flux_objects);

        let anchor = self.anchor();
        let own_objects = std::iter::once(&anchor).chain(objects);
        self.repository.write("app/templates/all.yaml", own_objects);
    }

    /// Prepares a commit that makes these the application's objects.
    pub fn commit(&self, objects: &[Value]) -> Commit<'_> {
        Commit {
            app: self,
            owner: Some(self.owner.clone()),
            objects: objects.to_vec(),
            expected_rule: None,
        }
    }

    /// Does what `flux reconcile` does. Its flags `--force` and `--reset` are the options `forceAt` and `resetAt`.
    #[must_use]
    #[track_caller]
    pub fn reconcile(&self, owner: &Value, options: &[&str]) -> Readiness {
        let token = self.request_reconciliation(owner, options);
        let live = self.await_that(owner, "it is reconciled", |live| {
            let ready = ready_condition(live);
            // A release with a new name is installed in the round after the old one's uninstall.
            let is_under_way =
                ready["status"] == "Unknown" || ready["reason"] == "UninstallSucceeded";
            live["status"]["lastHandledReconcileAt"] == token && !is_under_way
        });
        Readiness {
            is_ready: ready_condition(&live)["status"] == "True",
            text: format!("{}: {}", self.name, describe_conditions(&live)),
        }
    }

    /// Returns the token that the controller puts in the object's status once it has handled the request.
    fn request_reconciliation(&self, object: &Value, options: &[&str]) -> String {
        let token = fastrand::u64(..).to_string();
        let mut annotations = json!({"reconcile.fluxcd.io/requestedAt": token});
        for option in options {
            annotations[format!("reconcile.fluxcd.io/{option}")] = json!(token);
        }
        let patch = json!({"metadata": {"annotations": annotations}});
        merge_patch(self.flux.cluster, object, &patch);
        token
    }

    /// Runs `gitops-guard mend` on the first owner. A deletion counts as stuck at once.
    pub fn mend(&self) -> Outcome {
        let kind = self.owner["kind"].as_str().unwrap();
        let target = format!("{kind}/{}", self.name);
        let mut mend = self.flux.cluster.program();
        mend.args(["mend", &target, "-n", NAMESPACE, "--yes"]);
        let is_deleted =
            self.flux.cluster.read(&self.owner).body["metadata"]["deletionTimestamp"].is_string();
        if is_deleted {
            mend.arg("--older-than=0s");
        }
        run(&mut mend, "")
    }

    /// Changes a live object by hand. `patch` is a merge patch in YAML.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: &str) {
        merge_patch(self.flux.cluster, object, &yaml(patch));
    }

    /// Waits until `holds` is true of the live object, and returns that. If the object does not exist, `holds` gets
    /// the API server's Status.
    #[track_caller]
    pub fn await_that(&self, object: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut live = Value::Null;
        let held = holds_within(TIMEOUT, || {
            live = self.flux.cluster.read(object).body;
            holds(&live)
        });
        assert!(
            held,
            "{}: gave up waiting until {what}: {}\n{}",
            self.name,
            describe_conditions(&live),
            self.last_log_lines(object)
        );
        live
    }

    /// Waits until the owner's conditions have `text`.
    #[track_caller]
    pub fn await_condition(&self, text: &str) {
        let what = format!("its conditions have {text:?}");
        self.await_that(&self.owner, &what, |live| {
            describe_conditions(live).contains(text)
        });
    }

    #[track_caller]
    pub fn await_gone(&self, object: &Value) {
        self.await_that(object, "it is gone", |live| live["code"] == 404);
    }

    fn last_log_lines(&self, object: &Value) -> String {
        let name = object["metadata"]["name"].as_str().unwrap();
        let log = self.flux.log_of(name);
        let newest_first = log.iter().rev().take(4);
        let lines: Vec<String> = newest_first
            .map(|entry| format!("{} {}", entry["msg"], entry["error"]))
            .collect();
        lines.join("\n")
    }
}

fn git_repository(name: &str, url: &str) -> Value {
    let spec = json!({"url": url, "ref": {"branch": "main"}});
    flux_object("source.toolkit.fluxcd.io/v1", "GitRepository", name, spec)
}

fn kustomization(name: &str, source_name: &str, path: &str) -> Value {
    let spec = json!({
        "sourceRef": {"kind": "GitRepository", "name": source_name},
        "path": path,
        "prune": true,
        "retryInterval": "3s",
    });
    flux_object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        name,
        spec,
    )
}

fn helm_release(name: &str) -> Value {
    // No pod ever runs here, so Helm must not wait for one.
    let no_wait = json!({"disableWait": true});
    let spec = json!({
        "chart": {"spec": {
            "chart": "./app",
            "sourceRef": {"kind": "GitRepository", "name": name},
            "reconcileStrategy": "Revision",
        }},
        "targetNamespace": name,
        "timeout": "40s",
        "install": no_wait,
        "upgrade": no_wait,
        "rollback": no_wait,
        "uninstall": no_wait,
    });
    flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec)
}

fn flux_object(api_version: &str, kind: &str, name: &str, mut spec: Value) -> Value {
    // The tests ask for each reconciliation, so none should come by itself.
    spec["interval"] = json!("1h");
    json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": spec,
    })
}

/// A commit that is not made until it is pushed or synced.
#[must_use]
pub struct Commit<'a> {
    app: &'a App<'a>,
    owner: Option<Value>,
    objects: Vec<Value>,
    expected_rule: Option<&'static str>,
}

impl Commit<'_> {
    /// Has Git hold this owner in place of the first one, or no owner at all.
    pub fn owned_by(self, owner: impl Into<Option<Value>>) -> Self {
        Self {
            owner: owner.into(),
            ..self
        }
    }

    /// Expects `check` to find this rule in the commit. By default it must find nothing.
    pub fn flagged(self, rule: impl Into<Option<&'static str>>) -> Self {
        Self {
            expected_rule: rule.into(),
            ..self
        }
    }

    /// Makes the commit, waits until the root Kustomization has applied it, and returns its revision.
    #[track_caller]
    pub fn push(&self) -> String {
        let app = self.app;
        app.write_files(self.owner.as_ref(), &self.objects);
        let revision = app.repository.commit();
        self.run_check();
        app.request_reconciliation(&app.source, &[]);
        app.await_that(&app.root, "the root has applied the commit", |root| {
            let applied = root["status"]["lastAppliedRevision"].to_string();
            applied.contains(&revision)
        });
        revision
    }

    /// As [`Self::push`], and waits until the owner has tried the commit.
    #[must_use]
    #[track_caller]
    pub fn sync(&self) -> Readiness {
        let revision = self.push();
        // A HelmRelease shows only this much of the revision, as part of the chart's version.
        let short_revision = &revision[..12];
        let owner = self.owner.as_ref().unwrap();
        self.app
            .await_that(owner, "it has tried the commit", |live| {
                let attempted = live["status"]["lastAttemptedRevision"].to_string();
                attempted.contains(short_revision)
            });
        self.app.reconcile(owner, &[])
    }

    #[track_caller]
    fn run_check(&self) {
        let mut check = program();
        check
            .current_dir(&self.app.repository.path)
            .env("PATH", path_with_renderers())
            .args(["check", ".", "--render", "--offline"])
            .args(["--git-base=HEAD^", "--output=json"]);
        let outcome = run(&mut check, "");
        let report = yaml(&outcome.stdout);

        let found_rules: BTreeSet<&str> = items(&report["findings"])
            .iter()
            .map(|finding| finding["rule"].as_str().unwrap())
            .collect();
        let is_as_expected = match self.expected_rule {
            Some(rule) => outcome.code == 1 && found_rules == BTreeSet::from([rule]),
            None => outcome.code == 0 && found_rules.is_empty(),
        };
        if !is_as_expected {
            self.app.flux.record_misprediction(format!(
                "{}, {}: expected {:?}, and got {report} {}",
                self.app.name,
                Location::caller(),
                self.expected_rule,
                outcome.stderr
            ));
        }
    }
}

/// A value for `PATH` on which `check --render` finds Helm and kustomize.
fn path_with_renderers() -> OsString {
    let mut folders = Vec::new();
    for name in ["helm", "kustomize"] {
        let command = tool(name, None);
        let folder = Path::new(command.get_program()).parent().unwrap();
        folders.push(folder.to_owned());
    }
    folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    std::env::join_paths(folders).unwrap()
}

/// The condition `Ready` of an owner, after a reconciliation.
#[derive(Debug)]
pub struct Readiness {
    pub is_ready: bool,
    /// The text of all the owner's conditions.
    pub text: String,
}

impl Readiness {
    #[track_caller]
    pub fn ready(&self) {
        assert!(self.is_ready, "{}", self.text);
    }

    /// Asserts that the owner is not ready, and that its conditions have each of `parts`.
    #[track_caller]
    pub fn failed(&self, parts: &[&str]) {
        assert!(!self.is_ready, "{}", self.text);
        assert_has(&self.text, parts);
    }
}

fn ready_condition(object: &Value) -> &Value {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "Ready")
        .unwrap_or(&Value::Null)
}

/// A line for each condition of `object`, with its type, reason and message.
pub fn describe_conditions(object: &Value) -> String {
    let mut lines = Vec::new();
    for condition in items(&object["status"]["conditions"]) {
        let kind = condition["type"].as_str().unwrap();
        let reason = condition["reason"].as_str().unwrap();
        let message = condition["message"].as_str().unwrap();
        lines.push(format!("{kind} {reason} {message}"));
    }
    lines.join("\n")
}
