//! Rollouts, upgrades and restores, with the guard running as real pods behind a real Service.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::throwaway::{GUARD, Throwaway};
use super::workload::{add_claim, add_volume, database, rows_other_than, under_writes};
use crate::support::kubelet::{MUTATING, VALIDATING};
use crate::support::{
    Authority, FLUX, Outcome, Verb, assert_has, eventually, holds_within, items, repository, run,
    yaml,
};

/// The default of 3 seconds is for a node that does not also run the control plane and the test.
const PATIENT: &str = "--set=webhook.timeoutSeconds=20";
/// Chart values that differ from the defaults only in this: by default a claim may be deleted in its first hour.
const NO_CLAIM_IS_NEW: &str = "config: {trash: {atLeast: 1s}}";
const ROLLOUT: Duration = Duration::from_mins(3);

impl Throwaway {
    fn upgrade_to(&self, chart: &Path, values: &str, flags: &[&str]) -> Outcome {
        run(
            self.helm()
                .args(["upgrade", "--install", PATIENT, "-f-", GUARD])
                .arg(chart)
                .args(flags),
            values,
        )
    }

    /// Installs or upgrades the chart of this checkout, and returns once the old pods are gone.
    #[track_caller]
    fn upgrade(&self, values: &str, flags: &[&str]) {
        self.upgrade_to(
            &repository("charts/gitops-guard"),
            values,
            &[&["--wait"], flags].concat(),
        )
        .ok();
        self.await_rollout();
    }

    #[track_caller]
    fn await_rollout(&self) {
        self.kubectl(&format!(
            "rollout status -n {GUARD} deployment/{GUARD} --timeout=3m"
        ))
        .ok();
        eventually("the old pods are gone", || {
            let pods = self.guard_pods();
            pods.len() == 2
                && pods
                    .iter()
                    .all(|pod| pod["status"]["containerStatuses"][0]["ready"] == true)
        });
        for pod in self.guard_pods() {
            assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
        }
    }

    fn doctor_says_protected(&self) -> bool {
        let report = yaml(&self.gitops_guard("doctor --output=json").stdout);
        items(&report["checks"])
            .iter()
            .any(|check| check["check"] == "deletions" && check["status"] == "ok")
    }

    #[track_caller]
    fn await_protected(&self) {
        assert!(
            holds_within(ROLLOUT, || self.doctor_says_protected()),
            "{:?}",
            self.gitops_guard("doctor")
        );
    }

