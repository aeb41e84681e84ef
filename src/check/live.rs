//! Compares the manifests with the objects in a live cluster, for `--cluster`. It never modifies the cluster.
//!
//! If there is a base in Git too, only the objects that the change edits are looked up, and removals are judged as usual.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use super::comparison::Comparison;
use super::judge::{self, LiveVersion};
use super::live_objects::{Destination, LiveObjects};
use super::pair::{ObjectChange, Pair, SyncedObject};
use super::rehearsal;
use super::report::CheckReport;
use crate::cluster::{Cluster, Resource};
use crate::manifest::Identity;
use crate::manifest::unknown::is_unknown;
use crate::output::progress;

pub async fn compare<'a>(
    comparison: &Comparison<'a>,
    cluster: &'a Cluster,
    pairs: &[Pair<'a>],
) -> CheckReport {
    let writes = pairs.iter().filter_map(Pair::write);
    let mut objects: Vec<_> = writes
        .filter(|change| change.is_edit())
        .map(|change| change.after)
        .collect();
    let mut report = CheckReport::default();
    let disputed = leave_out_disputed(comparison, &mut objects, &mut report);

    let namespace = comparison.options.namespace.as_deref();
    let live_objects = LiveObjects::discover(cluster, &objects, namespace).await;
    let mut comparer = LiveComparer {
        comparison,
        live_objects: &live_objects,
        crds: HashMap::new(),
    };
    let mut reports = Vec::new();
    for pair in progress("comparing", pairs.len()).wrap_iter(pairs.iter()) {
        let to_look_up = pair
            .write()
            .filter(|change| change.is_edit() && !disputed.contains(&change.after.object.identity));
        reports.push(match to_look_up {
            Some(change) => comparer.judge(pair, change).await,
            None => judge::judge_pair(comparison, pair, None),
        });
    }
    report.merge(judge::combine(comparison, pairs, reports));

    if comparison.options.rehearse {
        rehearsal::on_live_cluster(comparison, &live_objects, &objects, &mut report).await;
    }
    report
}

/// Removes from `objects` those that two overlays render differently, and reports their roots. At most one of the
/// overlays is for this cluster, and nothing says which. Returns their identities.
fn leave_out_disputed<'a>(
    comparison: &Comparison<'_>,
    objects: &mut Vec<SyncedObject<'a>>,
    report: &mut CheckReport,
) -> HashSet<&'a Identity> {
    let disputed = disputed_identities(objects);
    let mut reported_roots = HashSet::new();
    for SyncedObject { root, .. } in
        objects.extract_if(.., |synced| disputed.contains(&synced.object.identity))
    {
        if reported_roots.insert(root.index) {
            let message = format!(
                "{root} has objects that another overlay has too; name one folder to compare them"
            );
            // Skipped objects are a gap in the check: a warning, or an error under `--require-render`.
            let location = comparison.blame.declaration(root);
            report.remark_at(comparison.options.severity_of_unseen(), &location, &message);
        }
    }
    disputed
}

fn disputed_identities<'a>(objects: &[SyncedObject<'a>]) -> HashSet<&'a Identity> {
    let mut first_manifests = HashMap::new();
    let mut disputed = HashSet::new();
    for synced in objects {
        let is_rendered = synced.source_file().is_none();
        if is_rendered {
            let identity = &synced.object.identity;
            let first = *first_manifests.entry(identity).or_insert(synced.manifest());
            if first != synced.manifest() {
                disputed.insert(identity);
            }
        }
    }
    disputed
}

struct LiveComparer<'c, 'a> {
    comparison: &'c Comparison<'a>,
    live_objects: &'c LiveObjects<'a>,
    /// The CRDs that have been looked up in the cluster, by their names.
    crds: HashMap<String, Option<Arc<Value>>>,
}

impl<'a> LiveComparer<'_, 'a> {
    async fn judge(&mut self, pair: &Pair<'a>, change: ObjectChange<'a>) -> CheckReport {
        let comparison = self.comparison;
        match self.look_up(change.after).await {
            Ok(found) => {
                let live = found.as_ref().map(|found| LiveVersion {
                    object: &found.object,
                    crd: found.crd.as_deref(),
                });
                judge::judge_pair(comparison, pair, live)
            }
            Err(error) => {
                let mut report = CheckReport::default();
                judge::report_not_compared(comparison, change, &error, &mut report);
                report
            }
        }
    }

    /// Returns the live object, or `None` if the cluster has nothing to compare the manifest with.
    async fn look_up(&mut self, synced: SyncedObject<'a>) -> Result<Option<FoundObject>> {
        if is_unknown(synced.name()) || is_unknown(synced.namespace()) {
            return Ok(None);
        }
        let Some(Destination {
            address,
            live: Some(object),
        }) = self.live_objects.find(synced).await?
        else {
            return Ok(None);
        };
        let crd = self.crd_of(synced, address.resource).await?;
        Ok(Some(FoundObject { object, crd }))
    }

    /// Returns the CRD of the object's kind. A CRD in Git takes precedence over the cluster's, since the sync applies
    /// it. Git is asked for each root, since two overlays can have different versions of one CRD.
    async fn crd_of(
        &mut self,
        synced: SyncedObject<'a>,
        resource: &Resource,
    ) -> Result<Option<Arc<Value>>> {
        if synced.kind().is_built_in() {
            return Ok(None);
        }
        let facts = self.comparison.surroundings.of(synced.root);
        if let Some(crd) = facts.crd(synced.kind()) {
            return Ok(Some(Arc::new(crd)));
        }
        let name = resource.to_string();
        if !self.crds.contains_key(&name) {
            let crd = self.live_objects.crd(&name).await;
            let crd = crd.context("cannot read its CRD")?;
            self.crds.insert(name.clone(), crd.map(Arc::new));
        }
        Ok(self.crds[&name].clone())
    }
}

struct FoundObject {
    object: Value,
    crd: Option<Arc<Value>>,
}
