//! What a run has found and counted.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::output::{self, Place, Remark, counted};

/// It displays as the closing line, and is serialised as its summary.
#[derive(Default)]
pub struct Report {
    pub found: output::Report,
    pub summary: Summary,
    pub has_base: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<ChangedFiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsed>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rehearsed {
    /// The throwaway API server's release, if one was asked.
    pub kubernetes: Option<String>,
    pub rehearsed: usize,
    pub not_rehearsed: BTreeMap<Unjudged, usize>,
}

/// Why the rehearsal says nothing of an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum Unjudged {
    #[strum(to_string = "with no CRD in Git")]
    NoDefinition,
    #[strum(to_string = "with a value that Git does not show")]
    UnknownValue,
    #[strum(to_string = "refused in the base too")]
    RefusedInBase,
    #[strum(to_string = "waiting for a namespace, CRD or other object of this change")]
    Waiting,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFiles {
    pub compared: usize,
    pub feed_nothing: usize,
    pub not_seen: Vec<String>,
}

/// Each root is in one of the last three.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    pub roots: usize,
    pub rendered: usize,
    pub unchanged: usize,
    pub not_rendered: usize,
}

impl Report {
    pub fn error(&mut self, file: &str, position: Option<(usize, usize)>, message: &str) {
        self.found.errors.push(Remark::new(file, position, message));
    }

    pub fn warn(&mut self, file: &str, position: Option<(usize, usize)>, message: &str) {
        self.found
            .warnings
            .push(Remark::new(file, position, message));
    }

    /// Something that was not seen in full.
    pub fn gap(&mut self, place: &Place, message: &str, is_error: bool) {
        (if is_error { Self::error } else { Self::warn })(
            self,
            &place.file,
            Some((place.line, place.column)),
            message,
        );
    }

    /// Adds what was found in other files.
    pub fn absorb(&mut self, Self { found, summary, .. }: Self) {
        self.found.findings.extend(found.findings);
        self.found.accepted.extend(found.accepted);
        self.found.errors.extend(found.errors);
        self.found.warnings.extend(found.warnings);
        self.summary.rehearsal = self.summary.rehearsal.take().or(summary.rehearsal);
        self.summary.compared += summary.compared;
        self.summary.ambiguous += summary.ambiguous;
        self.summary.files += summary.files;
        self.summary.objects += summary.objects;
        self.summary.skipped_documents += summary.skipped_documents;
        self.summary.skipped_templates += summary.skipped_templates;
    }
}

impl Serialize for Report {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.summary.serialize(serializer)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { found, summary, .. } = self;
        let Summary {
            files,
            objects,
            compared,
            ambiguous,
            render,
            ref changed_files,
            ref rehearsal,
            ..
        } = *summary;
        let Summary {
            unreadable_in_base,
            skipped_documents,
            skipped_templates,
            ..
        } = *summary;
        let (open, errors, accepted) = (
            found.open().count(),
            found.errors.len(),
            found.accepted.len(),
        );
        let fixed = found.faults().count() - open;
        let (not_seen, feed_nothing, changed) = changed_files.as_ref().map_or((0, 0, 0), |it| {
            (
                it.not_seen.len(),
                it.feed_nothing,
                it.compared + it.feed_nothing + it.not_seen.len(),
            )
        });
        if not_seen > 0 {
            write!(
                f,
                "Incomplete: {not_seen} of {} not seen; ",
                counted(changed, "changed file")
            )?;
        }
        write!(
            f,
            "{} in {} of {}",
            counted(open, "finding"),
            counted(objects, "object"),
            counted(files, "file")
        )?;
        let details = [
            (fixed, format!("{fixed} fixed")),
            (accepted, format!("{accepted} accepted")),
            (errors, counted(errors, "error")),
            (
                usize::from(render.is_some()),
                render.unwrap_or_default().to_string(),
            ),
            (compared, format!("{compared} compared")),
            (
                usize::from(rehearsal.is_some()),
                rehearsal
                    .as_ref()
                    .map(Rehearsed::to_string)
                    .unwrap_or_default(),
            ),
            (
                feed_nothing,
                format!(
                    "{} that nothing syncs",
                    counted(feed_nothing, "changed file")
                ),
            ),
            (
                ambiguous,
                format!("{ambiguous} not compared because several share an identity"),
            ),
            (
                unreadable_in_base,
                format!(
                    "{} unreadable in the base",
                    counted(unreadable_in_base, "file")
                ),
            ),
            (
                skipped_documents,
                format!(
                    "{} skipped as no manifest",
                    counted(skipped_documents, "document")
                ),
            ),
            (
                skipped_templates,
                format!("{} skipped", counted(skipped_templates, "template")),
            ),
        ];
        details
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(_, text)| write!(f, "; {text}"))?;
        if objects + open + errors + accepted == 0 && render.is_none_or(|counts| counts.roots == 0)
        {
            f.write_str("; nothing was checked, since no manifest was found")
        } else if self.has_base && compared == 0 {
            f.write_str("; nothing was compared")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Rehearsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rehearsed", self.rehearsed)?;
        self.kubernetes
            .iter()
            .try_for_each(|release| write!(f, " on Kubernetes {release}"))?;
        self.not_rehearsed
            .iter()
            .try_for_each(|(why, count)| write!(f, ", but not {count} {why}"))
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} of {} rendered",
            self.rendered,
            counted(self.roots, "root")
        )?;
        let others = [
            (self.unchanged, "unchanged"),
            (self.not_rendered, "not rendered"),
        ];
        others
            .iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}
