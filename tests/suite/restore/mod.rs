//! `trash`, `restore` and `move` beside the real binder.

mod interruptions;
mod released;
mod reservations;
mod secrets;
mod shared_folders;
pub mod shop;
mod whole_namespace;

use std::sync::Arc;

use serde_json::{Value, json};
use shop::Shop;

use crate::check::report;
use crate::relay::run_until;
use crate::support::kubelet::Release;
use crate::support::{ADMIN, Cluster, FLUX, HUMAN, Verb, assert_has, eventually, run, yaml};

fn kept(shop: &Shop<'_>) -> Vec<Value> {
    let listed = report(shop.guard("trash -o json"), 0);
    listed["volumes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|kept| kept["volume"].clone())
        .collect()
}

#[test]
#[ignore = "needs a control plane"]
fn under_protect_a_swap_puts_the_displaced_volume_in_the_trash_even_with_the_guard_down() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let values = "{profile: protect, webhook: {timeoutSeconds: 25}}";
    let release = Release::install(&cluster, values);
    let [replica] = release.start();
    let mut shop = Shop::open(&cluster, "shop");
    let old = shop.provide("data");
    shop.edit(
        HUMAN,
        &shop.claim("data"),
        &yaml("metadata: {annotations: {gitops-guard.io/deletions: allow}}"),
    );
    shop.prune("data", &old);
    assert_has(
        &shop.guard("trash").ok(),
        &["PVC", "UNTIL", "shop/data  shop-0  1Gi"],
    );
    let (empty, pod) = (shop.provide("data"), shop.put_to_use("data"));

    assert_has(
        &shop.guard("restore data").exits(2).stderr,
        &["pass --yes or --dry-run"],
    );
    let plan = shop.guard("restore pvc/data --dry-run").exits(1).stdout;
    assert_has(
        &plan,
        &[
            "reserve the volume shop-0",
            "delete the pod shop/data",
            "shop-1 in the trash",
            "Nothing was",
        ],
    );
    let mark =
        |value: Value| json!({"metadata": {"annotations": {"gitops-guard.io/deletions": value}}});
    shop.edit(HUMAN, &shop.claim("data"), &mark(json!("protect")));
    let refused = shop.guard("restore data --yes").exits(2).stderr;
    assert_has(
        &refused,
        &[
            "cannot restore",
            "cannot delete the PVC shop/data",
            "gitops-guard.io/deletions=allow",
        ],
    );
    shop.edit(HUMAN, &shop.claim("data"), &mark(Value::Null));
    assert!(
        cluster.read(&pod).is_ok()
            && shop.phase(&old) == "Released"
            && shop.policy(&empty) == "Delete"
    );

    assert_has(
        &shop.guard("restore data --yes").ok(),
        &["has the volume shop-0", "shop-1, is in the trash until"],
    );
    shop.await_binding("data", &old);
    assert_eq!(
        (shop.policy(&old), kept(&shop)),
        (json!("Delete"), vec![json!(empty)])
    );
    assert_has(
        &shop.guard("restore data --yes").ok(),
        &["already has the volume shop-0"],
    );
    assert_eq!(
        cluster
            .write(Verb::Apply.by(FLUX), &shop.manifest("data"))
            .guard_warnings(),
        ""
    );

    drop(replica);
    shop.guard("restore data --volume shop-1 --yes").ok();
    shop.await_binding("data", &empty);
    assert_eq!(
        shop.claim("data")["metadata"]["annotations"].get("gitops-guard.io/deletions"),
        None
    );
    eventually("the other one is released", || {
        shop.phase(&old) == "Released"
    });
    assert_has(
        &shop.guard("trash --empty shop-1 --yes").exits(2).stderr,
        &["shop-1: it is not in the trash"],
    );
    assert_has(
        &shop.guard("trash --empty --all --dry-run").exits(1).stdout,
        &["destroy the volume shop-0 (1Gi)"],
    );
    assert_eq!(shop.lost(), [""; 0]);
    shop.guard("trash --empty pv/shop-0 --yes").ok();
    eventually("the volume is destroyed", || shop.lost() == ["shop-0"]);
}

