//! Seven things that make Argo CD destroy a volume. Each is shown to do so without the guard, and then not to.

use serde_json::{Value, json};

use super::argo::{App, Argo};
use super::common::{
    SHORT_TRASH, assert_still_bound, await_bound, claim, in_parallel, let_claims_age, with,
};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, assert_has, eventually, yaml};

#[derive(Clone, Copy, Debug)]
enum Loss {
    ForcedClassChange,
    ForcedLabelTypo,
    ForcedReplace,
    ClaimRenamed,
    ApplicationDeleted,
    NamespacePruned,
    StatefulSetPruned,
}

const LOSSES: [Loss; 7] = [
    Loss::ForcedClassChange,
    Loss::ForcedLabelTypo,
    Loss::ForcedReplace,
    Loss::ClaimRenamed,
    Loss::ApplicationDeleted,
    Loss::NamespacePruned,
    Loss::StatefulSetPruned,
];

impl Loss {
    /// What Git holds at first.
    fn before(self, name: &str) -> Value {
        let with_options = |options: &str| {
            with(
                claim(name),
                &format!(
                    "metadata: {{annotations: {{argocd.argoproj.io/sync-options: '{options}'}}}}"
                ),
            )
        };
        match self {
            Self::ForcedClassChange | Self::ForcedLabelTypo => with_options("Force=true"),
            Self::ForcedReplace => with_options("Force=true,Replace=true"),
            Self::ClaimRenamed | Self::ApplicationDeleted => claim(name),
            Self::NamespacePruned => {
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
            }
            Self::StatefulSetPruned => {
                let mut set = yaml(
                    "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db,
                      selector: {matchLabels: {app: db}}, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
                      template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: 'db:1'}]}}}}",
                );
                set["spec"]["volumeClaimTemplates"] =
                    json!([{"metadata": {"name": "data"}, "spec": claim(name)["spec"]}]);
                set
            }
        }
    }

    /// What Git holds next. There is no next commit if the Application itself is deleted.
    fn after(self, name: &str) -> Option<Vec<Value>> {
        let changed = |patch| Some(vec![with(self.before(name), patch)]);
        match self {
            Self::ForcedClassChange => changed("spec: {storageClassName: other}"),
            Self::ForcedLabelTypo => changed("metadata: {labels: {version: 1.2.3+build4}}"),
            Self::ForcedReplace => changed("metadata: {labels: {version: two}}"),
            Self::ClaimRenamed => changed("metadata: {name: data-v2}"),
            Self::NamespacePruned | Self::StatefulSetPruned => Some(Vec::new()),
            Self::ApplicationDeleted => None,
        }
    }
}

/// An Application whose claim is bound, and which is set up for one loss.
struct AppWithData<'a> {
    loss: Loss,
    app: App<'a>,
    disk: Disk,
    claim: Value,
}

impl<'a> AppWithData<'a> {
    fn deploy(argo: &'a Argo, loss: Loss, prefix: &str) -> Self {
        let cluster = argo.cluster;
        let name = format!("{prefix}-{loss:?}").to_lowercase();
        let disk = Disk::new();
        cluster.apply(&disk.volume(&name, &name));
        let app = argo.app(&name, "{}");
        if matches!(loss, Loss::NamespacePruned) {
            cluster.apply(&claim(&name));
        }
        app.sync(&[loss.before(&name)]).succeeded();
        let claim = await_bound(cluster, &name);
        if matches!(loss, Loss::StatefulSetPruned) {
            eventually("the set owns its claim", || {
                cluster.read(&claim).ok()["metadata"]["ownerReferences"].is_array()
            });
        }
        let_claims_age();
        Self {
            loss,
            app,
            disk,
            claim,
        }
    }

    fn assert_loss_destroys_data(&self) {
        match self.loss.after(&self.app.name) {
            Some(objects) => self.app.start_sync(&objects),
            None => self.app.delete(),
        }
        self.app
            .await_that("its data is destroyed", |_| !self.disk.has_data());
    }

