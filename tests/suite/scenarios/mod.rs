//! Plays `tests/scenarios` without the guard and with it, so that each failure is shown to be real and then cured.
//!
//! The tests of the chart and of `check --cluster` reuse the scenarios through [`load`] and [`play_all`].

mod expectation;
mod format;
mod kubectl;
mod player;

pub use format::{Side, load};
pub use player::play_all;

use crate::support::{Cluster, WARN_PROFILE};

/// `folder` is a folder or a file in `tests/scenarios`. If it is empty, all scenarios are played.
fn play_both_sides(version: Option<&str>, folder: &str) {
    let cluster = Cluster::start_with(version, &[]);
    let scenarios = load(folder);
    play_all(&cluster, &scenarios, Side::Bare);

    // A scenario that wants a delete refused switches that on with an annotation or a label.
    let guard = cluster.guard(WARN_PROFILE);
    play_all(&cluster, &scenarios, Side::Guarded);
    let unreadable_objects = guard.count("gitops_guard_errors_total{reason=\"object\"");
    assert_eq!(unreadable_objects, 0, "{}", guard.process.log());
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
