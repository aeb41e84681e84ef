//! Puts the table of immutable fields in words, for `gitops-guard rules [KIND]` and `docs/fields.md`.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::model::constraint::{Added, Changed, Constraint, Omitted};
use crate::object::Kind;
use crate::object::diff::Exception;
use crate::output::{self, BOLD, Format, Status};
use crate::rules::fields::table::{Section, TABLE};

/// What the words in a row mean. It ends the command's output, and opens the manual's page.
const LEGEND: &str = "\
Each row says what the guard does, in its default mode, with an update that sets a field which the object did
not have (set later), changes it (changed), or omits or empties it (left out):

- allowed: The update goes on to the API server untouched.
- denied: The guard refuses the update with a 422, or with a 403 if the object holds data.
- kept: The guard puts the live value back.
- by owner: The guard puts the live value back if no GitOps tool had set it, and otherwise refuses the update.
";

/// One section of the table.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KindEntry {
    /// The kind and the group are `None` for the rows that hold for every kind.
    kind: Option<&'static str>,
    group: Option<&'static str>,
    remedy: &'static str,
    rows: Vec<RowEntry>,
}

/// One row of the table: what the guard does when its fields are first set after the create, changed, or left out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RowEntry {
    fields: Vec<String>,
    versions: String,
    set_later: String,
    changed: &'static str,
    left_out: &'static str,
    notes: Vec<String>,
}

/// Prints the sections for the kind called `wanted`, or all of them.
pub fn print(wanted: Option<&str>, format: Format) -> Result<Status> {
    let mut sections: Vec<&Section> = TABLE.iter().collect();
    if let Some(wanted) = wanted {
        sections.retain(|section| section.kind.is_some_and(|kind| kind.is_called(wanted)));
        ensure!(
            !sections.is_empty(),
            "no immutable fields are known for a kind called {wanted}; `gitops-guard rules` lists all the kinds"
        );
    }
    let entries: Vec<KindEntry> = sections.into_iter().map(KindEntry::new).collect();
    match format {
        Format::Json => output::print_json(&entries)?,
        Format::Human => {
            let mut paragraphs: Vec<String> = entries.iter().map(KindEntry::to_string).collect();
            paragraphs.push(LEGEND.to_owned());
            output::print(&paragraphs.join("\n"))?;
        }
    }
    Ok(Status::Clean)
}

impl KindEntry {
    fn new(section: &Section) -> Self {
        Self {
            kind: section.kind.map(|kind| kind.name),
            group: section.kind.map(|kind| kind.group),
            remedy: section.remedy,
            rows: section.rows.iter().map(RowEntry::new).collect(),
        }
    }

    fn title(&self) -> String {
        match (self.group, self.kind) {
            (Some(group), Some(kind)) => Kind::new(group, kind).to_string(),
            _ => "Every kind".to_owned(),
        }
    }
}

impl fmt::Display for KindEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{BOLD}{}{BOLD:#}", self.title())?;
        for row in &self.rows {
            writeln!(f, "  {}", row.fields.join(", "))?;
            writeln!(
                f,
                "      set later: {}; changed: {}; left out: {}; versions: {}",
                row.set_later, row.changed, row.left_out, row.versions
            )?;
            for note in &row.notes {
                writeln!(f, "      {note}")?;
            }
        }
        writeln!(f, "  Next step: {}.", self.remedy)
    }
}

impl RowEntry {
    fn new(row: &Constraint) -> Self {
        let set_later = match row.added {
            Added::Refused => "denied".to_owned(),
            Added::Accepted => "allowed".to_owned(),
            Added::RefusedSince(release) => format!("denied from {release}"),
        };
        let changed = if row.changed == Changed::Accepted {
            "allowed"
        } else {
            "denied"
        };
        let left_out = match row.omitted {
            Omitted::Refused => "by owner",
            Omitted::Assigned => "kept",
            Omitted::Accepted => "allowed",
        };
        Self {
            fields: row.paths.iter().map(ToString::to_string).collect(),
            versions: row.releases.to_string(),
            set_later,
            changed,
            left_out,
            notes: notes(row),
        }
    }
}

/// One sentence for each thing that limits the row.
fn notes(row: &Constraint) -> Vec<String> {
    let mut notes = Vec::new();
    if !row.conditions.is_empty() {
        let conditions: Vec<&str> = row
            .conditions
            .iter()
            .map(|condition| condition.text)
            .collect();
        notes.push(format!("If {}.", conditions.join(", and ")));
    }
    if let Some(gate) = row.gate {
        notes.push(format!(
            "From {}, only with the feature gate {} off.",
            gate.since, gate.name
        ));
    }
    if let Some(finder) = row.finder {
        notes.push(format!("Covers only {}.", finder.text));
    }
    if let Some(exemption) = row.exemption {
        notes.push(format!("Allows {}.", exemption.text));
    }

    let exceptions = &row.comparison.exceptions;
    let mutable_fields: Vec<String> = exceptions
        .iter()
        .filter(|(_, exception)| *exception == Exception::Free)
        .map(|(pattern, _)| format!("`{pattern}`"))
        .collect();
    if !mutable_fields.is_empty() {
        notes.push(format!("Apart from {}.", mutable_fields.join(", ")));
    }
    if exceptions
        .iter()
        .any(|(_, exception)| *exception == Exception::Set)
    {
        notes.push("In any order.".to_owned());
    }
    notes
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    const INTRODUCTION: &str = "# Immutable fields

<!-- scripts/generate writes this page from the table in src/rules/fields/table. Do not edit it. -->

These are the fields of built-in kinds that the API server does not allow to change. `gitops-guard rules [KIND]` prints
the same.

The API server fills in defaults before the guard sees an update. So leaving out a field that has a default counts as a
change to that default. [Keep data](keep-data.md#what-holds-data) says which objects hold data.
";

    #[test]
    fn the_reference_page_is_current() {
        let mut page = format!("{INTRODUCTION}\n{LEGEND}");
        for entry in TABLE.iter().map(KindEntry::new) {
            writeln!(page, "\n## {}\n\n{}.\n", entry.title(), entry.remedy).unwrap();
            page.push_str("| field | set later | changed | left out | versions | notes |\n");
            page.push_str("| --- | --- | --- | --- | --- | --- |\n");
            for row in &entry.rows {
                let fields = row.fields.join("`, `");
                let notes = row.notes.join(" ");
                writeln!(
                    page,
                    "| `{fields}` | {} | {} | {} | {} | {notes} |",
                    row.set_later, row.changed, row.left_out, row.versions
                )
                .unwrap();
            }
        }
        crate::testing::assert_generated("docs/fields.md", &page);
    }
}
