//! Compares what the roots render, before and after a change.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rayon::prelude::*;

use super::copies::Files;
use super::deletion::{Deletions, Gone};
use super::judge::{Change, Judge};
use super::render::{Object, Rendering};
use super::report::Report;
use crate::manifest::Baseline;
use crate::object::Path;
use crate::output::{Diagnostic, Remark};

pub fn compare(rendering: &Rendering, files: &Files, judge: &Judge, deletions: &Deletions, report: &mut Report) {
    let later: HashMap<_, _> = rendering.after.iter().map(|it| ((&it.cluster, &it.identity), it)).collect();
    let pairs = rendering.before.iter().map(|it| (it, later.get(&(&it.cluster, &it.identity)).copied()));
    let (mut updates, plain) = (Vec::new(), plain_names(rendering, files));
    for (before, after) in pairs {
        let how = match after {
            Some(after) if after.root.release == before.root.release || !before.is_pruned => {
                updates.push((before, after));
                continue;
            }
            // The earlier release or root deletes it, whoever makes it again.
            Some(after) => match (&before.root.release, &after.root.release) {
                (Some(earlier), Some(later)) => format!("moves from the release {earlier} to {later}"),
                _ => format!("moves from {} to {}", before.root, after.root),
            },
            None if !before.is_pruned || plain.contains(&(&*before.identity.kind, &*before.identity.name)) => continue,
            None => format!("is no longer rendered by {}", before.root),
        };
        let gone = Gone { identity: &before.identity, value: &before.value, how: &how };
        let finding = deletions.finding(&gone, || rendering.place(Some(before), None, &Path::default()));
        report.found.findings.extend(finding.map(|finding| concealed(rendering, finding)));
    }
    let update = |(before, after): &(&Object, &Object)| {
        findings(rendering, judge, Some(before), Baseline::Manifest(before.value.clone()), after)
    };
    for ((_, after), outcome) in updates.iter().zip(updates.par_iter().map(update).collect::<Vec<_>>()) {
        report.compared(outcome, &after.identity, || rendering.place(None, Some(after), &Path::default()));
    }
}

pub fn findings(
    rendering: &Rendering,
    judge: &Judge,
    before: Option<&Object>,
    baseline: Baseline,
    after: &Object,
) -> Result<Vec<Diagnostic>> {
    let change = Change { identity: &after.identity, baseline, sent: after.value.clone(), syncer: &after.root.syncer };
    let findings = judge.findings(change, |field| rendering.place(before, Some(after), field))?;
    let of_root =
        |finding: Diagnostic| Diagnostic { problem: format!("{}, in {}", finding.problem, after.root), ..finding };
    Ok(findings.into_iter().map(|finding| concealed(rendering, of_root(finding))).collect())
}

/// Lists what was not rendered.
pub fn account(rendering: &Rendering, report: &mut Report) {
    report.summary.render = Some(rendering.counts);
    for gap in &rendering.gaps {
        let remark = Remark { message: rendering.conceal(&gap.remark.message), ..gap.remark.clone() };
        if gap.is_error { &mut report.found.errors } else { &mut report.found.warnings }.push(remark);
    }
}

/// The kinds and names in files that a kustomization used to read, and that now stand by themselves.
fn plain_names<'a>(rendering: &Rendering, files: &'a Files) -> HashSet<(&'a str, &'a str)> {
    let freed = files.all().filter(|file| rendering.is_freed(&file.input.real));
    freed.flat_map(|file| &file.contents.manifests).map(|it| (&*it.identity.kind, &*it.identity.name)).collect()
}

fn concealed(rendering: &Rendering, mut finding: Diagnostic) -> Diagnostic {
    for text in [&mut finding.object.name, &mut finding.object.namespace, &mut finding.problem, &mut finding.remedy] {
        *text = rendering.conceal(text);
    }
    finding
}
