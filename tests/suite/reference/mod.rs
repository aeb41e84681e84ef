//! Writes `docs/rule-list.md`. The program lists its rules, and each rule is run on its example in
//! `tests/data/rule-examples`, so the page shows only messages that the program really gives.

mod check;
mod example;
mod scan;
mod webhook;

use std::fmt::Write;

use serde::Deserialize;

use self::example::Section;
use crate::support::{Cluster, program, repository, run};

const PAGE: &str = "docs/rule-list.md";
const INTRODUCTION: &str = "# Rules

<!-- scripts/generate writes this page from the rules and tests/data/rule-examples. Do not edit it. -->

A rule is one kind of fault that gitops-guard looks for. This page says what each rule finds, shows its message for an
example, and says what to do about it. `gitops-guard rules --list` prints a shorter list.

A rule's id is a key under `rules` in [the configuration](configuration.md#modes), where you can give the rule a mode of
its own. The id of a webhook's rule also appears in the guard's log, its metrics and its audit annotations. In the
webhook's messages, \"live\" is the value that the cluster has, and \"sent\" is the value in the request.
";

/// A rule as `rules --list` prints it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    id: String,
    applied_by: Vec<String>,
    about: String,
}

/// The rules whose examples are run in one way.
struct Chapter {
    title: &'static str,
    sections: Vec<Section>,
}

fn listed_rules() -> Vec<Rule> {
    let listing = run(program().args(["rules", "--list", "-o=json"]), "").ok();
    serde_json::from_str(&listing).unwrap()
}

fn index(rules: &[Rule]) -> String {
    let mut table = "| rule | applied by | what it finds |\n| --- | --- | --- |\n".to_owned();
    for rule in rules {
        let id = &rule.id;
        let applied_by = rule.applied_by.join(", ");
        let first_sentence = rule.about.split(". ").next().unwrap();
        let summary = first_sentence.trim_end_matches('.');
        writeln!(table, "| [`{id}`](#{id}) | {applied_by} | {summary}. |").unwrap();
    }
    table
}

fn section_text(rule: &Rule, section: &Section) -> String {
    let Section {
        story,
        output,
        advice,
        ..
    } = section;
    format!(
        "\n### {}\n\n{}\n\n**Example.** {story}\n\n```text\n{output}\n```\n\n**What to do.** {advice}\n",
        rule.id, rule.about
    )
}

fn page(rules: &[Rule], chapters: &[Chapter]) -> String {
    let mut page = format!("{INTRODUCTION}\n{}", index(rules));
    for chapter in chapters {
        writeln!(page, "\n## {}", chapter.title).unwrap();
        for section in &chapter.sections {
            let rule = rules.iter().find(|rule| rule.id == section.rule);
            let rule = rule.unwrap_or_else(|| panic!("no rule is called {}", section.rule));
            page.push_str(&section_text(rule, section));
        }
    }
    page
}

#[test]
#[ignore = "needs a control plane"]
fn the_page_of_rules_is_current() {
    let rules = listed_rules();
    let cluster = Cluster::start();
    let chapters = [
        Chapter {
            title: "Rules of the webhook",
            sections: webhook::sections(&cluster),
        },
        Chapter {
            title: "Rules of `check`",
            sections: check::sections(),
        },
        Chapter {
            title: "Rules of `scan`",
            sections: scan::sections(&cluster),
        },
    ];

    let page = page(&rules, &chapters);
    if std::env::var_os("GENERATE").is_some() {
        std::fs::write(repository(PAGE), &page).unwrap();
    }
    for rule in &rules {
        let id = &rule.id;
        let sections = page.matches(&format!("\n### {id}\n")).count();
        assert_eq!(
            sections, 1,
            "{id} needs one example in tests/data/rule-examples"
        );
    }
    let is_current = std::fs::read_to_string(repository(PAGE)).unwrap() == page;
    assert!(is_current, "{PAGE} is out of date; run scripts/generate");
}
