//! Creates the objects of each example of `scan` in a cluster, and runs `scan` on them.

use serde::Deserialize;
use serde_json::Value;

use super::example::{Example, Section};
use crate::support::{Actor, Cluster, Verb, eventually, items, run};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    #[serde(rename = "as")]
    actor: String,
    /// Whether the object is a patch of the status. Any other is applied.
    #[serde(default)]
    status: bool,
    object: Value,
}

pub fn sections(cluster: &Cluster) -> Vec<Section> {
    let examples = Example::<Vec<Step>>::load("scan.yaml");
    for step in examples.iter().flat_map(|example| &example.input) {
        let actor = Actor::named(&step.actor);
        let write = if step.status {
            Verb::Patch.by(actor).status()
        } else {
            Verb::Apply.by(actor)
        };
        cluster.write(write, &step.object).ok();
    }

    let scan = |format: &str| run(cluster.program().args(["scan", "-o", format]), "");
    // Discovery shows a change to a CRD with a delay.
    let mut report = Value::Null;
    eventually("scan has a finding for each example", || {
        report = serde_json::from_str(&scan("json").stdout).unwrap();
        let mut rules = examples.iter().map(|example| &example.rule);
        rules.all(|rule| first_message(&report, rule).is_some())
    });

    let text = scan("human").stdout;
    let mut sections = Vec::new();
    for example in examples {
        let message = first_message(&report, &example.rule).unwrap();
        let from_finding = text.lines().skip_while(|line| !line.ends_with(message));
        let finding_and_remedy: Vec<&str> = from_finding.take(2).collect();
        assert_eq!(finding_and_remedy.len(), 2, "{message} is not in: {text}");
        sections.push(example.with_output(finding_and_remedy.join("\n")));
    }
    sections
}

fn first_message<'a>(report: &'a Value, rule: &str) -> Option<&'a str> {
    let owners = items(&report["owners"]).iter();
    let mut findings = owners.flat_map(|owner| items(&owner["findings"]));
    let finding = findings.find(|finding| finding["rule"] == rule)?;
    finding["message"].as_str()
}
