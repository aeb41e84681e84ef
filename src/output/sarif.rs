//! SARIF 2.1.0, for code scanning. Accepted findings are left out, since GitHub shows suppressed results as alerts.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::diagnostic::{Diagnostic, FindingsReport, Remark, Severity};
use crate::model::Rule;
use crate::object::text::percent_encoded;

pub fn log(report: &FindingsReport) -> Value {
    let rules: BTreeMap<_, _> = report
        .unfixed_findings()
        .map(|finding| (finding.rule.id, finding.rule))
        .collect();
    let rules: Value = rules.into_values().map(descriptor).collect();
    let notifications: Value = report.remarks().map(notification).collect();
    let mut fingerprints = Fingerprints::default();
    let results: Value = report
        .unfixed_findings()
        .map(|finding| result(finding, &fingerprints.of(finding)))
        .collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "gitops-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "invocations": [{"executionSuccessful": report.errors.is_empty(), "toolExecutionNotifications": notifications}],
            "results": results,
        }],
    })
}

fn descriptor(rule: &Rule) -> Value {
    let markdown = rule.about.replace('{', "{{").replace('}', "}}");
    let text = markdown.replace('`', "");
    let summary = text.find(". ").map_or(&*text, |stop| &text[..=stop]);
    json!({
        "id": rule.id,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": text},
        "help": {"text": text, "markdown": markdown},
        "defaultConfiguration": {"level": "error"},
    })
}

fn result(finding: &Diagnostic, fingerprint: &str) -> Value {
    let location = match finding.file_location() {
        Some(place) => location(&place.file, place.line, place.column),
        None => {
            json!({"logicalLocations": [{"name": finding.object.to_string(), "kind": "resource"}]})
        }
    };
    json!({
        "ruleId": finding.rule.id,
        "level": "error",
        "message": message(&finding.sentences()),
        "locations": [location],
        "partialFingerprints": {"objectField/v1": fingerprint},
    })
}

fn notification((level, remark): (Severity, Remark)) -> Value {
    let location = location(
        &remark.file,
        remark.line.unwrap_or(1),
        remark.column.unwrap_or(1),
    );
    json!({"level": level.to_string(), "message": message(&remark.message), "locations": [location]})
}

/// Braces mark placeholders, and `[text](target)` is a link. Other brackets need no escape, and viewers would show one.
fn message(text: &str) -> Value {
    let text = text.replace('{', "{{").replace('}', "}}");
    let has_link = text.contains("](");
    json!({"text": if has_link { text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") } else { text }})
}

fn location(file: &str, line: usize, column: usize) -> Value {
    let path = file
        .split('/')
        .map(percent_encoded)
        .collect::<Vec<_>>()
        .join("/");
    let artifact = if file.starts_with('/') {
        json!({"uri": format!("file://{path}")})
    } else {
        json!({"uri": path, "uriBaseId": "%SRCROOT%"})
    };
    json!({"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line, "startColumn": column}}})
}

/// Names a finding by what it is about, so that it stays the same alert when lines move or values change.
#[derive(Default)]
struct Fingerprints(HashMap<String, usize>);

impl Fingerprints {
    fn of(&mut self, finding: &Diagnostic) -> String {
        let file = finding.file_location().map_or("", |place| &place.file);
        let digest = Sha256::digest(
            [
                finding.rule.id,
                file,
                &finding.object.to_string(),
                &finding.field.to_string(),
            ]
            .join("\0"),
        );
        let hash = BASE64_URL_SAFE_NO_PAD.encode(&digest[..12]);
        let occurrence = self.0.entry(hash.clone()).or_default();
        *occurrence += 1;
        format!("{hash}:{occurrence}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_neither_a_placeholder_nor_a_link() {
        assert_eq!(message("ports[0] is {0}")["text"], "ports[0] is {{0}}");
        assert_eq!(
            message(r"\[a](https://example.com)")["text"],
            r"\\\[a\](https://example.com)"
        );
    }
}
