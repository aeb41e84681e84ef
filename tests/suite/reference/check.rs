//! Runs `check` on the example of each of its own rules, which is a small pull request.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::example::{Example, Section};
use crate::check::pull_request::PullRequest;

/// Files by name.
type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    #[serde(default)]
    base: Files,
    /// An empty text removes the file.
    change: Files,
    #[serde(default)]
    flags: String,
    /// Whether the rule gives a warning. That is one line, and does not name its rule.
    #[serde(default, rename = "warning")]
    is_warning: bool,
}

pub fn sections() -> Vec<Section> {
    let mut sections = Vec::new();
    for example in Example::<Input>::load("check.yaml") {
        let finding = first_finding(&example.rule, &example.input);
        sections.push(example.with_output(finding));
    }
    sections
}

fn borrowed(files: &Files) -> Vec<(&str, &str)> {
    let pairs = files.iter();
    pairs
        .map(|(name, text)| (name.as_str(), text.as_str()))
        .collect()
}

/// The paragraph of the output that reports the rule's first finding.
fn first_finding(rule: &str, input: &Input) -> String {
    let request = PullRequest::new(&borrowed(&input.base), &borrowed(&input.change));
    let outcome = request.check(&format!(". {}", input.flags));
    let output = &outcome.stdout;
    let finding = if input.is_warning {
        output.lines().find(|line| line.contains(": warning: "))
    } else {
        let heading = format!(" {rule}: ");
        output
            .split("\n\n")
            .find(|paragraph| paragraph.contains(&heading))
    };
    finding
        .unwrap_or_else(|| panic!("the example of {rule} has no such finding: {outcome:?}"))
        .to_owned()
}
