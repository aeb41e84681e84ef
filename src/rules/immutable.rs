//! Fields that the API server does not let change.
//!
//! Its own error often names no field. And many such failures are no change at all, only a manifest that lacks what
//! the cluster filled in.

use foldhash::HashSet;

use super::row::{Changed, MAX_DIFFERENCES, Omitted, Row, Violation};
use super::{Case, Finding, Release, Rule, data, table};
use crate::object::managed;
use crate::object::patch::Edit;
use crate::object::{Pair, Side};

pub fn check<'a>(case: &Case<'a>) -> Vec<Finding<'a>> {
    let change = &case.change;
    let is_newer = change.facts.release > Some(Release::NEWEST_KNOWN);
    let built_in = table::sections_for(change.kind).map(|section| (&section.rows[..], section.remedy, is_newer));
    let learned = (change.facts.learned, "The CRD forbids this. Revert it in Git, or recreate the object", false);

    let (mut findings, mut seen) = (Vec::new(), HashSet::default());
    for (rows, remedy, outdated) in built_in.chain([learned]) {
        for row in rows {
            let violations = row.violations(case);
            let complete = violations.len() <= MAX_DIFFERENCES;
            for violation in violations.into_iter().filter(|violation| seen.insert(violation.pair.path.clone())) {
                // Mending only some of the differences would be no repair.
                let repair = if complete { row.restoration(change, &violation.pair) } else { Vec::new() };
                findings.push(if !repair.is_empty() && is_filled_by_cluster(case, row, &violation) {
                    omission(case, row, violation.pair, repair)
                } else {
                    let holds_data = data::holds_data(case);
                    let remedy = if holds_data && remedy_recreates(case) { data::REMEDY } else { remedy };
                    let finding = Finding::new(Rule::ImmutableField, violation.pair, "cannot be changed", remedy);
                    Finding { repair, doubtful: outdated && !holds_data, ..finding }
                });
            }
        }
    }
    findings
}

/// The table's own data kinds come with a safe next step. Those of the configuration do not.
fn remedy_recreates(case: &Case<'_>) -> bool {
    case.settings.policy.names_data_kind(case.change.kind)
}

fn is_filled_by_cluster(case: &Case<'_>, row: &Row, violation: &Violation<'_>) -> bool {
    let Violation { pair, is_whole_field } = violation;
    let is_omission = pair.sent.is_blank() && pair.live.is_present();
    let is_assigned = *is_whole_field && row.omitted == Omitted::Assigned;
    is_omission
        && (*is_whole_field || row.changed != Changed::RefusedAsWhole)
        && data::may_show(case.change.kind, &pair.path)
        && (is_assigned || case.cluster_set(&pair.path))
}

fn omission<'a>(case: &Case<'a>, row: &Row, pair: Pair<'a>, mut repair: Vec<Edit<'a>>) -> Finding<'a> {
    if pair.sent.is_absent() {
        let remedy = "Put the live value in Git, or else run `gitops-guard scan --fix` and stop replacing the object";
        return Finding::new(Rule::OmittedField, pair, "was left out, but the cluster set it", remedy)
            .repaired_by(repair);
    }
    if row.omitted != Omitted::Assigned {
        // Sending an empty value has made the sender its owner. Left so, the next sync would look like a real change.
        let claims = managed::entries(case.sent_metadata).into_iter().filter(|entry| case.is_author(entry));
        repair.extend(
            claims.filter_map(|entry| entry.release_path(case.change.sent, Side::Sent, &pair.path)).map(Edit::Remove),
        );
    }
    let remedy = "Remove the empty value from the manifest in Git";
    Finding::new(Rule::OmittedField, pair, "was sent empty, but the cluster set it", remedy).repaired_by(repair)
}
