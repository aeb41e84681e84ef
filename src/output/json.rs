//! JSON for programs. Its keys are released, and differ between files and clusters.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::diagnostic::{Accepted, Diagnostic, Remark, Report, Site, State};

pub fn render(report: &Report, summary: &impl Serialize) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Whole<'a, S> {
        findings: &'a [Diagnostic],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        accepted: &'a [Accepted],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        warnings: &'a [Remark],
        errors: &'a [Remark],
        summary: S,
    }
    let Report { findings, accepted, warnings, errors, .. } = report;
    Ok(serde_json::to_string_pretty(&Whole { findings, accepted, warnings, errors, summary })? + "\n")
}

impl Serialize for Diagnostic {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match &self.site {
            Site::File(place) => {
                map.serialize_entry("file", &place.file)?;
                map.serialize_entry("line", &place.line)?;
                map.serialize_entry("column", &place.column)?;
                map.serialize_entry("rule", self.rule)?;
                map.serialize_entry("object", &self.object)?;
                map.serialize_entry("field", &self.field)?;
                map.serialize_entry("message", &self.message())?;
                map.serialize_entry("fix", &self.remedy)?;
                map.serialize_entry("fixed", &(self.state == State::Fixed))?;
                map.serialize_entry("losesData", &self.loses_data)?;
                map.serialize_entry("guardRepairs", &self.guard_repairs)?;
            }
            Site::Cluster { api_version, kind, namespace, name } => {
                map.serialize_entry("apiVersion", api_version)?;
                map.serialize_entry("kind", kind)?;
                map.serialize_entry("namespace", namespace)?;
                map.serialize_entry("name", name)?;
                map.serialize_entry("rule", self.rule)?;
                map.serialize_entry("field", &self.field)?;
                map.serialize_entry("message", &self.problem)?;
                map.serialize_entry("fix", &self.remedy)?;
                map.serialize_entry("state", &self.state)?;
            }
        }
        map.end()
    }
}
