//! Sets aside the findings of a comparison that a comment answers.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::comments::Acceptance;
use super::copies::Files;
use super::file::File;
use super::inputs::resolved;
use super::report::Report;
use crate::output::{Accepted, Diagnostic};
use crate::rules::data::DATA_DELETION;

/// Only a comment that the change adds accepts a deletion, so that one that is left behind lets no later one through.
pub fn apply(mut findings: Vec<Diagnostic>, earlier: &Files, later: &Files, report: &mut Report) {
    let old: HashSet<_> = acceptances(earlier).map(|(_, it)| (&it.object, &it.reason)).collect();
    let new: Vec<_> = acceptances(later).filter(|(_, it)| !old.contains(&(&it.object, &it.reason))).collect();
    let reasons: HashMap<_, _> = new.iter().map(|(_, it)| (&it.object, &*it.reason)).collect();
    let files: HashMap<_, _> = later.all().map(|file| (&file.input.real, file)).collect();
    let stdin = later.named.iter().find(|file| file.input.is_stdin());

    let is_deletion = |finding: &Diagnostic| *finding.rule == DATA_DELETION;
    let deleted: HashSet<_> = findings.iter().filter(|it| is_deletion(it)).map(|it| it.object.to_string()).collect();
    // With no earlier files, there is no telling which comments are new.
    for (file, unused) in new.iter().filter(|(_, it)| !earlier.named.is_empty() && !deleted.contains(&it.object)) {
        let message = format!("this comment accepts nothing: no finding is about the deletion of {}", unused.object);
        report.warn(&file.input.name(), Some(file.contents.position(unused.offset)), &message);
    }
    let reason_for = |finding: &Diagnostic| {
        if is_deletion(finding) {
            return reasons.get(&finding.object.to_string()).copied();
        }
        let place = finding.place()?;
        let file = stdin.filter(|stdin| stdin.input.name() == place.file);
        let file = file.or_else(|| files.get(&resolved(Path::new(&place.file))).copied())?;
        file.comments.reason_to_ignore(finding.rule.id, place.line)
    };
    findings.sort_by_cached_key(|finding| finding.place().map(|place| (place.file.clone(), place.line)));
    for finding in findings {
        match reason_for(&finding) {
            Some(reason) => report.found.accepted.push(Accepted { reason: reason.to_owned(), finding }),
            None => report.found.findings.push(finding),
        }
    }
}

fn acceptances(files: &Files) -> impl Iterator<Item = (&File, &Acceptance)> {
    files.all().flat_map(|file| file.comments.acceptances.iter().map(move |acceptance| (file, acceptance)))
}
