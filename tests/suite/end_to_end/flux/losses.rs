//! Each loss is shown to destroy the volume without the guard, to be refused under `protect`, and to be undone from the trash.

use std::time::Duration;

use serde_json::Value;

use super::app::{App, Via, messages};
use super::controllers::Flux;
use super::stake::{LOSSES, Loss, Stake, invalid_service};
use crate::end_to_end::site::{assert_still_bound, await_bound, claim, in_parallel, with};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, assert_has, eventually, run};

const PROFILE: &str = "{profile: protect, webhook: {timeoutSeconds: 25}}";
/// The profile lets go of a claim that is younger than `atLeast`.
const PROTECT: &str =
    "{profile: protect, config: {trash: {atLeast: 1s, atMost: 1s}}, webhook: {timeoutSeconds: 25}}";
const REFUSAL: &str = "gitops-guard: deleting PersistentVolumeClaim";
const TRASH: &str = "{config: {trash: {enabled: true}}, webhook: {timeoutSeconds: 25}}";

impl Stake<'_> {
    fn is_lost(&self) {
        self.strike();
        self.app
            .await_that(&self.app.owner, "its data is destroyed", |_| {
                !self.disk.has_data()
            });
    }

    #[track_caller]
    fn is_intact(&self) {
        self.app.flux.cluster.await_collection();
        assert_still_bound(self.app.flux.cluster, &self.claim);
        assert!(self.disk.has_data(), "{}", self.app.name);
    }

    /// Flux shows what the manual says, and the data stays.
    fn is_refused(&self) {
        let (app, cluster) = (&self.app, self.app.flux.cluster);
        let shows =
            |text: &str| app.await_that(&app.owner, text, |live| messages(live).contains(text));
        std::thread::sleep(Duration::from_secs(2)); // so that the claim is older than `atLeast`
        self.strike();
        match self.loss {
            Loss::ForcedClassChange => drop(shows(
                "gitops-guard: spec.storageClassName cannot be changed",
            )),
            Loss::ForcedLabelTypo => {
                drop(shows("immutable field detected, failed to delete object"))
            }
            Loss::KustomizationDeleted | Loss::KustomizationRenamed => {
                let waiting = app.await_that(&app.owner, "its finalizer fails", |_| {
                    app.flux
                        .log_of(&app.name)
                        .iter()
                        .any(|line| line["error"].to_string().contains(REFUSAL))
                });
                assert_has(&messages(&waiting), &["Ready ReconciliationSucceeded"]);
            }
            loss if loss.uninstalls() => drop(shows("failed to delete release")),
            _ => drop(shows(REFUSAL)),
        }
        if self.loss != Loss::ForcedClassChange {
            let (events, owner) = (
                format!("/api/v1/namespaces/{}/events", app.name),
                format!("flux-system/{}", app.name),
            );
            eventually(
                &format!("{}: an Event has the refusal and the owner", app.name),
                || {
                    let events = cluster.get(&events).body.to_string();
                    events.contains("GitOpsWriteDenied") && events.contains(&owner)
                },
            );
        }
        self.is_intact();
    }

    /// Takes the manual's way back, and returns the owner that is then ready.
    fn recover(&self) -> Value {
        let app = &self.app;
        match self.loss {
            Loss::KustomizationRenamed => {
                let successor = with(self.successor().unwrap(), "spec: {suspend: null}");
                self.revert().owned_by(successor.clone()).sync().ready();
                app.await_gone(&app.owner);
                return successor;
            }
            Loss::KustomizationDeleted => {
                app.flux
                    .command(&format!("suspend kustomization {}", app.name));
                app.await_gone(&app.owner);
                self.revert().sync().ready();
            }
            Loss::ReleasePruned | Loss::ReleaseRenamed => {
                self.forget_release();
                app.await_gone(&app.owner);
                self.revert().sync().ready();
            }
            loss if loss.uninstalls() => {
                self.revert().push();
                app.await_that(&app.owner, "the revert is not enough", |live| {
                    messages(live).contains("'uninstalling'")
                });
                self.forget_release();
                app.flux
                    .command(&format!("reconcile helmrelease {} --reset", app.name));
            }
            _ => self.revert().sync().ready(),
        }
        app.owner.clone()
    }

    fn forget_release(&self) {
        let records = format!("owner=helm,name={0}-{0}", self.app.name);
        let mut kubectl = self.app.flux.cluster.client("kubectl");
        assert_has(
            &run(
                kubectl.args(["-n", "flux-system", "delete", "secret", "-l", &records]),
                "",
            )
            .ok(),
            &["deleted"],
        );
    }

    fn is_recovered(&self) {
        let owner = self.recover();
        self.app.flux.cluster.read(&self.app.anchor()).ok();
        let next = with(claim(&self.app.name), "metadata: {labels: {next: commit}}");
        self.app.commit(&[next]).owned_by(owner).sync().ready();
        assert_eq!(
            self.app.flux.cluster.read(&self.claim).ok()["metadata"]["labels"]["next"],
            "commit"
        );
        self.is_intact();
    }

    fn is_restored(&self) {
        let (app, cluster) = (&self.app, self.app.flux.cluster);
        let volume = self.disk.volume(&app.name, &app.name);
        self.strike();
        let kept = app.await_that(&volume, "it is released", |live| {
            live["status"]["phase"] != "Bound"
        });
        assert_eq!(
            kept["spec"]["persistentVolumeReclaimPolicy"], "Retain",
            "{kept}"
        );
        if self.loss == Loss::InstallRemediated {
            // Its one retry waits for the hook again.
            self.strike();
        }

        // After the revert, the application has a new claim with an empty volume.
        self.revert().sync().ready();
        let empty = Disk::new();
        cluster.apply(&empty.volume(&format!("{}-empty", app.name), &app.name));
        await_bound(cluster, &format!("{}-empty", app.name));
        let listed = run(cluster.program().args(["trash", "-n", &app.name]), "").ok();
        assert_has(&listed, &["data", &app.name]);
        run(
            cluster.program().args([
                "restore", "data", "-n", &app.name, "--volume", &app.name, "--yes",
            ]),
            "",
        )
        .ok();

        let restored = await_bound(cluster, &app.name);
        app.reconcile(&app.owner, &[]).ready();
        app.commit(&[with(claim(&app.name), "metadata: {labels: {next: commit}}")])
            .sync()
            .ready();
        assert_eq!(
            cluster.read(&restored).ok()["metadata"]["labels"]["next"],
            "commit"
        );
        assert_still_bound(cluster, &restored);
        assert!(self.disk.has_data() && empty.has_data(), "{}", app.name);
    }
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_destroys_the_volume_without_the_guard() {
    let cluster = Cluster::start();
    let (_controllers, flux) = (cluster.controllers(), Flux::start(&cluster));
    in_parallel(&LOSSES, |loss| Stake::lay(&flux, *loss).is_lost());
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_is_refused_under_protect_and_has_a_way_back() {
    let cluster = Cluster::start();
    let (_controllers, flux) = (cluster.controllers(), Flux::start(&cluster));
    let release = Release::install(&cluster, PROTECT);
    let [_pod] = release.start();
    in_parallel(&LOSSES, |loss| {
        let stake = Stake::lay(&flux, *loss);
        stake.is_refused();
        stake.is_recovered();
    });
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn each_is_undone_from_the_trash() {
    let cluster = Cluster::start();
    let (_controllers, flux) = (cluster.controllers(), Flux::start(&cluster));
    let release = Release::install(&cluster, TRASH);
    let [_pod] = release.start();
    // That one gets a 403 in every mode.
    let losses = Vec::from_iter(
        LOSSES
            .into_iter()
            .filter(|loss| *loss != Loss::ForcedClassChange),
    );
    in_parallel(&losses, |loss| Stake::lay(&flux, *loss).is_restored());
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn the_profile_lets_a_new_release_be_remediated() {
    let cluster = Cluster::start();
    let (_controllers, flux) = (cluster.controllers(), Flux::start(&cluster));
    let release = Release::install(&cluster, PROFILE);
    let [_pod] = release.start();
    in_parallel(
        &[Loss::InstallRemediated, Loss::UpgradeRemediated],
        |loss| Stake::lay(&flux, *loss).is_restored(),
    );
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn a_refused_delete_goes_through_once_it_is_allowed() {
    let cluster = Cluster::start();
    let (_controllers, flux) = (cluster.controllers(), Flux::start(&cluster));
    let release = Release::install(&cluster, PROTECT);
    let [_pod] = release.start();
    in_parallel(
        &[
            Loss::Pruned,
            Loss::KustomizationDeleted,
            Loss::DroppedFromChart,
            Loss::ReleasePruned,
        ],
        |loss| {
            let stake = Stake::lay(&flux, *loss);
            stake.is_refused();
            stake.app.patch(
                &stake.claim,
                "metadata: {annotations: {gitops-guard.io/deletions: allow}}",
            );
            if *loss == Loss::DroppedFromChart {
                stake.app.reconcile(&stake.app.owner, &["resetAt"]).ready();
            }
            eventually(&format!("the data of {loss:?} is destroyed"), || {
                !stake.disk.has_data()
            });
        },
    );
}

#[test]
#[ignore = "needs scripts/end-to-end and Flux's controllers"]
fn the_remediation_that_the_manual_recommends_deletes_no_claim() {
    let cluster = Cluster::start();
    let (_controllers, flux) = (cluster.controllers(), Flux::start(&cluster));
    let spec =
        "spec: {install: {strategy: {name: RetryOnFailure}}, upgrade: {remediation: {retries: 1}}}";
    let (app, disk) = (App::new(&flux, "shop", Via::HelmRelease, spec), Disk::new());
    let (good, bad) = ([claim("shop")], [claim("shop"), invalid_service("shop")]);
    cluster.apply(&disk.volume("shop", "shop"));

    app.commit(&bad)
        .sync()
        .failed(&["must be between 1 and 65535"]);
    let bound = await_bound(&cluster, "shop");
    app.commit(&good).sync().ready();
    app.commit(&bad).push();
    app.await_that(&app.owner, "it is rolled back", |live| {
        messages(live).contains("RollbackSucceeded")
    });
    app.commit(&good).sync().ready();
    assert_still_bound(&cluster, &bound);
    assert!(disk.has_data());
}
