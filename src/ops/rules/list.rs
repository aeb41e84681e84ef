//! The rules, as they declare themselves.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use crate::model::Rule;
use crate::output::{self, BOLD, Format, Status};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    id: &'static str,
    applied_by: Vec<&'static str>,
    about: &'static str,
}

/// One entry for each id. Each list of rules comes with the name of what applies it.
pub fn entries(lists: &[(&'static str, Vec<&'static Rule>)]) -> Vec<Entry> {
    let mut entries = Vec::<Entry>::new();
    for (applier, rule) in lists.iter().flat_map(|(applier, rules)| rules.iter().map(move |rule| (*applier, rule))) {
        match entries.iter_mut().find(|entry| entry.id == rule.id) {
            Some(entry) => entry.applied_by.push(applier),
            None => entries.push(Entry { id: rule.id, applied_by: vec![applier], about: rule.about }),
        }
    }
    entries
}

pub fn print(entries: &[Entry], format: Format) -> Result<Status> {
    let mut text = String::new();
    for Entry { id, applied_by, about } in entries {
        writeln!(text, "{BOLD}{id}{BOLD:#} ({})\n  {about}", applied_by.join(", "))?;
    }
    match format {
        Format::Human => output::print(&text)?,
        Format::Json => output::json(&entries)?,
    }
    Ok(Status::Clean)
}

#[cfg(test)]
pub fn reference_page(entries: &[Entry]) -> String {
    let row = |Entry { id, applied_by, about }: &Entry| format!("| `{id}` | {} | {about} |\n", applied_by.join(", "));
    let introduction = "# Every rule

`scripts/generate` writes this page from the rules' own declarations. `gitops-guard rules --list` prints the same. The id
of a webhook's rule is a key under `rules` in the configuration, a metric label and the key of an audit annotation.

| id | applied by | what it finds |
| --- | --- | --- |
";
    [introduction.to_owned()].into_iter().chain(entries.iter().map(row)).collect()
}
