//! What a run has counted. It is the `summary` of the JSON output, and the closing line is made from it.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::output::counted;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub files: usize,
    pub objects: usize,
    pub compared: usize,
    /// The objects that were not compared because several earlier objects have their identity.
    pub ambiguous: usize,
    pub unreadable_in_base: usize,
    pub skipped_documents: usize,
    pub skipped_templates: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub render: Option<RootCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<ChangedFiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<RehearsalCounts>,
}

/// `roots` is the sum of the other three.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RootCounts {
    pub roots: usize,
    pub rendered: usize,
    pub unchanged: usize,
    pub not_rendered: usize,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangedFiles {
    pub compared: usize,
    pub feed_nothing: usize,
    pub not_seen: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RehearsalCounts {
    /// The Kubernetes version of the throwaway API server, if one was used.
    pub kubernetes: Option<String>,
    pub rehearsed: usize,
    pub not_rehearsed: BTreeMap<NoVerdict, usize>,
}

/// Why a rehearsal could not tell whether the API server accepts an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum NoVerdict {
    #[strum(to_string = "with no CRD in Git")]
    NoDefinition,
    #[strum(to_string = "with a value that Git does not show")]
    UnknownValue,
    #[strum(to_string = "refused in the base too")]
    RefusedInBase,
    #[strum(to_string = "waiting for a namespace, CRD or other object of this change")]
    Waiting,
}

impl Summary {
    /// Adds the counts of another part of the same run.
    pub fn merge(&mut self, other: Self) {
        self.files += other.files;
        self.objects += other.objects;
        self.compared += other.compared;
        self.ambiguous += other.ambiguous;
        self.unreadable_in_base += other.unreadable_in_base;
        self.skipped_documents += other.skipped_documents;
        self.skipped_templates += other.skipped_templates;
        self.render = self.render.or(other.render);
        self.changed_files = self.changed_files.take().or(other.changed_files);
        self.rehearsal = self.rehearsal.take().or(other.rehearsal);
    }

    /// Returns a phrase of the closing line for each thing that the run has done or skipped.
    pub fn details(&self) -> Vec<String> {
        let mut details = Vec::new();
        if let Some(roots) = self.render {
            details.push(roots.to_string());
        }
        if self.compared > 0 {
            details.push(format!("{} compared", self.compared));
        }
        if let Some(rehearsal) = &self.rehearsal {
            details.push(rehearsal.to_string());
        }
        if let Some(changed) = &self.changed_files
            && changed.feed_nothing > 0
        {
            let files = counted(changed.feed_nothing, "changed file");
            details.push(format!("{files} that nothing syncs"));
        }
        if self.ambiguous > 0 {
            let count = self.ambiguous;
            details.push(format!(
                "{count} not compared because several share an identity"
            ));
        }
        if self.unreadable_in_base > 0 {
            let files = counted(self.unreadable_in_base, "file");
            details.push(format!("{files} unreadable in the base"));
        }
        if self.skipped_documents > 0 {
            let documents = counted(self.skipped_documents, "document");
            details.push(format!("{documents} skipped as no manifest"));
        }
        if self.skipped_templates > 0 {
            let templates = counted(self.skipped_templates, "template");
            details.push(format!("{templates} skipped"));
        }
        details
    }
}

impl ChangedFiles {
    pub fn total(&self) -> usize {
        self.compared + self.feed_nothing + self.not_seen.len()
    }
}

impl fmt::Display for RootCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let roots = counted(self.roots, "root");
        write!(f, "{} of {roots} rendered", self.rendered)?;
        if self.unchanged > 0 {
            write!(f, ", {} unchanged", self.unchanged)?;
        }
        if self.not_rendered > 0 {
            write!(f, ", {} not rendered", self.not_rendered)?;
        }
        Ok(())
    }
}

impl fmt::Display for RehearsalCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rehearsed", self.rehearsed)?;
        if let Some(version) = &self.kubernetes {
            write!(f, " on Kubernetes {version}")?;
        }
        for (reason, count) in &self.not_rehearsed {
            write!(f, ", but not {count} {reason}")?;
        }
        Ok(())
    }
}
