//! The rules, as they declare themselves.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use crate::model::Rule;
use crate::output::{self, BOLD, Format, Status};
use crate::rules;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    id: &'static str,
    applied_by: Vec<&'static str>,
    about: &'static str,
}

fn listings() -> Vec<Listing> {
    let appliers: [(_, Vec<_>); 3] = [
        ("webhook", rules::of_webhook().collect()),
        ("check", rules::of_check().collect()),
        ("scan", rules::of_scan().collect()),
    ];
    let listing = |rule: &'static Rule| {
        let applying = appliers.iter().filter(|(_, rules)| rules.contains(&rule));
        Listing {
            id: rule.id,
            applied_by: applying.map(|(name, _)| *name).collect(),
            about: rule.about,
        }
    };
    rules::all().map(listing).collect()
}

pub fn print(format: Format) -> Result<Status> {
    let listings = listings();
    let mut text = String::new();
    for Listing {
        id,
        applied_by,
        about,
    } in &listings
    {
        writeln!(
            text,
            "{BOLD}{id}{BOLD:#} ({})\n  {about}",
            applied_by.join(", ")
        )?;
    }
    match format {
        Format::Human => output::print(&text)?,
        Format::Json => output::json(&listings)?,
    }
    Ok(Status::Clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTRODUCTION: &str = "# Every rule

`scripts/generate` writes this page from the rules' own declarations. `gitops-guard rules --list` prints the same. Each id
is a key under `rules` in the configuration. That of a webhook's rule is also a metric label and the key of an audit
annotation.

| id | applied by | what it finds |
| --- | --- | --- |
";

    #[test]
    fn the_reference_page_is_current() {
        let row =
            |Listing {
                 id,
                 applied_by,
                 about,
             }| format!("| `{id}` | {} | {about} |\n", applied_by.join(", "));
        let rows: String = listings().into_iter().map(row).collect();
        crate::testing::assert_generated("docs/rule-list.md", &format!("{INTRODUCTION}{rows}"));
    }
}
