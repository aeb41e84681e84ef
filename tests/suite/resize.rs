//! `resize` beside the real `StatefulSet` controller and garbage collector.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::check::report;
use crate::relay::run_until;
use crate::support::{
    Cluster, FLUX, HUMAN, Outcome, Process, Verb, assert_has, eventually, repository, run, yaml,
};

/// A `StatefulSet` that deletes its claims, scaled down from three replicas to two, in a namespace of its own.
struct Database<'a> {
    cluster: &'a Arc<Cluster>,
    namespace: String,
}

impl<'a> Database<'a> {
    fn start(cluster: &'a Arc<Cluster>, namespace: &str, class: &str) -> Self {
        let database = Self {
            cluster,
            namespace: namespace.to_owned(),
        };
        cluster.namespace(namespace);
        let mut manifest = database.manifest("1Gi");
        manifest["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = json!(class);
        for ordinal in 0..3 {
            cluster.apply(&yaml(&format!(
                "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {namespace}-{ordinal}}}, spec: {{
                   capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], storageClassName: {class},
                   csi: {{driver: example.com, volumeHandle: {namespace}-{ordinal}}},
                   claimRef: {{namespace: {namespace}, name: data-db-{ordinal}}}}}}}"
            )));
        }
        for replicas in [3, 2] {
            manifest["spec"]["replicas"] = json!(replicas);
            cluster.write(Verb::Apply.by(FLUX), &manifest).ok();
            eventually("the replicas run on bound claims that the set owns", || {
                let is_ready = |claim: &Value| {
                    claim["status"]["phase"] == "Bound"
                        && claim["metadata"]["ownerReferences"].is_array()
                };
                database
                    .list("persistentvolumeclaims")
                    .iter()
                    .filter(|claim| is_ready(claim))
                    .count()
                    == 3
                    && database.list("pods").len() == replicas
            });
        }
        let note = json!({"metadata": {"annotations": {"note": "by hand"}}});
        cluster
            .write(
                crate::support::Write {
                    body: Some(&note),
                    ..Verb::Patch.by(HUMAN)
                },
                &manifest,
            )
            .ok();
        database
    }

    fn manifest(&self, size: &str) -> Value {
        yaml(&format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db, namespace: {}, labels: {{tier: gold}}}},
              spec: {{replicas: 2, serviceName: db, podManagementPolicy: Parallel, selector: {{matchLabels: {{app: db}}}},
                persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}},
                template: {{metadata: {{labels: {{app: db}}}}, spec: {{containers: [{{name: db, image: db}}]}}}},
                volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {{storageClassName: elastic,
                  accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}}}]}}}}",
            self.namespace
        ))
    }

    fn list(&self, plural: &str) -> Vec<Value> {
        let list = self
            .cluster
            .get(&format!("/api/v1/namespaces/{}/{plural}", self.namespace))
            .ok();
        list["items"].as_array().unwrap().clone()
    }

    fn set(&self) -> Value {
        self.cluster.read(&self.manifest("1Gi")).body
    }

    fn resize(&self, flags: &str) -> Outcome {
        run(
            self.cluster
                .program()
                .args(["resize", "db", "-n", &self.namespace])
                .args(flags.split(' ')),
            "",
        )
    }

    /// The uids of the pods and claims, less those that are being deleted.
    fn survivors(&self) -> Vec<Value> {
        let objects = ["pods", "persistentvolumeclaims"]
            .into_iter()
            .flat_map(|plural| self.list(plural));
        let alive = objects.filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        alive
            .map(|object| object["metadata"]["uid"].clone())
            .collect()
    }

    /// What must be the same after a resize.
    fn identity(&self) -> Value {
        let mut set = self.set();
        set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"].take();
        let entries = set["metadata"]["managedFields"].as_array().unwrap().iter();
        let entries = entries.filter(|entry| entry["subresource"] != "status");
        let fields = Value::from_iter(
            entries.map(|it| (it["manager"].as_str().unwrap(), it["fieldsV1"].clone())),
        );
        json!([
            set["spec"],
            set["metadata"]["labels"],
            set["metadata"]["annotations"],
            fields
        ])
    }

    #[track_caller]
    fn assert_resized(&self, survivors: &[Value]) {
        let uid = self.set()["metadata"]["uid"].take();
        let is_owned = |object: &Value| object["metadata"]["ownerReferences"][0]["uid"] == uid;
        eventually("the pods are adopted", || {
            self.list("pods").iter().all(is_owned)
        });
        eventually("the controller has seen it", || {
            self.set()["status"]["updatedReplicas"] == 2
        });
        self.cluster.await_collection();
        assert_eq!(self.survivors(), survivors);
        for claim in self.list("persistentvolumeclaims") {
            assert!(
                claim["spec"]["resources"]["requests"]["storage"] == "2Gi" && is_owned(&claim),
                "{claim}"
            );
        }
        assert_eq!(self.list("configmaps"), [] as [Value; 0]);
        let generation = self.set()["metadata"]["generation"].take();
        let synced = self
            .cluster
            .write(Verb::Apply.by(FLUX), &self.manifest("2Gi"))
            .ok();
        assert_eq!(synced["metadata"]["generation"], generation);
    }

    /// Waits until the set is gone, or else is not waiting for the garbage collector to orphan its pods.
    fn await_garbage_collector(&self) {
        eventually("the garbage collector is done", || {
            !self.set()["metadata"]["finalizers"]
                .to_string()
                .contains("orphan")
        });
    }

    /// Kills a resize once the API server has taken this many of its writes. False if it ends before that.
    fn resize_and_kill_after(&self, writes: usize) -> bool {
        run_until(
            self.cluster,
            &self.namespace,
            "resize db --to=2Gi --yes",
            |seen| seen == writes,
        )
    }
}

