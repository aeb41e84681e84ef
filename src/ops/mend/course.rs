//! The decisions of one run of `mend`: which remedies it has chosen, and how it ends.
//!
//! A tool clears its error as soon as it tries again, so remedies are chosen only at the start and after a failed sync.
//! The steps in between are planned from the state of the cluster alone.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::Fields;
use crate::gitops::{SyncKind, SyncName};
use crate::ops::sync::helm::{History, manifest};
use crate::ops::sync::journal::{Journal, OldObject, StoredJournal};
use crate::ops::sync::{
    Cause, Fault, Progress, Redactor, Remedy, SecretReader, Survey, SyncStatus, Tool, UserCommand,
    remedy, tool_for, tool_with_command,
};

const NEEDS_COMMAND: &str = "The Helm CLI does not retry by itself. Run mend again, and add your upgrade command, as in \
                             `-- helm upgrade ...`";
const FIX_THE_ERROR: &str = "Fix what the error names, and run mend again";
/// How long the tool may take to begin a sync. The runner gives up on a step after five minutes and restores nothing,
/// so this has to be shorter.
const ANSWER_TIMEOUT: Duration = Duration::from_mins(3);

pub struct Course {
    pub tool: Box<dyn Tool>,
    /// The journal as it should be stored.
    pub journal: Journal,
    pub remedies: Vec<Remedy>,
    /// How the run ends. Once this is set, the run only restores objects and cleans up.
    pub verdict: Option<Verdict>,
    /// Whether this round has seen every object with data protected. The journal does not store it, since the
    /// annotations can have been removed by the time a run is resumed.
    pub is_data_protected: bool,
    /// The namespaces whose Secrets the sync's objects can have taken values from.
    pub namespaces: BTreeSet<String>,
    /// Since when the tool has left a request to sync untouched.
    ignored_since: Option<Instant>,
    /// Whether the run is cleaning up after an earlier one whose sync has passed, and has work of its own afterwards.
    must_start_over: bool,
    has_begun: bool,
    started_at: Timestamp,
    round: usize,
}

pub enum Verdict {
    NotStuck,
    Synced,
    /// An upgrade or a deletion is no longer blocked, but `mend` does not carry it out itself.
    Unblocked,
    Declined(Vec<Reason>),
    StillFails(Vec<Reason>),
    /// The tool has not begun the sync in time.
    Unanswered(Reason),
}

#[derive(Clone, Serialize)]
pub struct Reason {
    pub problem: String,
    pub next: String,
}

impl Reason {
    pub fn new(problem: &impl ToString, next: &str) -> Self {
        Self {
            problem: problem.to_string(),
            next: next.to_owned(),
        }
    }
}

/// The remedies for the causes that a sync has at one moment.
#[derive(Default)]
struct Assessment {
    /// The remedies that the run has not chosen before.
    new: Vec<Remedy>,
    declined: Vec<Reason>,
}

impl Course {
    pub fn new(name: SyncName, command: UserCommand) -> Self {
        Self {
            tool: tool_with_command(name.kind, command),
            is_data_protected: false,
            namespaces: BTreeSet::from([name.namespace.clone()]),
            ignored_since: None,
            journal: Journal::new(name),
            remedies: Vec::new(),
            verdict: None,
            must_start_over: false,
            has_begun: false,
            started_at: Timestamp::now(),
            round: 0,
        }
    }

    pub fn name(&self) -> &SyncName {
        &self.journal.sync
    }

    /// The token of this round's request to the tool, which no other request has.
    pub fn token(&self) -> String {
        format!("{}/{}", self.started_at, self.round)
    }

    pub fn progress_of(&self, sync: Option<&SyncStatus>) -> Progress {
        sync.map_or(Progress::NotRequested, |sync| {
            sync.progress_of(&self.token())
        })
    }

    pub fn has_synced(&self) -> bool {
        matches!(self.verdict, Some(Verdict::Synced))
    }

    /// Whether this run has to take the object away. An object in an earlier run's journal is left where it is, unless
    /// the tool still fails on it.
    pub fn is_to_replace(&self, old: &OldObject) -> bool {
        self.remedies.contains(&Remedy::Replace(old.clone()))
    }

    /// Whether the run has only taken objects out of Helm's records. The records still show the old failure then.
    pub fn only_disowns(&self) -> bool {
        let mut remedies = self.remedies.iter();
        !self.remedies.is_empty() && remedies.all(|remedy| matches!(remedy, Remedy::Disown(_)))
    }

