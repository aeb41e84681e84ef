//! The order of the steps of `mend`.

use anyhow::Result;

use super::course::Course;
use super::protection::Protection;
use super::replacement::Replacement;
use super::snapshot::Snapshot;
use crate::gitops::{SyncKind, SyncName};
use crate::ops::procedure::{Plan, Step, Write};
use crate::ops::sync::journal::Journal;
use crate::ops::sync::{Progress, SyncStatus, tool_for};

pub fn remaining_steps(course: &Course, snapshot: &Snapshot) -> Result<Plan> {
    let mut plan = Plan::default();
    if course.verdict.is_none() || has_unrecorded_result(course, snapshot) {
        plan_saving(&mut plan, &course.journal, snapshot)?;
    }
    // The handover of pods to a new workload comes before any wait for the tool, because the tool may itself be waiting
    // for that workload to become healthy.
    plan_each(
        &mut plan,
        &snapshot.replacements,
        Replacement::plan_handover,
    );

    if course.verdict.is_none() {
        snapshot.protection.plan_start(&mut plan);
        plan_attempt(&mut plan, course, snapshot);
        Protection::announce_end(&mut plan, course);
        plan_each(
            &mut plan,
            &snapshot.replacements,
            Replacement::announce_cleanup,
        );
    } else {
        plan_ending(&mut plan, course, snapshot);
    }

    let description = format!("delete {}", Journal::path(course.name()).title());
    if !snapshot.protection.undecided.is_empty() {
        plan_saving(
            &mut plan,
            &course.journal.with_only_the_annotations(),
            snapshot,
        )?;
    } else if let Some(stored) = &snapshot.stored {
        plan.then(Step::write(
            description,
            Write::delete_any(&stored.config_map),
        ));
    } else if course.verdict.is_none() && !course.journal.is_empty() {
        plan.then(Step::later(description));
    }
    Ok(plan)
}

fn plan_saving(plan: &mut Plan, journal: &Journal, snapshot: &Snapshot) -> Result<()> {
    if let Some(write) = journal.save(snapshot.stored.as_ref())? {
        let title = Journal::path(&journal.sync).title();
        let description = format!("record the progress of this run in {title}");
        plan.then(Step::write(description, write));
    }
    Ok(())
}

/// Whether the stored journal lacks a result that a resumed run must not work out again.
fn has_unrecorded_result(course: &Course, snapshot: &Snapshot) -> bool {
    let Some(stored) = snapshot.stored.as_ref().map(|stored| &stored.journal) else {
        return false;
    };
    let lacks_outcome = !stored.objects.is_empty() && stored.outcomes != course.journal.outcomes;
    lacks_outcome || (course.journal.has_synced && !stored.has_synced)
}

/// Adds the same part of each object's replacement. The objects do not depend on each other, so their steps are taken
/// side by side, and a run with many objects needs no more readings of the cluster than a run with one.
fn plan_each<'a>(
    plan: &mut Plan,
    replacements: impl IntoIterator<Item = &'a Replacement>,
    plan_part: fn(&Replacement, &mut Plan),
) {
    let mut parts = Vec::new();
    for replacement in replacements {
        let mut part = Plan::default();
        plan_part(replacement, &mut part);
        parts.push(part);
    }
    plan.append(Plan::side_by_side(parts));
}

/// The steps up to the tool's result.
fn plan_attempt(plan: &mut Plan, course: &Course, snapshot: &Snapshot) {
    let name = course.name();
    let sync = snapshot.sync.as_ref();
    if course.progress_of(sync) == Progress::NotRequested {
        if let Some(sync) = sync.filter(|sync| sync.is_busy && course.needs_idle_tool()) {
            plan_wait_until_idle(plan, course, sync);
        }
        plan_remedies(plan, course, snapshot);
        if !course.tool.can_sync() {
            return;
        }
        let later = || Step::later(course.tool.describe_request(name));
        match sync {
            Some(sync) if !sync.is_being_deleted() => {
                let request = course.tool.request_sync(sync, &course.token());
                plan.then(request.unwrap_or_else(later));
            }
            // The parent has to create the sync again before it can be asked.
            _ if course.journal.parent.is_some() => plan.then(later()),
            // The sync is meant to go, so there is no result to wait for.
            _ => return,
        }
    }
    plan.then(wait_for_result(name));
    plan_each(plan, &snapshot.replacements, Replacement::announce_handover);
}

fn wait_for_result(name: &SyncName) -> Step {
    Step::wait_for(&format!("{name} to sync"))
}

fn plan_wait_until_idle(plan: &mut Plan, course: &Course, sync: &SyncStatus) {
    if let Some(step) = course.tool.interrupt(sync) {
        plan.then(step);
    }
    plan.then(Step::wait_for(&format!(
        "the current attempt of {} to end",
        sync.name
    )));
}

fn plan_remedies(plan: &mut Plan, course: &Course, snapshot: &Snapshot) {
    if let Some(parent) = &course.journal.parent {
        plan_recreation(plan, course, snapshot, parent);
    }
    for repair in &snapshot.repairs {
        plan.then_all(repair.steps());
    }
    // Every object is prepared before any goes, which keeps the gaps short.
    let mut leaving: Vec<_> = snapshot.replacements.iter().collect();
    leaving.retain(|replacement| course.is_to_replace(&replacement.old) || replacement.is_going());
    plan_each(plan, leaving.iter().copied(), Replacement::plan_preparation);
    plan_each(plan, leaving, Replacement::plan_removal);
}

/// Lets the deletion of the sync finish without deleting its objects, and asks the parent sync to create it again. This
/// is needed because Kubernetes cannot cancel a deletion.
fn plan_recreation(plan: &mut Plan, course: &Course, snapshot: &Snapshot, parent: &SyncName) {
    let name = course.name();
    if let Some(sync) = &snapshot.sync {
        if !sync.is_being_deleted() {
            return;
        }
        if let Some(step) = course.tool.keep_objects(sync) {
            plan.then(step);
        }
        plan.then(Step::wait_for(&format!("{name} to be gone")));
    }
    if let Some(status) = &snapshot.parent
        && status.progress_of(&course.token()) == Progress::NotRequested
    {
        let tool = tool_for(parent.kind);
        let request = tool.request_sync(status, &course.token());
        plan.then(request.unwrap_or_else(|| Step::later(tool.describe_request(parent))));
    }
    plan.then(Step::wait_for(&format!("{parent} to create {name} again")));
}

/// Brings back what the tool has not replaced, and removes all that the run has added.
fn plan_ending(plan: &mut Plan, course: &Course, snapshot: &Snapshot) {
    plan_each(plan, &snapshot.replacements, Replacement::plan_return);
    // The user's COMMAND must not outlive `mend`, or Helm's record would seem to be left pending.
    let is_running = course.progress_of(snapshot.sync.as_ref()) == Progress::Running;
    if is_running && course.name().kind == SyncKind::Release {
        plan.then(wait_for_result(course.name()));
    }
    snapshot.protection.plan_end(plan);
    plan_each(plan, &snapshot.replacements, Replacement::plan_cleanup);
}
