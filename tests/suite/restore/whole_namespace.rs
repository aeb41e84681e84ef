//! Which volumes `restore --all` takes, and in what order it deletes.

use std::sync::Arc;

use serde_json::json;

use super::shop::Shop;
use crate::support::{ADMIN, Cluster, Verb, assert_has, yaml};

const RECORD_KEY: &str = "gitops-guard.io/trash";

/// Gives the claim a new volume and prunes it, as if that had happened in this year.
fn lose_in(shop: &mut Shop<'_>, claim: &str, year: u32) -> String {
    let name = shop.provide(claim);
    shop.prune_into_trash(claim, &name);
    set_deletion_time(shop, &name, &format!("{year}-01-01T00:00:00Z"));
    name
}

fn set_deletion_time(shop: &Shop<'_>, name: &str, time: &str) {
    let volume = shop.volume(name);
    let mut record = yaml(
        volume["metadata"]["annotations"][RECORD_KEY]
            .as_str()
            .unwrap(),
    );
    record["since"] = json!(time);
    let edit = json!({"metadata": {"annotations": {RECORD_KEY: record.to_string()}}});
    shop.edit(ADMIN, &volume, &edit);
}

#[test]
#[ignore = "needs a control plane"]
fn each_claim_gets_its_last_volume_unless_that_was_a_brief_replacement() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let mut shop = Shop::open(&cluster, "shop");
    assert_has(
        &shop.guard("restore --all --yes").exits(2).stderr,
        &["the trash has no volume of it"],
    );

    lose_in(&mut shop, "data", 2100);
    let last = lose_in(&mut shop, "data", 2101);
    let old_logs = lose_in(&mut shop, "logs", 2020);
    let brief_logs = lose_in(&mut shop, "logs", 2020);
    set_deletion_time(&shop, &brief_logs, &jiff::Timestamp::now().to_string());
    let retained = shop.provide("archive");
    shop.edit(
        ADMIN,
        &shop.volume(&retained),
        &yaml("spec: {persistentVolumeReclaimPolicy: Retain}"),
    );
    shop.prune("archive", &retained);
    for claim in ["data", "logs"] {
        shop.provide(claim);
        shop.put_to_use(claim);
    }

    let refused = shop.guard("restore --all --yes").exits(2).stderr;
    assert_has(
        &refused,
        &["shop/logs", "pass --volume", &old_logs, &brief_logs],
    );
    let unknown = shop
        .guard("restore --all --volume nothing --yes")
        .exits(2)
        .stderr;
    assert_has(
        &unknown,
        &["no PVC of this namespace has had the volume nothing"],
    );

    let restored = shop
        .guard(&format!("restore --all --volume {old_logs} --yes"))
        .ok();
    assert_has(
        &restored,
        &[
            &format!("It gets {last}, which was deleted last"),
            &format!("The volume {retained} of the PVC shop/archive is left out"),
        ],
    );
    let last_claim_deleted = restored.rfind("delete the PVC").unwrap();
    assert!(
        last_claim_deleted < restored.find("delete the pod").unwrap(),
        "{restored}"
    );
    shop.await_binding("data", &last);
    shop.await_binding("logs", &old_logs);

    let again = shop.guard("restore --all --yes").ok();
    assert_has(
        &again,
        &[
            &format!("already has the volume {last}"),
            &format!("already has the volume {old_logs}"),
        ],
    );

    let held = yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, namespace: shop, finalizers: [example.com/hold]}}",
    );
    cluster.apply(&held);
    assert_eq!(shop.lost(), [""; 0]);
    let namespace = yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    cluster.write(Verb::Delete.by(ADMIN), &namespace).ok();
    assert_has(
        &shop.guard("restore --all --yes").exits(2).stderr,
        &["it is still being deleted"],
    );
}
