//! Compares objects with those in a cluster, in which it stores nothing.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use serde_json::Value;

use super::judge::Judge;
use super::options::Options;
use super::pair::{Pair, Synced};
use super::rehearsal;
use super::report::Report;
use crate::cluster::{Address, Cluster, Resource};
use crate::gitops::or;
use crate::manifest::unknown::is_unknown;
use crate::manifest::{Baseline, Identity};
use crate::output::{Diagnostic, progress};

pub async fn compare(cluster: &Cluster, pairs: &[Pair<'_>], judge: &Judge<'_>, options: &Options, report: &mut Report) {
    let mut objects: Vec<_> =
        pairs.iter().filter_map(|pair| if let Pair::Created(it) = pair { Some(*it) } else { None }).collect();
    // Of two overlays that differ on an object, at most one is for the live cluster.
    let mut versions = HashMap::<_, Vec<_>>::new();
    objects
        .iter()
        .filter(|it| it.own_file().is_none())
        .for_each(|it| versions.entry(&it.object.identity).or_default().push(it.object));
    let is_disputed = |it: &mut Synced| {
        versions.get(&it.object.identity).is_some_and(|all| all.iter().any(|other| other.value != all[0].value))
    };
    let disputed: Vec<_> = objects.extract_if(.., is_disputed).collect();
    let mut told = BTreeSet::new();
    for root in disputed.iter().map(|it| it.root).filter(|root| told.insert(root.index)) {
        let message = format!("{root} has objects that another overlay has too; name one folder to compare them");
        report.gap(&judge.blame.declaration(root), &message, options.rendering.require_render);
    }
    let default_namespace = options.namespace.as_deref().unwrap_or(cluster.default_namespace());
    let mut live = Live { cluster, default_namespace, resources: HashMap::new(), definitions: HashMap::new() };
    for it in progress("comparing", objects.len()).wrap_iter(objects.iter().copied()) {
        if let Some(outcome) = live.failures(it, judge).await.transpose() {
            judge.record(outcome, it, report);
        }
    }
    if options.rehearse {
        rehearsal::on_cluster(cluster, &objects, judge, options, report).await;
    }
}

struct Live<'a> {
    cluster: &'a Cluster,
    default_namespace: &'a str,
    resources: HashMap<String, Vec<Resource>>,
    definitions: HashMap<String, Option<Value>>,
}

impl Live<'_> {
    /// None if the cluster has no such object.
    async fn failures(&mut self, it: Synced<'_>, judge: &Judge<'_>) -> Result<Option<Vec<Diagnostic>>> {
        let (cluster, identity @ Identity { namespace, name, .. }) = (self.cluster, &it.object.identity);
        if is_unknown(name) || is_unknown(namespace) {
            return Ok(None);
        }
        let api_version = it.object.value["apiVersion"].as_str().unwrap_or_default();
        let resources = match self.resources.entry(api_version.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(cluster.resources_of(api_version).await?),
        };
        let Some(resource) = resources.iter().find(|resource| resource.kind_name == identity.kind) else {
            return Ok(None);
        };
        let address = Address { resource, namespace: or(namespace, self.default_namespace), name };
        let Some(live) = cluster.get(address).await? else { return Ok(None) };
        let name = resource.to_string();
        if !self.definitions.contains_key(&name) {
            let mut crd = judge.surroundings.definition(it);
            if crd.is_none() && !identity.kind().is_built_in() {
                let text = cluster.get(Address { resource: &Resource::crds(), namespace: "", name: &name }).await;
                crd = text.context("cannot read its CRD")?.map(|text| serde_json::from_str(&text)).transpose()?;
            }
            self.definitions.insert(name.clone(), crd);
        }
        judge
            .failures(None, it, Baseline::Live(serde_json::from_str(&live)?), self.definitions[&name].as_ref())
            .map(Some)
    }
}
