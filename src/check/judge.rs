//! Asks the webhook's engine about each pair, and puts its answers in the words of a pull request.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use rayon::prelude::*;
use serde_json::Value;

use super::blame::Blame;
use super::comments::acceptance_of;
use super::data;
use super::options::Options;
use super::pair::{Fate, Pair, Synced, shown_part};
use super::report::Report;
use super::surroundings::Surroundings;
use crate::engine::{Action, foresee_delete};
use crate::gitops::{Method, Update};
use crate::manifest::{Baseline, Prediction, predict, unknown};
use crate::model::{Finding, Release, Sender};
use crate::object::{Document, Kind, Path};
use crate::output::{Diagnostic, Place, Severity, Site, counted};
use crate::policy::{MODE_KEY, Policy, Tool};
use crate::render::Rendering;
use crate::repo::Change;
use crate::rules::data::DATA_DELETION;
use crate::rules::merge::leftover::LEFTOVER_FIELD;

pub struct Judge<'a> {
    options: &'a Options,
    for_prediction: Policy,
    release: Release,
    pub surroundings: LazyLock<Surroundings<'a>, Box<dyn FnOnce() -> Surroundings<'a> + Send + 'a>>,
    pub blame: Blame<'a>,
}

impl<'a> Judge<'a> {
    pub fn new(
        change: &'a Change,
        rendering: &'a Rendering,
        options: &'a Options,
        release: Release,
    ) -> Self {
        let surroundings = LazyLock::new(
            Box::new(|| Surroundings::of(change, rendering)) as Box<dyn FnOnce() -> _ + Send>
        );
        Self {
            options,
            for_prediction: options.policy.clone().for_prediction(),
            release,
            surroundings,
            blame: Blame(change),
        }
    }

