//! Syncs that are stuck in Argo CD, and go through once the chart is installed.

use serde_json::{Value, json};

use super::argo::Argo;
use super::common::{DEFAULTS, assert_still_bound, await_bound, claim, in_parallel, with};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, await_next_second, yaml};

const SERVER_SIDE: &str = "spec: {syncPolicy: {syncOptions: [ServerSideApply=true]}}";
const REPLACE: &str = "spec: {syncPolicy: {syncOptions: [Replace=true]}}";
const SERVER_SIDE_DIFF: &str =
    "metadata: {annotations: {argocd.argoproj.io/compare-options: ServerSideDiff=true}}";

struct Stuck {
    name: &'static str,
    application: &'static str,
    first: Value,
    /// Merged into `first`, with a new label.
    change: &'static str,
    error: &'static str,
}

fn stuck_syncs() -> Vec<Stuck> {
    let map = || yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}, data: {a: b}}");
    let pinned = "metadata: {resourceVersion: '7'}";
    let exported = "metadata: {resourceVersion: '7', uid: 11111111-2222-3333-4444-555555555555}";
    let (modified, immutable) = ("has been modified", "spec is immutable after creation");
    vec![
        Stuck {
            name: "pinned",
            application: "{}",
            first: map(),
            change: pinned,
            error: modified,
        },
        Stuck {
            name: "pinned-server-side",
            application: SERVER_SIDE,
            first: map(),
            change: pinned,
            error: modified,
        },
        Stuck {
            name: "exported",
            application: SERVER_SIDE,
            first: map(),
            change: exported,
            error: "Precondition failed|modified|immutable",
        },
        Stuck {
            name: "replaced-claim",
            application: REPLACE,
            first: claim("replaced-claim"),
            change: "{}",
            error: immutable,
        },
        Stuck {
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

#[test]
#[ignore = "needs scripts/end-to-end"]
fn stuck_syncs_go_through_and_end_synced() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    let stuck = in_parallel(&stuck_syncs(), |case| {
        let app = argo.app(
            case.name,
            &with(yaml(case.application), SERVER_SIDE_DIFF).to_string(),
        );
        let disk = Disk::new();
        cluster.apply(&disk.volume(case.name, case.name));
        app.sync(std::slice::from_ref(&case.first)).succeeded();
        let bound = (case.first["kind"] == "PersistentVolumeClaim")
            .then(|| await_bound(&cluster, case.name));

        let mut next = with(
            with(case.first.clone(), case.change),
            "metadata: {labels: {revision: two}}",
        );
        next["metadata"]["namespace"] = json!(case.name);
        let operation = app.sync(std::slice::from_ref(&next));
        // It is an error if the dry run of the comparison already fails.
        assert!(
            ["Failed", "Error"].contains(&&*operation.phase),
            "{operation:?}"
        );
        assert!(
            regex::Regex::new(case.error)
                .unwrap()
                .is_match(&operation.text),
            "{operation:?}"
        );
        (app, next, bound, disk)
    });

    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    in_parallel(&stuck, |(app, next, bound, _)| {
        app.sync(std::slice::from_ref(next)).succeeded();
        assert_eq!(
            cluster.read(next).ok()["metadata"]["labels"]["revision"],
            "two"
        );
        bound
            .iter()
            .for_each(|claim| assert_still_bound(&cluster, claim));
        // In the second of the sync, the dry run of a pinned version cannot be told from a lock.
        await_next_second();
        assert_eq!(app.compare(), "Synced", "{}", app.name);
    });
}
