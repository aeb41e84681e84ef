//! The state of the cluster that a run of `mend` plans from. It is read again before each step. Reading it also updates
//! the run's `Course`, which records the chosen remedies and the verdict.

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::course::{Course, Reason, Verdict};
use super::protection::Protection;
use super::records::{self, Repair};
use super::replacement::Replacement;
use crate::ops::sync::data::danger_of_syncing;
use crate::ops::sync::journal::StoredJournal;
use crate::ops::sync::{Progress, Remedy, Survey, SyncStatus, tool_for};
use crate::ops::workload::Listings;

const CONCURRENT_OBJECTS: usize = 8;

pub struct Snapshot {
    pub stored: Option<StoredJournal>,
    pub sync: Option<SyncStatus>,
    /// The status of the parent, which is the sync that declares this one. It is read only while the parent has yet to
    /// create this sync again.
    pub parent: Option<SyncStatus>,
    pub repairs: Vec<Repair>,
    pub replacements: Vec<Replacement>,
    pub protection: Protection,
}

impl Snapshot {
    /// Reads the snapshot and updates `course`. The tool's status is read before the objects that the tool creates, so
    /// that a finished sync is never paired with objects from before it finished.
    pub async fn read(survey: &Survey, course: &mut Course) -> Result<Self> {
        let stored = StoredJournal::read(&survey.cluster, course.name()).await?;
        let mut sync = course.tool.read(survey, course.name()).await?;
        course.begin(survey, stored.as_ref(), sync.as_ref()).await?;

        let mut parent = None;
        if let Some(name) = &course.journal.parent
            && sync.as_ref().is_none_or(SyncStatus::is_being_deleted)
        {
            parent = tool_for(name.kind).read(survey, name).await?;
            // The parent creates this sync, so this sync has to be read after it. Otherwise a parent that has just
            // finished would seem not to have created it.
            sync = course.tool.read(survey, course.name()).await?;
        }
        if let Some(sync) = &sync {
            course.namespaces.extend(sync.targets.iter().cloned());
        }
        let mut snapshot = Self {
            stored,
            sync,
            parent,
            repairs: Vec::new(),
            replacements: Vec::new(),
            protection: Protection::default(),
        };
        if course.verdict.is_none() {
            snapshot.follow_the_tool(survey, course).await?;
        }
        for old in &course.journal.objects {
            course.namespaces.insert(old.namespace.clone());
        }
        let listings = Listings::new(&survey.cluster);
        snapshot.replacements = stream::iter(&course.journal.objects)
            .map(|old| Replacement::read(&listings, &course.journal, old))
            .buffered(CONCURRENT_OBJECTS)
            .try_collect()
            .await?;
        snapshot.judge_replacements(course);
        course.journal.has_synced = course.has_synced() && !course.journal.protected.is_empty();
        snapshot.decline_if_data_is_at_risk(survey, course).await?;
        snapshot.protection = if course.verdict.is_some() {
            Protection::after_sync(survey, course, snapshot.sync.as_ref()).await?
        } else {
            let syncs = snapshot.syncs_to_request(course);
            Protection::before_sync(survey, course, &syncs).await?
        };
        Ok(snapshot)
    }

    /// Those of the sync and its parent that the run has yet to ask to sync.
    fn syncs_to_request(&self, course: &Course) -> Vec<&SyncStatus> {
        if course.verdict.is_some() || !course.tool.can_sync() {
            return Vec::new();
        }
        let syncs = self.sync.iter().chain(&self.parent);
        syncs
            .filter(|sync| sync.progress_of(&course.token()) == Progress::NotRequested)
            .collect()
    }

    /// This is checked at each reading, since a commit can arrive while the user reads the plan, or before an
    /// interrupted run is resumed.
    async fn decline_if_data_is_at_risk(&self, survey: &Survey, course: &mut Course) -> Result<()> {
        for sync in self.syncs_to_request(course) {
            if let Some(steps) = danger_of_syncing(survey, sync).await? {
                course.decline(Reason::new(&"the next sync could lose data", &steps));
            }
        }
        Ok(())
    }

    /// Sets the verdict or starts another round if the requested sync has finished. It also finds the repairs of Helm's
    /// records that must be made before the next sync is requested.
    async fn follow_the_tool(&mut self, survey: &Survey, course: &mut Course) -> Result<()> {
        let Some(sync) = &self.sync else {
            self.judge_absence(course);
            return Ok(());
        };
        if sync.is_being_deleted() && course.journal.parent.is_none() {
            self.repairs = records::repairs(survey, sync, &course.remedies).await?;
            if !sync.is_busy && self.repairs.is_empty() {
                course.verdict = Some(Verdict::Unblocked);
            }
            return Ok(());
        }
        match course.progress_of(Some(sync)) {
            Progress::Passed => course.verdict = Some(Verdict::Synced),
            Progress::Failed => course.after_failure(survey, sync).await?,
            Progress::NotRequested | Progress::Running => {
                course.watch_for_answer(sync, Instant::now());
            }
        }
        if course.verdict.is_some() || course.progress_of(Some(sync)) == Progress::Running {
            return Ok(());
        }

        self.repairs = records::repairs(survey, sync, &course.remedies).await?;
        let must_wait = sync.is_busy && course.needs_idle_tool();
        if course.tool.can_sync() || must_wait || !self.repairs.is_empty() {
            return Ok(());
        }
        // The tool cannot be asked to sync and no repair is left, so the causes that remain decide the verdict.
        if sync.causes.is_empty() || course.only_disowns() {
            course.verdict = Some(Verdict::Unblocked);
            return Ok(());
        }
        course.after_failure(survey, sync).await?;
        if course.verdict.is_none() {
            self.repairs = records::repairs(survey, sync, &course.remedies).await?;
        }
        Ok(())
    }

    /// Sets the verdict when the sync does not exist, unless its parent may still create it again.
    fn judge_absence(&self, course: &mut Course) {
        let Some(name) = &course.journal.parent else {
            if course.remedies.contains(&Remedy::EndOperation) || course.only_disowns() {
                course.verdict = Some(Verdict::Unblocked);
            } else {
                course.decline(Reason::new(&"it has been deleted", "Put it back in Git"));
            }
            return;
        };
        let progress = course.progress_of(self.parent.as_ref());
        if self.parent.is_none() || matches!(progress, Progress::Passed | Progress::Failed) {
            let problem = format!("{name} has not created it again");
            let next = "Its objects are still there. `gitops-guard stuck` shows what blocks the sync that is to create it";
            course.verdict = Some(Verdict::StillFails(vec![Reason::new(&problem, next)]));
        }
    }

    /// Records what has become of each old object. It declines the run if one has to be restored, because its
    /// replacement is unfit or was never created.
    fn judge_replacements(&self, course: &mut Course) {
        for replacement in &self.replacements {
            if let Some(outcome) = replacement.outcome() {
                let uid = replacement.old.uid.clone();
                course.journal.outcomes.insert(uid, outcome);
            }
            let title = replacement.title();
            if let Some(objection) = &replacement.objection {
                let problem = format!(
                    "{title}: the new object cannot take its place, so the old one comes back"
                );
                course.decline(Reason::new(&problem, objection));
            }
            if course.verdict.is_some() && replacement.has_to_come_back() {
                let problem = format!(
                    "{title}: the sync has not created a new object, so the old one comes back"
                );
                course.decline(Reason::new(
                    &problem,
                    "If it is no longer in Git, delete it yourself",
                ));
            }
        }
    }
}