    /// The deletes are sent from several threads, so that the API server opens more connections and reaches every
    /// replica.
    #[track_caller]
    fn assert_every_delete_is_refused(&self, claim: &Value) {
        std::thread::scope(|scope| {
            for _thread in 0..12 {
                scope.spawn(|| {
                    for _attempt in 0..10 {
                        let answer = self.write(Verb::Delete.by(FLUX), claim);
                        answer.refused(403, "Forbidden", &["gitops-guard: "]);
                    }
                });
            }
        });
    }
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn no_write_fails_through_a_rollout_or_a_lost_pod_and_the_uninstall_leaves_nothing() {
    let cluster = Throwaway::connect();
    cluster.upgrade("{}", &[]);
    cluster.gitops_guard("doctor").ok();
    under_writes(&cluster, "a rollout", || {
        cluster.upgrade("podAnnotations: {round: two}", &[]);
    });
    under_writes(&cluster, "deleted pods", || {
        for pod in cluster.guard_pods() {
            cluster
                .kubectl(&format!(
                    "delete pod -n {GUARD} {}",
                    pod["metadata"]["name"].as_str().unwrap()
                ))
                .ok();
            cluster.await_rollout();
        }
    });

    cluster.gitops_guard("disable --yes").ok();
    run(cluster.helm().args(["uninstall", "--wait", GUARD]), "").ok();
    assert_eq!(
        [MUTATING, VALIDATING].map(|path| cluster.get(path).code),
        [404, 404]
    );
    let kinds =
        "all,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";
    eventually("nothing is left", || {
        cluster
            .kubectl(&format!(
                "get {kinds} -n {GUARD} -l app.kubernetes.io/instance={GUARD} -o=name"
            ))
            .ok()
            .is_empty()
    });
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn no_delete_passes_once_doctor_says_protected() {
    let cluster = Throwaway::connect();
    cluster.upgrade("profile: warn", &[]);
    let claim = add_claim(&cluster, "orders");
    assert!(!cluster.doctor_says_protected());
    cluster.write(Verb::Delete.by(FLUX).dry(), &claim).ok();

    under_writes(&cluster, "a change of policy", || {
        cluster
            .upgrade_to(
                &repository("charts/gitops-guard"),
                NO_CLAIM_IS_NEW,
                &["--reset-values"],
            )
            .ok();
        cluster.await_protected();
        cluster.assert_every_delete_is_refused(&claim);
        cluster.await_rollout();
        cluster.assert_every_delete_is_refused(&claim);
    });

    cluster
        .kubectl(&format!("scale -n {GUARD} deployment/{GUARD} --replicas=0"))
        .ok();
    eventually("no replica is left", || cluster.guard_pods().is_empty());
    cluster.write(Verb::Delete.by(FLUX), &claim).refused(
        500,
        "InternalError",
        &["failed calling webhook"],
    );
    assert!(!cluster.doctor_says_protected());
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn no_write_fails_through_a_change_of_certificate_mode() {
    let cluster = Throwaway::connect();
    let folder = tempfile::tempdir().unwrap();
    // The certificate is valid from 1975, and `doctor` faults a certificate that has used most of its time.
    let end = SystemTime::now() + Duration::from_hours(100 * 365 * 24);
    Authority::new().issue_until(folder.path(), &format!("{GUARD}.{GUARD}.svc"), end);
    let files = ["tls.crt", "tls.key", "ca.crt"].map(|file| {
        (
            file,
            std::fs::read_to_string(folder.path().join(file)).unwrap(),
        )
    });
    cluster.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own", "namespace": GUARD},
        "stringData": Value::from_iter(files),
    }));
    cluster.upgrade("{}", &[]);
    cluster.gitops_guard("doctor").ok();
    for (what, values) in [
        (
            "to files",
            "certificates: {mode: files, files: {secretName: own}}",
        ),
        ("and back", "{}"),
    ] {
        under_writes(&cluster, what, || {
            cluster.upgrade(values, &["--reset-values"]);
        });
        cluster.gitops_guard("doctor").ok();
    }
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn no_write_fails_through_an_upgrade_from_each_release() {
    for commit in include_str!("../../released-commits").lines() {
        let cluster = Throwaway::connect();
        let folder = tempfile::tempdir().unwrap();
        let mut export = Command::new("sh");
        export
            .args(["-c", r#"git archive "$0" charts | tar -x -C "$1""#, commit])
            .arg(folder.path());
        run(export.current_dir(repository("")), "").ok();
        let values = if cluster.has_image(&format!("{GUARD}:{commit}")) {
            format!("image: {{tag: '{commit}'}}")
        } else {
            println!("the node has no image of {commit}, so its chart runs today's program");
            "{}".to_owned()
        };
        cluster
            .upgrade_to(
                &folder.path().join("charts/gitops-guard"),
                &values,
                &["--wait"],
            )
            .ok();
        eventually("the old release guards", || {
            cluster.probe(FLUX).guard_warnings().contains("repaired")
        });
        let claim = add_claim(&cluster, "orders");

        under_writes(&cluster, &format!("an upgrade from {commit:.7}"), || {
            cluster.upgrade("image: {tag: ''}", &["--reuse-values"]);
        });
        cluster.gitops_guard("doctor").ok();
        under_writes(&cluster, "and to today's defaults", || {
            cluster.upgrade(NO_CLAIM_IS_NEW, &["--reset-values"]);
            cluster.await_protected();
        });
        cluster.assert_every_delete_is_refused(&claim);
    }
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn a_database_runs_on_its_old_files_after_a_restore_and_the_uninstall_destroys_nothing() {
    let cluster = Throwaway::connect();
    cluster.upgrade("{}", &[]);
    cluster.gitops_guard("doctor").ok();
    let first = add_volume(&cluster, "first");
    cluster.write(Verb::Apply.by(FLUX), &database()).ok();
    let rows = rows_other_than(&cluster, "");

    let second = add_volume(&cluster, "second");
    cluster
        .kubectl("delete -n shop persistentvolumeclaim/data-db-0 pod/db-0")
        .ok();
    let empty_rows = rows_other_than(&cluster, &rows);
    eventually("it is in the trash", || {
        cluster.gitops_guard("trash -n shop").ok().contains("first")
    });
    cluster.gitops_guard("restore data-db-0 -n shop --yes").ok();
    assert_eq!(rows_other_than(&cluster, &empty_rows), rows);
    assert_eq!(
        cluster.read(&first).ok()["spec"]["persistentVolumeReclaimPolicy"],
        "Delete"
    );
    eventually("the displaced one is in the trash", || {
        cluster
            .gitops_guard("trash -n shop")
            .ok()
            .contains("second")
    });

    run(cluster.helm().args(["uninstall", "--wait", GUARD]), "").ok();
    // The validating webhooks outlast the uninstall, until `disable` removes them.
    cluster.get(VALIDATING).ok();
    cluster.gitops_guard("disable --yes").ok();
    assert_eq!(cluster.get(VALIDATING).code, 404);
    cluster.kubectl("delete namespace shop --timeout=2m").ok();
    eventually("a volume goes as it would with no guard", || {
        cluster.read(&first).code == 404
    });
    assert_has(&cluster.gitops_guard("trash").ok(), &["second"]);
    cluster.gitops_guard("trash --empty second --yes").ok();
    eventually("the trash is empty", || cluster.read(&second).code == 404);
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn a_client_sees_no_failure_while_a_selector_change_is_mended() {
    super::selector_change::mend_under_calls(&Throwaway::connect());
}

#[test]
#[ignore = "needs scripts/real-pods"]
fn an_application_opens_its_volume_again_after_its_namespace_was_deleted() {
    let cluster = Throwaway::connect();
    cluster.upgrade("{}", &[]);
    assert_has(
        &cluster.gitops_guard("doctor").ok(),
        &["and the guard may create a Secret there"],
    );
    super::generated_password::delete_the_namespace_and_restore(&cluster);
}
