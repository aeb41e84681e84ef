//! Volumes of one folder, as a class makes them that names its folders after their claims.

use std::sync::Arc;

use serde_json::json;

use super::shop::Shop;
use crate::check::report;
use crate::relay::run_until;
use crate::support::kubelet::Release;
use crate::support::{Cluster, HUMAN, assert_has, eventually};

#[test]
#[ignore = "needs a control plane"]
fn a_folder_is_destroyed_only_with_the_last_volume_that_uses_it() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let release = Release::install(
        &cluster,
        "{profile: protect, webhook: {timeoutSeconds: 25}}",
    );
    let [replica] = release.start();
    let mut shop = Shop::open(&cluster, "shop");
    let prune = |shop: &Shop<'_>, volume: &str| {
        let allow = json!({"metadata": {"annotations": {"gitops-guard.io/deletions": "allow"}}});
        shop.edit(HUMAN, &shop.claim("data"), &allow);
        shop.prune("data", volume);
    };
    let first = shop.provide("data");
    prune(&shop, &first);
    shop.provide_in_folder_of("data", "second", &first);

    assert_has(
        &shop.guard("trash").ok(),
        &[
            "The folder of shop-0 stays",
            "the volume second uses it too",
        ],
    );
    shop.guard("restore data --yes").ok();
    shop.await_binding("data", &first);
    eventually("the displaced volume is released", || {
        shop.phase("second") == "Released"
    });
    let listed = report(shop.guard("trash -o json"), 0);
    assert_eq!(listed["volumes"][0]["sharesFolderWith"], first);
    assert_has(
        &shop.guard("trash --empty second --yes").ok(),
        &[
            "leave its folder to the volume shop-0",
            "The volume second is removed",
        ],
    );
    eventually("its object is gone", || {
        shop.volume("second")["code"] == 404
    });
    assert!(shop.has_data(&first));

    // Two kept volumes are the folder's last users. No guard is left to finish what a killed run has begun.
    prune(&shop, &first);
    shop.provide_in_folder_of("data", "third", &first);
    prune(&shop, "third");
    drop(replica);
    assert!(run_until(
        &cluster,
        "shop",
        "trash --empty --all --yes",
        |_| true
    ));
    assert!(shop.has_data(&first));
    let done = report(shop.guard("trash --empty --all --yes -o json"), 0);
    assert_eq!(done["volumes"], json!([first, "third"]));
    assert_eq!(done["foldersKept"], json!([first]));
    eventually("the folder and both objects are gone", || {
        let is_gone = |volume: &str| shop.volume(volume)["code"] == 404;
        !shop.has_data(&first) && is_gone(&first) && is_gone("third")
    });
}
