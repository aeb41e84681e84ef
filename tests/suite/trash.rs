//! The trash, with the chart's own webhooks and rights, and a binder that really destroys volumes.

use serde_json::{Value, json};

use crate::support::kubelet::{NAMESPACE, Release, VALIDATING, helm_upgrade};
use crate::support::{
    ADMIN, Actor, Cluster, Disk, FLUX, HUMAN, Verb, Write, assert_has, eventually, run, yaml,
};

const GUARD: Actor = Actor {
    user: "system:serviceaccount:guard:gitops-guard",
    manager: "gitops-guard",
    ..ADMIN
};

struct Data {
    disk: Disk,
    volume: Value,
    claim: Value,
}

impl Data {
    /// Flux applies both, and the binder binds them.
    fn bound(cluster: &Cluster, name: &str, claim_metadata: &Value) -> Self {
        Self::bound_with(cluster, name, &json!({"metadata": claim_metadata}))
    }

    fn bound_with(cluster: &Cluster, name: &str, claim_edit: &Value) -> Self {
        let disk = Disk::new();
        let mut claim = yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}}},
               spec: {{accessModes: [ReadWriteOnce], storageClassName: {name}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
        ));
        json_patch::merge(&mut claim, claim_edit);
        let volume = disk.volume(name, name);
        [&volume, &claim]
            .into_iter()
            .for_each(|object| drop(cluster.write(Verb::Apply.by(FLUX), object).ok()));
        eventually("it is bound", || {
            cluster.read(&claim).body["status"]["phase"] == "Bound"
        });
        Self {
            disk,
            volume,
            claim,
        }
    }

    /// As a class that names folders after claims would, this gives the claim a new volume with the old folder.
    fn bind_again(&mut self, cluster: &Cluster, volume_name: &str) {
        self.volume["metadata"]["name"] = json!(volume_name);
        cluster.write(Verb::Apply.by(FLUX), &self.volume).ok();
        eventually("the guard knows the new volume", || {
            let dry_run = cluster.write(Verb::Apply.by(FLUX).dry(), &self.claim);
            !dry_run.guard_warnings().contains("starts empty")
        });
        cluster.write(Verb::Apply.by(FLUX), &self.claim).ok();
        eventually("it is bound again", || {
            cluster.read(&self.claim).body["status"]["phase"] == "Bound"
        });
    }

    fn delete_claim(&self, cluster: &Cluster) {
        cluster.write(Verb::Delete.by(HUMAN), &self.claim).ok();
        eventually("the claim is gone", || {
            cluster.read(&self.claim).code == 404
        });
    }

    #[track_caller]
    fn await_kept(&self, cluster: &Cluster) -> Value {
        eventually("it is released", || {
            cluster.read(&self.volume).body["status"]["phase"] != "Bound"
        });
        let volume = cluster.read(&self.volume).ok();
        assert_eq!(volume["spec"]["persistentVolumeReclaimPolicy"], "Retain");
        assert!(self.disk.has_data());
        yaml(
            volume["metadata"]["annotations"]["gitops-guard.io/trash"]
                .as_str()
                .unwrap(),
        )
    }

    fn patch(&self, cluster: &Cluster, actor: Actor, patch: &Value) -> crate::support::Answer {
        cluster.write(
            Write {
                body: Some(patch),
                ..Verb::Patch.by(actor)
            },
            &self.volume,
        )
    }

    fn set_record(&self, cluster: &Cluster, record: &Value) {
        let patch =
            json!({"metadata": {"annotations": {"gitops-guard.io/trash": record.to_string()}}});
        self.patch(cluster, HUMAN, &patch).ok();
    }
}

fn overdue(mut record: Value) -> Value {
    record["until"] = json!("2020-01-01T00:00:00Z");
    record
}

fn doctor(cluster: &Cluster, code: i32) -> String {
    run(cluster.program().arg("doctor"), "").exits(code).stdout
}

