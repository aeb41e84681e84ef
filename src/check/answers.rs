//! Sets aside the findings of a comparison that a comment answers.

use std::collections::{HashMap, HashSet};

use super::comments::{Comments, MARK};
use super::report::Report;
use crate::manifest::has_manifest_extension;
use crate::output::{Accepted, Diagnostic};
use crate::repo::{Change, Tree};
use crate::rules::data::DATA_DELETION;

/// Only a comment that the change adds accepts a deletion, so that one that is left behind lets no later one through.
pub fn apply(change: &Change, report: &mut Report) {
    let (earlier, later) = (
        comments(change, &change.before),
        comments(change, &change.after),
    );
    let old: HashSet<_> = earlier
        .values()
        .flat_map(|it| &it.acceptances)
        .map(|it| (&it.object, &it.reason))
        .collect();
    let all = later.iter().flat_map(|(file, it)| {
        it.acceptances
            .iter()
            .map(move |acceptance| (file, acceptance))
    });
    let mut new: Vec<_> = all
        .filter(|(_, it)| !old.contains(&(&it.object, &it.reason)))
        .collect();
    new.sort_by_key(|(file, it)| (*file, it.position));
    let reasons: HashMap<_, _> = new
        .iter()
        .map(|(_, it)| (&it.object, &*it.reason))
        .collect();

    let mut findings = std::mem::take(&mut report.found.findings);
    let is_deletion = |finding: &Diagnostic| *finding.rule == DATA_DELETION;
    let deleted: HashSet<_> = findings
        .iter()
        .filter(|it| is_deletion(it))
        .map(|it| it.object.to_string())
        .collect();
    // With no earlier files, there is no telling which comments are new.
    for (file, unused) in new
        .iter()
        .filter(|(_, it)| change.has_before && !deleted.contains(&it.object))
    {
        let message = format!(
            "this comment accepts nothing: no finding is about the deletion of {}",
            unused.object
        );
        report.warn(file, Some(unused.position), &message);
    }
    let reason_for = |finding: &Diagnostic| match finding.place()? {
        _ if is_deletion(finding) => reasons.get(&finding.object.to_string()).copied(),
        place => later
            .get(&place.file)?
            .reason_to_ignore(finding.rule.id, place.line),
    };
    findings.sort_by_cached_key(|finding| {
        finding
            .place()
            .map(|place| (place.file.clone(), place.line))
    });
    for finding in findings {
        match reason_for(&finding) {
            Some(reason) => report.found.accepted.push(Accepted {
                reason: reason.to_owned(),
                finding,
            }),
            None => report.found.findings.push(finding),
        }
    }
}

/// By the name of their file.
fn comments(change: &Change, tree: &Tree) -> HashMap<String, Comments> {
    let paths = tree.files().filter(|path| {
        has_manifest_extension(path) || change.arguments().any(|named| named == *path)
    });
    let of_file = |path| {
        let file = tree.read(path).ok().filter(|file| file.contains(MARK))?;
        Some((tree.name(path), Comments::of(file.parsed().ok()?)))
    };
    paths.filter_map(of_file).collect()
}
