//! Two runs of `restore` that give one volume to two targets.

use std::sync::Arc;

use super::shop::Shop;
use crate::support::{Cluster, Outcome, assert_has};

fn reserved_for(shop: &Shop<'_>, volume: &str) -> String {
    let volume = shop.volume(volume);
    volume["spec"]["claimRef"]["name"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
#[ignore = "needs a control plane"]
fn the_second_run_names_the_reservation_of_the_first_and_stops() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let mut shop = Shop::open(&cluster, "shop");
    let volume = shop.provide("data");
    shop.prune_into_trash("data", &volume);

    shop.guard("restore data --yes").ok();
    let advice = "move data -n shop --to 'shop/first' --volume shop-0";
    assert_has(
        &shop.guard("restore data --to first --yes").exits(2).stderr,
        &["reserved the volume shop-0 for the PVC shop/data", advice],
    );
    assert_eq!(reserved_for(&shop, &volume), "data");
    shop.guard("move data --to shop/first --volume shop-0 --yes")
        .ok();
    assert_has(
        &shop.guard("restore data --to second --yes").exits(2).stderr,
        &["reserved the volume shop-0 for the PVC shop/first"],
    );

    shop.sync("first");
    shop.await_binding("first", &volume);
    assert_has(
        &shop.guard("restore data --to second --yes").exits(2).stderr,
        &["has given its volume, shop-0, to the PVC shop/first"],
    );
    assert_eq!(shop.policy(&volume), "Delete");
}

#[test]
#[ignore = "needs a control plane"]
fn of_two_runs_at_once_exactly_one_succeeds() {
    let cluster = Arc::new(Cluster::start());
    let _controllers = cluster.controllers();
    let mut shop = Shop::open(&cluster, "shop");
    for round in 0..4 {
        let claim = format!("data-{round}");
        let volume = shop.provide(&claim);
        shop.prune_into_trash(&claim, &volume);

        let restore_to =
            |target: &str| shop.guard(&format!("restore {claim} --to {target}-{round} --yes"));
        let mut outcomes: Vec<Outcome> = std::thread::scope(|scope| {
            let other_run = scope.spawn(|| restore_to("a"));
            vec![restore_to("b"), other_run.join().unwrap()]
        });
        outcomes.sort_by_key(|outcome| outcome.code);
        let loser = outcomes.pop().unwrap().exits(2);
        let winner = outcomes.pop().unwrap().ok();

        let target = format!("PVC shop/{}", reserved_for(&shop, &volume));
        assert_has(&winner, &[&format!("reserved for the {target}")]);
        assert_has(
            &loser.stderr,
            &[&format!("reserved the volume {volume} for the {target}")],
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_repeated_run_succeeds_before_the_binder_has_bound_the_target() {
    let cluster = Arc::new(Cluster::start());
    let controllers = cluster.controllers();
    let mut shop = Shop::open(&cluster, "shop");
    shop.provide("data");
    shop.guard("move data --to rows --yes").ok();
    let pruned = shop.provide("logs");
    shop.prune_into_trash("logs", &pruned);
    shop.guard("restore logs --yes").ok();

    drop(controllers);
    shop.sync("logs");
    assert_has(
        &shop.guard("restore logs --yes").ok(),
        &["shop-1 is already reserved"],
    );
    shop.sync("rows");
    assert_has(
        &shop.guard("move data --to rows --yes").ok(),
        &["shop-0 is already reserved"],
    );
}