    /// Whether the run has to wait for a busy tool before it carries out its remedies. Taking an object out of the
    /// records cannot disturb a Helm command that is still running, which has read them already.
    pub fn needs_idle_tool(&self) -> bool {
        self.tool.can_sync() || !self.only_disowns()
    }

    /// Ends the run, so that the old objects come back, if the tool does not begin the sync in time. A sync that is
    /// merely slow goes on, because it would fail on an old object that had come back.
    pub fn watch_for_answer(&mut self, sync: &SyncStatus, now: Instant) {
        let is_requested = sync.is_busy || self.progress_of(Some(sync)) == Progress::Running;
        if !is_requested || self.tool.is_at_work(sync) {
            self.ignored_since = None;
            return;
        }
        let ignored_since = *self.ignored_since.get_or_insert(now);
        if now.duration_since(ignored_since) >= ANSWER_TIMEOUT {
            let problem = format!(
                "its sync has not begun within {}",
                humantime::format_duration(ANSWER_TIMEOUT)
            );
            let next = "Check that its controller is running and that no sync window blocks it, and run mend again";
            self.verdict = Some(Verdict::Unanswered(Reason::new(&problem, next)));
        }
    }

    /// Sets the verdict to `Declined`, unless the run already has a failing verdict, whose reasons are kept.
    pub fn decline(&mut self, reason: Reason) {
        if !matches!(
            self.verdict,
            Some(Verdict::Declined(_) | Verdict::StillFails(_) | Verdict::Unanswered(_))
        ) {
            self.verdict = Some(Verdict::Declined(vec![reason]));
        }
    }

    /// Takes up an earlier run's journal and the sync's causes. Later calls do nothing, unless the run has to start
    /// over.
    pub async fn begin(
        &mut self,
        survey: &Survey,
        stored: Option<&StoredJournal>,
        sync: Option<&SyncStatus>,
    ) -> Result<()> {
        if self.must_start_over && stored.is_none() && self.has_synced() {
            self.must_start_over = false;
            self.journal = Journal::new(self.name().clone());
            self.verdict = None;
        } else if self.has_begun {
            return Ok(());
        }
        self.has_begun = true;
        if let Some(stored) = stored {
            self.journal = Journal {
                sync: self.name().clone(),
                ..stored.journal.clone()
            };
        }
        let Some(sync) = sync else {
            if stored.is_none() {
                bail!(
                    "it does not exist. `gitops-guard stuck` lists what is stuck in every namespace"
                );
            }
            return Ok(());
        };
        if let Some(owner) = helm_release_behind(survey, sync).await? {
            let next = format!("Run `{}`", owner.mend_command());
            self.decline(Reason::new(&format!("{owner} manages it"), &next));
            return Ok(());
        }

        // Some of Helm's failures leave no record, so only the user's COMMAND can show them.
        let has_command = sync.name.kind == SyncKind::Release && self.tool.can_sync();
        let is_idle_with_command = has_command && !sync.is_busy;
        if self.journal.has_synced {
            self.verdict = Some(Verdict::Synced);
            self.must_start_over = has_command || !sync.causes.is_empty();
            return Ok(());
        }
        if sync.causes.is_empty() && stored.is_none() && !is_idle_with_command {
            self.verdict = Some(verdict_without_causes(sync));
            return Ok(());
        }
        let redactor = redactor_for(survey, sync).await?;
        let assessment = self.assess(survey, sync, &redactor).await?;
        self.take_up(assessment);
        Ok(())
    }

    /// Starts another round if the failed sync has a cause with a new remedy other than a retry. Otherwise it sets a
    /// failing verdict.
    pub async fn after_failure(&mut self, survey: &Survey, sync: &SyncStatus) -> Result<()> {
        let redactor = redactor_for(survey, sync).await?;
        let mut assessment = self.assess(survey, sync, &redactor).await?;
        assessment.new.retain(|remedy| *remedy != Remedy::Retry);
        if assessment.new.is_empty() && assessment.declined.is_empty() {
            let reasons = sync
                .causes
                .iter()
                .map(|cause| Reason::new(&cause.describe(&redactor), FIX_THE_ERROR));
            self.verdict = Some(Verdict::StillFails(reasons.collect()));
            return Ok(());
        }
        self.round += 1;
        self.is_data_protected = false;
        self.ignored_since = None;
        self.take_up(assessment);
        Ok(())
    }

