//! Compares the manifests with the objects in a live cluster, for `--cluster`. It never modifies the cluster.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use serde_json::Value;

use super::comparison::Comparison;
use super::judge::failures;
use super::live_objects::{Destination, LiveObjects};
use super::pair::{ObjectChange, Pair, SyncedObject};
use super::rehearsal;
use super::report::CheckReport;
use crate::cluster::{Cluster, Resource};
use crate::manifest::unknown::is_unknown;
use crate::manifest::{Baseline, Identity};
use crate::output::{Diagnostic, progress};

pub async fn compare<'a>(
    comparison: &Comparison<'a>,
    cluster: &'a Cluster,
    pairs: &[Pair<'a>],
) -> CheckReport {
    // There are no earlier files, so every object counts as created.
    let mut objects = Vec::new();
    for pair in pairs {
        if let Pair::Created(synced) = pair {
            objects.push(*synced);
        }
    }
    let mut report = CheckReport::default();
    leave_out_disputed(comparison, &mut objects, &mut report);

    let namespace = comparison.options.namespace.as_deref();
    let live_objects = LiveObjects::discover(cluster, &objects, namespace).await;
    let mut comparer = LiveComparer {
        comparison,
        live_objects: &live_objects,
        crds: HashMap::new(),
    };
    for &synced in progress("comparing", objects.len()).wrap_iter(objects.iter()) {
        if let Some(outcome) = comparer.failures_of(synced).await.transpose() {
            failures::record(comparison, synced, outcome, &mut report);
        }
    }

    if comparison.options.rehearse {
        rehearsal::on_live_cluster(comparison, &live_objects, &objects, &mut report).await;
    }
    report
}

/// Removes from `objects` those that two overlays render differently, and reports their roots. At most one of the
/// overlays is for this cluster, and nothing says which.
fn leave_out_disputed(
    comparison: &Comparison<'_>,
    objects: &mut Vec<SyncedObject<'_>>,
    report: &mut CheckReport,
) {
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
    /// The result of each CRD lookup, by the CRD's name. All roots share these results.
    crds: HashMap<String, Option<Value>>,
}

impl<'a> LiveComparer<'_, 'a> {
    /// Returns why an apply of the object would fail, or `None` if the cluster has nothing to compare it with.
    async fn failures_of(&mut self, synced: SyncedObject<'a>) -> Result<Option<Vec<Diagnostic>>> {
        if is_unknown(synced.name()) || is_unknown(synced.namespace()) {
            return Ok(None);
        }
        let Some(Destination {
            address,
            live: Some(live),
        }) = self.live_objects.find(synced).await?
        else {
            return Ok(None);
        };
        let comparison = self.comparison;
        let crd = self.crd_of(synced, address.resource).await?;
        let change = ObjectChange::without_before(synced);
        let findings = failures::find(comparison, change, Baseline::Live(live), crd)?;
        Ok(Some(findings))
    }

    /// Returns the CRD of the object's kind. A CRD in Git takes precedence over the cluster's, since the sync applies
    /// it.
    async fn crd_of(
        &mut self,
        synced: SyncedObject<'a>,
        resource: &Resource,
    ) -> Result<Option<&Value>> {
        let name = resource.to_string();
        if !self.crds.contains_key(&name) {
            let mut crd = self
                .comparison
                .surroundings
                .of(synced.root)
                .crd(synced.kind());
            if crd.is_none() && !synced.kind().is_built_in() {
                crd = self
                    .live_objects
                    .crd(&name)
                    .await
                    .context("cannot read its CRD")?;
            }
            self.crds.insert(name.clone(), crd);
        }
        Ok(self.crds[&name].as_ref())
    }
}
