//! `mend`, killed after a random number of its writes and run again, until one run gets to its end. `end_to_end` plays
//! the same change beside Flux and Argo CD, which go on syncing by themselves between the runs.

use std::sync::Arc;

use serde_json::Value;

use super::chart::Chart;
use super::objects::{binding, frozen_config_map, stateful_set};
use super::site::{Site, uids};
use crate::end_to_end::common::{in_parallel, with};
use crate::relay::run_until;
use crate::support::Cluster;
use crate::support::pods::SimulatedPods;

#[test]
#[ignore = "needs a control plane"]
fn killed_at_random_points_it_loses_nothing_and_ends_right() {
    let cluster = Arc::new(Cluster::start());
    let _pods = SimulatedPods::start(&cluster);
    // With at most one write to a run, it is killed at every point.
    in_parallel(&[1, 4, 9], |most_writes| {
        mend_release_with_interruptions(&cluster, *most_writes);
    });
}

fn mend_release_with_interruptions(cluster: &Arc<Cluster>, most_writes: usize) {
    let chart = Chart::new(cluster, &format!("at-most-{most_writes}"), None);
    let change = InterruptedChange::start(&chart.site, |old| drop(chart.upgrade(old).ok()));
    chart.upgrade(&change.new).exits(1);
    // Helm must not go through the relay, as it would by the kubeconfig that `mend` passes on.
    let upgrade = chart.upgrade_command().join(" ");
    let kubeconfig = cluster.kubeconfig();
    let arguments = format!(
        "release/app --yes -- {upgrade} --kubeconfig {}",
        kubeconfig.display()
    );
    change.mend(cluster, &arguments, most_writes);
}

/// An immutable change to three objects. One of them is an autoscaled `StatefulSet`, which deletes a claim if it is
/// ever left with the one replica that its manifest gives it.
pub struct InterruptedChange<'a> {
    pub new: Vec<Value>,
    site: &'a Site<'a>,
    pod_uids: Vec<Value>,
    claim_uids: Vec<Value>,
}

impl<'a> InterruptedChange<'a> {
    /// `sync` has to bring the objects from before the change into the cluster.
    pub fn start(site: &'a Site<'a>, sync: impl FnOnce(&[Value])) -> Self {
        let placed = |objects: [Value; 3]| objects.map(|object| site.placed(&object));
        let set = stateful_set("app: web", "data", "1Gi");
        site.add_volumes(2);
        sync(&placed([
            set.clone(),
            binding("view"),
            frozen_config_map("one"),
        ]));
        site.await_settled(&set, 1);
        site.scale(&set, 2);
        site.await_settled(&set, 2);
        site.await_bound_claims(2);

        let new_set = with(
            stateful_set("app: web", "data", "2Gi"),
            "spec: {podManagementPolicy: Parallel}",
        );
        Self {
            new: placed([new_set, binding("edit"), frozen_config_map("two")]).to_vec(),
            site,
            pod_uids: uids(&site.pods()),
            claim_uids: uids(&site.claims()),
        }
    }

    /// Runs `mend ARGUMENTS` until it has made its last write, and asserts that nothing was lost.
    pub fn mend(&self, cluster: &Arc<Cluster>, arguments: &str, most_writes: usize) {
        let site = self.site;
        let arguments = format!("mend {arguments}");
        let mut kills = Vec::new();
        loop {
            let last_write = fastrand::usize(1..=most_writes);
            if !run_until(cluster, &site.namespace, &arguments, |writes| {
                writes == last_write
            }) {
                break;
            }
            kills.push(last_write);
            // The last write of a run deletes its journal. Whatever a run did after that would be a new mending.
            let listed = site.gitops_guard("stuck", &[]).stdout;
            if !listed.contains("a run of mend has begun") {
                break;
            }
            assert!(kills.len() < 60, "it gets nowhere: {kills:?}");
        }

        site.await_settled(&self.new[0], 2);
        cluster.await_collection();
        assert_eq!(uids(&site.pods()), self.pod_uids, "killed after {kills:?}");
        assert_eq!(
            uids(&site.claims()),
            self.claim_uids,
            "killed after {kills:?}"
        );
        assert_eq!(
            site.claims()[1]["spec"]["resources"]["requests"]["storage"],
            "2Gi"
        );
        assert_eq!(site.live(&binding(""))["roleRef"]["name"], "edit");
        assert_eq!(site.live(&frozen_config_map(""))["data"]["key"], "two");
        site.assert_tidy();
        site.gitops_guard("stuck", &[]).ok();
    }
}
