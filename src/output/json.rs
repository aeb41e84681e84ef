//! JSON for programs. Its keys are released, and differ between files and clusters.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::diagnostic::{
    Accepted, Diagnostic, Diff, FindingsReport, FixState, Location, Remark, Severity,
};

pub fn render(report: &FindingsReport, summary: &impl Serialize) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Whole<'a, S> {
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
    let (
        FindingsReport {
            accepted,
            errors,
            diffs,
            ..
        },
        findings,
    ) = (report, report.failing_findings().collect());
    let warnings = report
        .remarks()
        .filter(|(severity, _)| *severity == Severity::Warning)
        .map(|(_, remark)| remark)
        .collect();
    Ok(serde_json::to_string_pretty(&Whole {
        findings,
        accepted,
        warnings,
        errors,
        diffs,
        summary,
    })? + "\n")
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.site {
            Location::File(place) => {
                map.serialize_entry("file", &place.file)?;
                map.serialize_entry("line", &place.line)?;
                map.serialize_entry("column", &place.column)?;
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
