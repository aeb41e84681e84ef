//! Collects what a run has found and counted. Every stage of `check` adds to it, and the `outputs` module writes it.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::summary::Summary;
use crate::manifest::Position;
use crate::output::{FileLocation, FindingsReport, Remark, ReportFormat, Severity, counted};

/// A report displays as the closing line of the output, and is serialised as its summary.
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
        format.render(&self.found, self)
    }

    fn saw_no_manifest(&self) -> bool {
        let has_roots = self.summary.render.is_some_and(|counts| counts.roots > 0);
        self.summary.objects == 0
            && !has_roots
            && self.found.unfixed_findings().count() == 0
            && self.found.errors.is_empty()
            && self.found.accepted.is_empty()
    }
}

impl Serialize for CheckReport {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.summary.serialize(serializer)
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { found, summary, .. } = self;
        if let Some(changed) = &summary.changed_files
            && !changed.not_seen.is_empty()
        {
            let not_seen = changed.not_seen.len();
            let all = counted(changed.total(), "changed file");
            write!(f, "Incomplete: {not_seen} of {all} not seen; ")?;
        }

        let unfixed = found.unfixed_findings().count();
        let findings = counted(unfixed, "finding");
        let objects = counted(summary.objects, "object");
        let files = counted(summary.files, "file");
        write!(f, "{findings} in {objects} of {files}")?;

        let fixed = found.failing_findings().count() - unfixed;
        if fixed > 0 {
            write!(f, "; {fixed} fixed")?;
        }
        if !found.accepted.is_empty() {
            write!(f, "; {} accepted", found.accepted.len())?;
        }
        if !found.errors.is_empty() {
            write!(f, "; {}", counted(found.errors.len(), "error"))?;
        }
        for detail in summary.details() {
            write!(f, "; {detail}")?;
        }

        // A run that has looked at nothing must not read like a clean one.
        if self.saw_no_manifest() {
            f.write_str("; nothing was checked, since no manifest was found")?;
        } else if self.has_base && summary.compared == 0 {
            f.write_str("; nothing was compared")?;
        }
        Ok(())
    }
}
