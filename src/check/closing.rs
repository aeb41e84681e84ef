//! The sentences that end a report: what the run did, its verdict, what it could not see, and what to do about that.

use super::summary::{Inventory, RehearsalCounts, RootCounts, Summary};
use crate::object::text::printable;
use crate::output::{Closing, FindingsReport, counted};

/// How many files or applications a sentence names before it only counts.
const MAX_NAMES: usize = 3;
const MAX_NAME_BYTES: usize = 200;

/// A warning that some flag would do away with names that flag. The first of these that any warning names gives the
/// next step.
const NEXT_STEPS: [(&str, &str); 5] = [
    (
        "needs --render",
        "Add --render to build kustomizations and charts.",
    ),
    (
        "--allow-host",
        "If you trust the new host, pass it with --allow-host.",
    ),
    (
        "--offline",
        "Run without --offline, or put what is missing into the cache.",
    ),
    (
        "this clone",
        "Fetch the missing tag or commit, as with git fetch --tags.",
    ),
    (
        "--git-source",
        "Check out the other repository, and pass it with --git-source.",
    ),
];
const LAST_RESORT: &str = "Review that part yourself.";

pub fn closing_of(found: &FindingsReport, summary: &Summary, has_base: bool) -> Closing {
    let gap = gap(found, summary);
    let findings = found.unfixed_findings().count();
    let has_read_nothing = summary.objects == 0
        && summary.render.is_none_or(|counts| counts.roots == 0)
        && found.accepted.is_empty();

    let errors = counted(found.errors.len(), "error");
    let outcome = match (findings, found.errors.len()) {
        (0, 0) => "Passed.".to_owned(),
        (0, _) => format!("Failed with {errors}."),
        (_, 0) => format!("Failed with {}.", counted(findings, "finding")),
        _ => format!("Failed with {} and {errors}.", counted(findings, "finding")),
    };
    let verdict = if findings > 0 {
        found.consequences()
    } else if has_read_nothing && gap.is_none() && found.errors.is_empty() {
        // A run that has looked at nothing must not read like a clean one.
        "Nothing was checked, since no manifest was found.".to_owned()
    } else if summary.inventory.is_some() {
        "No file has changed, so there was nothing to compare.".to_owned()
    } else if gap.is_some() || !found.errors.is_empty() {
        "No loss or failure was found in what could be checked.".to_owned()
    } else if has_base && found.has_warnings() {
        "No loss or failure was found, but please read the warnings.".to_owned()
    } else if has_base {
        "No loss or failure was found.".to_owned()
    } else {
        "No manifest has a field that only the API server should set. To find failing syncs and deletions, add \
         --git-base."
            .to_owned()
    };
    Closing {
        work: work(found, summary, has_base).join(" "),
        outcome,
        verdict,
        gap,
    }
}

fn work(found: &FindingsReport, summary: &Summary, has_base: bool) -> Vec<String> {
    let objects = counted(summary.objects, "object");
    let mut sentences = vec![format!(
        "Read {objects} in {}.",
        counted(summary.files, "file")
    )];
    sentences.extend(skipped(summary));
    if let Some(inventory) = &summary.inventory {
        sentences.push(what_was_found(inventory, summary.render.is_some()));
    } else {
        sentences.extend(summary.render.map(what_was_rendered));
        if has_base {
            sentences.push(format!("Compared {}.", counted(summary.compared, "object")));
        }
    }
    if summary.ambiguous > 0 {
        let objects = counted(summary.ambiguous, "object");
        sentences.push(format!(
            "Could not compare {objects}, since several earlier ones have the same name."
        ));
    }
    sentences.extend(summary.rehearsal.as_ref().map(what_was_rehearsed));
    if let Some(changed) = &summary.changed_files
        && changed.feed_nothing > 0
    {
        let files = counted(changed.feed_nothing, "changed file");
        sentences.push(format!("Left out {files} that nothing syncs."));
    }
    let fixed = found.failing_findings().count() - found.unfixed_findings().count();
    if fixed > 0 {
        sentences.push(format!("Fixed {}.", counted(fixed, "field")));
    }
    if !found.accepted.is_empty() {
        let accepted = counted(found.accepted.len(), "finding");
        sentences.push(format!("Comments accepted {accepted}."));
    }
    sentences
}

