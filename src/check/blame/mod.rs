//! Traces a rendered object back to the changed line that a finding should point at.
//!
//! Neither kustomize nor Helm says where a value came from. So unless the object is applied exactly as it is written,
//! the line is a guess: the `suspects` module lists the changed files that the object depends on, `clues` says which
//! words to look for, and `lines` scores each changed line.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod clues;
mod lines;
mod location;
mod suspects;

use std::path::Path;

use clues::Clues;
use location::find_field;
pub use location::location_in;
use suspects::Link;

use super::pair::{ObjectChange, SyncedObject, value_at};
use crate::object::Path as FieldPath;
use crate::output::FileLocation;
use crate::render::{Root, Side};
use crate::repo::{Change, Tree};

/// The extra score for the lines of a file that contained the removed object.
const HELD_OBJECT_SCORE: usize = 2;

#[derive(Clone, Copy)]
pub struct Blame<'a> {
    change: &'a Change,
}

impl<'a> Blame<'a> {
    pub fn new(change: &'a Change) -> Self {
        Self { change }
    }

    /// Returns where the root is declared, or else the start of its file.
    pub fn declaration(self, root: Root<'_>) -> FileLocation {
        let tree = self.tree(root.side);
        let path = root.declaring_file();
        if let Some(declaration) = root.declaring_object()
            && let Some(found) =
                find_field(tree, path, &declaration.identity, &FieldPath::default())
        {
            return without_excerpt(found.location);
        }
        FileLocation {
            file: tree.display_name(path),
            line: 1,
            column: 1,
            excerpt: None,
        }
    }

    /// Returns the line that removes an object. `replacement` is the object that has taken its place.
    pub fn removal(
        self,
        removed: SyncedObject<'_>,
        replacement: Option<SyncedObject<'_>>,
    ) -> FileLocation {
        if let Some(replacement) = replacement
            && let Some(location) = self.rename_in_source_file(removed, replacement)
        {
            return location;
        }
        if let Some(location) = self.in_source_file(removed, &FieldPath::default()) {
            return without_excerpt(location);
        }
        let clues = Clues::for_removal(removed, &self.change.before);
        self.best_guess(Some(removed), removed, &clues)
    }

    /// Returns the line that gives a field its new value. An empty `field` means the whole object.
    pub fn update(self, change: ObjectChange<'_>, field: &FieldPath) -> FileLocation {
        let ObjectChange { before, after } = change;
        let location = self
            .in_source_file(after, field)
            .or_else(|| self.in_edited_manifest(change, field))
            .unwrap_or_else(|| self.best_guess(before, after, &Clues::for_field(change, field)));
        if after.object.is_fed_by_secret() {
            return without_excerpt(location);
        }
        location
    }

    fn tree(self, side: Side) -> &'a Tree {
        match side {
            Side::Before => &self.change.before,
            Side::After => &self.change.after,
        }
    }

    /// Finds the field if the object is applied as it is written, and its file has changed.
    fn in_source_file(self, synced: SyncedObject<'_>, field: &FieldPath) -> Option<FileLocation> {
        let source = synced.object.source.as_ref()?;
        if !self.change.differs(&source.file)
            || !synced.root.plan().resources.contains(&source.file)
        {
            return None;
        }
        let tree = self.tree(synced.root.side);
        let file = tree.read(&source.file).ok()?;
        let parsed = file.parsed().ok()?;
        let offset = parsed.manifests.get(source.index)?.offset_of(field);
        Some(location_in(tree.display_name(&source.file), parsed, offset))
    }

    /// Finds the new name or namespace of an object that was renamed within its file.
    fn rename_in_source_file(
        self,
        old: SyncedObject<'_>,
        new: SyncedObject<'_>,
    ) -> Option<FileLocation> {
        if new.source_file() != old.source_file() {
            return None;
        }
        let changed_field = if new.name() == old.name() {
            "metadata.namespace"
        } else {
            "metadata.name"
        };
        self.in_source_file(new, &FieldPath::of(changed_field))
    }

    /// Finds a manifest or a kustomize patch of this very object in which the field has changed. If there are several,
    /// one that has the field's final value is preferred.
    fn in_edited_manifest(
        self,
        change: ObjectChange<'_>,
        field: &FieldPath,
    ) -> Option<FileLocation> {
        let identity = &change.after.object.identity;
        let mut edits = Vec::new();
        for (path, link) in suspects::changed_inputs(self.change, change.before, change.after) {
            if link != Link::OwnRoot {
                continue;
            }
            let Some(later) = find_field(&self.change.after, path, identity, field) else {
                continue;
            };
            let earlier = find_field(&self.change.before, path, identity, field);
            let earlier_value = earlier.map(|earlier| earlier.value).unwrap_or_default();
            if later.value != earlier_value {
                edits.push(later);
            }
        }
        let final_value = value_at(change.after.manifest(), field);
        let edit = edits
            .into_iter()
            .max_by_key(|edit| edit.value == *final_value)?;
        Some(edit.location)
    }

    /// Returns the changed line with the highest score in any file that feeds the object, or else the declaration of
    /// its root. `subject` is the version that the finding is about, which for a removal is the earlier one.
    fn best_guess(
        self,
        before: Option<SyncedObject<'_>>,
        subject: SyncedObject<'_>,
        clues: &Clues,
    ) -> FileLocation {
        // With no earlier files, every line would count as changed.
        if !self.change.has_before {
            return self.declaration(subject.root);
        }
        let mut candidates = Vec::new();
        for (path, link) in suspects::changed_inputs(self.change, before, subject) {
            let Some(mut candidate) = lines::likeliest_line(self.change, path, clues) else {
                continue;
            };
            candidate.score += link.score();
            if subject.root.side == Side::Before && self.was_written_in(subject, path) {
                candidate.score += HELD_OBJECT_SCORE;
            }
            candidates.push(candidate);
        }
        // `max_by_key` takes the last item on a tie, and the first file should win.
        match candidates
            .into_iter()
            .rev()
            .max_by_key(|candidate| candidate.score)
        {
            Some(best) => best.location,
            None => self.declaration(subject.root),
        }
    }

    fn was_written_in(self, removed: SyncedObject<'_>, path: &Path) -> bool {
        let Ok(file) = self.change.before.read(path) else {
            return false;
        };
        file.object_names()
            .any(|written| written.kind == removed.kind().name && written.name == removed.name())
    }
}

fn without_excerpt(location: FileLocation) -> FileLocation {
    FileLocation {
        excerpt: None,
        ..location
    }
}
