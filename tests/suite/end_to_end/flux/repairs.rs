//! Syncs that are stuck in Flux, and go through once the chart is installed.

use serde_json::{Value, json};

use super::app::{App, OwnerKind};
use super::controllers::{AS_REMOTE, AS_TENANT, Flux};
use crate::end_to_end::common::{
    DEFAULTS, assert_still_bound, await_bound, claim, in_parallel, with,
};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, run, yaml};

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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Pinned,
    VolumeName,
    CrdVersion,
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

    /// Each commit also swaps a label, which shows whether it was stored whole.
    fn commits(self, name: &str) -> [Value; 2] {
        let change = match self {
            Self::Pinned => "metadata: {resourceVersion: '7'}",
            Self::VolumeName => "spec: {volumeName: null}",
            Self::CrdVersion => &format!("spec: {{{}}}", versions(&["v1"])),
            Self::Leftover => "spec: {strategy: {type: Recreate}}",
        };
        let first = with(self.before(name), "metadata: {labels: {first: 'yes'}}");
        [
            first,
            with(
                with(self.before(name), change),
                "metadata: {labels: {second: 'yes'}}",
            ),
        ]
    }

    /// The rule of `check`, and the API server's words.
    fn symptoms(self) -> (Option<&'static str>, &'static str) {
        match self {
            Self::Pinned => (Some("resource-version"), "has been modified"),
            Self::VolumeName => (Some("omitted-field"), "spec is immutable after creation"),
            // Git does not show which versions were ever stored.
            Self::CrdVersion => (None, "status.storedVersions"),
            Self::Leftover => (
                Some("leftover-field"),
                "spec.strategy.rollingUpdate: Forbidden",
            ),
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

/// The first is the storage version.
fn versions(names: &[&str]) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == names[0], "schema": schema});
    format!("versions: {}", Value::from_iter(names.iter().map(version)))
}

/// Further reconciliations write nothing, and Flux sees no drift.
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

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn stuck_syncs_go_through_and_end_ready_with_no_loop() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let cases = [
        Writer::Kustomize,
        Writer::Helm,
        Writer::HelmPatch,
        Writer::HelmReplace,
    ]
    .map(|writer| {
        [
            Fault::Pinned,
            Fault::VolumeName,
            Fault::CrdVersion,
            Fault::Leftover,
        ]
        .map(|fault| (writer, fault))
    });
    let under_other_users = [
        (Writer::Tenant, Fault::VolumeName),
        (Writer::RemoteHelm, Fault::Pinned),
    ];
    let stuck = in_parallel(
        &[cases.as_flattened(), &under_other_users].concat(),
        |&(writer, fault)| {
            let (name, disk) = (format!("{writer:?}-{fault:?}").to_lowercase(), Disk::new());
            let (app, [first, second], (rule, error)) = (
                writer.app(&flux, &name),
                fault.commits(&name),
                fault.symptoms(),
            );
            cluster.apply(&disk.volume(&name, &name));
            if fault == Fault::CrdVersion {
                app.commit(&[with(
                    first.clone(),
                    &format!("spec: {{{}}}", versions(&["v1beta1"])),
                )])
                .sync()
                .ready();
            }
            app.commit(&[first]).sync().ready();
            let bound = (fault == Fault::VolumeName).then(|| await_bound(&cluster, &name));
            let unguarded = app
                .commit(std::slice::from_ref(&second))
                .flagged(rule)
                .sync();
            if fault.stops(writer) {
                unguarded.failed(&[error]);
            } else {
                unguarded.ready();
            }
            (app, writer, fault, second, bound, disk)
        },
    );

    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    in_parallel(&stuck, |(app, writer, fault, object, bound, _)| {
        let (rule, error) = fault.symptoms();
        let pin = rule.filter(|_| *fault == Fault::Pinned);
        let mut owner = app.owner.clone();
        if owner["kind"] == "HelmRelease" && fault.stops(*writer) {
            // A HelmRelease that has used up its retries does not try again by itself.
            app.reconcile(&owner, &[]).failed(&["RetriesExceeded"]);
        }
        let guarded = app.reconcile(&owner, &["resetAt"]);
        if pin.is_some() && writer.is_client_side() {
            // Such a write cannot be told from a lock.
            guarded.failed(&[error]);
            owner = with(
                owner,
                "spec: {upgrade: {serverSideApply: enabled, force: null}}",
            );
            app.commit(std::slice::from_ref(object))
                .owned_by(owner.clone())
                .flagged(pin)
                .sync()
                .ready();
        } else {
            guarded.ready();
        }
        fault.assert_stored(&cluster.read(object).ok());
        assert_settled(app, object);

        // The fault stays in Git, and the next commit must go through as well.
        let next = with(
            object.clone(),
            "metadata: {labels: {second: null, third: 'yes'}}",
        );
        app.commit(&[next])
            .owned_by(owner)
            .flagged(pin)
            .sync()
            .ready();
        let labels = cluster.read(object).ok()["metadata"]["labels"].take();
        assert_eq!(
            (&labels["second"], &labels["third"]),
            (&Value::Null, &json!("yes")),
            "{}",
            app.name
        );
        assert_settled(app, object);
        bound
            .iter()
            .for_each(|claim| assert_still_bound(&cluster, claim));

        if (*writer, *fault) == (Writer::Kustomize, Fault::CrdVersion) {
            run(
                cluster
                    .program()
                    .args(["migrate", object["metadata"]["name"].as_str().unwrap()]),
                "",
            )
            .ok();
            app.reconcile(&app.owner, &[]).ready();
            assert_eq!(
                cluster.read(object).ok()["spec"]["versions"],
                object["spec"]["versions"]
            );
        }
    });
}