fn skipped(summary: &Summary) -> Option<String> {
    let mut parts = Vec::new();
    for (count, noun) in [
        (summary.skipped_templates, "template"),
        (summary.skipped_documents, "other YAML document"),
        (summary.unreadable_in_base, "unreadable earlier file"),
    ] {
        if count > 0 {
            parts.push(counted(count, noun));
        }
    }
    (!parts.is_empty()).then(|| format!("Skipped {}.", parts.join(" and ")))
}

fn what_was_found(inventory: &Inventory, renders: bool) -> String {
    let applications = counted(inventory.applications, "application");
    if renders && inventory.applications > 0 && inventory.not_rendered.is_empty() {
        return format!("Found {applications}, and can render each.");
    }
    format!("Found {applications}.")
}

fn what_was_rendered(counts: RootCounts) -> String {
    let touched = counts.rendered + counts.not_rendered;
    let all = counted(counts.roots, "application");
    match counts.not_rendered {
        0 => format!("The change affects {touched} of {all}."),
        count => format!(
            "The change affects {touched} of {all}, of which {count} could not be rendered."
        ),
    }
}

fn what_was_rehearsed(counts: &RehearsalCounts) -> String {
    if counts.rehearsed == 0 && counts.not_rehearsed.is_empty() {
        return "There was nothing to rehearse.".to_owned();
    }
    let server = match &counts.kubernetes {
        Some(version) => format!("Kubernetes {version}"),
        None => "the cluster".to_owned(),
    };
    let mut clauses = vec![format!(
        "Rehearsed {} on {server}",
        counted(counts.rehearsed, "object")
    )];
    for (reason, count) in &counts.not_rehearsed {
        clauses.push(format!("but not {count} {reason}"));
    }
    clauses.join(", ") + "."
}

/// Says what was not seen and what to do about it, if there is any such thing.
fn gap(found: &FindingsReport, summary: &Summary) -> Option<String> {
    if let Some(inventory) = &summary.inventory {
        return gap_in_inventory(found, inventory, summary.render.is_some());
    }
    let applications = Vec::from_iter(summary.applications_not_seen.iter().cloned());
    let what = match &summary.changed_files {
        Some(changed) if !changed.not_seen.is_empty() => {
            let count = changed.not_seen.len();
            let all = counted(changed.total(), "changed file");
            let verb = if count == 1 { "was" } else { "were" };
            format!(
                "{count} of {all} {verb} not seen in full: {}",
                listed(&changed.not_seen)
            )
        }
        _ if !applications.is_empty() => format!(
            "the change to {} was not seen in full",
            listed(&applications)
        ),
        _ => return None,
    };
    Some(format!("Incomplete: {what}. {}", next_step(found)))
}

fn gap_in_inventory(
    found: &FindingsReport,
    inventory: &Inventory,
    renders: bool,
) -> Option<String> {
    if inventory.not_rendered.is_empty() {
        return None;
    }
    let applications = counted(inventory.not_rendered.len(), "application");
    let names = listed(&inventory.not_rendered);
    if renders {
        return Some(format!(
            "{applications} cannot be rendered in full: {names}. {}",
            next_step(found)
        ));
    }
    let (_flag, add_render) = NEXT_STEPS[0];
    Some(format!(
        "{applications} cannot be checked in full as written: {names}. {add_render}"
    ))
}

fn next_step(found: &FindingsReport) -> &'static str {
    for (flag, step) in NEXT_STEPS {
        let mut remarks = found.warnings.iter().chain(&found.errors);
        if remarks.any(|remark| remark.message.contains(flag)) {
            return step;
        }
    }
    LAST_RESORT
}

fn listed(names: &[String]) -> String {
    let shown: Vec<_> = names
        .iter()
        .take(MAX_NAMES)
        .map(|name| printable(name, MAX_NAME_BYTES))
        .collect();
    match names.len().saturating_sub(MAX_NAMES) {
        0 => shown.join(", "),
        others => format!("{} and {others} more", shown.join(", ")),
    }
}
