//! What `scan` found, grouped by what syncs each object.

use std::fmt::{self, Write};

use serde::{Serialize, Serializer};

use crate::cluster::{Address, Resource};
use crate::object::text::object_name;
use crate::output::{BOLD, Status, counted, error_lines};
use crate::rules::latent::{Hazard, Latent};

#[derive(Default)]
pub struct Report<'a> {
    pub scanned: usize,
    /// In the order of their owners.
    pub affected: Vec<Affected<'a>>,
    pub errors: Vec<String>,
}

pub struct Affected<'a> {
    pub resource: &'a Resource,
    pub namespace: String,
    pub name: String,
    pub owner: Option<String>,
    pub findings: Vec<Latent>,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Found,
    WouldFix,
    Fixed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    rule: &'static str,
    field: String,
    message: &'a str,
    fix: String,
    state: State,
}

impl Affected<'_> {
    pub fn address(&self) -> Address<'_> {
        Address { resource: self.resource, namespace: &self.namespace, name: &self.name }
    }

    pub fn is_fixable(&self) -> bool {
        self.findings.iter().any(|finding| finding.hazard != Hazard::OldStoredVersion)
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.findings.iter().map(|Latent { hazard, path, problem }| Entry {
            api_version: &self.resource.api_version,
            kind: &self.resource.kind_name,
            namespace: &self.namespace,
            name: &self.name,
            rule: hazard.into(),
            field: path.to_string(),
            message: problem,
            fix: match hazard {
                Hazard::OwnsAssignedField => "release the field in managedFields".to_owned(),
                Hazard::PoisonedLastApplied => "clean the annotation; Git must not have these either".to_owned(),
                Hazard::OldStoredVersion => format!("run `gitops-guard migrate {}`", self.name),
            },
            state: if *hazard == Hazard::OldStoredVersion { State::Found } else { self.state },
        })
    }
}

impl fmt::Display for Affected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        object_name(&self.resource.kind_name, &self.namespace, &self.name).fmt(f)
    }
}

impl Report<'_> {
    fn groups(&self) -> impl Iterator<Item = &[Affected<'_>]> {
        self.affected.chunk_by(|a, b| a.owner == b.owner)
    }

    fn count(&self, state: State) -> usize {
        self.affected.iter().flat_map(Affected::entries).filter(|entry| entry.state == state).count()
    }

    pub fn status(&self) -> Status {
        Status::of(self.count(State::Found) + self.count(State::WouldFix), self.errors.len())
    }

    pub fn findings(&self, as_plan: bool) -> Result<String, fmt::Error> {
        let mut text = String::new();
        for group in self.groups() {
            writeln!(text, "{BOLD}{}{BOLD:#}", group[0].owner.as_deref().unwrap_or("No known owner"))?;
            for object in group {
                for (Entry { field, message, fix, .. }, finding) in object.entries().zip(&object.findings) {
                    let lead = match finding.hazard {
                        Hazard::OldStoredVersion => "to fix it,",
                        _ if as_plan => "plan:",
                        _ => "--fix will",
                    };
                    writeln!(text, "  {object}: {field} {message}\n    {lead} {fix}")?;
                }
            }
            text.push('\n');
        }
        Ok(text)
    }

    pub fn totals(&self) -> Result<String, fmt::Error> {
        let mut text = error_lines(&self.errors);
        let [found, would_fix, fixed] = [State::Found, State::WouldFix, State::Fixed].map(|state| self.count(state));
        write!(text, "{} in {}", counted(found + would_fix + fixed, "finding"), counted(self.scanned, "object"))?;
        for (count, what) in
            [(fixed, "fixed"), (would_fix, "would be fixed")].into_iter().filter(|(count, _)| *count > 0)
        {
            write!(text, "; {count} {what}")?;
        }
        Ok(text + "\n")
    }

    /// Entries are made as they are written, so that a large report is not in memory twice.
    pub fn by_owner(&self) -> impl Serialize {
        struct Entries<'a>(&'a [Affected<'a>]);
        impl Serialize for Entries<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_seq(self.0.iter().flat_map(Affected::entries))
            }
        }
        #[derive(Serialize)]
        struct Group<'a> {
            owner: Option<&'a str>,
            findings: Entries<'a>,
        }
        #[derive(Serialize)]
        struct Whole<'a> {
            scanned: usize,
            owners: Vec<Group<'a>>,
            errors: &'a [String],
        }
        let owners =
            self.groups().map(|group| Group { owner: group[0].owner.as_deref(), findings: Entries(group) }).collect();
        Whole { scanned: self.scanned, owners, errors: &self.errors }
    }
}
