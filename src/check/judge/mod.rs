//! Asks the webhook's engine about each pair (an object before and after the change), and turns the results into
//! findings.
//!
//! Nothing here decides what fails or what loses data. The `failures` module asks about the updates that the API server
//! would refuse, `losses` about the changes that destroy data or cut an application off from it, and `settings` about
//! the syncs that cannot finish.

mod baseline;
mod failures;
mod losses;
mod settings;
mod volumes;
mod wording;

use rayon::prelude::*;
use serde_json::Value;
pub use wording::how_to_accept;

use super::answers::{self, RootFinding};
use super::comparison::Comparison;
use super::pair::{ObjectChange, Pair, Removal};
use super::report::CheckReport;
use crate::manifest::Baseline;
use crate::object::Path as FieldPath;
use crate::output::{Diagnostic, Severity};

/// What a cluster has of the object that a pair writes.
#[derive(Clone, Copy)]
pub struct LiveVersion<'a> {
    pub object: &'a Value,
    /// The CRD of the object's kind, if it has one.
    pub crd: Option<&'a Value>,
}

/// Returns the findings for the pairs of a comparison between two trees.
pub fn judge_pairs(comparison: &Comparison<'_>, pairs: &[Pair<'_>]) -> CheckReport {
    let reports = pairs
        .par_iter()
        .map(|pair| judge_pair(comparison, pair, None))
        .collect();
    combine(comparison, pairs, reports)
}

/// Makes one report out of the report for each pair.
pub fn combine(
    comparison: &Comparison<'_>,
    pairs: &[Pair<'_>],
    reports: Vec<CheckReport>,
) -> CheckReport {
    let mut combined = CheckReport::default();
    let mut findings = Vec::new();
    for (pair, mut report) in pairs.iter().zip(reports) {
        let root = pair.subject().map(|subject| subject.root);
        let found = report.found.findings.drain(..);
        findings.extend(found.map(|finding| RootFinding { root, finding }));
        combined.merge(report);
    }
    answers::add_findings(comparison, findings, &mut combined);
    combined
}

/// Judges one pair. A `live` version takes the place of the base's manifest, which the cluster may have refused.
pub fn judge_pair(
    comparison: &Comparison<'_>,
    pair: &Pair<'_>,
    live: Option<LiveVersion<'_>>,
) -> CheckReport {
    let mut report = CheckReport::default();
    if let Some(change) = pair.write() {
        find_failures(comparison, change, live, &mut report);
        let findings = side_effects(comparison, change, live);
        report.found.findings.extend(findings);
    }
    let finding = match pair {
        Pair::Created(_) | Pair::Updated { .. } => None,
        Pair::Ambiguous => {
            report.summary.ambiguous += 1;
            None
        }
        Pair::Removed {
            before,
            how,
            is_pruned,
        } => {
            let deletion = is_pruned.then(|| losses::deletion(comparison, *before, how));
            match (deletion.flatten(), how) {
                (None, Removal::ReplacedBy(after)) => {
                    losses::empty_start(comparison, *before, *after)
                }
                (deletion, _) => deletion,
            }
        }
        Pair::PossiblyRemoved {
            before,
            whereabouts,
        } => losses::possible_deletion(comparison, *before, whereabouts),
    };
    report.found.findings.extend(finding);
    report
}

/// Adds the reasons why the API server would refuse the write. A new object has nothing to be compared with.
fn find_failures(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    live: Option<LiveVersion<'_>>,
    report: &mut CheckReport,
) {
    let outcome = match (live, change.before) {
        (Some(live), _) => {
            let baseline = Baseline::Live(live.object.clone());
            failures::find(comparison, change, baseline, live.crd)
        }
        (None, Some(before)) if change.is_edit() => {
            baseline::failures_between(comparison, before, change.after)
        }
        (None, Some(_)) => Ok(Vec::new()),
        (None, None) => return,
    };
    match outcome {
        Ok(findings) => {
            report.found.findings.extend(findings);
            report.summary.compared += 1;
        }
        Err(error) => report_not_compared(comparison, change, &error, report),
    }
}

/// Reports as an error that an object could not be compared.
pub fn report_not_compared(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    error: &anyhow::Error,
    report: &mut CheckReport,
) {
    let location = comparison.blame.update(change, &FieldPath::default());
    let message = format!("cannot compare {}: {error:#}", change.after.object.shown());
    report.remark_at(Severity::Error, &location, &message);
}

/// Returns the findings about a write that the API server has no objection to. These also look at a manifest that has
/// not changed: a sync applies it all the same, and its random values are masked.
fn side_effects(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    live: Option<LiveVersion<'_>>,
) -> Vec<Diagnostic> {
    // A new object is taken to be applied over itself, as it will be by the second sync.
    let in_git = change.before.unwrap_or(change.after).manifest();
    let earlier = live.map_or(in_git, |live| live.object);
    let findings = [
        losses::recreation(comparison, change, earlier),
        losses::scale_down(comparison, change, earlier),
        losses::regenerated_secret(comparison, change),
        volumes::shrinking(comparison, change, earlier),
        settings::forced_server_side_apply(comparison, change, earlier),
        settings::endless_retry(comparison, change),
    ];
    findings.into_iter().flatten().collect()
}