fn cluster() -> (Arc<Cluster>, Process) {
    let cluster = Cluster::start();
    for (name, expands) in [("elastic", true), ("rigid", false)] {
        cluster.settle(&cluster.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
            "metadata": {"name": name}, "provisioner": "example.com/disk", "allowVolumeExpansion": expands})));
    }
    let controllers = cluster.controllers();
    (Arc::new(cluster), controllers)
}

#[test]
#[ignore = "needs a control plane"]
fn the_command_of_the_denial_checks_first_and_then_grows_every_claim() {
    let (cluster, _controllers) = cluster();
    let rigid = Database::start(&cluster, "rigid", "rigid");
    assert_has(
        &rigid.resize("--to 2Gi --yes").exits(2).stderr,
        &["data-db-0", "StorageClass rigid", "must support resize"],
    );
    assert_eq!(rigid.list("configmaps"), [] as [Value; 0]);

    let held = Database::start(&cluster, "held", "elastic");
    let finalizer = json!({"metadata": {"finalizers": ["example.com/backup"]}});
    cluster
        .write(
            crate::support::Write {
                body: Some(&finalizer),
                ..Verb::Patch.by(HUMAN)
            },
            &held.set(),
        )
        .ok();
    let refused = run(
        cluster
            .program()
            .args("resize sts/db -n held --to 2Gi --yes".split(' ')),
        "",
    );
    assert_has(
        &refused.exits(2).stderr,
        &[
            "StatefulSet held/db",
            "has the finalizer example.com/backup",
        ],
    );
    assert_eq!(
        held.list("persistentvolumeclaims")[0]["spec"]["resources"]["requests"]["storage"],
        "1Gi"
    );
    assert!(
        held.list("configmaps").is_empty() && held.set()["metadata"]["deletionTimestamp"].is_null()
    );

    let _guard = cluster.guard("deletions: {mode: protect, appliesTo: everyone}");
    let database = Database::start(&cluster, "shop", "elastic");
    let (survivors, identity, uid) = (
        database.survivors(),
        database.identity(),
        database.set()["metadata"]["uid"].take(),
    );
    let denial = cluster.write(Verb::Apply.by(FLUX), &database.manifest("2Gi"));
    denial.refused(
        403,
        "Forbidden",
        &["`gitops-guard resize db -n shop --to data=2Gi`"],
    );
    assert_has(
        &database.resize("--to 500Mi --yes").exits(2).stderr,
        &["cannot shrink to 500Mi"],
    );
    assert_has(
        &database.resize("--to 2Gi").exits(2).stderr,
        &["pass --yes or --dry-run"],
    );
    let plan = database.resize("--to 2Gi --dry-run").exits(1).stdout;
    assert_has(
        &plan,
        &[
            "grow the PVC data-db-2 from 1Gi to 2Gi",
            "--cascade=orphan",
            "Nothing was changed",
        ],
    );
    assert_eq!(database.set()["metadata"]["uid"], uid);
    assert_eq!(
        database.list("persistentvolumeclaims")[0]["spec"]["resources"]["requests"]["storage"],
        "1Gi"
    );

    assert_has(
        &database.resize("--to data=2Gi --yes").ok(),
        &["data-db-2 is still growing: it has 1Gi of 2Gi"],
    );
    assert_eq!(database.identity(), identity);
    database.assert_resized(&survivors);
    let again = report(database.resize("--to 2Gi -o json"), 0);
    assert_eq!(
        (&again["plan"], &again["growing"][0]["claim"]),
        (&json!([]), &json!("data-db-0"))
    );
}

