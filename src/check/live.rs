//! Compares objects with those in a cluster, in which it stores nothing.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde_json::Value;

use super::counterparts::Counterparts;
use super::judge::Judge;
use super::options::Options;
use super::pair::{Pair, Synced};
use super::rehearsal;
use super::report::Report;
use crate::cluster::{Address, Cluster, Resource};
use crate::manifest::Baseline;
use crate::manifest::unknown::is_unknown;
use crate::output::{Diagnostic, progress};

pub async fn compare(
    cluster: &Cluster,
    pairs: &[Pair<'_>],
    judge: &Judge<'_>,
    options: &Options,
    report: &mut Report,
) {
    let mut objects: Vec<_> = pairs
        .iter()
        .filter_map(|pair| {
            if let Pair::Created(it) = pair {
                Some(*it)
            } else {
                None
            }
        })
        .collect();
    // Of two overlays that differ on an object, at most one is for the live cluster.
    let mut versions = HashMap::<_, Vec<_>>::new();
    for it in objects.iter().filter(|it| it.own_file().is_none()) {
        versions
            .entry(&it.object.identity)
            .or_default()
            .push(it.object);
    }
    let is_disputed = |it: &mut Synced| {
        versions
            .get(&it.object.identity)
            .is_some_and(|all| all.iter().any(|other| other.value != all[0].value))
    };
    let disputed: Vec<_> = objects.extract_if(.., is_disputed).collect();
    let mut told = BTreeSet::new();
    for root in disputed
        .iter()
        .map(|it| it.root)
        .filter(|root| told.insert(root.index))
    {
        let message = format!(
            "{root} has objects that another overlay has too; name one folder to compare them"
        );
        report.gap(
            &judge.blame.declaration(root),
            &message,
            options.rendering.require_render,
        );
    }
    let live = Counterparts::of(&objects, cluster, options.namespace.as_deref()).await;
    let mut definitions = HashMap::new();
    for it in progress("comparing", objects.len()).wrap_iter(objects.iter().copied()) {
        if let Some(outcome) = failures(it, &live, &mut definitions, judge)
            .await
            .transpose()
        {
            judge.record(outcome, it, report);
        }
    }
    if options.rehearse {
        rehearsal::on_cluster(&live, &objects, judge, options, report).await;
    }
}

/// None if the cluster has no such object. `definitions` has the CRDs that were looked for, by name.
async fn failures<'a>(
    it: Synced<'a>,
    live: &Counterparts<'a>,
    definitions: &mut HashMap<String, Option<Value>>,
    judge: &Judge<'_>,
) -> Result<Option<Vec<Diagnostic>>> {
    let identity = &it.object.identity;
    if is_unknown(&identity.name) || is_unknown(&identity.namespace) {
        return Ok(None);
    }
    let Some((address, Some(stored))) = live.find(it).await? else {
        return Ok(None);
    };
    let name = address.resource.to_string();
    if !definitions.contains_key(&name) {
        let mut crd = judge.surroundings.definition(it);
        if crd.is_none() && !identity.kind().is_built_in() {
            let text = live
                .cluster
                .get(Address {
                    resource: &Resource::crds(),
                    namespace: "",
                    name: &name,
                })
                .await;
            crd = text
                .context("cannot read its CRD")?
                .map(|text| serde_json::from_str(&text))
                .transpose()?;
        }
        definitions.insert(name.clone(), crd);
    }
    judge
        .failures(
            None,
            it,
            Baseline::Live(stored),
            definitions[&name].as_ref(),
        )
        .map(Some)
}
