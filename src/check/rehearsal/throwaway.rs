//! Runs the trials of a rehearsal on the throwaway API server.
//!
//! The trials are split into rounds in which no two objects have the same identity. A round stores the base, sends the
//! changed CRDs as dry runs, installs them, sends the other objects as dry runs, and then deletes what it has stored.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *trial* is one object to test with a dry
//! run.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::applier::{Answer, Applier, CONCURRENT_DRY_RUNS, DryRun};
use super::body::{remove_service_addresses, sendable};
use super::contents::{ServerContents, WantedCrd, WantedCrds, name_of};
use super::fault::Fault;
use super::merge_patch::ExistingObject;
use super::trial::{FinishedTrial, Outcome, Trial};
use super::unstored;
use crate::check::pair::SyncedObject;
use crate::check::summary::NoVerdict;
use crate::cluster::{Address, ApiCause, Resource, ThrowawayCluster};
use crate::gitops::non_empty_or;
use crate::manifest::unknown::is_unknown;
use crate::object::Kind;
use crate::render::Side;

/// Returns the outcome of a trial if it is clear without asking an API server.
pub fn outcome_without_server(trial: &Trial<'_>) -> Option<Outcome> {
    if trial.has_unknown_identity() {
        return Some(Outcome::NoVerdict(NoVerdict::UnknownValue));
    }
    if trial.kind().is_built_in() || trial.crds.after.is_some() {
        return None;
    }
    if trial.crds.before.is_some() {
        let fault = Fault::not_served_because("its CRD is deleted by this change".to_owned());
        return Some(Outcome::Refused(vec![fault]));
    }
    Some(Outcome::NoVerdict(NoVerdict::NoDefinition))
}

pub async fn run<'a>(
    server: &ThrowawayCluster,
    trials: Vec<Trial<'a>>,
    default_namespace: &str,
) -> Result<Vec<FinishedTrial<'a>>> {
    let mut rehearsal = ThrowawayRehearsal {
        contents: ServerContents::new(server).await?,
        default_namespace,
    };
    let mut finished = Vec::new();
    for round in split_into_rounds(trials, default_namespace) {
        let outcomes = rehearsal.run_round(&round).await?;
        for (trial, outcome) in round.into_iter().zip(outcomes) {
            finished.push(FinishedTrial { trial, outcome });
        }
    }
    Ok(finished)
}

/// The cluster that a trial is for. The one API server simulates each cluster in turn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ClusterKey<'a> {
    name: &'a str,
    /// An overlay that Git assigns to no cluster is treated as a separate cluster.
    overlay: Option<&'a Path>,
}

impl<'a> ClusterKey<'a> {
    fn of(trial: &Trial<'a>) -> Self {
        let cluster = trial.after.root.cluster();
        Self {
            name: &cluster.name,
            overlay: if cluster.is_guess {
                cluster.folder.as_deref()
            } else {
                None
            },
        }
    }
}

/// Gives each cluster rounds of its own. If several roots of a cluster have the same object, the first goes into that
/// cluster's first round, the second into its second round, and so on.
fn split_into_rounds<'a>(trials: Vec<Trial<'a>>, default_namespace: &str) -> Vec<Vec<Trial<'a>>> {
    let mut rounds: BTreeMap<(ClusterKey, usize), Vec<Trial>> = BTreeMap::new();
    let mut occurrences = HashMap::new();
    for trial in trials {
        let cluster = ClusterKey::of(&trial);
        let later_crd = trial.crds.after.as_ref();
        let namespace = if later_crd.is_some_and(|crd| crd["spec"]["scope"] == "Cluster") {
            ""
        } else {
            namespace_of(trial.after, default_namespace)
        };
        let object = (cluster, trial.kind(), namespace, trial.after.name());
        let earlier_occurrences = occurrences.entry(object).or_insert(0);
        rounds
            .entry((cluster, *earlier_occurrences))
            .or_default()
            .push(trial);
        *earlier_occurrences += 1;
    }
    rounds.into_values().collect()
}

/// Returns the namespace to send the object to. If Git does not show it, a placeholder is enough for validation.
fn namespace_of<'a>(synced: SyncedObject<'a>, default_namespace: &'a str) -> &'a str {
    let namespace = non_empty_or(synced.namespace(), default_namespace);
    if is_unknown(namespace) {
        "unknown"
    } else {
        namespace
    }
}

