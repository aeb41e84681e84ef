//! Fields that the API server does not let change.
//!
//! Its own error often names no field. And many such failures are no change at all, only a manifest that lacks what
//! the cluster filled in.

use foldhash::HashSet;

use super::table;
use crate::model::constraint::{Changed, Constraint, MAX_DIFFERENCES, Omitted, Violation};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Release, Rule};
use crate::object::managed;
use crate::object::patch::Edit;
use crate::object::{Pair, Side};
use crate::rules::{Check, Context, Run, data};

pub static OMITTED_FIELD: Rule = Rule {
    id: "omitted-field",
    class: Class::Repairable,
    phases: &[Phase::Mutate],
    operations: &[Operation::Update],
    kinds: Kinds::All,
    about: "An update lacks an immutable field that the cluster filled in, such as a claim's `volumeName`. The guard \
            puts the live value back.",
};

pub static IMMUTABLE_FIELD: Rule = Rule {
    id: "immutable-field",
    class: Class::RealChange,
    phases: &[Phase::Mutate],
    operations: &[Operation::Update],
    kinds: Kinds::All,
    about: "An update changes a field that the API server does not let change. The guard denies it and names the \
            field, with a 403 if a recreate would lose data. In `strip` mode it keeps the live value.",
};

pub const CHECK: Check = Check { rules: &[&OMITTED_FIELD, &IMMUTABLE_FIELD], run: Run::Find(check) };

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let is_newer = write.release > Some(Release::NEWEST_KNOWN);
    let built_in = table::sections_for(write.kind).map(|section| (&section.rows[..], section.remedy, is_newer));
    let learned = (context.facts.learned, "The CRD forbids this. Revert it in Git, or recreate the object", false);

    let (mut findings, mut seen) = (Vec::new(), HashSet::default());
    for (rows, remedy, outdated) in built_in.chain([learned]) {
        for row in rows {
            let violations = row.violations(&context.write, &context.objects);
            let complete = violations.len() <= MAX_DIFFERENCES;
            for violation in violations.into_iter().filter(|violation| seen.insert(violation.pair.path.clone())) {
                // Mending only some of the differences would be no repair.
                let repair = if complete { row.restoration(write, &violation.pair) } else { Vec::new() };
                findings.push(if !repair.is_empty() && is_filled_by_cluster(context, row, &violation) {
                    omission(context, row, violation.pair, repair)
                } else {
                    let holds_data = data::holds_data(context);
                    let remedy = if holds_data && remedy_recreates(context) { data::REMEDY } else { remedy };
                    let finding = Finding::new(&IMMUTABLE_FIELD, violation.pair, "cannot be changed", remedy);
                    Finding { repair, doubtful: outdated && !holds_data, ..finding }
                });
            }
        }
    }
    findings
}

/// The table's own data kinds come with a safe next step. Those of the configuration do not.
fn remedy_recreates(context: &Context<'_>) -> bool {
    context.settings.policy.names_data_kind(context.write.kind)
}

fn is_filled_by_cluster(context: &Context<'_>, row: &Constraint, violation: &Violation<'_>) -> bool {
    let Violation { pair, is_whole_field } = violation;
    let is_omission = pair.sent.is_blank() && pair.live.is_present();
    let is_assigned = *is_whole_field && row.omitted == Omitted::Assigned;
    is_omission
        && (*is_whole_field || row.changed != Changed::RefusedAsWhole)
        && data::may_show(context.write.kind, &pair.path)
        && (is_assigned || context.cluster_set(&pair.path))
}

fn omission<'a>(context: &Context<'a>, row: &Constraint, pair: Pair<'a>, mut repair: Vec<Edit<'a>>) -> Finding<'a> {
    if pair.sent.is_absent() {
        let remedy = "Put the live value in Git, or else run `gitops-guard scan --fix` and stop replacing the object";
        return Finding::new(&OMITTED_FIELD, pair, "was left out, but the cluster set it", remedy).repaired_by(repair);
    }
    if row.omitted != Omitted::Assigned {
        // Sending an empty value has made the sender its owner. Left so, the next sync would look like a real change.
        let claims = managed::entries(context.sent_metadata).into_iter().filter(|entry| context.is_author(entry));
        repair.extend(
            claims.filter_map(|entry| entry.release_path(context.write.sent, Side::Sent, &pair.path)).map(Edit::Remove),
        );
    }
    let remedy = "Remove the empty value from the manifest in Git";
    Finding::new(&OMITTED_FIELD, pair, "was sent empty, but the cluster set it", remedy).repaired_by(repair)
}
