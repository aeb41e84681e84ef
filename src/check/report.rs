//! What a run has found and counted.

use std::fmt;

use serde::Serialize;

use crate::output::{self, Remark, counted};

#[derive(Default)]
pub struct Report {
    pub found: output::Report,
    pub summary: Summary,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub files: usize,
    pub objects: usize,
    pub compared: usize,
    pub ambiguous: usize,
    pub unreadable_in_base: usize,
    pub skipped_documents: usize,
    pub skipped_templates: usize,
}

impl Report {
    pub fn error(&mut self, file: &str, position: Option<(usize, usize)>, message: &str) {
        self.found.errors.push(Remark::new(file, position, message));
    }
}

pub struct Totals<'a>(pub &'a Report);

impl Serialize for Totals<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.summary.serialize(serializer)
    }
}

impl fmt::Display for Totals<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { files, objects, compared, ambiguous, unreadable_in_base, skipped_documents, skipped_templates } =
            self.0.summary;
        let (open, errors) = (self.0.found.open().count(), self.0.found.errors.len());
        let fixed = self.0.found.findings.len() - open;
        let details = [
            (fixed, format!("{fixed} fixed")),
            (errors, counted(errors, "error")),
            (compared, format!("{compared} compared")),
            (ambiguous, format!("{ambiguous} not compared because several share an identity")),
            (unreadable_in_base, format!("{} unreadable in the base", counted(unreadable_in_base, "file"))),
            (skipped_documents, format!("{} skipped as no manifest", counted(skipped_documents, "document"))),
            (skipped_templates, format!("{} skipped", counted(skipped_templates, "Helm template"))),
        ];
        let head =
            format!("{} in {} of {}", counted(open, "finding"), counted(objects, "object"), counted(files, "file"));
        let parts: Vec<_> = [head]
            .into_iter()
            .chain(details.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text))
            .collect();
        f.write_str(&parts.join("; "))
    }
}