/// Returns the CRDs that the objects of these trials have on one side of the change.
fn crds_on_side<'t>(trials: &'t [Trial<'_>], side: Side) -> WantedCrds<'t> {
    let mut wanted = WantedCrds::new();
    for trial in trials {
        if let Some(crd) = &trial.crds[side] {
            want_crd(&mut wanted, crd, trial);
        }
    }
    wanted
}

fn want_crd<'t>(wanted: &mut WantedCrds<'t>, manifest: &'t Value, trial: &Trial<'_>) {
    let field_manager = Applier::from_git(trial).field_manager;
    wanted.insert(
        name_of(manifest),
        WantedCrd {
            manifest,
            field_manager,
        },
    );
}

/// What became of the base's version of an object.
#[derive(Default)]
struct BaseVersion {
    /// This is `None` if the object is new, or could not be stored.
    stored: Option<StoredObject>,
    /// The faults that the base's version has, which the change did not cause.
    faults: Vec<Fault>,
}

struct StoredObject {
    resource: Resource,
    /// What was sent.
    body: Value,
    /// The object as the API server stored it.
    object: Value,
}

impl StoredObject {
    fn as_existing(&self) -> ExistingObject<'_> {
        ExistingObject {
            stored: &self.object,
            last_applied: &self.body,
        }
    }
}

struct ThrowawayRehearsal<'s> {
    contents: ServerContents<'s>,
    default_namespace: &'s str,
}

