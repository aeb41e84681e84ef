//! Sends each changed object to a real API server as a dry run, for `--rehearse`. That way the API server's
//! validation need not be written again here.
//!
//! 1. The `selection` module chooses the objects. Each becomes a *trial*: one object to test with a dry run.
//! 2. `throwaway` runs the trials on an API server that `check` has started, and `live` on the user's cluster.
//! 3. `applier` sends each dry run as the object's GitOps tool would, and `fault` parses the reasons for a refusal.
//! 4. `findings` reports the faults that the change has caused, and the fields that `unstored` finds missing.

mod applier;
mod body;
mod contents;
mod fault;
mod field_notation;
mod findings;
mod live;
mod merge_patch;
mod selection;
mod throwaway;
mod trial;
mod unknown_values;
mod unstored;

use anyhow::Result;
use trial::FinishedTrial;

use super::comparison::Comparison;
use super::live_objects::LiveObjects;
use super::pair::{Pair, SyncedObject};
use super::report::CheckReport;
use crate::cluster::ThrowawayCluster;
use crate::output::Severity;

/// Rehearses a change between two trees. `report` has the guard's own findings already, which are not repeated.
pub async fn on_throwaway<'a>(
    comparison: &Comparison<'a>,
    mut server: ThrowawayCluster,
    pairs: &[Pair<'a>],
    report: &mut CheckReport,
) -> Result<()> {
    let mut finished = Vec::new();
    let mut to_send = Vec::new();
    for trial in selection::trials_of_change(comparison, pairs) {
        match throwaway::outcome_without_server(&trial) {
            Some(outcome) => finished.push(FinishedTrial { trial, outcome }),
            None => to_send.push(trial),
        }
    }
    // With nothing to send, there is no need to wait for the API server to start.
    let Some(first) = to_send.first() else {
        findings::record(comparison, finished, None, report);
        return Ok(());
    };

    server.ready().await?;
    let release = server.cluster.release().await?;
    if let Some(wanted) = comparison.options.release
        && wanted != release
    {
        let message =
            format!("the rehearsal's kube-apiserver is {release}, and --kube-version is {wanted}");
        let location = comparison.blame.declaration(first.after.root);
        report.remark_at(Severity::Warning, &location, &message);
    }

    let default_namespace = comparison.options.namespace.as_deref().unwrap_or("default");
    finished.extend(throwaway::run(&server, to_send, default_namespace).await?);
    findings::record(comparison, finished, Some(release), report);
    Ok(())
}

/// Rehearses the objects on the user's cluster. `report` has the guard's own findings already.
pub async fn on_live_cluster<'a>(
    comparison: &Comparison<'a>,
    live_objects: &LiveObjects<'a>,
    objects: &[SyncedObject<'a>],
    report: &mut CheckReport,
) {
    let trials = selection::trials_of_objects(comparison, objects);
    let finished = live::run(live_objects, trials, comparison.options.user.as_deref()).await;
    findings::record(comparison, finished, None, report);
}
