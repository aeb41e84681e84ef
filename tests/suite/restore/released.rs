//! A `restore` that release 0.1.0 began, and that was cut off after it had deleted the target.

use serde_json::{Value, json};

use super::shop::Shop;
use crate::support::{ADMIN, Cluster, Disk, Verb, assert_has, repository, yaml};

const JOURNAL_KEY: &str = "gitops-guard.io/transfer";

/// Stores the volume of the fixture, and gives its journal. The API server assigns a new uid, which the journal gets.
fn store_fixture(shop: &Shop<'_>) -> Value {
    let path = repository("tests/data/released/unfinished-restore.json");
    let mut volume = yaml(&std::fs::read_to_string(path).unwrap());
    let old_uid = volume["metadata"]["uid"].take();
    volume["metadata"]["resourceVersion"].take();
    let stored = shop.cluster.write(Verb::Create.by(ADMIN), &volume).ok();

    let new_uid = stored["metadata"]["uid"].as_str().unwrap();
    let journal = volume["metadata"]["annotations"][JOURNAL_KEY]
        .as_str()
        .unwrap();
    let journal = journal.replace(old_uid.as_str().unwrap(), new_uid);
    shop.edit(
        ADMIN,
        &stored,
        &json!({"metadata": {"annotations": {JOURNAL_KEY: journal}}}),
    );
    yaml(&journal)
}

#[test]
#[ignore = "needs a control plane"]
fn it_finishes_what_the_first_release_began() {
    let cluster = std::sync::Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let shop = Shop::open(&cluster, "shop");
    let journal = store_fixture(&shop);
    let disk = Disk::new();
    let mut displaced = disk.volume("pvc-new", "fast");
    let old_claim = &journal["displaced"]["pvc-new"]["claimUid"];
    displaced["spec"]["claimRef"] = json!({"namespace": "shop", "name": "data", "uid": old_claim});
    displaced["spec"]["persistentVolumeReclaimPolicy"] = json!("Retain");
    cluster.write(Verb::Create.by(ADMIN), &displaced).ok();

    let command = "restore data -n shop --to 'shop/data' --volume pvc-old";
    assert_has(&shop.guard("trash").ok(), &["A run was cut off", command]);
    assert_has(
        &shop.guard("restore data --yes").ok(),
        &["has the volume pvc-old", "pvc-new, is retained"],
    );

    shop.await_binding("data", "pvc-old");
    assert_eq!(shop.policy("pvc-old"), "Delete");
    assert!(shop.policy("pvc-new") == "Retain" && disk.has_data());
    let claim = shop.claim("data");
    let saved = &journal["claim"]["metadata"];
    assert_eq!(claim["metadata"]["labels"], saved["labels"]);
    assert_eq!(
        claim["metadata"]["managedFields"][0],
        saved["managedFields"][0]
    );
}
