//! `mend`, killed after a random number of its writes and run again, until one run gets to its end.

use std::sync::Arc;

use super::chart::Chart;
use super::objects::{binding, frozen_config_map, stateful_set};
use super::site::uids;
use crate::end_to_end::common::{in_parallel, with};
use crate::relay::run_until;
use crate::support::pods::SimulatedPods;
use crate::support::{Cluster, assert_has};

#[test]
#[ignore = "needs a control plane"]
fn killed_at_random_points_it_loses_nothing_and_ends_right() {
    let cluster = Arc::new(Cluster::start());
    let _pods = SimulatedPods::start(&cluster);
    // With at most one write to a run, it is killed at every point.
    in_parallel(&[1, 4, 9], |most_writes| {
        mend_with_interruptions(&cluster, *most_writes);
    });
}

fn mend_with_interruptions(cluster: &Arc<Cluster>, most_writes: usize) {
    let chart = Chart::new(cluster, &format!("at-most-{most_writes}"), None);
    let site = &chart.site;
    let set = stateful_set("app: web", "data", "1Gi");
    site.add_volumes(2);
    chart
        .upgrade(&[set.clone(), binding("view"), frozen_config_map("one")])
        .ok();
    site.scale(&set, 2);
    site.await_settled(&set, 2);
    site.await_bound_claims(2);
    let pods = uids(&site.pods());
    let claims = uids(&site.claims());

    let new = with(
        stateful_set("app: web", "data", "2Gi"),
        "spec: {podManagementPolicy: Parallel}",
    );
    chart
        .upgrade(&[new.clone(), binding("edit"), frozen_config_map("two")])
        .exits(1);
    // Helm must not go through the relay, as it would by the kubeconfig that `mend` passes on.
    let upgrade = chart.upgrade_command().join(" ");
    let kubeconfig = cluster.kubeconfig();
    let arguments = format!(
        "mend release/app --yes -- {upgrade} --kubeconfig {}",
        kubeconfig.display()
    );
    let mut kills = Vec::new();
    loop {
        let last_write = fastrand::usize(1..=most_writes);
        if !run_until(cluster, &site.namespace, &arguments, |writes| {
            writes == last_write
        }) {
            break;
        }
        if kills.is_empty() {
            assert_has(&chart.stuck().exits(1).stdout, &["a run of mend has begun"]);
        }
        kills.push(last_write);
        assert!(kills.len() < 60, "it gets nowhere: {kills:?}");
    }

    site.await_settled(&new, 2);
    cluster.await_collection();
    assert_eq!(uids(&site.pods()), pods, "killed after {kills:?}");
    assert_eq!(uids(&site.claims()), claims, "killed after {kills:?}");
    assert_eq!(
        site.claims()[1]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    assert_eq!(site.live(&binding(""))["roleRef"]["name"], "edit");
    assert_eq!(site.live(&frozen_config_map(""))["data"]["key"], "two");
    site.assert_tidy();
    chart.stuck().ok();
}
