//! All that one run of `check` has to say, before it is put in a format.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;

use super::diagnostic::{Diagnostic, FixState, Location, Severity};
use super::terminal::{Status, counted};
use crate::manifest::Position;
use crate::object::text::printable;
use crate::rules::manifests::UNSEEN_REMOVAL;

const MAX_REMARK_LENGTH: usize = 1_000;

#[derive(Default)]
pub struct FindingsReport {
    pub findings: Vec<Diagnostic>,
    pub accepted: Vec<Accepted>,
    /// These say what was left unchecked, and do not change the exit code.
    pub warnings: Vec<Remark>,
    /// These say what could not be read or built, and make the exit code 2.
    pub errors: Vec<Remark>,
    pub diffs: Vec<Diff>,
}

/// A message about a file, and not about an object in it.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    pub file: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
}

/// A finding that a comment in the manifest suppresses, with the reason that the comment gives.
#[derive(Serialize)]
pub struct Accepted {
    #[serde(flatten)]
    pub finding: Diagnostic,
    pub reason: String,
}

/// What changes in the objects of one Kustomization, `HelmRelease` or Application.
#[derive(Serialize)]
pub struct Diff {
    pub application: String,
    /// A unified diff of each object, under a comment that names it. It is already safe to print.
    pub text: String,
}

/// The sentences that end a report in the formats for people.
#[derive(Default)]
pub struct Closing {
    /// What the run read, rendered and compared.
    pub work: String,
    /// Whether the run passed, as in `Failed with 1 finding.`
    pub outcome: String,
    /// What merging the change would do.
    pub verdict: String,
    /// What could not be checked, and the next step.
    pub gap: Option<String>,
}

impl fmt::Display for Closing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{} {}", self.work, self.outcome, self.verdict)?;
        match &self.gap {
            Some(gap) => writeln!(f, "{gap}"),
            None => Ok(()),
        }
    }
}

/// The findings that fail the run, by what merging the change would do.
#[derive(Default)]
pub(super) struct ByConsequence<'a> {
    pub losses: Vec<&'a Diagnostic>,
    pub unseen_removals: Vec<&'a Diagnostic>,
    pub failures: Vec<&'a Diagnostic>,
}

impl Remark {
    pub fn at(file: &str, position: Option<Position>, message: &str) -> Self {
        Self {
            file: file.to_owned(),
            line: position.map(|position| position.line),
            column: position.map(|position| position.column),
            message: printable(message, MAX_REMARK_LENGTH).into_owned(),
        }
    }

    pub(super) fn position(&self) -> Option<Position> {
        Some(Position {
            line: self.line?,
            column: self.column?,
        })
    }
}

impl FindingsReport {
    /// The findings that fail the run, or did until they were fixed.
    pub fn failing_findings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
    }

    /// The findings that still fail the run.
    pub fn unfixed_findings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.failing_findings()
            .filter(|finding| finding.state != FixState::Fixed)
    }

    pub(super) fn by_consequence(&self) -> ByConsequence<'_> {
        let mut sorted = ByConsequence::default();
        for finding in self.unfixed_findings() {
            if *finding.rule == UNSEEN_REMOVAL {
                sorted.unseen_removals.push(finding);
            } else if finding.loses_data {
                sorted.losses.push(finding);
            } else {
                sorted.failures.push(finding);
            }
        }
        sorted
    }

    /// Says in sentences what the findings come to. It is empty if there are none.
    pub fn consequences(&self) -> String {
        let sorted = self.by_consequence();
        let count = |findings: &[&Diagnostic], noun| {
            let objects: HashSet<_> = findings.iter().map(|finding| &finding.object).collect();
            (!objects.is_empty()).then(|| counted(objects.len(), noun))
        };
        let sentences = [
            count(&sorted.losses, "object")
                .map(|objects| format!("The data of {objects} would be lost.")),
            count(&sorted.unseen_removals, "removal")
                .map(|removals| format!("{removals} could not be checked, and may delete data.")),
            count(&sorted.failures, "object")
                .map(|objects| format!("{objects} would fail to sync.")),
        ];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }

    pub fn has_warnings(&self) -> bool {
        !self.all_warnings().is_empty()
    }

    pub fn status(&self) -> Status {
        Status::of(self.unfixed_findings().count(), self.errors.len())
    }

    /// The findings that are only warnings, as remarks, and then the warnings about files.
    pub(super) fn all_warnings(&self) -> Vec<Remark> {
        let mut warnings = Vec::new();
        for finding in &self.findings {
            if finding.severity == Severity::Warning
                && let Some(location) = finding.file_location()
            {
                let position = Some(location.position());
                warnings.push(Remark::at(&location.file, position, &finding.on_one_line()));
            }
        }
        warnings.extend_from_slice(&self.warnings);
        warnings
    }

    /// All warnings and then all errors, each with its severity.
    pub(super) fn remarks(&self) -> Vec<(Severity, Remark)> {
        let mut remarks = Vec::new();
        for warning in self.all_warnings() {
            remarks.push((Severity::Warning, warning));
        }
        for error in &self.errors {
            remarks.push((Severity::Error, error.clone()));
        }
        remarks
    }

    /// The name of the file in each finding and remark, for a caller that spells the paths another way.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let mut files = Vec::new();
        let accepted = self
            .accepted
            .iter_mut()
            .map(|accepted| &mut accepted.finding);
        for finding in self.findings.iter_mut().chain(accepted) {
            if let Location::File(location) = &mut finding.location {
                files.push(&mut location.file);
            }
        }
        for remark in self.warnings.iter_mut().chain(&mut self.errors) {
            files.push(&mut remark.file);
        }
        files.into_iter()
    }
}
