//! The format `json`, for other programs. Its keys are a public interface and must not change. A finding in a file and
//! one in a cluster have different keys.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::diagnostic::{Diagnostic, FixState, Location};
use super::report::{Accepted, Diff, FindingsReport, Remark};

#[derive(Serialize)]
struct JsonReport<'a, S> {
    findings: Vec<&'a Diagnostic>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    accepted: &'a [Accepted],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: Vec<Remark>,
    errors: &'a [Remark],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    diffs: &'a [Diff],
    summary: S,
}

pub fn render(report: &FindingsReport, summary: &impl Serialize) -> serde_json::Result<String> {
    let json_report = JsonReport {
        findings: report.failing_findings().collect(),
        accepted: &report.accepted,
        warnings: report.all_warnings(),
        errors: &report.errors,
        diffs: &report.diffs,
        summary,
    };
    let text = serde_json::to_string_pretty(&json_report)?;
    Ok(text + "\n")
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.location {
            Location::File(location) => {
                map.serialize_entry("file", &location.file)?;
                map.serialize_entry("line", &location.line)?;
                map.serialize_entry("column", &location.column)?;
                map.serialize_entry("rule", self.rule.id)?;
                map.serialize_entry("object", &self.object.to_string())?;
                map.serialize_entry("field", &self.field.to_string())?;
                map.serialize_entry("message", &self.message())?;
                map.serialize_entry("fix", &self.remedy)?;
                map.serialize_entry("fixed", &(self.state == FixState::Fixed))?;
                map.serialize_entry("losesData", &self.loses_data)?;
                map.serialize_entry("guardRepairs", &self.guard_repairs)?;
            }
            Location::Cluster { api_version } => {
                map.serialize_entry("apiVersion", api_version)?;
                map.serialize_entry("kind", &self.object.kind)?;
                map.serialize_entry("namespace", &self.object.namespace)?;
                map.serialize_entry("name", &self.object.name)?;
                map.serialize_entry("rule", self.rule.id)?;
                map.serialize_entry("field", &self.field.to_string())?;
                map.serialize_entry("message", &self.problem)?;
                map.serialize_entry("fix", &self.remedy)?;
                map.serialize_entry("state", &self.state)?;
            }
        }
        map.end()
    }
}
