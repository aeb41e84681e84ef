//! Syncs that are stuck in Flux, and go through once the chart is installed.

use serde_json::{Value, json};

use super::app::{App, OwnerKind};
use super::controllers::{AS_REMOTE, AS_TENANT, Flux};
use crate::end_to_end::common::{
    DEFAULTS, assert_still_bound, await_bound, claim, in_parallel, with,
};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, run, yaml};

/// How Flux writes the application's objects.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Writer {
    Kustomize,
    Helm,
    /// A release from before Flux 2.8, which goes on patching client-side.
    HelmPatch,
    HelmReplace,
    Tenant,
    RemoteHelm,
}

impl Writer {
    fn is_client_side(self) -> bool {
        matches!(self, Self::HelmPatch | Self::HelmReplace)
    }

    fn app<'a>(self, flux: &'a Flux, name: &str) -> App<'a> {
        let helm = "driftDetection: {mode: enabled}";
        let client_side = format!("{helm}, install: {{serverSideApply: false}}");
        let (via, spec) = match self {
            Self::Kustomize => (OwnerKind::Kustomization, String::new()),
            Self::Helm => (OwnerKind::HelmRelease, helm.to_owned()),
            Self::Tenant => (OwnerKind::Kustomization, AS_TENANT.to_owned()),
            Self::RemoteHelm => (OwnerKind::HelmRelease, format!("{helm}, {AS_REMOTE}")),
            Self::HelmPatch => (OwnerKind::HelmRelease, client_side),
            Self::HelmReplace => (
                OwnerKind::HelmRelease,
                format!("{client_side}, upgrade: {{force: true}}"),
            ),
        };
        App::new(flux, name, via, &format!("spec: {{{spec}}}"))
    }
}

/// What the second commit does that gets a sync stuck.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// It pins a resourceVersion.
    Pinned,
    /// It drops a claim's `volumeName`.
    VolumeName,
    /// It drops a version of a CRD that was once the storage version.
    CrdVersion,
    /// It switches a Deployment to `Recreate`, which leaves the default `rollingUpdate` behind.
    Leftover,
}

impl Fault {
    fn before(self, name: &str) -> Value {
        let object = match self {
            Self::Pinned => yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: b}}"),
            Self::VolumeName => with(claim(name), &format!("spec: {{volumeName: {name}}}")),
            Self::CrdVersion => {
                return yaml(&format!(
                    "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: things.{name}.test}},
                       spec: {{group: {name}.test, scope: Cluster, names: {{plural: things, kind: Thing}}, {}}}}}",
                    versions(&["v1", "v1beta1"])
                ));
            }
            Self::Leftover => yaml(
                "{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {selector: {matchLabels: {app: a}},
                  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: 'app:1'}]}}}}",
            ),
        };
        with(object, &format!("metadata: {{namespace: {name}}}"))
    }

    /// The two commits have different labels, which shows whether the second was stored whole.
    fn first_commit(self, name: &str) -> Value {
        with(self.before(name), "metadata: {labels: {first: 'yes'}}")
    }

    fn second_commit(self, name: &str) -> Value {
        let change = match self {
            Self::Pinned => "metadata: {resourceVersion: '7'}",
            Self::VolumeName => "spec: {volumeName: null}",
            Self::CrdVersion => &format!("spec: {{{}}}", versions(&["v1"])),
            Self::Leftover => "spec: {strategy: {type: Recreate}}",
        };
        let changed = with(self.before(name), change);
        with(changed, "metadata: {labels: {second: 'yes'}}")
    }

    /// The rule that `check` finds in the second commit.
    fn rule(self) -> Option<&'static str> {
        match self {
            Self::Pinned => Some("resource-version"),
            Self::VolumeName => Some("omitted-field"),
            // Git does not show which versions were ever stored.
            Self::CrdVersion => None,
            Self::Leftover => Some("leftover-field"),
        }
    }

    /// The words with which the API server refuses the second commit.
    fn error(self) -> &'static str {
        match self {
            Self::Pinned => "has been modified",
            Self::VolumeName => "spec is immutable after creation",
            Self::CrdVersion => "status.storedVersions",
            Self::Leftover => "spec.strategy.rollingUpdate: Forbidden",
        }
    }

    fn stops(self, writer: Writer) -> bool {
        !(self == Self::Leftover && writer.is_client_side())
    }

    #[track_caller]
    fn assert_stored(self, live: &Value) {
        let labels = &live["metadata"]["labels"];
        assert_eq!(
            (&labels["first"], &labels["second"]),
            (&Value::Null, &json!("yes")),
            "{live}"
        );
        let spec = &live["spec"];
        match self {
            Self::Pinned => assert_eq!(live["data"], json!({"a": "b"})),
            Self::VolumeName => assert_eq!(spec["volumeName"], live["metadata"]["namespace"]),
            Self::CrdVersion => {
                let versions = spec["versions"].as_array().unwrap().iter();
                let versions = Value::from_iter(
                    versions.map(|v| json!([v["name"], v["served"], v["storage"]])),
                );
                assert_eq!(
                    versions,
                    json!([["v1", true, true], ["v1beta1", false, false]])
                );
            }
            Self::Leftover => assert_eq!(spec["strategy"], json!({"type": "Recreate"})),
        }
    }
}