#[test]
#[ignore = "needs a control plane"]
fn they_check_first_and_take_no_volume_that_was_not_meant() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    std::thread::scope(|scope| {
        scope.spawn(|| refusals(Shop::open(&cluster, "refusals")));
        scope.spawn(|| choices(Shop::open(&cluster, "choices")));
        scope.spawn(|| emptying(Shop::open(&cluster, "emptying")));
        scope.spawn(|| owners(Shop::open(&cluster, "owners")));
    });
}

fn refusals(mut shop: Shop<'_>) {
    let (wanted, other) = (shop.provide("data"), shop.provide("rows"));
    let refused = |arguments: &str, cause: &str| {
        let state = || {
            [&wanted, &other].map(|name| shop.volume(name)["metadata"]["resourceVersion"].clone())
        };
        let before = state();
        assert_has(
            &shop.guard(&format!("{arguments} --yes")).exits(2).stderr,
            &[cause],
        );
        assert_eq!(state(), before, "{arguments}");
    };
    refused(
        "restore data",
        "no deleted PVC of that name has left a volume",
    );
    refused(
        "restore data --volume refusals-1",
        "belongs to the PVC refusals/rows",
    );
    refused("move nothing --to rows", "there is no such PVC");
    refused("move data --to data", "--to names the same PVC");
    refused("move data --to Rows", "no PVC can have this name");

    let mut large = shop.manifest("large");
    large["spec"]["resources"]["requests"]["storage"] = json!("2Gi");
    shop.cluster.apply(&large);
    refused(
        "move data --to large",
        "it has 1Gi, and the PVC asks for 2Gi",
    );

    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    shop.edit(
        HUMAN,
        &shop.claim("rows"),
        &finalizers(&["kubernetes.io/pvc-protection", "example.com/backup"]),
    );
    refused(
        "move data --to rows",
        "the PVC refusals/rows has the finalizer example.com/backup",
    );
    shop.edit(
        HUMAN,
        &shop.claim("rows"),
        &finalizers(&["kubernetes.io/pvc-protection"]),
    );

    let synced = format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {other}}}, spec: {{persistentVolumeReclaimPolicy: Delete}}}}"
    );
    shop.cluster
        .write(Verb::Apply.by(FLUX), &yaml(&synced))
        .ok();
    refused(
        "move data --to rows",
        "kustomize-controller gives the volume refusals-1 the reclaim policy Delete",
    );

    let zone = "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}}}";
    shop.edit(ADMIN, &shop.volume(&wanted), &yaml(zone));
    refused("move data --to new", "no node matches its node affinity");
}

fn choices(mut shop: Shop<'_>) {
    let retained = shop.provide("data");
    shop.edit(
        HUMAN,
        &shop.volume(&retained),
        &yaml("spec: {persistentVolumeReclaimPolicy: Retain}"),
    );
    shop.prune("data", &retained);
    let trashed = shop.provide("data");
    shop.prune_into_trash("data", &trashed);
    let several = shop.guard("restore data --yes").exits(2).stderr;
    assert_has(
        &several,
        &[
            "pass --volume",
            "choices-0 (1Gi, created ",
            "in the trash since 2026-12-01T10:00:00Z",
        ],
    );

    let done = report(
        shop.guard("restore data --volume choices-0 --to elsewhere/rows --yes -o json"),
        0,
    );
    assert_eq!(
        (&done["bound"], &done["to"]["namespace"]),
        (&json!(false), &json!("elsewhere"))
    );
    let rival = shop
        .guard("restore data --volume choices-1 --to elsewhere/rows --yes")
        .exits(2)
        .stderr;
    assert_has(
        &rival,
        &["choices-0 is reserved for elsewhere/rows already"],
    );
    let take_back = "move rows -n elsewhere --to choices/data --volume choices-0 --yes";
    run(shop.cluster.program().args(take_back.split(' ')), "").ok();
    shop.sync("data");
    shop.await_binding("data", &retained);
    assert_eq!(
        (shop.policy(&retained), kept(&shop)),
        (json!("Retain"), vec![json!(trashed)])
    );

    // Git still has the old name, and the sync gives that a new volume. A second run must not move that one.
    shop.guard("move data --to rows --yes").ok();
    shop.provide("data");
    assert_has(
        &shop.guard("move data --to rows --yes").ok(),
        &["choices-0 is already reserved"],
    );
    assert_eq!(shop.lost(), [""; 0]);
}

