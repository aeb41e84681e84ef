//! Puts the API server's refusals in the words of a pull request.

use std::collections::{HashMap, HashSet};

use super::refusal::{Cause, Reason};
use super::trial::{Outcome, Trial};
use crate::check::judge::Judge;
use crate::check::pair::{Synced, shown_part};
use crate::check::report::{Rehearsed, Report};
use crate::gitops::Update;
use crate::manifest::Identity;
use crate::model::{Finding, Release};
use crate::object::{Kind, Path};
use crate::output::{Diagnostic, Place, Site};
use crate::rules::manifests::API_REFUSAL;

/// The API server prints a whole pod template as the value that it finds invalid, and its reason after that.
const SHOWN_BYTES: [usize; 2] = [120, 320];

pub fn record(
    played: Vec<(Trial, Outcome)>,
    release: Option<Release>,
    judge: &Judge,
    report: &mut Report,
) {
    let mut explained = HashMap::<Identity, Vec<Path>>::new();
    for finding in report
        .found
        .findings
        .iter()
        .filter(|finding| !finding.field.0.is_empty())
    {
        explained
            .entry(finding.object.clone())
            .or_default()
            .push(finding.field.clone());
    }
    let mut counts = Rehearsed {
        kubernetes: release.map(|it| it.to_string()),
        ..Rehearsed::default()
    };
    let mut seen = HashSet::new();
    for (trial, outcome) in played {
        let object = trial.after.object.shown();
        match outcome {
            Outcome::Passed => counts.rehearsed += 1,
            Outcome::Unjudged(why) => *counts.not_rehearsed.entry(why).or_default() += 1,
            Outcome::Failed(error) => {
                let place = place(&trial, &Path::default(), judge);
                report.gap(
                    &place,
                    &format!("cannot rehearse {object}: {error:#}"),
                    true,
                );
            }
            Outcome::Refused(causes) => {
                counts.rehearsed += 1;
                let fields = explained.get(&object).map_or(&[][..], Vec::as_slice);
                let own = causes
                    .iter()
                    .filter(|cause| !fields.iter().any(|field| explains(field, cause)));
                let findings = own.map(|cause| diagnostic(&trial, cause, judge));
                let is_new = |it: &Diagnostic| {
                    seen.insert((it.object.clone(), it.field.clone(), it.problem.clone()))
                };
                report.found.findings.extend(findings.filter(is_new));
            }
        }
    }
    report.summary.rehearsal = Some(counts);
}

/// Whether one of the guard's own findings, at `field`, is about the same fault. The API server often names another
/// field for a change that it forbids, such as the whole spec.
fn explains(field: &Path, cause: &Cause) -> bool {
    match cause.reason {
        Reason::Immutable => true,
        Reason::Invalid | Reason::Forbidden | Reason::Required => {
            cause.field.starts_with(field)
                || (field.starts_with(&cause.field) && !cause.field.0.is_empty())
                || cause.field.starts_with(&Path::of("status.storedVersions"))
        }
        _ => false,
    }
}

fn diagnostic(trial: &Trial, cause: &Cause, judge: &Judge) -> Diagnostic {
    let Synced { root, object } = trial.after;
    let versions = [trial.before, Some(trial.after)];
    let (field, mut words) = (shown_part(&cause.field, &versions), shortened(&cause.words));
    if trial.kind() == Kind::SECRET
        || versions
            .iter()
            .flatten()
            .any(|it| it.object.is_fed_by_secret())
    {
        words = format!("{} (its words may quote a Secret)", cause.reason);
    }
    let within = if root.declaration.is_plain() {
        String::new()
    } else {
        format!(", in {root}")
    };
    let remedy = match cause.reason {
        Reason::NotServed if trial.definitions[0].is_some() => {
            "Move the object to a version that stays, or remove it first"
        }
        Reason::NotServed => "Use an API version that the cluster serves",
        Reason::Conflict => "Take the field out of Git, or let the tool force conflicts",
        Reason::MissingRight => "Grant the right before this is merged",
        _ if trial.occasion.is_some() => "Change the object along with its CRD",
        _ => "Correct this, or the sync will fail",
    };
    let finding = Finding::at(
        &API_REFUSAL,
        field,
        format!("is refused by the API server{within}: {words}"),
        remedy,
    );
    let is_forced =
        root.plan.sync.update(&object.value) == Update::Forced && trial.before.is_some();
    let diagnostic = Diagnostic::of(
        &finding,
        Site::File(place(trial, &cause.field, judge)),
        object.shown(),
    );
    Diagnostic {
        loses_data: is_forced && judge.own_loss(trial.after).is_some(),
        ..diagnostic
    }
}

fn place(trial: &Trial, field: &Path, judge: &Judge) -> Place {
    let (before, after) = match trial.occasion {
        Some((crd, None)) => return judge.blame.removal(crd, None),
        Some((before, Some(after))) => (Some(before), after),
        None => (trial.before, trial.after),
    };
    // With no field to go by, the first that changes is the likeliest.
    let is_vague = field.0.is_empty() || trial.occasion.is_some();
    let changed =
        before.filter(|_| is_vague).and_then(|before| {
            let differences = json_patch::diff(&before.object.value, &after.object.value);
            Some(
                differences.first()?.path().tokens().fold(
                    Path::default(),
                    |path, token| match token.decoded().parse() {
                        Ok(index) => path.item(index, index),
                        Err(_) => path.key(&token.decoded()),
                    },
                ),
            )
        });
    judge
        .blame
        .update(before, after, changed.as_ref().unwrap_or(field))
}

fn shortened(words: &str) -> String {
    let (words, [head, tail]) = (
        words.split_whitespace().collect::<Vec<_>>().join(" "),
        SHOWN_BYTES,
    );
    if words.len() <= head + tail {
        return words;
    }
    let (head, tail) = (
        words.floor_char_boundary(head),
        words.ceil_char_boundary(words.len() - tail),
    );
    format!("{} ... {}", &words[..head], &words[tail..])
}