    /// Returns what Argo CD shows its user.
    fn assert_loss_is_refused(&self) -> String {
        let shown = if let Some(objects) = self.loss.after(&self.app.name) {
            let operation = self.app.sync(&objects);
            operation.failed(&[]);
            operation.text
        } else {
            self.app.delete();
            let conditions = |app: &Value| app["status"]["conditions"].to_string();
            let live = self.app.await_that("its deletion fails", |live| {
                conditions(live).contains("DeletionError")
            });
            conditions(&live)
        };
        self.app.argo.cluster.await_collection();
        assert_still_bound(self.app.argo.cluster, &self.claim);
        assert!(self.disk.has_data(), "{}", self.app.name);
        shown
    }
}

/// An object that holds no data must be pruned as it is without the guard.
fn assert_config_map_is_pruned(argo: &Argo, name: &str) {
    let spare = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "spare", "namespace": name}});
    let app = argo.app(name, "{}");
    app.sync(std::slice::from_ref(&spare)).succeeded();
    argo.cluster.read(&spare).ok();
    app.sync(&[]).succeeded();
    assert_eq!(argo.cluster.read(&spare).code, 404);
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn all_seven_destroy_the_volume_without_the_guard() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    in_parallel(&LOSSES, |loss| {
        AppWithData::deploy(&argo, *loss, "bare").assert_loss_destroys_data();
    });
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn none_does_with_the_guard_even_while_it_is_stopped() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    let release = Release::install(&cluster, SHORT_TRASH);
    let [mut pod] = release.start();
    in_parallel(&LOSSES, |loss| {
        let shown = AppWithData::deploy(&argo, *loss, "running").assert_loss_is_refused();
        println!("{loss:?}: {shown}");
        assert_has(&shown, &["gitops-guard: "]);
    });
    assert_config_map_is_pruned(&argo, "running-control");

    let shops = in_parallel(&LOSSES, |loss| AppWithData::deploy(&argo, *loss, "stopped"));
    pod.process.kill();
    in_parallel(&shops, |shop| {
        assert_has(
            &shop.assert_loss_is_refused(),
            &["failed calling webhook", "gitops-guard.io"],
        );
    });
    assert_config_map_is_pruned(&argo, "stopped-control");
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn a_deletion_goes_through_once_it_is_allowed() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    let release = Release::install(&cluster, SHORT_TRASH);
    let [_pod] = release.start();
    let AppWithData {
        app,
        disk,
        claim: bound,
        ..
    } = AppWithData::deploy(&argo, Loss::ClaimRenamed, "allowed");

    let owner = format!("Application {}", app.name);
    app.sync(&[])
        .failed(&["gitops-guard: ", "1Gi", &owner, "gitops-guard.io/deletions"]);
    assert_still_bound(&cluster, &bound);
    app.sync(&[with(
        claim(&app.name),
        "metadata: {annotations: {gitops-guard.io/deletions: allow}}",
    )])
    .succeeded();
    assert!(disk.has_data());
    app.sync(&[]).succeeded();
    eventually("the volume is deleted", || !disk.has_data());
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn an_application_that_is_stuck_deleting_comes_back_on_its_data() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let argo = Argo::start(&cluster);
    let release = Release::install(&cluster, SHORT_TRASH);
    let [_pod] = release.start();
    let shop = AppWithData::deploy(&argo, Loss::ApplicationDeleted, "stuck");
    let anchor = yaml(&format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: anchor, namespace: {}}}}}",
        shop.app.name
    ));
    shop.assert_loss_is_refused();
    assert_eq!(
        cluster.read(&anchor).code,
        404,
        "what holds no data is gone"
    );

    shop.app.recreate();
    shop.app.sync(&[claim(&shop.app.name)]).succeeded();
    assert_eq!(shop.app.compare(), "Synced");
    cluster.read(&anchor).ok();
    assert_still_bound(&cluster, &shop.claim);
}
