//! Reports what `check` could not learn about the earlier side of a change.

use std::path::Path;

use crate::check::report::CheckReport;
use crate::manifest::Contents;
use crate::repo::{Change, NamedManifest};

pub fn report(change: &Change, report: &mut CheckReport) {
    if !change.is_from_merge_base {
        let first_argument = change.arguments().next().unwrap_or(Path::new("."));
        let message = "HEAD shares no commit with --git-base, so the files were compared with its newest commit. \
                       Fetch more history, as with `fetch-depth: 0`";
        report.warn(&change.after.display_name(first_argument), None, message);
    }

    for manifest in change.named_manifests(&change.before) {
        let path = manifest.path;
        if !change.differs(path) {
            continue;
        }
        let Some(problem) = why_unreadable(change, manifest) else {
            continue;
        };
        // A broken file on disk is an error, since the user can fix it. A broken file in a commit is only counted.
        if change.before.on_disk(path).is_some() {
            report.error(&change.before.display_name(path), None, &problem);
        } else {
            report.summary.unreadable_in_base += 1;
        }
    }
}

fn why_unreadable(change: &Change, manifest: NamedManifest<'_>) -> Option<String> {
    let file = match manifest
        .target
        .and_then(|target| change.before.read(&target))
    {
        Ok(file) => file,
        Err(error) => return Some(error.without_path()),
    };
    match file.contents() {
        // The files of a chart need not be valid YAML until Helm has rendered them.
        Contents::Broken { problem, .. } if !change.before.is_in_chart(manifest.path) => {
            Some(problem.clone())
        }
        _ => None,
    }
}