/// A CRD's `versions`, in YAML. The first name is the storage version.
fn versions(names: &[&str]) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == names[0], "schema": schema});
    format!("versions: {}", Value::from_iter(names.iter().map(version)))
}

/// Asserts that further reconciliations write nothing, and that Flux sees no drift.
#[track_caller]
fn assert_settled(app: &App, object: &Value) {
    let cluster = app.flux.cluster;
    let state = || {
        let release = cluster.read(&app.owner).ok()["status"]["history"][0]["version"].take();
        (
            cluster.read(object).ok()["metadata"]["resourceVersion"].take(),
            release,
        )
    };
    let before = state();
    app.reconcile(&app.owner, &[]).ready();
    app.reconcile(&app.owner, &[]).ready();
    assert_eq!(state(), before, "{}", app.name);
    let log = app.flux.log_of(&app.name);
    if app.owner["kind"] == "Kustomization" {
        let last = log
            .iter()
            .rfind(|line| line["msg"] == "server-side apply completed")
            .unwrap();
        assert!(
            last["output"]
                .as_object()
                .unwrap()
                .values()
                .all(|action| action == "unchanged"),
            "{last}"
        );
    } else {
        app.await_that(&app.owner, "it has no drift", |live| {
            live["status"].to_string().contains("NoDriftDetected")
        });
    }
}

#[derive(Clone, Copy)]
struct Case {
    writer: Writer,
    fault: Fault,
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for writer in [
        Writer::Kustomize,
        Writer::Helm,
        Writer::HelmPatch,
        Writer::HelmReplace,
    ] {
        for fault in [
            Fault::Pinned,
            Fault::VolumeName,
            Fault::CrdVersion,
            Fault::Leftover,
        ] {
            cases.push(Case { writer, fault });
        }
    }
    // These two differ only in the user that Flux writes as, so one fault each is enough.
    cases.push(Case {
        writer: Writer::Tenant,
        fault: Fault::VolumeName,
    });
    cases.push(Case {
        writer: Writer::RemoteHelm,
        fault: Fault::Pinned,
    });
    cases
}

/// An application whose second commit has been tried without the guard.
struct StuckApp<'a> {
    case: Case,
    app: App<'a>,
    /// The object as the second commit has it.
    object: Value,
    bound_claim: Option<Value>,
    _disk: Disk,
}

