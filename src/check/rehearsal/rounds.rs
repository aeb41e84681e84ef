//! Plays trials on the throwaway API server: the base first, then the changed CRDs, then their objects.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::draft::{sendable, without_addresses};
use super::refusal::Cause;
use super::stage::{Stage, name_of};
use super::tool::{Existing, Tool};
use super::trial::{Outcome, Trial};
use crate::check::report::Unjudged;
use crate::cluster::{Address, Resource, Throwaway};
use crate::gitops::or;
use crate::manifest::unknown::is_unknown;
use crate::object::Kind;

pub const CONCURRENT_CALLS: usize = 8;

/// What became of the base's version of an object.
#[derive(Default)]
struct Earlier {
    body: Value,
    resource: Option<Resource>,
    stored: Option<Value>,
    causes: Vec<Cause>,
}

/// Why a trial needs no API server, if so.
pub fn foregone(trial: &Trial) -> Option<Outcome> {
    match &trial.definitions {
        _ if trial.has_unknown_name() => Some(Outcome::Unjudged(Unjudged::UnknownValue)),
        [Some(_), None] => {
            let words = "its CRD is deleted by this change".to_owned();
            Some(Outcome::Refused(vec![Cause {
                words,
                ..Cause::not_served(&trial.after.object.value)
            }]))
        }
        [_, None] if !trial.kind().is_built_in() => Some(Outcome::Unjudged(Unjudged::NoDefinition)),
        _ => None,
    }
}

pub async fn play<'a>(
    server: &Throwaway,
    trials: Vec<Trial<'a>>,
    default: &str,
) -> Result<Vec<(Trial<'a>, Outcome)>> {
    // One API server stands for each cluster in turn, and within one for each overlay that repeats an object.
    let (mut rounds, mut repeats) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, usize>::new());
    for trial in trials {
        let (cluster, name) = (
            trial.after.root.cluster(),
            &trial.after.object.identity.name,
        );
        let cluster = (
            &cluster.name,
            cluster.folder.as_ref().filter(|_| cluster.is_guess),
        );
        let is_global = trial.definitions[1]
            .as_ref()
            .is_some_and(|crd| crd["spec"]["scope"] == "Cluster");
        let place = if is_global {
            ""
        } else {
            namespace(&trial, default)
        };
        let repeat = repeats
            .entry((cluster, trial.kind(), place.to_owned(), name))
            .or_default();
        rounds.entry((cluster, *repeat)).or_default().push(trial);
        *repeat += 1;
    }
    let (mut stage, mut played) = (Stage::new(server).await?, Vec::new());
    for round in rounds.into_values() {
        let outcomes = play_round(&mut stage, &round, default).await?;
        played.extend(round.into_iter().zip(outcomes));
    }
    Ok(played)
}

fn namespace<'t>(trial: &'t Trial, default: &'t str) -> &'t str {
    Some(or(&trial.after.object.identity.namespace, default))
        .filter(|it| !is_unknown(it))
        .unwrap_or("unknown")
}

async fn play_round(
    stage: &mut Stage<'_>,
    trials: &[Trial<'_>],
    default: &str,
) -> Result<Vec<Outcome>> {
    let manager = |trial: &Trial| Tool::of(trial.after, None, None).field_manager;
    let needed = |side: usize| {
        let crds = trials
            .iter()
            .filter_map(move |trial| Some((trial.definitions[side].as_deref()?, manager(trial))));
        crds.map(|(crd, manager)| (name_of(crd), (crd, manager)))
    };
    let is_crd = |trial: &Trial| trial.kind() == Kind::CRD;
    let changing = trials
        .iter()
        .filter(|trial| is_crd(trial))
        .filter_map(|trial| {
            let crd = &trial.before?.object.value;
            Some((name_of(crd), (crd, manager(trial))))
        });
    stage
        .reset_definitions(&needed(0).chain(changing).collect())
        .await?;
    for trial in trials {
        stage.add_namespace(namespace(trial, default)).await?;
    }
    let player = Player { stage, default };
    let earlier = stream::iter(trials)
        .map(|trial| player.earlier(trial))
        .buffered(CONCURRENT_CALLS);
    let earlier: Vec<_> = earlier.try_collect().await?;

    let mut outcomes = BTreeMap::new();
    for are_crds in [true, false] {
        let (player, earlier) = (&Player { stage, default }, &earlier);
        let now = trials
            .iter()
            .enumerate()
            .filter(|(_, trial)| is_crd(trial) == are_crds);
        let play = |(index, trial)| async move {
            (
                index,
                player
                    .later(trial, &earlier[index])
                    .await
                    .unwrap_or_else(Outcome::Failed),
            )
        };
        outcomes.extend(
            stream::iter(now)
                .map(play)
                .buffered(CONCURRENT_CALLS)
                .collect::<Vec<_>>()
                .await,
        );
        if are_crds {
            stage.define(&needed(1).collect()).await?;
        }
    }
    for (trial, earlier) in trials
        .iter()
        .zip(&earlier)
        .filter(|(trial, it)| it.stored.is_some() && !is_crd(trial))
    {
        if let Some(resource) = stage
            .resource(&trial.after.object.value)
            .or(earlier.resource.as_ref())
        {
            // The API server keeps its own objects, such as the system's priority classes.
            drop(
                stage
                    .cluster()
                    .delete(Player { stage, default }.address(trial, resource))
                    .await,
            );
        }
    }
    Ok(outcomes.into_values().collect())
}

#[derive(Clone, Copy)]
struct Player<'s> {
    stage: &'s Stage<'s>,
    default: &'s str,
}

