//! What `doctor` found, and how it is printed.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use crate::object::text::printable;
use crate::output::{self, Format, Status};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Ok,
    /// It could not be checked from here, which the dry run makes up for.
    Skipped,
    /// Worth knowing, and may well be meant.
    Note,
    Fault,
}

#[derive(Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    name: &'static str,
    #[serde(rename = "status")]
    pub grade: Grade,
    detail: String,
    fix: Option<&'static str>,
}

impl Check {
    pub fn ok(name: &'static str, detail: String) -> Self {
        Self {
            name,
            grade: Grade::Ok,
            detail,
            fix: None,
        }
    }

    pub fn is_fault(&self) -> bool {
        self.grade == Grade::Fault
    }

    pub fn skipped(name: &'static str, detail: String) -> Self {
        Self {
            grade: Grade::Skipped,
            ..Self::ok(name, detail)
        }
    }

    pub fn note(name: &'static str, detail: String, fix: &'static str) -> Self {
        Self {
            grade: Grade::Note,
            ..Self::fault(name, detail, fix)
        }
    }

    pub fn fault(name: &'static str, detail: String, fix: &'static str) -> Self {
        Self {
            name,
            grade: Grade::Fault,
            detail,
            fix: Some(fix),
        }
    }
}

pub fn print(checks: &[Check], format: Format) -> Result<Status> {
    let faults = checks.iter().filter(|check| check.is_fault()).count();
    match format {
        Format::Json => {
            output::json(&serde_json::json!({"healthy": faults == 0, "checks": checks}))?
        }
        Format::Human => output::print(&text(checks)?)?,
    }
    Ok(Status::of(faults, 0))
}

fn text(checks: &[Check]) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    for Check {
        name,
        grade,
        detail,
        fix,
    } in checks
    {
        let (style, word) = match grade {
            Grade::Ok => (output::GOOD, "ok"),
            Grade::Skipped => (output::DOUBTFUL, "skip"),
            Grade::Note => (output::DOUBTFUL, "note"),
            Grade::Fault => (output::BAD, "FAULT"),
        };
        writeln!(
            text,
            "{style}{word:<5}{style:#} {name:<12}  {}",
            printable(detail, 1_000)
        )?;
        fix.iter()
            .try_for_each(|fix| writeln!(text, "{:<19} fix: {fix}", ""))?;
    }
    Ok(text)
}
