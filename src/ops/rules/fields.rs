//! The table of immutable fields, in words.

use std::fmt::Write;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::model::constraint::{Added, Changed, Constraint, Omitted};
use crate::object::Kind;
use crate::object::diff::Exception;
use crate::output::{self, Format, Status};
use crate::rules::fields::table::{Section, TABLE};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KindEntry {
    /// Null for the rows that hold for every kind.
    kind: Option<&'static str>,
    group: Option<&'static str>,
    remedy: &'static str,
    rows: Vec<RowEntry>,
}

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

pub fn print(wanted: Option<&str>, format: Format) -> Result<Status> {
    let is_wanted = |section: &&Section| {
        wanted.is_none_or(|wanted| section.kind.is_some_and(|kind| kind.is_called(wanted)))
    };
    let entries: Vec<_> = TABLE
        .iter()
        .filter(is_wanted)
        .map(KindEntry::from)
        .collect();
    let wanted = wanted.unwrap_or_default();
    ensure!(
        !entries.is_empty(),
        "the table has no kind called {wanted}; `gitops-guard rules` lists those that it has"
    );
    match format {
        Format::Json => output::json(&entries)?,
        Format::Human => {
            output::print(
                &entries
                    .iter()
                    .map(KindEntry::text)
                    .collect::<Result<Vec<_>, _>>()?
                    .join("\n"),
            )?;
        }
    }
    Ok(Status::Clean)
}

impl From<&Section> for KindEntry {
    fn from(section: &Section) -> Self {
        let (kind, group) = section.kind.map(|kind| (kind.name, kind.group)).unzip();
        Self {
            kind,
            group,
            remedy: section.remedy,
            rows: section.rows.iter().map(RowEntry::from).collect(),
        }
    }
}

impl From<&Constraint> for RowEntry {
    fn from(row: &Constraint) -> Self {
        let exception = |(pattern, exception): &(_, _)| {
            (*exception == Exception::Free).then(|| format!("`{pattern}`"))
        };
        let free: Vec<_> = row
            .comparison
            .exceptions
            .iter()
            .filter_map(exception)
            .collect();
        let conditions: Vec<_> = row
            .conditions
            .iter()
            .map(|condition| condition.text)
            .collect();
        let notes = [
            (!conditions.is_empty()).then(|| format!("If {}.", conditions.join(", and "))),
            row.gate.map(|gate| {
                format!(
                    "From {}, only with the feature gate {} off.",
                    gate.since, gate.name
                )
            }),
            row.finder
                .map(|finder| format!("Covers only {}.", finder.text)),
            row.exemption
                .map(|exemption| format!("Allows {}.", exemption.text)),
            (!free.is_empty()).then(|| format!("Apart from {}.", free.join(", "))),
            row.comparison
                .exceptions
                .iter()
                .any(|(_, e)| *e == Exception::Set)
                .then(|| "In any order.".to_owned()),
        ];
        Self {
            fields: row.paths.iter().map(ToString::to_string).collect(),
            versions: row.releases.to_string(),
            set_later: match row.added {
                Added::Refused => "denied".to_owned(),
                Added::Accepted => "allowed".to_owned(),
                Added::RefusedSince(release) => format!("denied from {release}"),
            },
            changed: if row.changed == Changed::Accepted {
                "allowed"
            } else {
                "denied"
            },
            left_out: match row.omitted {
                Omitted::Refused => "by owner",
                Omitted::Assigned => "kept",
                Omitted::Accepted => "allowed",
            },
            notes: notes.into_iter().flatten().collect(),
        }
    }
}

impl KindEntry {
    fn title(&self) -> String {
        match (self.kind, self.group) {
            (Some(kind), Some(group)) => Kind::new(group, kind).to_string(),
            _ => "Every kind".to_owned(),
        }
    }

    fn text(&self) -> Result<String, std::fmt::Error> {
        let bold = output::BOLD;
        let mut text = format!("{bold}{}{bold:#}\n", self.title());
        for RowEntry {
            fields,
            versions,
            set_later,
            changed,
            left_out,
            notes,
        } in &self.rows
        {
            writeln!(text, "  {}", fields.join(", "))?;
            writeln!(
                text,
                "      set later: {set_later}; changed: {changed}; left out: {left_out}; versions: {versions}"
            )?;
            notes
                .iter()
                .try_for_each(|note| writeln!(text, "      {note}"))?;
        }
        writeln!(text, "  Next step: {}.", self.remedy)?;
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTRODUCTION: &str = "# Immutable fields

`scripts/generate` writes this page from the table in `src/rules/fields/table`. `gitops-guard rules [KIND]` prints the same.

The columns say what the guard does in its default mode when a field is first set after the create, changed, or left
out or emptied:

| word | meaning |
| --- | --- |
| allowed | the write goes on to the API server untouched |
| denied | 422, or 403 for a [kind that holds data](keep-data.md#what-holds-data) |
| kept | the live value is put back |
| by owner | kept if no GitOps manager set the field, and denied otherwise |

A field with a default is defaulted before the guard sees it, so leaving it out is a change unless it has the default.
";

    #[test]
    fn the_reference_page_is_current() {
        let mut page = INTRODUCTION.to_owned();
        for entry in TABLE.iter().map(KindEntry::from) {
            writeln!(page, "\n## {}\n\n{}.\n", entry.title(), entry.remedy).unwrap();
            page.push_str("| field | set later | changed | left out | versions | notes |\n| --- | --- | --- | --- | --- | --- |\n");
            for RowEntry {
                fields,
                versions,
                set_later,
                changed,
                left_out,
                notes,
            } in &entry.rows
            {
                let (fields, notes) = (fields.join("`, `"), notes.join(" "));
                writeln!(
                    page,
                    "| `{fields}` | {set_later} | {changed} | {left_out} | {versions} | {notes} |"
                )
                .unwrap();
            }
        }
        crate::testing::assert_generated("docs/fields.md", &page);
    }
}
