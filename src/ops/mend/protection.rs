//! Keeps the sync that `mend` sets off from deleting data.
//!
//! A Kustomization does not show what it is about to prune, and Helm shows it only after some failures. So for the
//! length of the run, each object that holds data has the annotation with which its tool leaves it alone. An object
//! that turns out to have left Git keeps the annotation, and the user is told. So does every object if the run has
//! cleared the way and the sync has then failed before pruning, since the tool's own next attempt may pass.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::course::{Course, Verdict};
use crate::cluster::{AnyObject, FIELD_MANAGER, Fields};
use crate::gitops::SyncKind;
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::sync::data::{is_exposed, policy_of};
use crate::ops::sync::journal::ProtectedObject;
use crate::ops::sync::{ObjectRef, Progress, Survey, SyncStatus, tool_for};

const CONCURRENT_READS: usize = 8;
const ANNOTATE: &str = "annotate the objects that hold data, so that this sync cannot delete them";
const REMOVE_ANNOTATION: &str = "remove that annotation from the objects that are still in Git";

#[derive(Default)]
pub struct Protection {
    /// The writes that add the annotation. Only [`Self::before_sync`] finds any.
    additions: Vec<Write>,
    /// The writes that remove it again. Only [`Self::after_sync`] finds any.
    removals: Vec<Write>,
    /// Whether a sync that may still delete something is running.
    must_wait: bool,
    /// The objects that have left Git, and that only the annotation has kept.
    pub kept: Vec<ObjectRef>,
    /// The objects that keep the annotation, and their entry in the journal, until a later run.
    pub undecided: Vec<ObjectRef>,
}

/// What becomes of the annotation on one object at the end of a run.
#[derive(Debug, PartialEq)]
enum Fate {
    /// It is removed, unless another field manager has set it too.
    Removed,
    /// It stays, because the commit that has just been synced has it.
    IsInGit,
    /// It stays, because the object has left Git.
    KeepsObject,
    /// It stays until a sync has shown whether the object is in Git.
    Undecided,
}

impl Protection {
    /// Finds the objects of these syncs that still lack the annotation, and adds them to the run's journal.
    pub async fn before_sync(
        survey: &Survey,
        course: &mut Course,
        syncs: &[&SyncStatus],
    ) -> Result<Self> {
        let mut protection = Self::default();
        if course.is_data_protected || syncs.is_empty() {
            return Ok(protection);
        }
        let journal = &mut course.journal;
        for sync in syncs.iter().filter(|sync| sync.may_prune) {
            let Some(annotation) = Annotation::of(sync.name.kind) else {
                continue;
            };
            let objects = sync.deployed_data.iter().flatten().map(|data| &data.object);
            let mut found = stream::iter(objects)
                .map(|object| async move { anyhow::Ok((object, survey.read(object).await?)) })
                .buffered(CONCURRENT_READS);
            while let Some((object, live)) = found.try_next().await? {
                let Some(live) = live.filter(|live| is_exposed(sync, live)) else {
                    continue;
                };
                protection.additions.push(annotation.add_to(&live));
                let entry = ProtectedObject {
                    object: object.clone(),
                    sync: sync.name.clone(),
                };
                if !journal.protected.contains(&entry) {
                    journal.protected.push(entry);
                }
            }
        }
        // A write can lose a race, so the objects are read again and again until none lacks the annotation.
        course.is_data_protected = protection.additions.is_empty();
        Ok(protection)
    }

    /// Finds the objects in the journal whose annotation can go again. `own` is the status of the run's own sync.
    pub async fn after_sync(
        survey: &Survey,
        course: &Course,
        own: Option<&SyncStatus>,
    ) -> Result<Self> {
        let mut protection = Self::default();
        let protected = &course.journal.protected;
        let mut parent = None;
        if let Some(entry) = protected.iter().find(|entry| entry.sync != *course.name()) {
            parent = tool_for(entry.sync.kind).read(survey, &entry.sync).await?;
        }
        let mut found = stream::iter(protected)
            .map(|entry| async move { anyhow::Ok((entry, survey.read(&entry.object).await?)) })
            .buffered(CONCURRENT_READS);
        while let Some((entry, live)) = found.try_next().await? {
            let (Some(live), Some(annotation)) = (live, Annotation::of(entry.sync.kind)) else {
                continue;
            };
            if live.annotation(annotation.key) != Some(annotation.value) {
                continue;
            }
            let mut syncs = own.into_iter().chain(&parent);
            let sync = syncs.find(|sync| sync.name == entry.sync);
            protection.must_wait |= sync.is_some_and(|sync| may_still_delete(course, sync));
            match sync.map_or(Fate::Removed, |sync| fate_of(&entry.object, course, sync)) {
                Fate::Removed if !annotation.has_other_manager(&live) => {
                    protection.removals.push(annotation.remove_from(&live));
                }
                Fate::Removed | Fate::IsInGit => {}
                Fate::KeepsObject => protection.kept.push(entry.object.clone()),
                Fate::Undecided => protection.undecided.push(entry.object.clone()),
            }
        }
        Ok(protection)
    }

