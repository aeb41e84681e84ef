//! Plays trials on the user's cluster, as dry runs alone.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, bail};
use futures_util::{StreamExt, stream};
use serde_json::Value;

use super::draft::sendable;
use super::refusal::{Cause, Reason};
use super::rounds::CONCURRENT_CALLS;
use super::tool::{Existing, Tool};
use super::trial::{Outcome, Trial};
use crate::check::pair::Synced;
use crate::check::report::Unjudged;
use crate::cluster::{Address, Cluster, Resource};
use crate::gitops::or;
use crate::manifest::unknown::is_unknown;
use crate::model::LAST_APPLIED;
use crate::object::Kind;

pub struct Live<'a> {
    cluster: &'a Cluster,
    default_namespace: &'a str,
    user: Option<&'a str>,
    /// By API version.
    resources: HashMap<&'a str, Result<Vec<Resource>>>,
    /// The names of all that the sync would bring, on which another object may wait.
    coming: HashSet<&'a str>,
    /// The kinds whose CRD the sync would bring or change.
    redefined: HashSet<Kind<'a>>,
}

impl<'a> Live<'a> {
    pub fn new(cluster: &'a Cluster, default_namespace: &'a str, user: Option<&'a str>) -> Self {
        let (resources, coming, redefined) = Default::default();
        Self { cluster, default_namespace, user, resources, coming, redefined }
    }

    pub async fn play(mut self, objects: &[Synced<'a>]) -> Vec<(Trial<'a>, Outcome)> {
        let trials = objects.iter().map(|it| Trial::of(None, *it)).filter(Trial::is_applied);
        let (crds, others): (Vec<_>, Vec<_>) = trials.partition(|trial| trial.kind() == Kind::CRD);
        for trial in crds.iter().chain(&others).filter(|trial| !trial.has_unknown_name()) {
            let Synced { root, object } = trial.after;
            self.coming.insert(&object.identity.name);
            let plan = &root.node().plan;
            self.coming.extend(plan.sync.creates_namespace.then_some(&*plan.namespace));
            if let Entry::Vacant(new) = self.resources.entry(api_version(trial)) {
                new.insert(self.cluster.resources_of(api_version(trial)).await);
            }
        }
        let mut played = Vec::new();
        for trials in [crds, others] {
            let outcomes = stream::iter(&trials).map(|trial| self.one(trial)).buffered(CONCURRENT_CALLS);
            let outcomes: Vec<_> = outcomes.collect().await;
            for (trial, outcome) in trials.into_iter().zip(outcomes) {
                let (outcome, is_as_stored) = outcome.unwrap_or_else(|error| (Outcome::Failed(error), false));
                let spec = &trial.after.object.value["spec"];
                let defined = spec["group"].as_str().zip(spec["names"]["kind"].as_str());
                let defined = defined.filter(|_| trial.kind() == Kind::CRD && !is_as_stored);
                self.redefined.extend(defined.map(|(group, name)| Kind::new(group, name)));
                played.push((trial, outcome));
            }
        }
        played
    }

    /// Also tells whether the write would leave the spec as it is.
    async fn one(&self, trial: &Trial<'a>) -> Result<(Outcome, bool)> {
        let (object, unjudged) = (trial.after.object, |why| Ok((Outcome::Unjudged(why), false)));
        let namespace = or(&object.identity.namespace, self.default_namespace);
        if trial.has_unknown_name() || is_unknown(namespace) {
            return unjudged(Unjudged::UnknownValue);
        } else if self.redefined.contains(&trial.kind()) {
            return unjudged(Unjudged::Waiting);
        }
        let resources = self.resources[api_version(trial)].as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let Some(resource) = resources.iter().find(|resource| resource.kind_name == object.identity.kind) else {
            return Ok((Outcome::Refused(vec![Cause::not_served(&object.value)]), false));
        };
        let address = Address { resource, namespace, name: &object.identity.name };
        let text = if address.name.is_empty() { None } else { self.cluster.get(address).await? };
        let live: Option<Value> = text.as_deref().map(serde_json::from_str).transpose()?;
        let applied = live.as_ref().and_then(|live| live["metadata"]["annotations"][LAST_APPLIED].as_str());
        let applied = applied.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let (manifest, scope) = (trial.manifest(live.as_ref()), resource.namespaced.then_some(namespace));
        let (body, applied) = (sendable(&manifest, scope), sendable(&applied, scope));
        let existing = live.as_ref().map(|stored| Existing { stored, manifest: &applied });
        let tool = Tool::of(trial.after, live.as_ref(), self.user);
        let causes = match tool.rehearse(self.cluster, address, &body, existing).await? {
            Ok(result) => return Ok((Outcome::Passed, live.is_some_and(|live| live["spec"] == result["spec"]))),
            Err(causes) => causes,
        };
        for Cause { reason, words, .. } in &causes {
            let missing = words.strip_suffix("\" not found").and_then(|start| start.rsplit('"').next());
            if missing.is_some_and(|name| self.coming.contains(name)) {
                return unjudged(Unjudged::Waiting);
            } else if *reason == Reason::MissingRight && words.contains(" cannot impersonate ") {
                bail!("you may not impersonate the user that --as names");
            } else if *reason == Reason::MissingRight && self.user.is_none() {
                bail!("a dry run takes the same right as the write, and you lack it; --as sends it as another user");
            } else if words.contains("failed calling webhook") {
                bail!("one of the cluster's webhooks does not answer");
            } else if words.contains("does not support dry run") {
                bail!("one of the cluster's webhooks takes no dry run");
            }
        }
        Ok((trial.outcome(causes, &manifest, &[]), false))
    }
}

fn api_version<'a>(trial: &Trial<'a>) -> &'a str {
    trial.after.object.value["apiVersion"].as_str().unwrap_or_default()
}
