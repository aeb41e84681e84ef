//! Lists the rules as they declare themselves, for `gitops-guard rules --list`.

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