#[test]
#[ignore = "needs a control plane"]
fn killed_after_any_write_it_loses_nothing_and_a_second_run_finishes() {
    let (cluster, _controllers) = cluster();
    let mut was_ever_gone = false;
    for writes in 1.. {
        let database = Database::start(&cluster, &format!("n{writes}"), "elastic");
        let (survivors, identity) = (database.survivors(), database.identity());
        let was_killed = database.resize_and_kill_after(writes);
        database.await_garbage_collector();
        was_ever_gone |= database.set()["code"] == 404;
        database.resize("--to 2Gi --yes").ok();
        assert_eq!(database.identity(), identity, "after {writes} writes");
        database.assert_resized(&survivors);
        if !was_killed {
            return assert!(writes > 9 && was_ever_gone, "{writes}");
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn overtaken_by_a_sync_of_either_size_it_finishes() {
    let (cluster, _controllers) = cluster();
    for (namespace, size) in [("old", "1Gi"), ("new", "2Gi")] {
        let database = Database::start(&cluster, namespace, "elastic");
        let survivors = database.survivors();
        while database.set()["code"] != 404 {
            assert!(database.resize_and_kill_after(1));
            database.await_garbage_collector();
        }
        // With no replicas in Git the new set has one, and must not scale the other pod away.
        let mut synced = database.manifest(size);
        synced["spec"].as_object_mut().unwrap().remove("replicas");
        cluster.write(Verb::Apply.by(FLUX), &synced).ok();
        database.resize("--to 2Gi --yes").ok();
        database.assert_resized(&survivors);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn it_finishes_what_the_first_release_began() {
    let cluster = Cluster::start();
    cluster.namespace("shop");
    let copy = yaml(
        &std::fs::read_to_string(repository("tests/data/released/unfinished-resize.json")).unwrap(),
    );
    cluster.write(Verb::Create.by(HUMAN), &copy).ok();
    run(
        cluster
            .program()
            .args("resize db -n shop --to 2Gi --yes".split(' ')),
        "",
    )
    .ok();

    let saved = yaml(copy["data"]["resize.json"].as_str().unwrap())["statefulSet"].take();
    let mut set = cluster
        .get("/apis/apps/v1/namespaces/shop/statefulsets/db")
        .ok();
    let size =
        &mut set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"];
    assert_eq!(std::mem::replace(size, json!("1Gi")), "2Gi");
    for part in ["/spec", "/metadata/labels", "/metadata/managedFields"] {
        assert_eq!(set.pointer(part), saved.pointer(part), "{part}");
    }
    assert_eq!(cluster.read(&copy).code, 404);
}
