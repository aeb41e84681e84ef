//! Keeps the sync that `mend` sets off from deleting data.
//!
//! A Kustomization does not show what it is about to prune, and Helm shows it only after some failures. So for the
//! length of the run, each object that holds data has the annotation with which its tool leaves it alone. An object
//! that turns out to have left Git keeps the annotation, and the user is told.

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::course::Course;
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
    /// The writes that add the annotation while the run has no verdict, and those that remove it afterwards.
    writes: Vec<Write>,
    /// Whether a sync that may still delete something is running.
    must_wait: bool,
    /// The objects that have left Git, and that only the annotation has kept.
    pub kept: Vec<ObjectRef>,
}

impl Protection {
    /// Finds the objects of these syncs that still lack the annotation, and adds them to the run's journal.
    pub async fn before_sync(
        survey: &Survey,
        course: &mut Course,
        syncs: &[&SyncStatus],
    ) -> Result<Self> {
        let mut protection = Self::default();
        let journal = &mut course.journal;
        if journal.is_data_protected {
            return Ok(protection);
        }
        for sync in syncs {
            let Some(annotation) = Annotation::of(sync.name.kind) else {
                continue;
            };
            let objects = sync.deployed_data.iter().map(|data| &data.object);
            let mut found = stream::iter(objects)
                .map(|object| async move { anyhow::Ok((object, survey.read(object).await?)) })
                .buffered(CONCURRENT_READS);
            while let Some((object, live)) = found.try_next().await? {
                let Some(live) = live.filter(|live| is_exposed(sync, live)) else {
                    continue;
                };
                protection.writes.push(annotation.add_to(&live));
                let entry = ProtectedObject {
                    object: object.clone(),
                    sync: sync.name.clone(),
                };
                if !journal.protected.contains(&entry) {
                    journal.protected.push(entry);
                }
            }
        }
        journal.is_data_protected = protection.writes.is_empty();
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
            let Some(sync) = syncs.find(|sync| sync.name == entry.sync) else {
                protection.writes.push(annotation.remove_from(&live));
                continue;
            };
            protection.must_wait |= may_still_delete(course, sync);
            let mut data = sync.deployed_data.iter();
            let deployed = data.find(|data| data.object == entry.object);
            match deployed.filter(|_| !sync.data_to_prune.contains(&entry.object)) {
                None => protection.kept.push(entry.object.clone()),
                // The commit that has just been synced can have added the same annotation.
                Some(data) if data.is_kept_by_manifest || annotation.has_other_manager(&live) => {}
                Some(_) => protection.writes.push(annotation.remove_from(&live)),
            }
        }
        Ok(protection)
    }

    pub fn plan_start(&self, plan: &mut Plan) {
        plan.then_writes(ANNOTATE.to_owned(), self.writes.clone());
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
        plan.then_writes(REMOVE_ANNOTATION.to_owned(), self.writes.clone());
    }
}

fn may_still_delete(course: &Course, sync: &SyncStatus) -> bool {
    let is_running = sync.is_busy || course.progress_of(Some(sync)) == Progress::Running;
    is_running && !tool_for(sync.name.kind).is_past_pruning(sync)
}

/// The annotation with which a tool does not delete an object.
struct Annotation {
    key: &'static str,
    value: &'static str,
}

impl Annotation {
    fn of(kind: SyncKind) -> Option<Self> {
        let (key, value) = policy_of(kind).annotation_to_keep()?.split_once(": ")?;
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
