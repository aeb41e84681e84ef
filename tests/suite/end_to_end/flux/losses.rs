//! Each loss is shown to destroy the volume without the guard, to be refused with it, and to be undone from the trash.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::app::{App, OwnerKind, describe_conditions};
use super::app_with_data::{
    AppWithData, FORCE_ANNOTATION, LOSSES, Loss, REMEDIATED_INSTALL, endless_hook, fail_hook,
    invalid_service,
};
use super::controllers::Flux;
use crate::end_to_end::common::{
    DEFAULTS, SHORT_TRASH, assert_still_bound, await_bound, claim, in_parallel, let_claims_age,
    with,
};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, assert_has, eventually, run, yaml};

const REFUSAL: &str = "gitops-guard: deleting PersistentVolumeClaim";
const ALLOW_DELETION: &str = "metadata: {annotations: {gitops-guard.io/deletions: allow}}";
/// Chart values under which no delete is refused.
const TRASH_ONLY: &str = "{config: {deletions: {mode: warn}}, webhook: {timeoutSeconds: 25}}";

impl AppWithData<'_> {
    fn assert_loss_destroys_data(&self) {
        self.trigger_loss();
        self.app
            .await_that(&self.app.owner, "its data is destroyed", |_| {
                !self.disk.has_data()
            });
    }

    /// Asserts that Flux shows what the manual says it does, and that the data stays.
    fn assert_loss_is_refused(&self) {
        let_claims_age();
        self.trigger_loss();
        self.await_refusal_in_flux();
        // A changed class is refused as an update, so Flux sends no delete.
        if self.loss != Loss::ForcedClassChange {
            self.await_refusal_event();
        }
        self.assert_intact();
    }

    fn await_refusal_in_flux(&self) {
        let app = &self.app;
        match self.loss {
            Loss::ForcedClassChange => {
                app.await_condition("gitops-guard: spec.storageClassName cannot be changed");
            }
            Loss::ForcedLabelTypo => {
                app.await_condition("immutable field detected, failed to delete object");
            }
            // A Kustomization that is being deleted still shows Ready, and only the log has the refusal.
            Loss::KustomizationDeleted | Loss::KustomizationRenamed => {
                let waiting = app.await_that(&app.owner, "its finalizer fails", |_| {
                    let log = app.flux.log_of(&app.name);
                    log.iter()
                        .any(|entry| entry["error"].to_string().contains(REFUSAL))
                });
                let conditions = describe_conditions(&waiting);
                assert_has(&conditions, &["Ready ReconciliationSucceeded"]);
            }
            loss if loss.uninstalls() => app.await_condition("failed to delete release"),
            _ => app.await_condition(REFUSAL),
        }
    }

    fn await_refusal_event(&self) {
        let name = &self.app.name;
        let path = format!("/api/v1/namespaces/{name}/events");
        let owner = format!("flux-system/{name}");
        let what = format!("{name}: an Event has the refusal and the owner");
        eventually(&what, || {
            let events = self.app.flux.cluster.get(&path).body.to_string();
            events.contains("GitOpsWriteDenied") && events.contains(&owner)
        });
    }

    /// Takes the manual's way back from a refusal, and returns the owner that is then ready.
    fn recover(&self) -> Value {
        let app = &self.app;
        let name = &app.name;
        match self.loss {
            Loss::KustomizationRenamed => {
                let resumed = with(self.renamed_owner().unwrap(), "spec: {suspend: null}");
                self.revert().owned_by(resumed.clone()).sync().ready();
                app.await_gone(&app.owner);
                return resumed;
            }
            Loss::KustomizationDeleted | Loss::ReleasePruned | Loss::ReleaseRenamed => {
                self.revert().push();
                app.mend().ok();
            }
            Loss::InstallRemediated | Loss::UpgradeRemediated => {
                self.revert().push();
                app.await_condition("'uninstalling'");
                assert_has(
                    &app.mend().exits(1).stdout,
                    &["Flux would uninstall", "remediation out"],
                );
                let patch = "spec: {install: {remediation: null}, upgrade: {remediation: null}}";
                let unremediated = with(app.owner.clone(), patch);
                app.commit(&[claim(name)])
                    .owned_by(unremediated.clone())
                    .push();
                app.mend().ok();
                return unremediated;
            }
            Loss::ReleaseNameChanged => {
                assert_has(
                    &app.mend().exits(1).stdout,
                    &["put its earlier releaseName"],
                );
                self.revert().push();
                // The revert alone is not enough.
                app.await_condition("'uninstalling'");
                app.mend().ok();
            }
            _ => self.revert().sync().ready(),
        }
        app.owner.clone()
    }

    /// Asserts that the manual's way back leaves a whole application on its data, which later commits reach.
    fn assert_recovers(&self) {
        let owner = self.recover();
        self.app.flux.cluster.read(&self.app.anchor()).ok();
        self.assert_next_commit_is_applied(owner);
        self.assert_intact();
    }

    fn assert_next_commit_is_applied(&self, owner: Value) {
        let labelled = with(claim(&self.app.name), "metadata: {labels: {next: commit}}");
        self.app.commit(&[labelled]).owned_by(owner).sync().ready();
        let live = self.app.flux.cluster.read(&self.claim).ok();
        assert_eq!(live["metadata"]["labels"]["next"], "commit");
    }

    fn await_volume_in_trash(&self) {
        let volume = self.disk.volume(&self.app.name, &self.app.name);
        let released = self.app.await_that(&volume, "it is released", |live| {
            live["status"]["phase"] != "Bound"
        });
        let policy = &released["spec"]["persistentVolumeReclaimPolicy"];
        assert_eq!(policy, "Retain", "{released}");
    }

    /// Binds the claim that Flux has created anew to an empty volume, as a provisioner would.
    fn provision_empty_volume(&self) -> Disk {
        let cluster = self.app.flux.cluster;
        let volume_name = format!("{}-empty", self.app.name);
        let empty = Disk::new();
        cluster.apply(&empty.volume(&volume_name, &self.app.name));
        await_bound(cluster, &volume_name);
        empty
    }

    /// Runs `gitops-guard restore`, so that the next claim that Flux creates gets the first volume.
    fn start_restore(&self) {
        let cluster = self.app.flux.cluster;
        let name = &self.app.name;
        let listed = run(cluster.program().args(["trash", "-n", name]), "").ok();
        assert_has(&listed, &["data", name]);

        let mut restore = cluster.program();
        restore.args(["restore", "data", "-n", name, "--volume", name, "--yes"]);
        run(&mut restore, "").ok();
    }

    /// Asserts that the trash keeps the volume, and that Flux goes on as before once it is restored.
    fn assert_loss_is_undone(&self) {
        let app = &self.app;
        self.trigger_loss();
        self.await_volume_in_trash();
        if self.loss == Loss::InstallRemediated {
            // The install's one retry waits for the hook again.
            self.trigger_loss();
        }

        self.revert().sync().ready();
        let empty = self.provision_empty_volume();
        self.start_restore();
        let restored = await_bound(app.flux.cluster, &app.name);

        app.reconcile(&app.owner, &[]).ready();
        self.assert_next_commit_is_applied(app.owner.clone());
        assert_still_bound(app.flux.cluster, &restored);
        assert!(self.disk.has_data() && empty.has_data(), "{}", app.name);
    }
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_destroys_the_volume_without_the_guard() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    in_parallel(&LOSSES, |loss| {
        AppWithData::deploy(&flux, *loss).assert_loss_destroys_data();
    });
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_is_refused_and_has_a_way_back() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let release = Release::install(&cluster, SHORT_TRASH);
    let [_pod] = release.start();
    in_parallel(&LOSSES, |loss| {
        let shop = AppWithData::deploy(&flux, *loss);
        shop.assert_loss_is_refused();
        shop.assert_recovers();
    });
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_is_undone_from_the_trash() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let release = Release::install(&cluster, TRASH_ONLY);
    let [_pod] = release.start();
    // A changed class gets a 403 in every mode, so that claim never reaches the trash.
    let mut losses = LOSSES.to_vec();
    losses.retain(|loss| *loss != Loss::ForcedClassChange);
    in_parallel(&losses, |loss| {
        AppWithData::deploy(&flux, *loss).assert_loss_is_undone();
    });
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn a_new_release_can_be_remediated() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    in_parallel(
        &[Loss::InstallRemediated, Loss::UpgradeRemediated],
        |loss| AppWithData::deploy(&flux, *loss).assert_loss_is_undone(),
    );
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn a_refused_delete_goes_through_once_it_is_allowed() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let release = Release::install(&cluster, SHORT_TRASH);
    let [_pod] = release.start();
    in_parallel(
        &[
            Loss::Pruned,
            Loss::KustomizationDeleted,
            Loss::DroppedFromChart,
            Loss::ReleasePruned,
        ],
        |loss| {
            let shop = AppWithData::deploy(&flux, *loss);
            shop.assert_loss_is_refused();
            shop.app.patch(&shop.claim, ALLOW_DELETION);
            if *loss == Loss::DroppedFromChart {
                shop.app.reconcile(&shop.app.owner, &["resetAt"]).ready();
            }
            eventually(&format!("the data of {loss:?} is destroyed"), || {
                !shop.disk.has_data()
            });
        },
    );
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn the_remediation_that_the_manual_recommends_deletes_no_claim() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let spec =
        "spec: {install: {strategy: {name: RetryOnFailure}}, upgrade: {remediation: {retries: 1}}}";
    let app = App::new(&flux, "shop", OwnerKind::HelmRelease, spec);
    let good = [claim("shop")];
    let bad = [claim("shop"), invalid_service("shop")];
    let disk = Disk::new();
    cluster.apply(&disk.volume("shop", "shop"));

    app.commit(&bad)
        .sync()
        .failed(&["must be between 1 and 65535"]);
    let bound = await_bound(&cluster, "shop");
    app.commit(&good).sync().ready();
    app.commit(&bad).push();
    app.await_condition("RollbackSucceeded");
    app.commit(&good).sync().ready();
    assert_still_bound(&cluster, &bound);
    assert!(disk.has_data());
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn the_force_annotation_recreates_a_job_and_lets_no_prune_destroy_data() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    let crd = cluster.apply(&yaml(CLOUD_DATABASE_CRD));
    cluster.settle(&crd);

    let spec = format!("spec: {{{FORCE_ANNOTATION}}}");
    let app = App::new(&flux, "shop", OwnerKind::Kustomization, &spec);
    let disk = Disk::new();
    let volume = disk.volume("shop", "shop");
    let database = yaml(CLOUD_DATABASE);
    let with_data = |job| [job, claim("shop"), volume.clone(), database.clone()];
    app.commit(&with_data(migration_job("migrate:1")))
        .sync()
        .ready();
    await_bound(&cluster, "shop");

    let job = migration_job("migrate:2");
    let old_job = cluster.read(&job).ok();
    app.commit(&with_data(job.clone())).sync().ready();
    let new_job = cluster.read(&job).ok();
    assert_ne!(new_job["metadata"]["uid"], old_job["metadata"]["uid"]);
    let container = &new_job["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "migrate:2");

    // The claim is new, so Flux may prune it. The trash would not bring back the other two.
    let pruned = app.commit(&[job]).flagged("data-deletion").sync();
    pruned.failed(&[
        "gitops-guard: deleting DBInstance",
        "gitops-guard: deleting PersistentVolume ",
    ]);
    app.await_that(&volume, "it is in the trash", |live| {
        live["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    });
    for object in [&database, &volume] {
        let metadata = cluster.read(object).ok()["metadata"].take();
        let force = &metadata["annotations"]["kustomize.toolkit.fluxcd.io/force"];
        assert_eq!(force, "enabled", "{metadata}");
        assert_eq!(metadata["deletionTimestamp"], Value::Null, "{metadata}");
    }
    assert!(disk.has_data());
}

const CLOUD_DATABASE_CRD: &str = "
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: dbinstances.rds.services.k8s.aws},
 spec: {group: rds.services.k8s.aws, scope: Namespaced, names: {plural: dbinstances, kind: DBInstance},
        versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}";
const CLOUD_DATABASE: &str = "{apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBInstance, metadata: {name: orders, namespace: shop}}";

/// A Job's image is immutable, so Flux can change it only by recreating the Job.
fn migration_job(image: &str) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "migrate", "namespace": "shop"},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": image}]}}},
    })
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn a_failed_install_cannot_delete_a_restored_claim() {
    /// How long a claim and a volume count as new. The second install must fail within this time.
    const AT_LEAST: Duration = Duration::from_secs(45);

    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let flux = Flux::start(&cluster);
    let trash = format!("config: {{trash: {{atLeast: {}s}}}}", AT_LEAST.as_secs());
    let release = Release::install(&cluster, &with(yaml(DEFAULTS), &trash).to_string());
    let [_pod] = release.start();
    let shop = AppWithData::deploy(&flux, Loss::ReleasePruned);
    let app = &shop.app;
    let name = &app.name;
    std::thread::sleep(AT_LEAST + Duration::from_secs(1));

    // The release is removed on purpose, and then someone wants its data back.
    app.patch(&shop.claim, ALLOW_DELETION);
    shop.trigger_loss();
    app.await_gone(&app.owner);
    shop.await_volume_in_trash();
    shop.start_restore();

    let install_started = Instant::now();
    let owner = with(
        app.owner.clone(),
        &format!("spec: {{{REMEDIATED_INSTALL}}}"),
    );
    app.commit(&[claim(name), endless_hook(name)])
        .owned_by(owner)
        .push();
    let restored = await_bound(&cluster, name);
    assert_ne!(restored["metadata"]["uid"], shop.claim["metadata"]["uid"]);
    fail_hook(app);
    app.await_condition("failed to delete release");
    assert!(
        install_started.elapsed() < AT_LEAST,
        "the new claim may have been refused for its own age"
    );

    shop.await_refusal_event();
    assert_still_bound(&cluster, &restored);
    assert!(shop.disk.has_data());
}
