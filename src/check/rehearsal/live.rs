//! Runs the trials of a rehearsal on the user's cluster. It sends only dry runs, so nothing is stored there.
//!
//! A *trial* is one object to test with a dry run.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::applier::{Answer, Applier, CONCURRENT_DRY_RUNS, DryRun};
use super::body::sendable;
use super::fault::Fault;
use super::merge_patch::ExistingObject;
use super::trial::{FinishedTrial, Outcome, Trial};
use super::unstored;
use crate::check::live_objects::{Destination, LiveObjects};
use crate::check::summary::NoVerdict;
use crate::cluster::{ApiCause, CauseReason};
use crate::manifest::unknown::is_unknown;
use crate::model::LAST_APPLIED;
use crate::object::Kind;

/// Runs the trials and returns their outcomes. `user` is the user to impersonate.
pub async fn run<'a>(
    live_objects: &LiveObjects<'a>,
    trials: Vec<Trial<'a>>,
    user: Option<&str>,
) -> Vec<FinishedTrial<'a>> {
    let mut rehearsal = LiveRehearsal {
        live_objects,
        user,
        names_in_sync: names_in_sync(&trials),
        redefined_kinds: HashSet::new(),
    };
    // The CRDs go first, since their results show which other objects the cluster cannot validate yet.
    let (crds, others): (Vec<_>, Vec<_>) = trials.into_iter().partition(Trial::is_crd);
    let mut finished = rehearsal.run_batch(crds).await;
    finished.extend(rehearsal.run_batch(others).await);
    finished
}

/// Returns the names of all objects that the sync applies, and of the namespaces that the GitOps tools create.
fn names_in_sync<'a>(trials: &[Trial<'a>]) -> HashSet<&'a str> {
    let mut names = HashSet::new();
    for trial in trials {
        names.insert(trial.after.name());
        let plan = trial.after.root.plan();
        if plan.sync.creates_namespace {
            names.insert(&plan.namespace);
        }
    }
    names
}

struct LiveRehearsal<'c, 'a> {
    live_objects: &'c LiveObjects<'a>,
    user: Option<&'c str>,
    /// The names of the objects and namespaces that the sync applies or creates. A dry run that is refused because one
    /// of these is missing would pass in the real sync.
    names_in_sync: HashSet<&'a str>,
    /// The kinds whose CRD the sync would add or change. The cluster would validate their objects against the old
    /// schema.
    redefined_kinds: HashSet<Kind<'a>>,
}

struct LiveOutcome {
    outcome: Outcome,
    /// Whether the dry run has shown that the write would leave the live object's spec as it is.
    keeps_spec: bool,
}

impl From<Outcome> for LiveOutcome {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            keeps_spec: false,
        }
    }
}

impl<'a> LiveRehearsal<'_, 'a> {
    async fn run_batch(&mut self, trials: Vec<Trial<'a>>) -> Vec<FinishedTrial<'a>> {
        let dry_runs = stream::iter(&trials).map(|trial| self.run_trial(trial));
        let results: Vec<_> = dry_runs.buffered(CONCURRENT_DRY_RUNS).collect().await;

        let mut finished = Vec::new();
        for (trial, result) in trials.into_iter().zip(results) {
            let LiveOutcome {
                outcome,
                keeps_spec,
            } = result.unwrap_or_else(|error| Outcome::Failed(error).into());
            if !keeps_spec && let Some(kind) = trial.after.object.defines() {
                self.redefined_kinds.insert(kind);
            }
            finished.push(FinishedTrial { trial, outcome });
        }
        finished
    }

    async fn run_trial(&self, trial: &Trial<'a>) -> Result<LiveOutcome> {
        if trial.has_unknown_identity() || is_unknown(trial.after.namespace()) {
            return Ok(Outcome::NoVerdict(NoVerdict::UnknownValue).into());
        }
        if self.redefined_kinds.contains(&trial.kind()) {
            return Ok(Outcome::NoVerdict(NoVerdict::Waiting).into());
        }
        let Some(Destination { address, live }) = self.live_objects.find(trial.after).await? else {
            let fault = Fault::not_served(trial.after.manifest());
            return Ok(Outcome::Refused(vec![fault]).into());
        };
        let live = live.as_ref();

        let manifest = trial.manifest(live);
        let last_applied = live.and_then(last_applied_manifest).unwrap_or_default();
        let last_applied = &sendable(&last_applied, address);
        let dry_run = DryRun {
            cluster: self.live_objects.cluster,
            address,
            manifest: &sendable(&manifest, address),
            existing: live.map(|stored| ExistingObject {
                stored,
                last_applied,
            }),
        };
        let applier = Applier::for_live_cluster(trial, live, self.user);
        match applier.rehearse(dry_run).await? {
            Answer::Accepted(result) => Ok(LiveOutcome {
                outcome: Outcome::Passed {
                    unstored: unstored::fields(trial, dry_run.manifest, &result),
                },
                keeps_spec: live.is_some_and(|live| live["spec"] == result["spec"]),
            }),
            Answer::Refused(faults) => {
                Ok(self.outcome_of_refusal(trial, faults, &manifest)?.into())
            }
        }
    }

    fn outcome_of_refusal(
        &self,
        trial: &Trial<'a>,
        faults: Vec<Fault>,
        manifest: &Value,
    ) -> Result<Outcome> {
        for cause in faults.iter().filter_map(Fault::api_cause) {
            if let Some(missing) = cause.missing_object()
                && self.names_in_sync.contains(missing)
            {
                return Ok(Outcome::NoVerdict(NoVerdict::Waiting));
            }
            self.ensure_is_about_object(cause)?;
        }
        Ok(trial.outcome(faults, manifest, &[]))
    }

    /// Fails if the dry run was refused for a reason that says nothing about the real sync.
    fn ensure_is_about_object(&self, cause: &ApiCause) -> Result<()> {
        let lacks_right = cause.reason == CauseReason::MissingRight;
        if lacks_right && cause.is_impersonation_denied() {
            bail!("you may not impersonate the user that --as names");
        }
        if lacks_right && self.user.is_none() {
            bail!(
                "a dry run needs the same permission as the write, and you lack it; use --as to send it as another user"
            );
        }
        if cause.is_webhook_unreachable() {
            bail!("one of the cluster's webhooks does not answer");
        }
        if cause.is_dry_run_unsupported() {
            bail!("one of the cluster's webhooks does not support dry runs");
        }
        Ok(())
    }
}

fn last_applied_manifest(live: &Value) -> Option<Value> {
    let annotation = live["metadata"]["annotations"][LAST_APPLIED].as_str()?;
    serde_json::from_str(annotation).ok()
}