    fn take_up(&mut self, assessment: Assessment) {
        if !assessment.declined.is_empty() {
            self.verdict = Some(Verdict::Declined(assessment.declined));
            return;
        }
        for remedy in assessment.new {
            match &remedy {
                Remedy::Replace(old) if !self.journal.objects.contains(old) => {
                    self.journal.objects.push(old.clone());
                }
                Remedy::Recreate(parent) => self.journal.parent = Some(parent.clone()),
                Remedy::Adopt(_)
                | Remedy::Disown(_)
                | Remedy::FailRevision(_)
                | Remedy::RestoreRelease
                | Remedy::CorrectRecords => self.journal.has_other_changes = true,
                _ => {}
            }
            self.remedies.push(remedy);
        }
    }

    async fn assess(
        &self,
        survey: &Survey,
        sync: &SyncStatus,
        redactor: &Redactor,
    ) -> Result<Assessment> {
        let mut assessment = Assessment::default();
        let mut in_need_of_command = Vec::new();
        for cause in &sync.causes {
            let problem = cause.describe(redactor);
            match self.remedy_for(survey, sync, cause).await? {
                Remedy::Decline(steps) => assessment.declined.push(Reason::new(&problem, &steps)),
                remedy if remedy.needs_sync() && !self.tool.can_sync() => {
                    in_need_of_command.push(Reason::new(&problem, NEEDS_COMMAND));
                }
                remedy if self.remedies.contains(&remedy) || assessment.new.contains(&remedy) => {}
                remedy => assessment.new.push(remedy),
            }
        }
        // What can be done without COMMAND is done first.
        if assessment.new.is_empty() {
            assessment.declined.append(&mut in_need_of_command);
        }
        Ok(assessment)
    }

    /// The remedy for a cause. An object that is in the journal keeps its entry, so that it is replaced only once: the
    /// error that names it may be from before its replacement began.
    async fn remedy_for(
        &self,
        survey: &Survey,
        sync: &SyncStatus,
        cause: &Cause,
    ) -> Result<Remedy> {
        if let Fault::Immutable(_) = cause.fault
            && let Some(object) = &cause.object
            && let Some(old) = self
                .journal
                .objects
                .iter()
                .find(|old| old.is_named_by(object))
        {
            return Ok(Remedy::Replace(old.clone()));
        }
        remedy::for_cause(survey, self.tool.as_ref(), sync, cause).await
    }
}

/// The Secrets are read anew each time, since the sync can have changed them.
async fn redactor_for(survey: &Survey, sync: &SyncStatus) -> Result<Redactor> {
    let reader = SecretReader::default();
    reader.redactor_for(&survey.cluster, sync).await
}

fn verdict_without_causes(sync: &SyncStatus) -> Verdict {
    if !sync.is_busy && !sync.is_being_deleted() {
        return Verdict::NotStuck;
    }
    let next = "Wait until it has finished. If you know that nothing works on it any more, run mend again with a shorter --older-than";
    Verdict::Declined(vec![Reason::new(
        &"work on it may still be under way",
        next,
    )])
}

/// The `HelmRelease` that manages a Helm release, if there is one. Flux reacts to any change to the records with an
/// upgrade, so such a release must be mended through its `HelmRelease`.
async fn helm_release_behind(survey: &Survey, sync: &SyncStatus) -> Result<Option<SyncName>> {
    if sync.name.kind != SyncKind::Release {
        return Ok(None);
    }
    let history = History::read(&survey.cluster, &sync.name).await?;
    let objects = history.last().map(|last| manifest::objects(&last.manifest));
    for object in objects.unwrap_or_default() {
        if let Some(name) = object.label("helm.toolkit.fluxcd.io/name")
            && let Some(namespace) = object.label("helm.toolkit.fluxcd.io/namespace")
        {
            let owner = SyncName::new(SyncKind::HelmRelease, namespace, name);
            let status = tool_for(owner.kind).read(survey, &owner).await?;
            return Ok(status.map(|status| status.name));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::sync::Request;

    #[test]
    fn only_a_tool_that_does_not_begin_is_given_up_on() {
        for is_at_work in [false, true] {
            let name = SyncName::new(SyncKind::Kustomization, "ops", "shop");
            let mut course = Course::new(name.clone(), UserCommand::default());
            let mut sync = SyncStatus::new(name);
            sync.is_busy = is_at_work;
            sync.last_request = Some(Request {
                token: course.token(),
                progress: Progress::Running,
            });
            let start = Instant::now();
            course.watch_for_answer(&sync, start);
            assert!(course.verdict.is_none());
            course.watch_for_answer(&sync, start + ANSWER_TIMEOUT);
            let is_given_up = matches!(course.verdict, Some(Verdict::Unanswered(_)));
            assert_eq!(is_given_up, !is_at_work);
        }
    }
}