#[test]
#[ignore = "needs a control plane"]
fn a_volume_is_kept_until_its_time_is_up_and_leaves_a_trace() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let values = "{profile: warn, config: {trash: {enabled: true, except: {storageClasses: ['local-*']}}}, webhook: {timeoutSeconds: 25}}";
    let release = Release::install(&cluster, values);
    let pods = release.start::<2>();
    let count = |name: &str| {
        pods.each_ref()
            .map(|pod| pod.count(&format!("gitops_guard_trash_{name} ")))
    };
    let pod = cluster
        .apply(&yaml("{apiVersion: v1, kind: Pod, metadata: {name: job}, spec: {containers: [{name: c, image: a}]}}"));
    let of_pod = json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "job", "uid": pod["metadata"]["uid"]}]});
    let ephemeral = Data::bound(&cluster, "job-scratch", &of_pod);
    let [db, excepted, asked_for, damaged] = ["db", "local-disk", "asked-for", "damaged"]
        .map(|name| Data::bound(&cluster, name, &json!({})));
    assert_has(
        &doctor(&cluster, 0),
        &["the guard held a dry run of the release of volume asked-for"],
    );
    assert_eq!(
        cluster.read(&asked_for.volume).body["spec"]["persistentVolumeReclaimPolicy"],
        "Delete"
    );

    [&ephemeral, &db, &excepted, &asked_for, &damaged]
        .into_iter()
        .for_each(|data| data.delete_claim(&cluster));
    let [record, asked_record, mut damaged_record] =
        [&db, &asked_for, &damaged].map(|data| data.await_kept(&cluster));
    eventually("the others are destroyed", || {
        !ephemeral.disk.has_data() && !excepted.disk.has_data()
    });
    eventually("both replicas count them", || {
        count("volumes") == [3, 3] && count("bytes") == [3 << 30, 3 << 30]
    });
    assert_eq!(count("entries_total").iter().sum::<u64>(), 3);
    let restore = "`gitops-guard restore db -n default --volume db`";
    assert_has(
        &pods.each_ref().map(|pod| pod.process.log()).concat(),
        &["the PVC default/db is gone", restore],
    );
    assert_has(
        &run(cluster.program().arg("scan"), "").ok(),
        &["of the PVC default/db: in the trash until", restore],
    );

    assert_has(
        &cluster
            .write(Verb::Create.by(HUMAN), &db.claim)
            .guard_warnings(),
        &["starts empty", restore],
    );
    assert_eq!(count("empty_starts_total").iter().sum::<u64>(), 1);
    eventually("both are Events", || {
        let events = cluster
            .get("/api/v1/namespaces/default/events")
            .body
            .to_string();
        events.contains("VolumeKept") && events.contains("ClaimStartsEmpty")
    });
    for verb in [Verb::Apply, Verb::Put] {
        assert_has(
            &cluster.write(verb.by(FLUX), &db.volume).guard_warnings(),
            &["while the volume is in the trash"],
        );
        assert_eq!(db.await_kept(&cluster), record);
    }

    let mut retained = asked_for.volume.clone();
    retained["spec"]["persistentVolumeReclaimPolicy"] = json!("Retain");
    cluster.write(Verb::Apply.by(FLUX), &retained).ok();
    asked_for.set_record(&cluster, &overdue(asked_record));
    damaged_record["version"] = json!(3);
    damaged.set_record(&cluster, &overdue(damaged_record));
    db.set_record(&cluster, &overdue(record));
    eventually("its time is up", || {
        !db.disk.has_data() && count("expiries_total").iter().sum::<u64>() == 1
    });
    assert_has(
        &doctor(&cluster, 0),
        &[
            "asked-for (someone else has asked for Retain too)",
            "has version 3",
        ],
    );
    [asked_for, damaged]
        .iter()
        .for_each(|data| drop(data.await_kept(&cluster)));
}

#[test]
#[ignore = "needs a control plane"]
fn no_outage_and_no_uninstall_destroys_a_volume_and_the_guards_right_is_narrow() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, "config: {deletions: {appliesTo: gitops}}");
    let [mut pod] = release.start();
    let [db, in_use] = ["db", "in-use"].map(|name| Data::bound(&cluster, name, &json!({})));

    let policy = |name: &str| json!({"spec": {"persistentVolumeReclaimPolicy": name}});
    in_use.patch(&cluster, ADMIN, &policy("Retain")).ok();
    for (patch, cause) in [
        (json!({"spec": {"claimRef": null}}), "may change only"),
        (
            json!({"metadata": {"labels": {"a": "b"}}}),
            "may change only",
        ),
        (
            json!({"metadata": {"annotations": {"a": "b"}}}),
            "may change only",
        ),
        (
            json!({"metadata": {"annotations": {"gitops-guard.io/trash": "{}"}}}),
            "may only retain",
        ),
        (policy("Delete"), "may only retain"),
    ] {
        in_use
            .patch(&cluster, GUARD, &patch)
            .refused(422, "Invalid", &[cause]);
    }

    let by_guard = cluster.write(Verb::Delete.by(GUARD), &in_use.volume);
    by_guard.refused(422, "Invalid", &["may delete only"]);

    pod.process.kill();
    db.delete_claim(&cluster);
    assert_has(
        &doctor(&cluster, 1),
        &["wait for a guard to keep them: db (of default/db)"],
    );
    let [mut pod] = release.start();
    let record = db.await_kept(&cluster);
    pod.process.kill();
    for write in [Verb::Apply.by(FLUX), Verb::Delete.by(HUMAN)] {
        cluster
            .write(write, &db.volume)
            .refused(500, "InternalError", &[".gitops-guard.io"]);
    }

    helm_upgrade(&cluster, "config: {trash: {enabled: false}}").ok();
    let role = cluster
        .get("/apis/rbac.authorization.k8s.io/v1/clusterroles/gitops-guard")
        .ok();
    assert!(
        !role["rules"]
            .to_string()
            .contains(r#"["persistentvolumes"]"#),
        "{role}"
    );
    db.set_record(&cluster, &overdue(record));
    let [_pod] = release.start();
    assert_has(&doctor(&cluster, 0), &["the trash is off"]);
    run(
        cluster
            .client("helm")
            .args(["uninstall", "-n", NAMESPACE, "gitops-guard"]),
        "",
    )
    .ok();
    cluster.get(VALIDATING).ok();
    db.await_kept(&cluster);
}

