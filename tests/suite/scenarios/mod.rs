//! Plays `tests/scenarios` without the guard and with it, so that each failure is shown to be real and then cured.

mod expectation;
mod kubectl;
mod player;

pub use player::{Side, load, play_all};

use crate::support::Cluster;

fn play_both_sides(version: Option<&str>, folder: &str) {
    let (cluster, scenarios) = (Cluster::start_with(version, &[]), load(folder));
    play_all(&cluster, &scenarios, Side::Bare);
    let guard = cluster.guard("");
    play_all(&cluster, &scenarios, Side::Guarded);
    assert_eq!(
        guard.count("gitops_guard_errors_total{reason=\"object\""),
        0,
        "{}",
        guard.process.log()
    );
}

#[test]
#[ignore = "needs a control plane"]
fn all_hold_on_the_newest_kubernetes() {
    play_both_sides(None, &std::env::var("SCENARIOS").unwrap_or_default());
}

#[test]
#[ignore = "needs a control plane"]
fn all_hold_on_the_oldest_supported_kubernetes() {
    play_both_sides(Some(Cluster::versions()[0]), "");
}

#[test]
#[ignore = "needs a control plane"]
fn the_core_holds_on_kubernetes_1_21() {
    play_both_sides(Some("1.21.2"), "core");
}
