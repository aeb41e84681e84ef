//! Helm's own command, with volumes that the real binder deletes.

use serde_json::Value;
use tempfile::TempDir;

use super::common::{
    DEFAULTS, SHORT_TRASH, assert_still_bound, await_bound, claim, let_claims_age, with,
};
use crate::support::kubelet::Release;
use crate::support::{Cluster, Disk, Outcome, assert_has, eventually, run, save, yaml};

/// A release with one bound claim.
struct ReleaseWithData<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    chart: TempDir,
    disk: Disk,
    bound: Value,
}

impl<'a> ReleaseWithData<'a> {
    fn install(cluster: &'a Cluster, name: &'a str) -> Self {
        let mut release = Self {
            cluster,
            name,
            chart: tempfile::tempdir().unwrap(),
            disk: Disk::new(),
            bound: Value::Null,
        };
        cluster.namespace(name);
        cluster.apply(&release.disk.volume(name, name));
        save(
            release.chart.path(),
            "Chart.yaml",
            &"{apiVersion: v2, name: app, version: 1.0.0}",
        );
        release.upgrade("{}").ok();
        release.bound = await_bound(cluster, name);
        let_claims_age();
        release
    }

    /// Installs or upgrades the release, with `patch` merged into its claim.
    fn upgrade(&self, patch: &str) -> Outcome {
        save(
            self.chart.path(),
            "templates/claim.yaml",
            &with(claim(self.name), patch),
        );
        run(
            self.cluster
                .client("helm")
                .args(["upgrade", "--install", "-n", self.name, "app"])
                .arg(self.chart.path()),
            "",
        )
    }

    fn uninstall(&self) -> Outcome {
        self.helm(&["uninstall", "app"])
    }

    fn helm(&self, arguments: &[&str]) -> Outcome {
        run(
            self.cluster
                .client("helm")
                .args(["-n", self.name])
                .args(arguments),
            "",
        )
    }

    #[track_caller]
    fn assert_intact(&self) {
        assert_still_bound(self.cluster, &self.bound);
        assert!(self.disk.has_data());
    }

    fn await_data_destroyed(&self) {
        eventually(&format!("the data of {} is destroyed", self.name), || {
            !self.disk.has_data()
        });
    }
}

const RENAMED: &str = "metadata: {name: data-v2}";