#[test]
#[ignore = "needs a control plane"]
fn a_folder_stays_until_its_last_volume_leaves_the_trash() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let release = Release::install(&cluster, "webhook: {timeoutSeconds: 25}");
    let _pods = release.start::<2>();
    let mut db = Data::bound(&cluster, "db", &json!({}));
    let expire = |volume: &Value, record: Value| {
        let patch = json!({"metadata": {"annotations": {"gitops-guard.io/trash": overdue(record).to_string()}}});
        let write = Write {
            body: Some(&patch),
            ..Verb::Patch.by(HUMAN)
        };
        cluster.write(write, volume).ok();
    };

    db.delete_claim(&cluster);
    let mut first_record = db.await_kept(&cluster);
    // An earlier release wrote version 1, and its volumes get the same care.
    first_record["version"] = json!(1);
    let first_volume = db.volume.clone();
    db.bind_again(&cluster, "db-2");
    expire(&first_volume, first_record);
    eventually("the first volume's object is removed", || {
        cluster.read(&first_volume).code == 404
    });
    assert!(db.disk.has_data());
    assert_eq!(cluster.read(&db.claim).body["spec"]["volumeName"], "db-2");

    db.delete_claim(&cluster);
    let second_record = db.await_kept(&cluster);
    let second_volume = db.volume.clone();
    db.bind_again(&cluster, "db-3");
    db.delete_claim(&cluster);
    let third_record = db.await_kept(&cluster);
    expire(&second_volume, second_record);
    expire(&db.volume, third_record);
    eventually("the folder goes with its last volume", || {
        !db.disk.has_data()
    });
    for volume in [&second_volume, &db.volume] {
        eventually("no volume is left", || cluster.read(volume).code == 404);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn no_delete_or_sync_gets_a_volume_past_the_trash_and_a_backups_clone_skips_it() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let values = "{config: {deletions: {mode: warn}}, webhook: {timeoutSeconds: 25}}";
    let release = Release::install(&cluster, values);
    let _pods = release.start::<1>();
    let backup =
        json!({"apiVersion": "velero.io/v2alpha1", "kind": "DataUpload", "name": "a", "uid": "1"});
    let as_clone = json!({
        "metadata": {"ownerReferences": [backup]},
        "spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "db"}},
    });
    let clone = Data::bound_with(&cluster, "clone", &as_clone);
    let db = Data::bound(&cluster, "db", &json!({}));
    let retained = Data::bound(&cluster, "retained", &json!({}));

    let delete_volume = || cluster.write(Verb::Delete.by(HUMAN), &db.volume);
    delete_volume().refused(403, "Forbidden", &["delete only its PVC"]);
    db.delete_claim(&cluster);
    db.await_kept(&cluster);
    delete_volume().refused(403, "Forbidden", &["`gitops-guard trash --empty db`"]);
    run(
        cluster.program().args(["trash", "--empty", "db", "--yes"]),
        "",
    )
    .ok();
    eventually("the advice frees the disk", || !db.disk.has_data());

    clone.delete_claim(&cluster);
    eventually("the clone is freed", || !clone.disk.has_data());

    let mut with_retain = retained.volume.clone();
    with_retain["spec"]["persistentVolumeReclaimPolicy"] = json!("Retain");
    cluster.write(Verb::Apply.by(FLUX), &with_retain).ok();
    retained.delete_claim(&cluster);
    eventually("it is released", || {
        cluster.read(&retained.volume).body["status"]["phase"] == "Released"
    });
    let with_delete = cluster.write(Verb::Apply.by(FLUX), &retained.volume);
    assert_has(
        &with_delete.guard_warnings(),
        &["The volume is in the trash until"],
    );
    let record = retained.await_kept(&cluster);
    retained.set_record(&cluster, &overdue(record));
    eventually("it is destroyed when its time is up", || {
        !retained.disk.has_data()
    });
}
