//! Applies the `ignore` and `accept-deletion` comments that suppress findings, as the last stage of a comparison.

use std::collections::{HashMap, HashSet};

use super::comments::{Acceptance, Comments, PREFIX};
use super::report::CheckReport;
use crate::manifest::has_manifest_extension;
use crate::output::{Accepted, Diagnostic};
use crate::repo::{Change, Tree};
use crate::rules::data::DATA_DELETION;

/// The keys are the names that findings use for the files.
type CommentsByFile = HashMap<String, Comments>;

/// An `accept-deletion` comment that the change adds.
struct NewAcceptance<'a> {
    file: &'a str,
    comment: &'a Acceptance,
}

/// Moves each finding that a comment suppresses to the report's list of accepted findings.
pub fn apply(change: &Change, report: &mut CheckReport) {
    let earlier_comments = read_comments(change, &change.before);
    let comments = read_comments(change, &change.after);
    let acceptances = new_acceptances(&earlier_comments, &comments);
    // With no earlier files, every comment looks new, so unused comments are not reported.
    if change.has_before {
        warn_of_unused(&acceptances, report);
    }

    let mut findings = std::mem::take(&mut report.found.findings);
    findings.sort_by_cached_key(|finding| {
        let location = finding.file_location()?;
        Some((location.file.clone(), location.line))
    });
    for finding in findings {
        match reason_to_accept(&finding, &acceptances, &comments) {
            Some(reason) => report.found.accepted.push(Accepted {
                reason: reason.to_owned(),
                finding,
            }),
            None => report.found.findings.push(finding),
        }
    }
}

fn read_comments(change: &Change, tree: &Tree) -> CommentsByFile {
    let mut by_file = CommentsByFile::new();
    for path in tree.files() {
        let is_argument = change.arguments().any(|argument| argument == path);
        if !has_manifest_extension(path) && !is_argument {
            continue;
        }
        if let Ok(file) = tree.read(path)
            && file.contains(PREFIX)
            && let Ok(parsed) = file.parsed()
        {
            by_file.insert(tree.display_name(path), Comments::of(parsed));
        }
    }
    by_file
}

/// Returns the `accept-deletion` comments that the change adds. Older comments do not count, since a leftover one would
/// otherwise accept a later deletion of an object with the same name.
fn new_acceptances<'a>(
    earlier: &CommentsByFile,
    later: &'a CommentsByFile,
) -> Vec<NewAcceptance<'a>> {
    let already_merged: HashSet<_> = earlier
        .values()
        .flat_map(|comments| &comments.acceptances)
        .map(|comment| (&comment.object, &comment.reason))
        .collect();
    let mut added = Vec::new();
    for (file, comments) in later {
        for comment in &comments.acceptances {
            if !already_merged.contains(&(&comment.object, &comment.reason)) {
                added.push(NewAcceptance { file, comment });
            }
        }
    }
    added.sort_by_key(|acceptance| (acceptance.file, acceptance.comment.position.line));
    added
}

fn warn_of_unused(acceptances: &[NewAcceptance<'_>], report: &mut CheckReport) {
    let deleted_objects: HashSet<String> = report
        .found
        .findings
        .iter()
        .filter(|finding| *finding.rule == DATA_DELETION)
        .map(|finding| finding.object.to_string())
        .collect();
    for NewAcceptance { file, comment } in acceptances {
        if !deleted_objects.contains(&comment.object) {
            let message = format!(
                "this comment accepts nothing: no finding is about the deletion of {}",
                comment.object
            );
            report.warn(file, Some(comment.position), &message);
        }
    }
}

fn reason_to_accept<'a>(
    finding: &Diagnostic,
    acceptances: &[NewAcceptance<'a>],
    comments: &'a CommentsByFile,
) -> Option<&'a str> {
    let location = finding.file_location()?;
    if *finding.rule == DATA_DELETION {
        let object = finding.object.to_string();
        let acceptance = acceptances
            .iter()
            .rfind(|acceptance| acceptance.comment.object == object)?;
        return Some(&acceptance.comment.reason);
    }
    let comments_in_file = comments.get(&location.file)?;
    comments_in_file.reason_to_ignore(finding.rule.id, location.line)
}