    pub fn all(&self, pairs: &[Pair<'a>], report: &mut Report) {
        let parts: Vec<_> = pairs
            .par_iter()
            .fold(Report::default, |mut report, pair| {
                self.one(pair, &mut report);
                report
            })
            .collect();
        parts.into_iter().for_each(|part| report.absorb(part));
        // Overlays that share a file would each repeat its finding.
        let mut seen = HashSet::new();
        report.found.findings.retain(|it| {
            let place = it.place().map(|place| (place.file.clone(), place.line));
            seen.insert((
                it.rule,
                it.object.clone(),
                it.field.clone(),
                it.problem.clone(),
                place,
            ))
        });
    }

    fn one(&self, pair: &Pair<'a>, report: &mut Report) {
        match *pair {
            Pair::Created(_) => {}
            Pair::Ambiguous => report.summary.ambiguous += 1,
            Pair::Updated { before, after } => {
                let failures = (before.object.value != after.object.value).then(|| {
                    let crd = self.surroundings.definition(after);
                    self.failures(
                        Some(before),
                        after,
                        Baseline::Manifest(before.object.value.clone()),
                        crd.as_ref(),
                    )
                });
                self.record(failures.unwrap_or(Ok(Vec::new())), after, report);
                let losses = [
                    self.scale_down(before, after),
                    self.regenerated(before, after),
                ];
                report.found.findings.extend(losses.into_iter().flatten());
            }
            Pair::Removed {
                before,
                ref fate,
                is_pruned,
            } => {
                let deletion = is_pruned.then(|| self.deletion(before, fate)).flatten();
                report
                    .found
                    .findings
                    .extend(deletion.or_else(|| self.empty_start(before, fate)));
            }
            Pair::InDoubt { before, ref doubt } => {
                report.found.findings.extend(self.own_loss(before).map(|_| {
                    let problem = format!("holds data and is removed, but may live on {doubt}");
                    let finding = Finding::at(
                        &DATA_DELETION,
                        Path::default(),
                        problem,
                        "Make sure that it does",
                    );
                    diagnostic(
                        &finding,
                        before,
                        self.blame.removal(before, None),
                        Severity::Warning,
                    )
                }))
            }
        }
    }

    pub fn record(&self, outcome: Result<Vec<Diagnostic>>, after: Synced, report: &mut Report) {
        match outcome {
            Ok(findings) => {
                report.summary.compared += 1;
                report.found.findings.extend(
                    findings
                        .into_iter()
                        .filter(|it| self.options.applies(it.rule)),
                );
            }
            Err(error) => {
                let message = format!("cannot compare {}: {error:#}", after.object.shown());
                report.gap(
                    &self.blame.update(None, after, &Path::default()),
                    &message,
                    true,
                );
            }
        }
    }

    /// Why the API server would refuse `after`, if it were applied over `baseline`.
    pub fn failures(
        &self,
        before: Option<Synced>,
        after: Synced,
        baseline: Baseline,
        crd: Option<&Value>,
    ) -> Result<Vec<Diagnostic>> {
        let (kind, sync, mut sent) = (
            after.object.identity.kind(),
            &after.root.plan.sync,
            after.object.value.clone(),
        );
        let (Baseline::Manifest(earlier) | Baseline::Live(earlier)) = &baseline;
        let (update, method) = (sync.update(&sent), sync.method(&sent));
        if matches!(update, Update::Never | Update::Beside) {
            return Ok(Vec::new());
        }
        // An object that is made anew gets past any failure, at the price of its data.
        let gets_past =
            update != Update::InPlace || sent["metadata"]["annotations"][MODE_KEY] == "off";
        sync.respect_ignored(kind, earlier, &mut sent);
        unknown::assume_unchanged(kind, earlier, &mut sent);

        let mut predictions = predict(&self.for_prediction, self.release, baseline, sent, crd)?;
        // A patch or a replace clears a union's other members, and so leaves nothing over.
        predictions.retain(|it| {
            (it.loses_data || !gets_past)
                && (method == Method::ServerSide || *it.finding.rule != LEFTOVER_FIELD)
        });
        let is_secret = before
            .iter()
            .chain([&after])
            .any(|it| it.object.is_fed_by_secret());
        let of_prediction = |Prediction {
                                 mut finding,
                                 loses_data,
                                 guard_repairs,
                             }| {
            // A leftover is in neither manifest. What changed is the strategy around it.
            let changed = if *finding.rule == LEFTOVER_FIELD {
                finding.path.parent()
            } else {
                finding.path.clone()
            };
            if *finding.rule == DATA_DELETION {
                finding.remedy =
                    format!("Revert this. If it may go, {}", way_to_accept(after)).into();
            }
            if is_secret {
                finding.path = shown_part(&finding.path, &[before, Some(after)]);
                (finding.problem, finding.remedy) = (
                    "cannot take its new value (from a Secret)".into(),
                    "Revert this".into(),
                );
            }
            if self.options.rendering.render && !after.root.declaration.is_plain() {
                finding.problem = format!("{}, in {}", finding.problem, after.root).into();
            }
            let place = self.blame.update(before, after, &changed);
            Diagnostic {
                loses_data,
                guard_repairs,
                ..diagnostic(&finding, after, place, Severity::Error)
            }
        };
        Ok(predictions.into_iter().map(of_prediction).collect())
    }

    fn scale_down(&self, before: Synced, after: Synced) -> Option<Diagnostic> {
        let ordinals = data::scaled_away(before.object, after.object)
            .filter(|_| after.root.plan.sync.update(&after.object.value) != Update::Never)?;
        data::claims_of(before.object, ordinals.start)
            .find_map(|claim| self.loss(before, Kind::CLAIM, claim))?;
        let pods = counted(
            usize::try_from(ordinals.end - ordinals.start).unwrap_or(usize::MAX),
            "pod",
        );
        let problem = format!(
            "is scaled down under whenScaled: Delete, which would destroy the volumes of {pods}"
        );
        let remedy = format!(
            "Revert this, or set whenScaled to Retain. If they may go, {}",
            way_to_accept(after)
        );
        Some(loss_of_data(
            problem,
            remedy,
            after,
            self.blame
                .update(Some(before), after, &Path::of("spec.replicas")),
        ))
    }

    fn empty_start(&self, before: Synced, fate: &Fate) -> Option<Diagnostic> {
        let Fate::Replaced(after) = *fate else {
            return None;
        };
        let finding = data::starts_empty(before.object, after.object)?;
        Some(diagnostic(
            &finding,
            before,
            self.blame.removal(before, Some(after)),
            Severity::Warning,
        ))
    }

    fn regenerated(&self, before: Synced, after: Synced) -> Option<Diagnostic> {
        let finding = data::regenerated(before, after)?;
        let holds_data = |it: Synced| {
            let is_storage = it.object.identity.kind() == Kind::CLAIM
                || data::claims_of(it.object, 0).next().is_some();
            is_storage || (!it.object.identity.kind().is_built_in() && self.own_loss(it).is_some())
        };
        let is_old = self.options.only_new && data::regenerated(before, before).is_some();
        let severity = if is_old {
            Severity::Warning
        } else {
            Severity::Error
        };
        let may_need_it = Synced::all_of(before.root).any(holds_data);
        may_need_it.then(|| {
            diagnostic(
                &finding,
                after,
                self.blame.declaration(after.root),
                severity,
            )
        })
    }

    pub fn own_loss(&self, it: Synced) -> Option<String> {
        self.loss(it, it.object.identity.kind(), it.object.value.clone())
    }

    /// What is destroyed with `live`, which `it` is or owns, unless the settings let that go.
    fn loss(&self, it: Synced, kind: Kind, mut live: Value) -> Option<String> {
        let knowledge = self.surroundings.for_delete(it, kind, &mut live);
        let (live, sender) = (
            live.to_string(),
            Sender {
                field_manager: Tool::OWN_FIELD_MANAGER.into(),
                ..Sender::default()
            },
        );
        let loss = foresee_delete(
            &self.options.policy,
            &knowledge,
            &sender,
            kind,
            Document::parse(&live).ok()?.root(),
        )?;
        (loss.action? != Action::Allowed).then(|| match kind {
            Kind::NAMESPACE => "everything in it".to_owned(),
            _ if it.object.is_fed_by_secret() => "its data".to_owned(),
            _ => loss.destroys,
        })
    }

    fn deletion(&self, before: Synced, fate: &Fate) -> Option<Diagnostic> {
        let (root, loss) = (before.root, self.own_loss(before)?);
        let (how, later) = match fate {
            Fate::Replaced(after) => (
                format!("gives way to {}", after.object.shown()),
                Some(*after),
            ),
            Fate::Moved(after) if root.partner() == Some(after.root) => (
                format!("goes with {root}, which moves to another parent"),
                None,
            ),
            Fate::Moved(after) => (format!("moves from {root} to {}", after.root), None),
            Fate::Reinstalled(_) if before.object.is_fed_by_secret() => {
                ("moves to another release".to_owned(), None)
            }
            Fate::Reinstalled([earlier, later]) => {
                (format!("moves from the release {earlier} to {later}"), None)
            }
            Fate::Gone
                if before
                    .own_file()
                    .is_some_and(|file| self.blame.0.differs(file)) =>
            {
                ("is removed".to_owned(), None)
            }
            Fate::Gone => (format!("is no longer rendered by {root}"), None),
        };
        let first = match (fate, root.plan.sync.annotation_to_keep()) {
            (Fate::Moved(_) | Fate::Reinstalled(_), Some(mark)) => format!(
                "Move it in three commits: annotate it with `{mark}`; once that has synced, move it; then drop the annotation"
            ),
            _ => "Revert this, or first merge a change that keeps it from being pruned".to_owned(),
        };
        let problem = format!("{how}, and deleting it would destroy {loss}");
        let remedy = format!("{first}. If it may go, {}", way_to_accept(before));
        Some(loss_of_data(
            problem,
            remedy,
            before,
            self.blame.removal(before, later),
        ))
    }
}

fn way_to_accept(it: Synced) -> String {
    format!(
        "add `{}` to any YAML file",
        acceptance_of(&it.object.shown().to_string())
    )
}

fn loss_of_data(problem: String, remedy: String, about: Synced, place: Place) -> Diagnostic {
    let finding = Finding::at(&DATA_DELETION, Path::default(), problem, remedy);
    Diagnostic {
        loses_data: true,
        ..diagnostic(&finding, about, place, Severity::Error)
    }
}

fn diagnostic(finding: &Finding, about: Synced, place: Place, severity: Severity) -> Diagnostic {
    Diagnostic {
        severity,
        ..Diagnostic::of(finding, Site::File(place), about.object.shown())
    }
}
