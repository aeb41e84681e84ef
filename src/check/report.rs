//! What a run has found and counted.

use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::render::Counts;
use crate::manifest::Identity;
use crate::output::{self, Diagnostic, Place, Remark, counted};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub render: Option<Counts>,
}

impl Report {
    pub fn error(&mut self, file: &str, position: Option<(usize, usize)>, message: &str) {
        self.found.errors.push(Remark::new(file, position, message));
    }

    pub fn warn(&mut self, file: &str, position: Option<(usize, usize)>, message: &str) {
        self.found.warnings.push(Remark::new(file, position, message));
    }

    /// Takes the outcome of comparing one object.
    pub fn compared(&mut self, outcome: Result<Vec<Diagnostic>>, object: &Identity, place: impl FnOnce() -> Place) {
        match outcome {
            Ok(findings) => {
                self.summary.compared += 1;
                self.found.findings.extend(findings);
            }
            Err(error) => {
                let Place { file, line, column, .. } = place();
                self.error(&file, Some((line, column)), &format!("cannot compare {object}: {error:#}"));
            }
        }
    }

    /// Adds what was found in other files.
    pub fn absorb(&mut self, Self { found, summary }: Self) {
        self.found.findings.extend(found.findings);
        self.found.accepted.extend(found.accepted);
        self.found.errors.extend(found.errors);
        self.summary.files += summary.files;
        self.summary.objects += summary.objects;
        self.summary.skipped_documents += summary.skipped_documents;
        self.summary.skipped_templates += summary.skipped_templates;
    }
}

pub struct Totals<'a> {
    pub report: &'a Report,
    pub has_base: bool,
}

impl Serialize for Totals<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.report.summary.serialize(serializer)
    }
}

impl fmt::Display for Totals<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { found, summary } = self.report;
        let Summary {
            files,
            objects,
            compared,
            ambiguous,
            unreadable_in_base,
            skipped_documents,
            skipped_templates,
            render,
        } = *summary;
        let (open, errors, accepted) = (found.open().count(), found.errors.len(), found.accepted.len());
        let fixed = found.findings.len() - open;
        write!(f, "{} in {} of {}", counted(open, "finding"), counted(objects, "object"), counted(files, "file"))?;
        let details = [
            (fixed, format!("{fixed} fixed")),
            (accepted, format!("{accepted} accepted")),
            (errors, counted(errors, "error")),
            (usize::from(render.is_some()), render.unwrap_or_default().to_string()),
            (compared, format!("{compared} compared")),
            (ambiguous, format!("{ambiguous} not compared because several share an identity")),
            (unreadable_in_base, format!("{} unreadable in the base", counted(unreadable_in_base, "file"))),
            (skipped_documents, format!("{} skipped as no manifest", counted(skipped_documents, "document"))),
            (skipped_templates, format!("{} skipped", counted(skipped_templates, "template"))),
        ];
        details.iter().filter(|(count, _)| *count > 0).try_for_each(|(_, text)| write!(f, "; {text}"))?;
        if objects + open + errors + accepted == 0 && render.is_none_or(|counts| counts.roots == 0) {
            f.write_str("; nothing was checked, since no manifest was found")
        } else if self.has_base && compared == 0 {
            f.write_str("; nothing was compared")
        } else {
            Ok(())
        }
    }
}
