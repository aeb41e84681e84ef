//! A finding in words, with the place where it was made.

use serde::Serialize;

use super::terminal::Status;
use crate::object::text::printable;

/// It displays as in the human format, and is serialised as in the JSON format.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub site: Site,
    pub rule: &'static str,
    /// As in `Deployment shop/web`.
    pub object: String,
    /// Empty if the finding is about the whole object.
    pub field: String,
    /// Continues a sentence that starts with the field.
    pub problem: String,
    /// The next step, with no full stop.
    pub remedy: String,
    pub state: State,
    pub loses_data: bool,
    pub guard_repairs: bool,
}

#[derive(Clone, Debug)]
pub enum Site {
    File(Place),
    Cluster { api_version: String, kind: String, namespace: String, name: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Found,
    /// A dry run has shown that the fix works.
    WouldFix,
    Fixed,
}

/// Lines and columns count from 1, and columns count characters.
#[derive(Clone, Debug)]
pub struct Place {
    /// As seen from the working directory.
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub excerpt: Option<Excerpt>,
}

/// What is fit to show of a source line, split at the column.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub before: String,
    pub after: String,
}

/// What there is to say of a file, and not of an object in it.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    pub file: String,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
}

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Diagnostic>,
    pub errors: Vec<Remark>,
}

impl Diagnostic {
    pub fn new(site: Site, rule: &'static str, object: String, field: String, problem: String, remedy: String) -> Self {
        Self {
            site,
            rule,
            object,
            field,
            problem,
            remedy,
            state: State::Found,
            loses_data: false,
            guard_repairs: false,
        }
    }

    pub fn place(&self) -> Option<&Place> {
        if let Site::File(place) = &self.site { Some(place) } else { None }
    }

    pub(super) fn message(&self) -> String {
        [&*self.field, if self.field.is_empty() { "" } else { " " }, &self.problem].concat()
    }

    /// The remedy, and what else the author should know.
    pub(super) fn advice(&self) -> impl Iterator<Item = &str> {
        let notes = [
            (self.loses_data, "Unguarded, a forced sync answers this by deleting the object and its data"),
            (self.guard_repairs, "The webhook repairs this, where it is installed"),
        ];
        std::iter::once(&*self.remedy).chain(notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)))
    }

    pub(super) fn sentences(&self) -> String {
        format!("{}: {}. {}.", self.object, self.message(), self.advice().collect::<Vec<_>>().join(". "))
    }
}

impl Remark {
    pub fn new(file: &str, position: Option<(usize, usize)>, message: &str) -> Self {
        let (line, column) = position.unzip();
        Self { file: file.to_owned(), line, column, message: printable(message, 1_000).into_owned() }
    }
}

impl Report {
    pub fn open(&self) -> impl Iterator<Item = &Diagnostic> {
        self.findings.iter().filter(|finding| finding.state != State::Fixed)
    }

    pub fn status(&self) -> Status {
        Status::of(self.open().count(), self.errors.len())
    }
}
