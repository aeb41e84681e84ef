//! Plays trials on the user's cluster, as dry runs alone.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};

use super::draft::sendable;
use super::refusal::{Cause, Reason};
use super::rounds::CONCURRENT_CALLS;
use super::tool::{Existing, Tool};
use super::trial::{Outcome, Trial};
use crate::check::counterparts::Counterparts;
use crate::check::pair::Synced;
use crate::check::report::Unjudged;
use crate::manifest::unknown::is_unknown;
use crate::model::LAST_APPLIED;
use crate::object::Kind;

struct Player<'c, 'a> {
    counterparts: &'c Counterparts<'a>,
    user: Option<&'c str>,
    /// The names of all that the sync would bring, on which another object may wait.
    coming: HashSet<&'a str>,
    /// The kinds whose CRD the sync would bring or change.
    redefined: HashSet<Kind<'a>>,
}

pub async fn play<'a>(
    counterparts: &Counterparts<'a>,
    objects: &[Synced<'a>],
    user: Option<&str>,
) -> Vec<(Trial<'a>, Outcome)> {
    let trials = objects
        .iter()
        .map(|it| Trial::of(None, *it))
        .filter(Trial::is_applied);
    let (crds, others): (Vec<_>, Vec<_>) = trials.partition(|trial| trial.kind() == Kind::CRD);
    let mut player = Player {
        counterparts,
        user,
        coming: HashSet::new(),
        redefined: HashSet::new(),
    };
    for Synced { root, object } in crds.iter().chain(&others).map(|trial| trial.after) {
        let plan = &root.node().plan;
        player.coming.insert(&object.identity.name);
        player
            .coming
            .extend(plan.sync.creates_namespace.then_some(&*plan.namespace));
    }
    let mut played = Vec::new();
    for trials in [crds, others] {
        let outcomes = stream::iter(&trials)
            .map(|trial| player.one(trial))
            .buffered(CONCURRENT_CALLS);
        let outcomes: Vec<_> = outcomes.collect().await;
        for (trial, outcome) in trials.into_iter().zip(outcomes) {
            let (outcome, is_as_stored) =
                outcome.unwrap_or_else(|error| (Outcome::Failed(error), false));
            player
                .redefined
                .extend(trial.after.object.defines().filter(|_| !is_as_stored));
            played.push((trial, outcome));
        }
    }
    played
}

impl<'a> Player<'_, 'a> {
    /// Also tells whether the write would leave the spec as it is.
    async fn one(&self, trial: &Trial<'a>) -> Result<(Outcome, bool)> {
        let (object, unjudged) = (trial.after.object, |why| {
            Ok((Outcome::Unjudged(why), false))
        });
        if trial.has_unknown_name() || is_unknown(&object.identity.namespace) {
            return unjudged(Unjudged::UnknownValue);
        } else if self.redefined.contains(&trial.kind()) {
            return unjudged(Unjudged::Waiting);
        }
        let Some((address, live)) = self.counterparts.find(trial.after).await? else {
            return Ok((
                Outcome::Refused(vec![Cause::not_served(&object.value)]),
                false,
            ));
        };
        let applied = live
            .as_ref()
            .and_then(|live| live["metadata"]["annotations"][LAST_APPLIED].as_str());
        let applied = applied
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let manifest = trial.manifest(live.as_ref());
        let scope = address.resource.namespaced.then_some(address.namespace);
        let (body, applied) = (sendable(&manifest, scope), sendable(&applied, scope));
        let existing = live.as_ref().map(|stored| Existing {
            stored,
            manifest: &applied,
        });
        let tool = Tool::of(trial.after, live.as_ref(), self.user);
        let causes = match tool
            .rehearse(self.counterparts.cluster, address, &body, existing)
            .await?
        {
            Ok(result) => {
                return Ok((
                    Outcome::Passed,
                    live.is_some_and(|live| live["spec"] == result["spec"]),
                ));
            }
            Err(causes) => causes,
        };
        for Cause { reason, words, .. } in &causes {
            let missing = words
                .strip_suffix("\" not found")
                .and_then(|start| start.rsplit('"').next());
            if missing.is_some_and(|name| self.coming.contains(name)) {
                return unjudged(Unjudged::Waiting);
            } else if *reason == Reason::MissingRight && words.contains(" cannot impersonate ") {
                bail!("you may not impersonate the user that --as names");
            } else if *reason == Reason::MissingRight && self.user.is_none() {
                bail!(
                    "a dry run takes the same right as the write, and you lack it; --as sends it as another user"
                );
            } else if words.contains("failed calling webhook") {
                bail!("one of the cluster's webhooks does not answer");
            } else if words.contains("does not support dry run") {
                bail!("one of the cluster's webhooks takes no dry run");
            }
        }
        Ok((trial.outcome(causes, &manifest, &[]), false))
    }
}