impl ThrowawayRehearsal<'_> {
    /// Returns the outcome of each trial, in their order.
    async fn run_round(&mut self, trials: &[Trial<'_>]) -> Result<Vec<Outcome>> {
        let bases = self.store_base(trials).await?;

        // A changed CRD is tried over its earlier version, and only then installed for the other objects.
        let (crd_indexes, other_indexes): (Vec<usize>, Vec<usize>) =
            (0..trials.len()).partition(|index| trials[*index].is_crd());
        let mut outcomes = self.try_changes(&crd_indexes, trials, &bases).await;
        self.contents
            .install_crds(&crds_on_side(trials, Side::After))
            .await?;
        outcomes.extend(self.try_changes(&other_indexes, trials, &bases).await);

        for index in other_indexes {
            self.delete_base_version(&trials[index], &bases[index])
                .await;
        }
        Ok(outcomes.into_values().collect())
    }

    /// Stores the base's CRDs, the namespaces and the base's objects. It returns one result for each trial.
    async fn store_base(&mut self, trials: &[Trial<'_>]) -> Result<Vec<BaseVersion>> {
        let mut crds = crds_on_side(trials, Side::Before);
        for trial in trials {
            if trial.is_crd()
                && let Some(before) = trial.before
            {
                want_crd(&mut crds, before.manifest(), trial);
            }
        }
        self.contents.reset_crds(&crds).await?;

        for trial in trials {
            let namespace = namespace_of(trial.after, self.default_namespace);
            self.contents.add_namespace(namespace).await?;
        }

        let writes = stream::iter(trials).map(|trial| self.store_base_version(trial));
        writes.buffered(CONCURRENT_DRY_RUNS).try_collect().await
    }

    /// Stores the base's version of an object, and then sends it again as a dry run. Any fault in that dry run was not
    /// caused by the change.
    async fn store_base_version(&self, trial: &Trial<'_>) -> Result<BaseVersion> {
        let mut base = BaseVersion::default();
        let Some(before) = trial.before else {
            return Ok(base);
        };
        let manifest = before.manifest();
        let Some(resource) = self.contents.resource_for(manifest) else {
            // If Git has no CRD for the base's version, the real cluster may well serve it.
            if trial.kind().is_built_in() || trial.crds.before.is_some() {
                base.faults.push(Fault::not_served(manifest));
            }
            return Ok(base);
        };

        let address = self.address(trial, resource);
        let body = body_for(manifest, address);
        let applier = Applier::from_git(trial);
        let stored_object = if trial.is_crd() {
            self.contents.stored_crd(manifest).cloned()
        } else if can_be_updated_here(before, trial.after) {
            self.contents
                .store_object(address, &body, applier.field_manager)
                .await?
        } else {
            None
        };
        base.stored = stored_object.map(|object| StoredObject {
            resource: resource.clone(),
            body: body.clone(),
            object,
        });

        let dry_run = DryRun {
            cluster: self.contents.cluster(),
            address,
            manifest: &body,
            existing: base.stored.as_ref().map(StoredObject::as_existing),
        };
        base.faults = applier.rehearse(dry_run).await?.into_faults();
        Ok(base)
    }

    /// Tries the trials with these indexes, and returns their outcomes by index.
    async fn try_changes(
        &self,
        indexes: &[usize],
        trials: &[Trial<'_>],
        bases: &[BaseVersion],
    ) -> BTreeMap<usize, Outcome> {
        let dry_runs = stream::iter(indexes).map(|&index| async move {
            let result = self.try_change(&trials[index], &bases[index]).await;
            (index, result.unwrap_or_else(Outcome::Failed))
        });
        dry_runs.buffered(CONCURRENT_DRY_RUNS).collect().await
    }

    async fn try_change(&self, trial: &Trial<'_>, base: &BaseVersion) -> Result<Outcome> {
        // The API server has refused the object's CRD, so it cannot validate the object.
        if let Some(crd) = &trial.crds.after
            && self.contents.stored_crd(crd).is_none()
        {
            return Ok(Outcome::NoVerdict(NoVerdict::NoDefinition));
        }
        let manifest = trial.manifest(trial.before.map(SyncedObject::manifest));
        let Some(resource) = self.contents.resource_for(&manifest) else {
            let faults = vec![Fault::not_served(&manifest)];
            return Ok(trial.outcome(faults, &manifest, &base.faults));
        };

        let cluster = self.contents.cluster();
        let address = self.address(trial, resource);
        let mut existing = base.stored.as_ref().map(StoredObject::as_existing);
        // If the CRD had to be deleted and recreated, its stored objects were deleted with it.
        if existing.is_some()
            && !trial.kind().is_built_in()
            && cluster.get(address).await?.is_none()
        {
            existing = None;
        }
        let dry_run = DryRun {
            cluster,
            address,
            manifest: &body_for(&manifest, address),
            existing,
        };
        let mut faults = match Applier::from_git(trial).rehearse(dry_run).await? {
            Answer::Accepted(stored) => {
                let unstored = unstored::fields(trial, dry_run.manifest, &stored);
                return Ok(Outcome::Passed { unstored });
            }
            Answer::Refused(faults) => faults,
        };
        // Only the real cluster knows which node ports are free.
        faults.retain(|fault| !fault.api_cause().is_some_and(ApiCause::is_port_allocated));
        Ok(trial.outcome(faults, &manifest, &base.faults))
    }

    async fn delete_base_version(&self, trial: &Trial<'_>, base: &BaseVersion) {
        let Some(stored) = &base.stored else {
            return;
        };
        // The changed CRD may no longer serve the version in which the object was stored.
        let later_resource = self.contents.resource_for(trial.after.manifest());
        let address = self.address(trial, later_resource.unwrap_or(&stored.resource));
        // A failure is ignored. The API server refuses to delete built-in objects such as the system priority classes,
        // which can safely stay.
        let _ = self.contents.cluster().delete(address).await;
    }

    fn address<'t>(&'t self, trial: &Trial<'t>, resource: &'t Resource) -> Address<'t> {
        Address {
            resource,
            namespace: namespace_of(trial.after, self.default_namespace),
            name: trial.after.name(),
        }
    }
}

/// Whether the throwaway API server can show what an update from `before` to `after` does.
fn can_be_updated_here(before: SyncedObject<'_>, after: SyncedObject<'_>) -> bool {
    let has_generated_name = before.manifest()["metadata"]["name"].is_null();
    // With no conversion webhook, a custom object would reach its new version as it was written for the old one.
    let needs_conversion_webhook =
        !after.kind().is_built_in() && before.object.api_version() != after.object.api_version();
    !has_generated_name && !needs_conversion_webhook
}

fn body_for(manifest: &Value, address: Address<'_>) -> Value {
    let mut body = sendable(manifest, address);
    if address.resource.kind() == Kind::SERVICE {
        remove_service_addresses(&mut body);
    }
    body
}
