//! Collects what a run has found and counted. Every stage of `check` adds to it, and the `outputs` module writes it.

use anyhow::Result;

use super::closing::closing_of;
use super::summary::Summary;
use crate::manifest::Position;
use crate::output::{FileLocation, FindingsReport, Remark, ReportFormat, Severity};

#[derive(Default)]
pub struct CheckReport {
    pub found: FindingsReport,
    pub summary: Summary,
    /// Whether the run was asked to compare the files with anything.
    pub has_base: bool,
}

impl CheckReport {
    pub fn error(&mut self, file: &str, position: Option<Position>, message: &str) {
        self.found.errors.push(Remark::at(file, position, message));
    }

    pub fn warn(&mut self, file: &str, position: Option<Position>, message: &str) {
        self.found
            .warnings
            .push(Remark::at(file, position, message));
    }

    /// Adds an error or a warning, according to `severity`.
    pub fn remark(
        &mut self,
        severity: Severity,
        file: &str,
        position: Option<Position>,
        message: &str,
    ) {
        match severity {
            Severity::Error => self.error(file, position, message),
            Severity::Warning => self.warn(file, position, message),
        }
    }

    pub fn remark_at(&mut self, severity: Severity, location: &FileLocation, message: &str) {
        let position = Position {
            line: location.line,
            column: location.column,
        };
        self.remark(severity, &location.file, Some(position), message);
    }

    /// Adds what another part of the same run has found.
    pub fn merge(&mut self, other: Self) {
        self.found.findings.extend(other.found.findings);
        self.found.accepted.extend(other.found.accepted);
        self.found.errors.extend(other.found.errors);
        self.found.warnings.extend(other.found.warnings);
        self.summary.merge(other.summary);
    }

    pub fn render(&self, format: ReportFormat) -> Result<String> {
        let closing = closing_of(&self.found, &self.summary, self.has_base);
        format.render(&self.found, &closing, &self.summary)
    }
}
