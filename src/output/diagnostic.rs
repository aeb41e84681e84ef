//! A finding in words, with the place where it was made.

use serde::Serialize;

use super::terminal::Status;
pub use crate::manifest::Excerpt;
use crate::manifest::{Identity, Position};
use crate::model::{Finding, Rule};
use crate::object::Path;
use crate::object::text::printable;

/// It displays as in the human format, and is serialised as in the JSON format.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub site: Location,
    pub rule: &'static Rule,
    pub severity: Severity,
    pub object: Identity,
    /// Empty if the finding is about the whole object.
    pub field: Path,
    /// Continues a sentence that starts with the field.
    pub problem: String,
    /// The next step, with no full stop.
    pub remedy: String,
    pub state: FixState,
    pub loses_data: bool,
    pub guard_repairs: bool,
}

#[derive(Clone, Debug)]
pub enum Location {
    File(FileLocation),
    Cluster { api_version: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixState {
    Found,
    /// A dry run has shown that the fix works.
    WouldFix,
    Fixed,
}

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug)]
pub struct FileLocation {
    /// As seen from the working directory.
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub excerpt: Option<Excerpt>,
}

/// What there is to say of a file, and not of an object in it.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    pub file: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
}

/// A finding that the author has answered with a comment.
#[derive(Serialize)]
pub struct Accepted {
    #[serde(flatten)]
    pub finding: Diagnostic,
    pub reason: String,
}

/// What changes in the objects of one root.
#[derive(Serialize)]
pub struct Diff {
    pub application: String,
    /// A unified diff of each object, under a comment that names it. It is fit to print.
    pub text: String,
}

#[derive(Default)]
pub struct FindingsReport {
    pub findings: Vec<Diagnostic>,
    pub accepted: Vec<Accepted>,
    /// What was left unchecked. These do not change the exit code.
    pub warnings: Vec<Remark>,
    pub errors: Vec<Remark>,
    pub diffs: Vec<Diff>,
}

/// Whether it fails the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

impl Diagnostic {
    /// Shows none of the finding's values, which may be a Secret's.
    pub fn of(finding: &Finding<'_>, site: Location, object: Identity) -> Self {
        let [problem, remedy] =
            [&finding.problem, &finding.remedy].map(|text| printable(text, 2_048).into_owned());
        Self {
            site,
            rule: finding.rule,
            severity: Severity::Error,
            object,
            field: finding.path.clone(),
            problem,
            remedy,
            state: FixState::Found,
            loses_data: false,
            guard_repairs: false,
        }
    }

    pub fn file_location(&self) -> Option<&FileLocation> {
        if let Location::File(place) = &self.site {
            Some(place)
        } else {
            None
        }
    }

    pub(super) fn message(&self) -> String {
        if self.field.0.is_empty() {
            self.problem.clone()
        } else {
            format!("{} {}", self.field, self.problem)
        }
    }

    /// The remedy, and what else the author should know.
    pub(super) fn advice(&self) -> impl Iterator<Item = &str> {
        let notes = [
            (
                self.loses_data && !self.field.0.is_empty(),
                "Unguarded, a forced sync answers this by deleting the object and its data",
            ),
            (
                self.guard_repairs,
                "The webhook repairs this, where it is installed",
            ),
        ];
        std::iter::once(&*self.remedy).chain(
            notes
                .into_iter()
                .filter_map(|(applies, note)| applies.then_some(note)),
        )
    }

    pub(super) fn sentences(&self) -> String {
        format!(
            "{}: {}. {}.",
            self.object,
            self.message(),
            self.advice().collect::<Vec<_>>().join(". ")
        )
    }
}

impl Remark {
    pub fn at(file: &str, position: Option<Position>, message: &str) -> Self {
        Self::new(file, position.map(|at| (at.line, at.column)), message)
    }

    pub fn new(file: &str, position: Option<(usize, usize)>, message: &str) -> Self {
        let (line, column) = position.unzip();
        Self {
            file: file.to_owned(),
            line,
            column,
            message: printable(message, 1_000).into_owned(),
        }
    }
}

impl FindingsReport {
    /// The findings that fail the run, or did until they were fixed.
    pub fn failing_findings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
    }

    pub fn unfixed_findings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.failing_findings()
            .filter(|finding| finding.state != FixState::Fixed)
    }

    pub fn status(&self) -> Status {
        Status::of(self.unfixed_findings().count(), self.errors.len())
    }

    /// The warnings and errors. A finding that is only a warning is among them.
    pub(super) fn remarks(&self) -> impl Iterator<Item = (Severity, Remark)> {
        let mild = self
            .findings
            .iter()
            .filter(|finding| finding.severity == Severity::Warning)
            .filter_map(|finding| {
                let place = finding.file_location()?;
                Some(Remark::new(
                    &place.file,
                    Some((place.line, place.column)),
                    &finding.sentences(),
                ))
            });
        let warnings = mild
            .chain(self.warnings.iter().cloned())
            .map(|remark| (Severity::Warning, remark));
        warnings.chain(
            self.errors
                .iter()
                .map(|remark| (Severity::Error, remark.clone())),
        )
    }

    /// The name of the file in each finding and remark.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let findings = self.findings.iter_mut().chain(
            self.accepted
                .iter_mut()
                .map(|accepted| &mut accepted.finding),
        );
        let places = findings.filter_map(|finding| match &mut finding.site {
            Location::File(place) => Some(&mut place.file),
            Location::Cluster { .. } => None,
        });
        places.chain(
            self.warnings
                .iter_mut()
                .chain(&mut self.errors)
                .map(|remark| &mut remark.file),
        )
    }
}
