//! One line of `doctor`'s report, and how the report is printed.

use std::fmt;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::object::text::printable;
use crate::output::{self, Format, Status};

const MAX_DETAIL_BYTES: usize = 1_000;
/// A check names this many objects, and counts the others.
const NAMED_OBJECTS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Grade {
    /// `doctor` has seen that this works.
    Ok,
    /// It could not be checked from here.
    Skipped,
    /// Worth knowing, but possibly intended.
    Note,
    /// Only this grade makes `doctor` exit with 1.
    Fault,
}

#[derive(Clone, Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    name: &'static str,
    #[serde(rename = "status")]
    grade: Grade,
    detail: String,
    fix: Option<&'static str>,
}

impl Check {
    fn new(name: &'static str, grade: Grade, detail: String, fix: Option<&'static str>) -> Self {
        Self {
            name,
            grade,
            detail,
            fix,
        }
    }

    pub fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self::new(name, Grade::Ok, detail.into(), None)
    }

    pub fn skipped(name: &'static str, detail: impl Into<String>) -> Self {
        Self::new(name, Grade::Skipped, detail.into(), None)
    }

    pub fn note(name: &'static str, detail: impl Into<String>, fix: &'static str) -> Self {
        Self::new(name, Grade::Note, detail.into(), Some(fix))
    }

    pub fn fault(name: &'static str, detail: impl Into<String>, fix: &'static str) -> Self {
        Self::new(name, Grade::Fault, detail.into(), Some(fix))
    }

    pub fn is_ok(&self) -> bool {
        self.grade == Grade::Ok
    }

    pub fn is_skipped(&self) -> bool {
        self.grade == Grade::Skipped
    }

    pub fn is_fault(&self) -> bool {
        self.grade == Grade::Fault
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (style, grade) = match self.grade {
            Grade::Ok => (output::GOOD, "ok"),
            Grade::Skipped => (output::DOUBTFUL, "skip"),
            Grade::Note => (output::DOUBTFUL, "note"),
            Grade::Fault => (output::BAD, "FAULT"),
        };
        let detail = printable(&self.detail, MAX_DETAIL_BYTES);
        writeln!(f, "{style}{grade:<5}{style:#} {:<12}  {detail}", self.name)?;
        if let Some(fix) = self.fix {
            writeln!(f, "{:<19} fix: {fix}", "")?;
        }
        Ok(())
    }
}

/// Joins the first few names for a check's detail, as in `a, b and 3 more`.
pub fn some_names(names: &[String]) -> String {
    if names.len() <= NAMED_OBJECTS {
        return names.join(", ");
    }
    let (named, others) = names.split_at(NAMED_OBJECTS);
    format!("{} and {} more", named.join(", "), others.len())
}

pub fn print(checks: &[Check], format: Format) -> Result<Status> {
    let faults = checks.iter().filter(|check| check.is_fault()).count();
    match format {
        Format::Json => output::print_json(&json!({"healthy": faults == 0, "checks": checks}))?,
        Format::Human => {
            let lines: String = checks.iter().map(Check::to_string).collect();
            output::print(&lines)?;
        }
    }
    Ok(Status::of(faults, 0))
}
