//! The format `github`: workflow commands, which GitHub Actions turns into annotations on a pull request.

use std::fmt;

use super::diagnostic::{Diagnostic, Severity};
use super::report::{FindingsReport, Remark};

pub struct Annotations<'a>(pub &'a FindingsReport);

impl fmt::Display for Annotations<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        for finding in report.unfixed_findings() {
            write_finding(f, finding)?;
        }
        for (severity, remark) in report.remarks() {
            write_remark(f, severity, &remark)?;
        }
        Ok(())
    }
}

fn write_finding(f: &mut fmt::Formatter<'_>, finding: &Diagnostic) -> fmt::Result {
    write!(f, "::error ")?;
    if let Some(location) = finding.file_location() {
        let file = escape_property(&location.file);
        write!(
            f,
            "file={file},line={},col={},",
            location.line, location.column
        )?;
    }
    let message = escape_message(&finding.on_one_line());
    writeln!(f, "title={}::{message}", finding.rule.id)
}

fn write_remark(f: &mut fmt::Formatter<'_>, severity: Severity, remark: &Remark) -> fmt::Result {
    let file = escape_property(&remark.file);
    let line = remark.line.unwrap_or(1);
    let message = escape_message(&remark.message);
    writeln!(f, "::{severity} file={file},line={line}::{message}")
}

/// Escapes a workflow command's message. An unescaped newline would let a manifest's text inject another command.
fn escape_message(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

fn escape_property(text: &str) -> String {
    escape_message(text).replace(':', "%3A").replace(',', "%2C")
}