/// Chart values under which Helm's own command counts as a GitOps tool.
fn with_helm_preset(values: &str) -> String {
    with(yaml(values), "config: {managers: {presets: [helm]}}").to_string()
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn with_no_setting_an_uninstall_passes_and_the_trash_keeps_the_volume() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, DEFAULTS);
    let [_pod] = release.start();
    let shop = ReleaseWithData::install(&cluster, "shop");

    shop.uninstall().ok();
    let volume = shop.disk.volume("shop", "shop");
    eventually("the volume is released", || {
        cluster.read(&volume).ok()["status"]["phase"] == "Released"
    });
    let kept = cluster.read(&volume).ok();
    assert_eq!(kept["spec"]["persistentVolumeReclaimPolicy"], "Retain");
    assert!(shop.disk.has_data());
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn an_upgrade_and_an_uninstall_keep_the_volume_until_it_may_go() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let renamed = ReleaseWithData::install(&cluster, "bare-renamed");
    let uninstalled = ReleaseWithData::install(&cluster, "bare-uninstalled");
    renamed.upgrade(RENAMED).ok();
    uninstalled.uninstall().ok();
    renamed.await_data_destroyed();
    uninstalled.await_data_destroyed();

    let release = Release::install(&cluster, &with_helm_preset(SHORT_TRASH));
    let [mut pod] = release.start();
    let renamed = ReleaseWithData::install(&cluster, "renamed");
    let uninstalled = ReleaseWithData::install(&cluster, "uninstalled");
    let allowed = ReleaseWithData::install(&cluster, "allowed");
    let unwatched = ReleaseWithData::install(&cluster, "unwatched");

    assert_has(
        &renamed.upgrade(RENAMED).exits(1).stderr,
        &["gitops-guard: ", "gitops-guard.io/deletions"],
    );
    renamed.assert_intact();

    // Helm hides the text of this refusal, so the guard's own trace must show it.
    assert_has(
        &uninstalled.uninstall().exits(1).stderr,
        &["failed to delete release"],
    );
    uninstalled.assert_intact();
    eventually("the refusal is an Event", || {
        cluster
            .get("/api/v1/namespaces/uninstalled/events")
            .body
            .to_string()
            .contains("gitops-guard.io/deletions")
    });

    allowed
        .upgrade("metadata: {annotations: {gitops-guard.io/deletions: allow}}")
        .ok();
    allowed.assert_intact();
    allowed.uninstall().ok();
    allowed.await_data_destroyed();

    pod.process.kill();
    unwatched.uninstall().exits(1);
    unwatched.assert_intact();
    run(
        cluster
            .client("helm")
            .args(["uninstall", "-n", "guard", "gitops-guard"]),
        "",
    )
    .ok();
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn a_rollback_mends_a_release_that_is_stuck_uninstalling() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, &with_helm_preset(SHORT_TRASH));
    let [_pod] = release.start();
    let stuck = ReleaseWithData::install(&cluster, "stuck");
    let settings =
        yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: stuck}}");
    save(stuck.chart.path(), "templates/settings.yaml", &settings);
    stuck.upgrade("{}").ok();

    stuck.uninstall().exits(1);
    assert_has(
        &stuck.helm(&["status", "app"]).ok(),
        &["STATUS: uninstalling", "REVISION: 2"],
    );
    assert_eq!(
        cluster.read(&settings).code,
        404,
        "what holds no data is gone"
    );
    assert_has(
        &stuck.upgrade("{}").exits(1).stderr,
        &["has no deployed releases"],
    );

    // With no revision, Helm would roll back to the one before.
    stuck.helm(&["rollback", "app", "2"]).ok();
    cluster.read(&settings).ok();
    stuck.upgrade("metadata: {labels: {next: upgrade}}").ok();
    stuck.assert_intact();
}

#[test]
#[ignore = "needs scripts/end-to-end"]
fn a_failed_install_cleans_up_and_can_be_tried_again() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, &with_helm_preset(DEFAULTS));
    let [_pod] = release.start();
    let chart = tempfile::tempdir().unwrap();
    let first_disk = Disk::new();
    let second_disk = Disk::new();
    let install = |timeout| {
        let arguments = [
            "install",
            "-n",
            "shop",
            "--rollback-on-failure",
            "--timeout",
            timeout,
            "app",
        ];
        run(cluster.client("helm").args(arguments).arg(chart.path()), "")
    };
    cluster.namespace("shop");
    let first = cluster.apply(&first_disk.volume("first", "shop"));
    save(
        chart.path(),
        "Chart.yaml",
        &"{apiVersion: v2, name: app, version: 1.0.0}",
    );
    save(chart.path(), "templates/claim.yaml", &claim("shop"));
    let never_ready = "{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {containers: [{name: c, image: 'app:1'}]}}";
    save(chart.path(), "templates/pod.yaml", &yaml(never_ready));

    assert_has(&install("15s").exits(1).stderr, &["has been uninstalled"]);
    assert_eq!(cluster.read(&claim("shop")).code, 404);
    eventually("the volume is released", || {
        cluster.read(&first).ok()["status"]["phase"] == "Released"
    });

    cluster.apply(&second_disk.volume("second", "shop"));
    std::fs::remove_file(chart.path().join("templates/pod.yaml")).unwrap();
    install("2m").ok();
    await_bound(&cluster, "second");
    assert_eq!(
        cluster.read(&first).ok()["spec"]["persistentVolumeReclaimPolicy"],
        "Retain"
    );
    assert!(first_disk.has_data());
}
