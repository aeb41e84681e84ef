//! Lists the rules as they declare themselves, for `gitops-guard rules --list` and `docs/rule-list.md`.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use crate::model::Rule;
use crate::output::{self, BOLD, Format, Status};
use crate::rules;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedRule {
    id: &'static str,
    applied_by: Vec<&'static str>,
    about: &'static str,
}

impl ListedRule {
    fn new(rule: &'static Rule) -> Self {
        let mut applied_by = Vec::new();
        if rules::of_webhook().any(|applied| applied == rule) {
            applied_by.push("webhook");
        }
        if rules::of_check().any(|applied| applied == rule) {
            applied_by.push("check");
        }
        if rules::of_scan().any(|applied| applied == rule) {
            applied_by.push("scan");
        }
        Self {
            id: rule.id,
            applied_by,
            about: rule.about,
        }
    }
}

impl fmt::Display for ListedRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{BOLD}{}{BOLD:#} ({})",
            self.id,
            self.applied_by.join(", ")
        )?;
        writeln!(f, "  {}", self.about)
    }
}

pub fn print(format: Format) -> Result<Status> {
    let listed: Vec<ListedRule> = rules::all().map(ListedRule::new).collect();
    match format {
        Format::Json => output::print_json(&listed)?,
        Format::Human => {
            let text: String = listed.iter().map(ListedRule::to_string).collect();
            output::print(&text)?;
        }
    }
    Ok(Status::Clean)
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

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
        let mut page = INTRODUCTION.to_owned();
        for rule in rules::all().map(ListedRule::new) {
            let applied_by = rule.applied_by.join(", ");
            writeln!(page, "| `{}` | {applied_by} | {} |", rule.id, rule.about).unwrap();
        }
        crate::testing::assert_generated("docs/rule-list.md", &page);
    }
}
