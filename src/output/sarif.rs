//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::diagnostic::{Diagnostic, Remark, Report};
use crate::object::text::percent_encoded;

pub fn log(report: &Report) -> Value {
    let rules: BTreeSet<_> = report.open().map(|finding| finding.rule).collect();
    let rules: Value = rules.into_iter().map(|id| json!({"id": id})).collect();
    let notifications: Value = report.errors.iter().map(notification).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "gitops-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "invocations": [{"executionSuccessful": report.errors.is_empty(), "toolExecutionNotifications": notifications}],
            "results": report.open().map(result).collect::<Value>(),
        }],
    })
}

fn result(finding: &Diagnostic) -> Value {
    let location = match finding.place() {
        Some(place) => location(&place.file, place.line, place.column),
        None => json!({"logicalLocations": [{"name": finding.object, "kind": "resource"}]}),
    };
    json!({"ruleId": finding.rule, "level": "error", "message": {"text": finding.sentences()}, "locations": [location]})
}

fn notification(error: &Remark) -> Value {
    let location = location(&error.file, error.line.unwrap_or(1), error.column.unwrap_or(1));
    json!({"level": "error", "message": {"text": error.message}, "locations": [location]})
}

fn location(file: &str, line: usize, column: usize) -> Value {
    let uri = file.split('/').map(percent_encoded).collect::<Vec<_>>().join("/");
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line, "startColumn": column}}})
}
