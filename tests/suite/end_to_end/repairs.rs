//! Syncs that are stuck in Argo CD, and go through once the chart is installed.

use regex::Regex;
use serde_json::{Value, json};

use super::argo::{App, Argo};
use super::common::{DEFAULTS, assert_still_bound, await_bound, claim, in_parallel, with};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, yaml};

const SERVER_SIDE: &str = "spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}";
const REPLACE: &str = "spec: {syncPolicy: {syncOptions: [Replace=true]}}";
const SERVER_SIDE_DIFF: &str =
    "metadata: {annotations: {argocd.argoproj.io/compare-options: ServerSideDiff=true}}";

/// Two commits, of which Argo CD cannot sync the second without the guard.
struct Case {
    name: &'static str,
    /// This YAML is merged into the Application.
    application: &'static str,
    first: Value,
    /// This YAML is merged into `first`, with a new label, to make the second commit.
    change: &'static str,
    /// A regex for the API server's refusal.
    error: &'static str,
}

fn cases() -> Vec<Case> {
    let map = || yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: b}}");
    let pinned = "metadata: {resourceVersion: '7'}";
    let exported = "metadata: {resourceVersion: '7', uid: 11111111-2222-3333-4444-555555555555}";
    let modified = "has been modified";
    let immutable = "spec is immutable after creation";
    vec![
        Case {
            name: "pinned",
            application: "{}",
            first: map(),
            change: pinned,
            error: modified,
        },
        Case {
            name: "pinned-server-side",
            application: SERVER_SIDE,
            first: map(),
            change: pinned,
            error: modified,
        },
        Case {
            name: "exported",
            application: SERVER_SIDE,
            first: map(),
            change: exported,
            error: "Precondition failed|modified|immutable",
        },
        Case {
            name: "replaced-claim",
            application: REPLACE,
            first: claim("replaced-claim"),
            change: "{}",
            error: immutable,
        },
        Case {
            name: "volume-name-dropped",
            application: "{}",
            first: with(
                claim("volume-name-dropped"),
                "spec: {volumeName: volume-name-dropped}",
            ),
            change: "spec: {volumeName: null}",
            error: immutable,
        },
    ]
}

/// An Application whose second commit has failed to sync.
struct StuckApp<'a> {
    app: App<'a>,
    /// The object as the second commit has it.
    object: Value,
    bound_claim: Option<Value>,
    _disk: Disk,
}

impl<'a> StuckApp<'a> {
    fn deploy(argo: &'a Argo, case: &Case) -> Self {
        let settings = with(yaml(case.application), SERVER_SIDE_DIFF);
        let app = argo.app(case.name, &settings.to_string());
        let disk = Disk::new();
        argo.cluster.apply(&disk.volume(case.name, case.name));
        app.sync(std::slice::from_ref(&case.first)).succeeded();
        let bound_claim = if case.first["kind"] == "PersistentVolumeClaim" {
            Some(await_bound(argo.cluster, case.name))
        } else {
            None
        };

        let mut object = with(case.first.clone(), case.change);
        object["metadata"]["labels"] = json!({"revision": "two"});
        object["metadata"]["namespace"] = json!(case.name);
        let result = app.sync(std::slice::from_ref(&object));
        // The phase is Error if the dry run of the comparison already fails.
        let has_failed = result.phase == "Failed" || result.phase == "Error";
        assert!(has_failed, "{result:?}");
        let error = Regex::new(case.error).unwrap();
        assert!(error.is_match(&result.text), "{result:?}");
        Self {
            app,
            object,
            bound_claim,
            _disk: disk,
        }
    }
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn stuck_syncs_go_through_and_end_synced() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    let stuck_apps = in_parallel(&cases(), |case| StuckApp::deploy(&argo, case));

    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    in_parallel(&stuck_apps, |stuck| {
        let app = &stuck.app;
        app.sync(std::slice::from_ref(&stuck.object)).succeeded();
        let live = cluster.read(&stuck.object).ok();
        assert_eq!(live["metadata"]["labels"]["revision"], "two");
        if let Some(claim) = &stuck.bound_claim {
            assert_still_bound(&cluster, claim);
        }
        assert_eq!(app.compare(), "Synced", "{}", app.name);
    });
}
