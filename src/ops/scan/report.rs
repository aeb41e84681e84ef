//! What `scan` found, grouped by what syncs each object.

use std::fmt::{self, Write};
use std::rc::Rc;

use serde::Serialize;

use super::at_risk::{AtRisk, allow_command};
use super::released::Released;
use crate::cluster::Resource;
use crate::manifest::Identity;
use crate::model::{Finding, Rule};
use crate::object::Kind;
use crate::object::text::printable;
use crate::output::{BOLD, Diagnostic, Site, State, Status, counted, error_lines};
use crate::rules::scan::OLD_STORED_VERSION;

const NO_OWNER: &str = "No known owner";

#[derive(Default)]
pub struct Report {
    pub scanned: usize,
    pub affected: Vec<Affected>,
    pub at_risk: Vec<AtRisk>,
    /// Whether the policy lets an annotation allow a delete.
    pub offers_annotation: bool,
    pub released: Vec<Released>,
    pub errors: Vec<String>,
}

/// The kind of an affected object.
pub struct Source {
    pub resource: Resource,
    /// Those that managedFields may name. Empty where it may name any.
    pub api_versions: Vec<String>,
    pub crd: Option<String>,
}

pub struct Affected {
    pub source: Rc<Source>,
    /// Its namespace and name.
    pub place: [String; 2],
    owner: Option<String>,
    findings: Vec<Diagnostic>,
}

fn is_fixable(finding: &Diagnostic) -> bool {
    *finding.rule != OLD_STORED_VERSION
}

impl Affected {
    pub fn new(
        source: Rc<Source>,
        place: [String; 2],
        owner: Option<String>,
        findings: Vec<Finding<'_>>,
    ) -> Self {
        let (resource, [namespace, name]) = (&source.resource, place.clone());
        let kind = Kind::with_version(&resource.api_version, &resource.kind_name).0;
        let object = Identity {
            group: kind.group.to_owned(),
            kind: kind.name.to_owned(),
            namespace,
            name,
        };
        let site = Site::Cluster {
            api_version: resource.api_version.clone(),
        };
        let findings = findings
            .into_iter()
            .map(|finding| Diagnostic::of(&finding, site.clone(), object.clone()))
            .collect();
        Self {
            source,
            place,
            owner,
            findings,
        }
    }

    pub fn has(&self, rule: &Rule) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }

    pub fn mark(&mut self, state: State) {
        self.findings
            .iter_mut()
            .filter(|finding| is_fixable(finding))
            .for_each(|finding| finding.state = state);
    }
}

impl Report {
    pub fn sort_by_owner(&mut self) {
        let order =
            |a: &Option<String>, b: &Option<String>| (a.is_none(), a).cmp(&(b.is_none(), b));
        self.affected.sort_by(|a, b| order(&a.owner, &b.owner));
        self.at_risk.sort_by(|a, b| order(&a.owner, &b.owner));
    }

    pub fn fixable(&mut self) -> impl Iterator<Item = &mut Affected> {
        self.affected
            .iter_mut()
            .filter(|object| object.findings.iter().any(is_fixable))
    }

    fn finding_groups(&self) -> impl Iterator<Item = (Option<&str>, Vec<&Diagnostic>)> {
        let groups = self.affected.chunk_by(|a, b| a.owner == b.owner);
        groups.map(|group| {
            (
                group[0].owner.as_deref(),
                group.iter().flat_map(|object| &object.findings).collect(),
            )
        })
    }

    fn data_groups(&self) -> impl Iterator<Item = (Option<&str>, &[AtRisk])> {
        self.at_risk
            .chunk_by(|a, b| a.owner == b.owner)
            .map(|group| (group[0].owner.as_deref(), group))
    }

    fn count(&self, state: State) -> usize {
        self.affected
            .iter()
            .flat_map(|object| &object.findings)
            .filter(|finding| finding.state == state)
            .count()
    }

    pub fn status(&self) -> Status {
        Status::of(
            self.count(State::Found) + self.count(State::WouldFix),
            self.errors.len(),
        )
    }

    fn allow_command(&self, objects: &[AtRisk]) -> Option<String> {
        allow_command(objects).filter(|_| self.offers_annotation)
    }

    /// `basis` says which policy the verdicts come from.
    pub fn data_at_risk(&self, basis: &str) -> Result<String, fmt::Error> {
        let mut text = if self.at_risk.is_empty() {
            String::new()
        } else {
            format!("{}\n\n", printable(basis, 1_000))
        };
        for (owner, objects) in self.data_groups() {
            writeln!(
                text,
                "{BOLD}Data at risk: {}{BOLD:#}",
                owner.unwrap_or(NO_OWNER)
            )?;
            objects
                .iter()
                .try_for_each(|object| write!(text, "{object}"))?;
            if let Some(command) = self.allow_command(objects) {
                writeln!(
                    text,
                    "  To let all of this be deleted, run: {}",
                    printable(&command, usize::MAX)
                )?;
            }
            text.push('\n');
        }
        if !self.released.is_empty() {
            writeln!(text, "{BOLD}Released volumes{BOLD:#}")?;
            self.released
                .iter()
                .try_for_each(|volume| write!(text, "{volume}"))?;
            text.push('\n');
        }
        Ok(text)
    }

    pub fn findings(&self, as_plan: bool) -> Result<String, fmt::Error> {
        let mut text = String::new();
        for (owner, findings) in self.finding_groups() {
            writeln!(text, "{BOLD}{}{BOLD:#}", owner.unwrap_or(NO_OWNER))?;
            for finding in findings {
                let lead = match (is_fixable(finding), as_plan) {
                    (false, _) => "to fix it,",
                    (true, true) => "plan:",
                    (true, false) => "--fix will",
                };
                write!(
                    text,
                    "{}",
                    Diagnostic {
                        remedy: format!("{lead} {}", finding.remedy),
                        ..finding.clone()
                    }
                )?;
            }
            text.push('\n');
        }
        Ok(text)
    }

    pub fn totals(&self) -> Result<String, fmt::Error> {
        let mut text = error_lines(&self.errors);
        let [found, would_fix, fixed] =
            [State::Found, State::WouldFix, State::Fixed].map(|state| self.count(state));
        write!(
            text,
            "{} in {}",
            counted(found + would_fix + fixed, "finding"),
            counted(self.scanned, "object")
        )?;
        for (count, what) in [(fixed, "fixed"), (would_fix, "would be fixed")]
            .into_iter()
            .filter(|(count, _)| *count > 0)
        {
            write!(text, "; {count} {what}")?;
        }
        Ok(text + "\n")
    }

    pub fn by_owner(&self) -> impl Serialize {
        #[derive(Serialize)]
        struct Findings<'a> {
            owner: Option<&'a str>,
            findings: Vec<&'a Diagnostic>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Data<'a> {
            owner: Option<&'a str>,
            objects: &'a [AtRisk],
            allow_command: Option<String>,
        }
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Whole<'a> {
            scanned: usize,
            owners: Vec<Findings<'a>>,
            data_at_risk: Vec<Data<'a>>,
            released_volumes: &'a [Released],
            errors: &'a [String],
        }
        Whole {
            scanned: self.scanned,
            owners: self
                .finding_groups()
                .map(|(owner, findings)| Findings { owner, findings })
                .collect(),
            data_at_risk: self
                .data_groups()
                .map(|(owner, objects)| Data {
                    owner,
                    objects,
                    allow_command: self.allow_command(objects),
                })
                .collect(),
            released_volumes: &self.released,
            errors: &self.errors,
        }
    }
}