impl<'a> StuckApp<'a> {
    fn deploy(flux: &'a Flux, case: Case) -> Self {
        let Case { writer, fault } = case;
        let name = format!("{writer:?}-{fault:?}").to_lowercase();
        let app = writer.app(flux, &name);
        let disk = Disk::new();
        flux.cluster.apply(&disk.volume(&name, &name));

        if fault == Fault::CrdVersion {
            let only_beta = format!("spec: {{{}}}", versions(&["v1beta1"]));
            let earlier = with(fault.first_commit(&name), &only_beta);
            app.commit(&[earlier]).sync().ready();
        }
        app.commit(&[fault.first_commit(&name)]).sync().ready();
        let bound_claim = if fault == Fault::VolumeName {
            Some(await_bound(flux.cluster, &name))
        } else {
            None
        };

        let object = fault.second_commit(&name);
        let commit = app.commit(std::slice::from_ref(&object));
        let unguarded = commit.flagged(fault.rule()).sync();
        if fault.stops(writer) {
            unguarded.failed(&[fault.error()]);
        } else {
            unguarded.ready();
        }
        Self {
            case,
            app,
            object,
            bound_claim,
            _disk: disk,
        }
    }

    /// The rule that `check` finds in later commits. Only a pin needs no change to be seen.
    fn lasting_rule(&self) -> Option<&'static str> {
        match self.case.fault {
            Fault::Pinned => self.case.fault.rule(),
            _ => None,
        }
    }

    /// Gets the second commit through the guard, and returns the owner that Git then has.
    fn retry(&self) -> Value {
        let Case { writer, fault } = self.case;
        let app = &self.app;
        if app.owner["kind"] == "HelmRelease" && fault.stops(writer) {
            // A HelmRelease that has used up its retries does not try again by itself.
            app.reconcile(&app.owner, &[]).failed(&["RetriesExceeded"]);
        }
        let guarded = app.reconcile(&app.owner, &["resetAt"]);
        // The guard cannot tell a pin in a client-side write from a lock, so that release must apply server-side.
        let looks_like_a_lock = fault == Fault::Pinned && writer.is_client_side();
        if !looks_like_a_lock {
            guarded.ready();
            return app.owner.clone();
        }

        guarded.failed(&[fault.error()]);
        let server_side = "spec: {upgrade: {serverSideApply: enabled, force: null}}";
        let owner = with(app.owner.clone(), server_side);
        app.commit(std::slice::from_ref(&self.object))
            .owned_by(owner.clone())
            .flagged(self.lasting_rule())
            .sync()
            .ready();
        owner
    }

    /// The fault stays in Git, so the next commit must go through as well.
    fn assert_next_commit_is_stored(&self, owner: Value) {
        let app = &self.app;
        let relabel = "metadata: {labels: {second: null, third: 'yes'}}";
        app.commit(&[with(self.object.clone(), relabel)])
            .owned_by(owner)
            .flagged(self.lasting_rule())
            .sync()
            .ready();
        let live = app.flux.cluster.read(&self.object).ok();
        let labels = &live["metadata"]["labels"];
        assert_eq!(labels["second"], Value::Null, "{}", app.name);
        assert_eq!(labels["third"], "yes", "{}", app.name);
    }

    fn assert_migrate_drops_the_kept_version(&self) {
        let cluster = self.app.flux.cluster;
        let crd_name = self.object["metadata"]["name"].as_str().unwrap();
        run(cluster.program().args(["migrate", crd_name]), "").ok();
        self.app.reconcile(&self.app.owner, &[]).ready();
        let live = cluster.read(&self.object).ok();
        assert_eq!(live["spec"]["versions"], self.object["spec"]["versions"]);
    }
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn stuck_syncs_go_through_and_end_ready_with_no_loop() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let stuck_apps = in_parallel(&cases(), |case| StuckApp::deploy(&flux, *case));

    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    in_parallel(&stuck_apps, |stuck| {
        let Case { writer, fault } = stuck.case;
        let owner = stuck.retry();
        fault.assert_stored(&cluster.read(&stuck.object).ok());
        assert_settled(&stuck.app, &stuck.object);

        stuck.assert_next_commit_is_stored(owner);
        assert_settled(&stuck.app, &stuck.object);
        if let Some(claim) = &stuck.bound_claim {
            assert_still_bound(&cluster, claim);
        }
        if writer == Writer::Kustomize && fault == Fault::CrdVersion {
            stuck.assert_migrate_drops_the_kept_version();
        }
    });
}
