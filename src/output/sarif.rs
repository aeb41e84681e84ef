//! The format `sarif`: SARIF 2.1.0, for code scanning. Accepted findings are left out, since GitHub shows suppressed
//! results as alerts.

use std::collections::{BTreeMap, HashMap};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::diagnostic::{Diagnostic, Severity};
use super::report::{FindingsReport, Remark};
use crate::model::Rule;
use crate::object::text::percent_encoded;

/// How many bytes of the hash a fingerprint uses.
const FINGERPRINT_BYTES: usize = 12;

/// The whole SARIF document, which the standard calls a log.
pub fn log(report: &FindingsReport) -> Value {
    let mut rules_by_id = BTreeMap::new();
    let mut results = Vec::new();
    let mut fingerprints = Fingerprints::default();
    for finding in report.unfixed_findings() {
        rules_by_id.insert(finding.rule.id, finding.rule);
        let fingerprint = fingerprints.assign(finding);
        results.push(result(finding, &fingerprint));
    }
    let rules: Vec<Value> = rules_by_id.into_values().map(rule_descriptor).collect();

    let mut notifications = Vec::new();
    for (severity, remark) in report.remarks() {
        notifications.push(notification(severity, &remark));
    }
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

fn rule_descriptor(rule: &Rule) -> Value {
    let markdown = escape_braces(rule.about);
    let text = markdown.replace('`', "");
    let first_sentence = match text.find(". ") {
        Some(full_stop) => &text[..=full_stop],
        None => &text,
    };
    json!({
        "id": rule.id,
        "shortDescription": {"text": first_sentence},
        "fullDescription": {"text": text},
        "help": {"text": text, "markdown": markdown},
        "defaultConfiguration": {"level": "error"},
    })
}

fn result(finding: &Diagnostic, fingerprint: &str) -> Value {
    let location = match finding.file_location() {
        Some(in_file) => physical_location(&in_file.file, in_file.line, in_file.column),
        None => {
            json!({"logicalLocations": [{"name": finding.object.to_string(), "kind": "resource"}]})
        }
    };
    json!({
        "ruleId": finding.rule.id,
        "level": "error",
        "message": message(&finding.on_one_line()),
        "locations": [location],
        "partialFingerprints": {"objectField/v1": fingerprint},
    })
}

fn notification(severity: Severity, remark: &Remark) -> Value {
    let line = remark.line.unwrap_or(1);
    let column = remark.column.unwrap_or(1);
    json!({
        "level": severity.to_string(),
        "message": message(&remark.message),
        "locations": [physical_location(&remark.file, line, column)],
    })
}

fn message(text: &str) -> Value {
    let mut text = escape_braces(text);
    // `[text](target)` is a link in SARIF. Other brackets need no escape, and viewers would show the backslash.
    if text.contains("](") {
        text = text
            .replace('\\', r"\\")
            .replace('[', r"\[")
            .replace(']', r"\]");
    }
    json!({"text": text})
}

/// Doubles each brace, since single braces mark a placeholder in SARIF.
fn escape_braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn physical_location(file: &str, line: usize, column: usize) -> Value {
    let segments: Vec<_> = file.split('/').map(percent_encoded).collect();
    let path = segments.join("/");
    let artifact = if file.starts_with('/') {
        json!({"uri": format!("file://{path}")})
    } else {
        json!({"uri": path, "uriBaseId": "%SRCROOT%"})
    };
    json!({"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line, "startColumn": column}}})
}

/// Assigns fingerprints to findings. A fingerprint hashes the rule, file, object and field, so a finding stays the same
/// alert when lines move or values change.
#[derive(Default)]
struct Fingerprints {
    /// How many findings have had each hash so far. The count is appended to the hash, so that findings with the same
    /// rule, file, object and field still get different fingerprints.
    occurrences: HashMap<String, usize>,
}

impl Fingerprints {
    fn assign(&mut self, finding: &Diagnostic) -> String {
        let file = finding
            .file_location()
            .map_or("", |location| &location.file);
        let Diagnostic {
            rule,
            object,
            field,
            ..
        } = finding;
        let digest = Sha256::digest(format!("{}\0{file}\0{object}\0{field}", rule.id));
        let hash = BASE64_URL_SAFE_NO_PAD.encode(&digest[..FINGERPRINT_BYTES]);

        let occurrence = self.occurrences.entry(hash.clone()).or_default();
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