fn emptying(mut shop: Shop<'_>) {
    let volumes = ["a", "b", "c", "d"].map(|claim| {
        let volume = shop.provide(claim);
        shop.prune_into_trash(claim, &volume);
        volume
    });
    let wish = format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {}}}, spec: {{persistentVolumeReclaimPolicy: Retain}}}}",
        volumes[3]
    );
    shop.cluster.write(Verb::Apply.by(HUMAN), &yaml(&wish)).ok();
    assert_has(
        &shop.guard("trash").ok(),
        &[
            "2126-12-01T10:00:00Z",
            "not set: someone has asked for Retain since",
        ],
    );
    assert_has(
        &shop.guard("trash --empty nothing --yes").exits(2).stderr,
        &["there is no such volume"],
    );
    assert_has(
        &shop.guard("trash emptying-0").exits(2).stderr,
        &["--empty"],
    );

    let both = "trash --empty emptying-0 emptying-1 --yes";
    assert!(run_until(shop.cluster, "emptying", both, |_| true));
    eventually("the first is gone", || {
        shop.volume(&volumes[0])["code"] == 404
    });
    assert!(run_until(
        shop.cluster,
        "emptying",
        "restore c --yes",
        |_| true
    ));
    assert_has(
        &shop.guard("trash").ok(),
        &["run `gitops-guard restore c -n emptying --to 'emptying/c' --volume emptying-2`"],
    );
    assert_has(
        &shop.guard(both).ok(),
        &["There is no volume emptying-0", "now destroys 1 volume"],
    );
    assert_has(
        &shop.guard("trash --empty --all --yes").ok(),
        &["emptying-3 stays", "nothing to destroy"],
    );
    eventually("the two are destroyed", || {
        shop.lost() == ["emptying-0", "emptying-1"]
    });
}

/// An owner that goes while the claim is gone would have the new claim collected, and its volume destroyed.
fn owners(mut shop: Shop<'_>) {
    let wanted = shop.provide("data");
    shop.prune_into_trash("data", &wanted);
    shop.provide("data");
    let owner = shop.cluster.apply(&yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: db, namespace: owners}}",
    ));
    let reference = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": owner["metadata"]["uid"]}]);
    shop.edit(
        ADMIN,
        &shop.claim("data"),
        &json!({"metadata": {"ownerReferences": reference}}),
    );
    shop.guard("restore data --yes").ok();
    assert_eq!(shop.claim("data")["metadata"]["ownerReferences"], reference);

    let uid = shop.claim("data")["metadata"]["uid"].take();
    let is_deleted = |_| {
        let claim = shop.claim("data");
        claim["metadata"]["uid"] != uid || claim["metadata"]["deletionTimestamp"].is_string()
    };
    assert!(run_until(
        shop.cluster,
        "owners",
        "restore data --volume owners-1 --yes",
        is_deleted
    ));
    shop.cluster.write(Verb::Delete.by(ADMIN), &owner).ok();
    shop.guard("restore data --yes").ok();
    shop.cluster.await_collection();
    shop.await_binding("data", "owners-1");
    assert!(shop.claim("data")["metadata"]["ownerReferences"].is_null() && shop.lost().is_empty());
}
