//! What a run has counted. It is the `summary` of the JSON output, and the closing lines are made from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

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
    /// The applications to which the change does something that could not be checked.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub applications_not_seen: BTreeSet<String>,
    /// This is set only if no file has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Inventory>,
}

/// How much of an unchanged repository `check` can see.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub applications: usize,
    /// The applications that cannot be rendered in full. Without `--render`, those that need it.
    pub not_rendered: Vec<String>,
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
    #[strum(to_string = "whose CRD is not in Git")]
    NoDefinition,
    #[strum(to_string = "with a value that Git does not show")]
    UnknownValue,
    #[strum(to_string = "that the API server refuses in the base too")]
    RefusedInBase,
    #[strum(to_string = "whose namespace, CRD or other prerequisite comes with this change")]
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
        self.applications_not_seen
            .extend(other.applications_not_seen);
        self.inventory = self.inventory.take().or(other.inventory);
    }
}

impl ChangedFiles {
    pub fn total(&self) -> usize {
        self.compared + self.feed_nothing + self.not_seen.len()
    }
}
