//! A finding in words, with its place in a file or a cluster. `check` and `scan` make these, and every format prints
//! them.

use serde::Serialize;

use crate::manifest::{Excerpt, Identity, Position};
use crate::model::{Finding, Rule};
use crate::object::Path;
use crate::object::text::printable;

const MAX_SENTENCE_LENGTH: usize = 2_048;

/// One finding of a report. The `human` module implements its `Display`, and the `json` module its `Serialize`.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub location: Location,
    pub rule: &'static Rule,
    pub severity: Severity,
    pub object: Identity,
    /// This is empty if the finding is about the whole object.
    pub field: Path,
    /// What is wrong, as the rest of a sentence that starts with the field.
    pub problem: String,
    /// The next step, as a sentence with no full stop.
    pub remedy: String,
    pub state: FixState,
    pub loses_data: bool,
    /// Whether the webhook would repair the write, where it is installed.
    pub guard_repairs: bool,
}

/// Where a finding was made.
#[derive(Clone, Debug)]
pub enum Location {
    File(FileLocation),
    Cluster { api_version: String },
}

/// A place in a file. Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug)]
pub struct FileLocation {
    /// The file's path as seen from the working directory.
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub excerpt: Option<Excerpt>,
}

impl FileLocation {
    pub fn start_of(file: String) -> Self {
        Self {
            file,
            line: 1,
            column: 1,
            excerpt: None,
        }
    }

    pub(super) fn position(&self) -> Position {
        Position {
            line: self.line,
            column: self.column,
        }
    }
}

/// What `--fix` has done about a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FixState {
    Found,
    /// A dry run has shown that the fix works.
    WouldFix,
    Fixed,
}

/// An error fails the run, and a warning does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

impl Diagnostic {
    /// Copies the finding's text, but not its live and sent values, which may come from a Secret.
    pub fn of(finding: &Finding<'_>, location: Location, object: Identity) -> Self {
        Self {
            location,
            rule: finding.rule,
            severity: Severity::Error,
            object,
            field: finding.path.clone(),
            problem: printable(&finding.problem, MAX_SENTENCE_LENGTH).into_owned(),
            remedy: printable(&finding.remedy, MAX_SENTENCE_LENGTH).into_owned(),
            state: FixState::Found,
            loses_data: false,
            guard_repairs: false,
        }
    }

    pub fn file_location(&self) -> Option<&FileLocation> {
        match &self.location {
            Location::File(location) => Some(location),
            Location::Cluster { .. } => None,
        }
    }

    pub(super) fn is_about_whole_object(&self) -> bool {
        self.field.is_root()
    }

    /// The field and its problem, as a sentence with no full stop.
    pub(super) fn message(&self) -> String {
        if self.is_about_whole_object() {
            self.problem.clone()
        } else {
            format!("{} {}", self.field, self.problem)
        }
    }

    /// The remedy and any further notes for the reader, as sentences with no full stops.
    pub(super) fn advice(&self) -> Vec<&str> {
        let mut advice = vec![self.remedy.as_str()];
        // A finding about a whole object is about its deletion, and its problem already says what is lost.
        if self.loses_data && !self.is_about_whole_object() {
            advice
                .push("Without the guard, a forced sync would delete the object and its data to apply this");
        }
        if self.guard_repairs {
            advice.push("In a cluster that runs the guard, the guard repairs this");
        }
        advice
    }

    /// The object, the message and the advice, for the formats that have one line for a finding.
    pub(super) fn on_one_line(&self) -> String {
        let advice = self.advice().join(". ");
        format!("{}: {}. {advice}.", self.object, self.message())
    }
}
