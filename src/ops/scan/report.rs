//! What `scan` has found, as text and as JSON. Both are grouped by what syncs each object.

use std::fmt::{self, Write};

use serde::Serialize;

use super::affected::{AffectedObject, is_fixable};
use super::at_risk::{AtRisk, allow_command};
use super::released::ReleasedVolume;
use crate::object::text::printable;
use crate::output::{BOLD, Diagnostic, FixState, Status, counted, error_lines};

const NO_OWNER: &str = "No known Kustomization, HelmRelease or Application";
const MAX_EXPLANATION_BYTES: usize = 1_000;

#[derive(Default)]
pub struct ScanReport {
    pub scanned: usize,
    pub affected: Vec<AffectedObject>,
    pub at_risk: Vec<AtRisk>,
    /// Whether the policy lets an annotation allow a delete.
    pub heeds_annotations: bool,
    pub released_volumes: Vec<ReleasedVolume>,
    pub errors: Vec<String>,
}

/// Whether the report presents the remedies as an offer or as a plan.
#[derive(Clone, Copy)]
pub enum Remedies {
    /// `--fix` was not given.
    Offered,
    /// `--fix` is about to carry them out.
    Planned,
}

#[derive(Serialize)]
struct FindingsOfOwner<'a> {
    owner: Option<&'a str>,
    findings: Vec<&'a Diagnostic>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DataOfOwner<'a> {
    owner: Option<&'a str>,
    objects: &'a [AtRisk],
    allow_command: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JsonReport<'a> {
    scanned: usize,
    owners: Vec<FindingsOfOwner<'a>>,
    data_at_risk: Vec<DataOfOwner<'a>>,
    released_volumes: &'a [ReleasedVolume],
    errors: &'a [String],
}

impl ScanReport {
    /// Adds an error unless the report has it already. Some kinds are listed twice, and fail in the same way each time.
    pub fn add_error(&mut self, error: &anyhow::Error) {
        let message = format!("{error:#}");
        if !self.errors.contains(&message) {
            self.errors.push(message);
        }
    }

    /// Sorts the objects by what syncs them, which the grouped output depends on. Objects with no known owner come
    /// last.
    pub fn sort_by_owner(&mut self) {
        self.affected
            .sort_by_cached_key(|object| (object.owner.is_none(), object.owner.clone()));
        self.at_risk
            .sort_by_cached_key(|object| (object.owner.is_none(), object.owner.clone()));
    }

    fn findings_by_owner(&self) -> Vec<FindingsOfOwner<'_>> {
        let mut groups = Vec::new();
        for objects in self.affected.chunk_by(|a, b| a.owner == b.owner) {
            groups.push(FindingsOfOwner {
                owner: objects[0].owner.as_deref(),
                findings: objects.iter().flat_map(|object| &object.findings).collect(),
            });
        }
        groups
    }

    fn data_by_owner(&self) -> Vec<DataOfOwner<'_>> {
        let mut groups = Vec::new();
        for objects in self.at_risk.chunk_by(|a, b| a.owner == b.owner) {
            groups.push(DataOfOwner {
                owner: objects[0].owner.as_deref(),
                objects,
                allow_command: if self.heeds_annotations {
                    allow_command(objects)
                } else {
                    None
                },
            });
        }
        groups
    }

    fn count_findings(&self, state: FixState) -> usize {
        let findings = self.affected.iter().flat_map(|object| &object.findings);
        findings.filter(|finding| finding.state == state).count()
    }

    pub fn status(&self) -> Status {
        let unfixed =
            self.count_findings(FixState::Found) + self.count_findings(FixState::WouldFix);
        Status::of(unfixed, self.errors.len())
    }

    /// The data at risk and the released volumes. `explanation` says which policy the verdicts come from.
    pub fn data_text(&self, explanation: &str) -> Result<String, fmt::Error> {
        let mut text = String::new();
        if !self.at_risk.is_empty() {
            writeln!(text, "{}\n", printable(explanation, MAX_EXPLANATION_BYTES))?;
        }
        for group in self.data_by_owner() {
            writeln!(
                text,
                "{BOLD}Data at risk: {}{BOLD:#}",
                group.owner.unwrap_or(NO_OWNER)
            )?;
            for object in group.objects {
                write!(text, "{object}")?;
            }
            if let Some(command) = &group.allow_command {
                writeln!(
                    text,
                    "  To let all of this be deleted, run: {}",
                    printable(command, usize::MAX)
                )?;
            }
            writeln!(text)?;
        }
        if !self.released_volumes.is_empty() {
            writeln!(text, "{BOLD}PersistentVolumes whose PVC is gone{BOLD:#}")?;
            for volume in &self.released_volumes {
                write!(text, "{volume}")?;
            }
            writeln!(text)?;
        }
        Ok(text)
    }

    pub fn findings_text(&self, remedies: Remedies) -> Result<String, fmt::Error> {
        let mut text = String::new();
        for group in self.findings_by_owner() {
            writeln!(text, "{BOLD}{}{BOLD:#}", group.owner.unwrap_or(NO_OWNER))?;
            for finding in group.findings {
                let lead_in = match remedies {
                    _ if !is_fixable(finding) => "to fix it,",
                    Remedies::Planned => "plan:",
                    Remedies::Offered => "--fix will",
                };
                let mut shown = finding.clone();
                shown.remedy = format!("{lead_in} {}", finding.remedy);
                write!(text, "{shown}")?;
            }
            writeln!(text)?;
        }
        Ok(text)
    }

    /// The errors, and the last line of the output.
    pub fn totals_text(&self) -> Result<String, fmt::Error> {
        let fixed = self.count_findings(FixState::Fixed);
        let would_fix = self.count_findings(FixState::WouldFix);
        let all = self.count_findings(FixState::Found) + would_fix + fixed;

        let mut text = error_lines(&self.errors);
        write!(
            text,
            "{} in {}",
            counted(all, "finding"),
            counted(self.scanned, "object")
        )?;
        if fixed > 0 {
            write!(text, "; {fixed} fixed")?;
        }
        if would_fix > 0 {
            write!(text, "; {would_fix} would be fixed")?;
        }
        writeln!(text)?;
        Ok(text)
    }

    pub fn as_json(&self) -> impl Serialize {
        JsonReport {
            scanned: self.scanned,
            owners: self.findings_by_owner(),
            data_at_risk: self.data_by_owner(),
            released_volumes: &self.released_volumes,
            errors: &self.errors,
        }
    }
}