impl<'s> Player<'s> {
    fn address(self, trial: &'s Trial, resource: &'s Resource) -> Address<'s> {
        Address {
            resource,
            namespace: namespace(trial, self.default),
            name: &trial.after.object.identity.name,
        }
    }

    fn body(address: Address<'_>, manifest: &Value) -> Value {
        let mut body = sendable(
            manifest,
            address.resource.namespaced.then_some(address.namespace),
        );
        without_addresses(address.resource.kind(), &mut body);
        body
    }

    /// Stores it, and sends it again: what the tool cannot do even then is not the change's doing.
    async fn earlier(self, trial: &'s Trial<'_>) -> Result<Earlier> {
        let Some(before) = trial.before else {
            return Ok(Earlier::default());
        };
        let manifest = &before.object.value;
        let Some(resource) = self.stage.resource(manifest) else {
            let is_known = trial.kind().is_built_in() || trial.definitions[0].is_some();
            let causes = Vec::from_iter(is_known.then(|| Cause::not_served(manifest)));
            return Ok(Earlier {
                causes,
                ..Earlier::default()
            });
        };
        let (address, tool) = (
            self.address(trial, resource),
            Tool::of(trial.after, None, None),
        );
        let body = Self::body(address, manifest);
        // With no webhook to convert it, a custom object would reach its new version as it was written for the old.
        let converts = trial.kind().is_built_in()
            || manifest["apiVersion"] == trial.after.object.value["apiVersion"];
        let stored = match trial.kind() {
            Kind::CRD => self.stage.definition(manifest).cloned(),
            _ if converts && !body["metadata"]["name"].is_null() => {
                self.stage.store(address, &body, tool.field_manager).await?
            }
            _ => None,
        };
        let existing = stored.as_ref().map(|stored| Existing {
            stored,
            manifest: &body,
        });
        let causes = tool
            .rehearse(self.stage.cluster(), address, &body, existing)
            .await?
            .err()
            .unwrap_or_default();
        Ok(Earlier {
            body,
            resource: Some(resource.clone()),
            stored,
            causes,
        })
    }

    async fn later(self, trial: &'s Trial<'_>, earlier: &Earlier) -> Result<Outcome> {
        if trial.definitions[1]
            .as_ref()
            .is_some_and(|crd| self.stage.definition(crd).is_none())
        {
            return Ok(Outcome::Unjudged(Unjudged::NoDefinition));
        }
        let manifest = trial.manifest(trial.before.map(|it| &it.object.value));
        let Some(resource) = self.stage.resource(&manifest) else {
            return Ok(trial.outcome(
                vec![Cause::not_served(&manifest)],
                &manifest,
                &earlier.causes,
            ));
        };
        let (address, cluster) = (self.address(trial, resource), self.stage.cluster());
        // A CRD that had to be made anew has taken its objects along.
        let is_there = trial.kind().is_built_in()
            || (earlier.stored.is_some() && cluster.get(address).await?.is_some());
        let existing = earlier
            .stored
            .as_ref()
            .filter(|_| is_there)
            .map(|stored| Existing {
                stored,
                manifest: &earlier.body,
            });
        let (tool, body) = (
            Tool::of(trial.after, None, None),
            Self::body(address, &manifest),
        );
        let mut causes = tool
            .rehearse(cluster, address, &body, existing)
            .await?
            .err()
            .unwrap_or_default();
        // Which ports are free is a matter of the cluster.
        causes.retain(|cause| !cause.words.contains("port is already allocated"));
        Ok(trial.outcome(causes, &manifest, &earlier.causes))
    }
}
