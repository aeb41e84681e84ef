//! The format `human`: text for a terminal. It is always styled, and `print` drops the styles where they are unwanted.

use std::fmt;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use super::diagnostic::{Diagnostic, FileLocation, FixState, Severity};
use super::report::{Accepted, Diff, FindingsReport, Remark};
use super::terminal::{BAD, BOLD, DOUBTFUL, GOOD, printable_path};
use crate::manifest::{Excerpt, Position};

pub struct HumanReport<'a>(pub &'a FindingsReport);

impl fmt::Display for HumanReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        for Diff { application, text } in &report.diffs {
            writeln!(f, "{BOLD}{application}{BOLD:#}\n{text}")?;
        }
        for finding in report.failing_findings() {
            write!(f, "{finding}")?;
        }
        for accepted in &report.accepted {
            write_accepted(f, accepted)?;
        }
        for (severity, remark) in report.remarks() {
            write_remark(f, severity, &remark)?;
        }
        Ok(())
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file_location() {
            None => write_cluster_finding(f, self),
            Some(location) if self.state == FixState::Fixed => {
                write_fixed_finding(f, self, location)
            }
            Some(location) => write_file_finding(f, self, location),
        }
    }
}

/// Writes a finding about a live object. The lines are indented, since `scan` lists objects under a heading that names
/// what syncs them.
fn write_cluster_finding(f: &mut fmt::Formatter<'_>, finding: &Diagnostic) -> fmt::Result {
    writeln!(f, "  {}: {}", finding.object, finding.message())?;
    for advice in finding.advice() {
        writeln!(f, "    {advice}")?;
    }
    Ok(())
}

fn write_fixed_finding(
    f: &mut fmt::Formatter<'_>,
    finding: &Diagnostic,
    location: &FileLocation,
) -> fmt::Result {
    let prefix = file_prefix(&location.file, Some(location.position()));
    let Diagnostic { object, field, .. } = finding;
    writeln!(f, "{prefix} {GOOD}fixed{GOOD:#}: {object}: removed {field}")
}

fn write_file_finding(
    f: &mut fmt::Formatter<'_>,
    finding: &Diagnostic,
    location: &FileLocation,
) -> fmt::Result {
    let prefix = file_prefix(&location.file, Some(location.position()));
    let rule = finding.rule.id;
    let message = finding.message();
    writeln!(
        f,
        "{prefix} {BAD}{rule}{BAD:#}: {}: {message}",
        finding.object
    )?;

    let mut details = Group::with_level(Level::ERROR);
    if let Some(excerpt) = &location.excerpt {
        details = details.element(underlined_key(excerpt, location.line));
    }
    for advice in finding.advice() {
        details = details.element(Level::NOTE.no_name().message(format!("{advice}.")));
    }
    writeln!(f, "{}\n", Renderer::styled().render(&[details]))
}

fn write_accepted(f: &mut fmt::Formatter<'_>, accepted: &Accepted) -> fmt::Result {
    let Accepted { finding, reason } = accepted;
    if let Some(location) = finding.file_location() {
        let prefix = file_prefix(&location.file, Some(location.position()));
        write!(f, "{prefix} ")?;
    }
    let rule = finding.rule.id;
    let object = &finding.object;
    writeln!(
        f,
        "{GOOD}accepted{GOOD:#}: {rule}: {object}: {}. The comment says: {reason}",
        finding.message()
    )
}

fn write_remark(f: &mut fmt::Formatter<'_>, severity: Severity, remark: &Remark) -> fmt::Result {
    let prefix = file_prefix(&remark.file, remark.position());
    let style = match severity {
        Severity::Error => BAD,
        Severity::Warning => DOUBTFUL,
    };
    writeln!(f, "{prefix} {style}{severity}{style:#}: {}", remark.message)
}

/// `FILE:LINE:COLUMN:`, which terminals and editors turn into a link.
fn file_prefix(file: &str, position: Option<Position>) -> String {
    let file = printable_path(file);
    match position {
        Some(Position { line, column }) => format!("{BOLD}{file}:{line}:{column}:{BOLD:#}"),
        None => format!("{BOLD}{file}:{BOLD:#}"),
    }
}

/// The source line, with the key at the finding's column underlined.
fn underlined_key(excerpt: &Excerpt, line: usize) -> Snippet<'_, Annotation<'_>> {
    let Excerpt { before, after } = excerpt;
    let key_start = before.len();
    let key_length = after.find(':').unwrap_or(after.len());
    let underline = AnnotationKind::Primary.span(key_start..key_start + key_length);
    Snippet::source(format!("{before}{after}"))
        .line_start(line)
        .annotation(underline)
}
