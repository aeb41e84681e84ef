//! Asks the webhook's engine about each pair (an object before and after the change), and turns the results into
//! findings.
//!
//! Nothing here decides what fails or what loses data. The `failures` module asks about the updates that the API server
//! would refuse, and `losses` about the changes that destroy data or cut an application off from it.

pub mod failures;
mod losses;
mod wording;

use rayon::prelude::*;
pub use wording::how_to_accept;

use super::answers::{self, RootFinding};
use super::comparison::Comparison;
use super::pair::{Pair, Removal, SyncedObject};
use super::report::CheckReport;

/// Returns the findings for the pairs of a comparison between two trees.
pub fn judge_pairs(comparison: &Comparison<'_>, pairs: &[Pair<'_>]) -> CheckReport {
    let reports: Vec<CheckReport> = pairs
        .par_iter()
        .map(|pair| judge_pair(comparison, pair))
        .collect();
    let mut merged = CheckReport::default();
    let mut findings = Vec::new();
    for (pair, mut report) in pairs.iter().zip(reports) {
        let root = pair.subject().map(|subject| subject.root);
        let found = report.found.findings.drain(..);
        findings.extend(found.map(|finding| RootFinding { root, finding }));
        merged.merge(report);
    }
    answers::add_findings(comparison, findings, &mut merged);
    merged
}

fn judge_pair(comparison: &Comparison<'_>, pair: &Pair<'_>) -> CheckReport {
    let mut report = CheckReport::default();
    match pair {
        Pair::Created(_) => {}
        Pair::Ambiguous => report.summary.ambiguous += 1,
        Pair::Updated { before, after } => judge_update(comparison, *before, *after, &mut report),
        Pair::Removed {
            before,
            how,
            is_pruned,
        } => {
            if *is_pruned && let Some(finding) = losses::deletion(comparison, *before, how) {
                report.found.findings.push(finding);
            } else if let Removal::ReplacedBy(after) = how
                && let Some(finding) = losses::empty_start(comparison, *before, *after)
            {
                report.found.findings.push(finding);
            }
        }
        Pair::PossiblyRemoved {
            before,
            whereabouts,
        } => {
            if let Some(finding) = losses::possible_deletion(comparison, *before, whereabouts) {
                report.found.findings.push(finding);
            }
        }
    }
    report
}

fn judge_update(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
    report: &mut CheckReport,
) {
    if before.manifest() == after.manifest() {
        report.summary.compared += 1;
    } else {
        let outcome = failures::between_manifests(comparison, before, after);
        failures::record(comparison, after, outcome, report);
    }

    if let Some(finding) = losses::scale_down(comparison, before, after) {
        report.found.findings.push(finding);
    }
    // This also runs for equal manifests: random values are masked, so a new password does not show as a difference.
    if let Some(finding) = losses::regenerated_secret(comparison, before, after) {
        report.found.findings.push(finding);
    }
}