    pub fn plan_start(&self, plan: &mut Plan) {
        plan.then_writes(ANNOTATE.to_owned(), self.additions.clone());
    }

    pub fn announce_end(plan: &mut Plan, course: &Course) {
        if !course.journal.protected.is_empty() {
            plan.then(Step::later(REMOVE_ANNOTATION.to_owned()));
        }
    }

    pub fn plan_end(&self, plan: &mut Plan) {
        if self.must_wait {
            plan.then(Step::wait_for("the running sync to end"));
        }
        plan.then_writes(REMOVE_ANNOTATION.to_owned(), self.removals.clone());
    }
}

fn fate_of(object: &ObjectRef, course: &Course, sync: &SyncStatus) -> Fate {
    let mut listed = sync.deployed_data.iter().flatten();
    let entry = listed.find(|data| data.object == *object);
    let is_missing_from_list = sync.deployed_data.is_some() && entry.is_none();
    if is_missing_from_list || sync.data_to_prune.contains(object) {
        return Fate::KeepsObject;
    }
    if entry.is_some_and(|data| data.is_kept_by_manifest) {
        return Fate::IsInGit;
    }
    if is_prune_ahead(course, sync) {
        return Fate::Undecided;
    }
    Fate::Removed
}

/// Whether `mend` has opened the way to a prune that has not happened yet. The sync's list of objects is then still
/// that of an earlier commit.
fn is_prune_ahead(course: &Course, sync: &SyncStatus) -> bool {
    let has_cleared_the_way = sync.name == *course.name() && course.journal.has_cleared_the_way();
    let has_pruned = course.has_synced() || course.tool.is_past_pruning(sync);
    has_cleared_the_way && !has_pruned && sync.may_prune && !sync.is_being_deleted()
}

fn may_still_delete(course: &Course, sync: &SyncStatus) -> bool {
    let tool = tool_for(sync.name.kind);
    if sync.is_busy {
        return !tool.is_past_pruning(sync);
    }
    let is_unanswered = matches!(course.verdict, Some(Verdict::Unanswered(_)));
    course.progress_of(Some(sync)) == Progress::Running && !is_unanswered
}

/// The annotation with which a tool does not delete an object.
struct Annotation {
    key: &'static str,
    value: &'static str,
}

impl Annotation {
    fn of(kind: SyncKind) -> Option<Self> {
        let (key, value) = policy_of(kind).annotation_to_keep()?.split_once(": ")?;
        // Flux skips the apply of an object that would not change. If a commit added the very value that `mend` has
        // set, Flux would not become its manager, and `mend` would remove it. Flux ignores the case of this value when
        // it prunes, but not when it looks for changes.
        let value = match kind {
            SyncKind::Kustomization => "Disabled",
            _ => value,
        };
        Some(Self { key, value })
    }

    fn add_to(&self, live: &AnyObject) -> Write {
        Write::patch_any(live, self.patch(&json!(self.value)))
    }

    fn remove_from(&self, live: &AnyObject) -> Write {
        Write::patch_any(live, self.patch(&Value::Null))
    }

    fn patch(&self, value: &Value) -> Value {
        json!({"metadata": {"annotations": {self.key: value}}})
    }

    fn has_other_manager(&self, live: &AnyObject) -> bool {
        let field = format!("f:{}", self.key);
        let mut entries = live.items("metadata.managedFields").iter();
        entries.any(|entry| {
            entry["manager"] != FIELD_MANAGER
                && entry.at("fieldsV1.f:metadata.f:annotations")[&field].is_object()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gitops::SyncName;
    use crate::ops::sync::{DeployedObject, UserCommand};

    #[test]
    fn the_annotation_goes_only_if_no_prune_that_mend_has_made_possible_is_ahead() {
        let name = SyncName::new(SyncKind::Kustomization, "ops", "shop");
        let claim = ObjectRef::new("PersistentVolumeClaim", "shop", "data");
        let mut course = Course::new(name.clone(), UserCommand::default());
        course.verdict = Some(Verdict::StillFails(Vec::new()));
        let mut sync = SyncStatus::new(name);
        assert_eq!(fate_of(&claim, &course, &sync), Fate::Removed);

        sync.deployed_data = Some(vec![DeployedObject {
            object: claim.clone(),
            is_kept_by_manifest: false,
        }]);
        assert_eq!(fate_of(&claim, &course, &sync), Fate::Removed);
        course.journal.has_other_changes = true;
        assert_eq!(fate_of(&claim, &course, &sync), Fate::Undecided);
        sync.may_prune = false;
        assert_eq!(fate_of(&claim, &course, &sync), Fate::Removed);
        sync.deployed_data = Some(Vec::new());
        assert_eq!(fate_of(&claim, &course, &sync), Fate::KeepsObject);
    }
}
