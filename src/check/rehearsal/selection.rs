//! Chooses the objects that a rehearsal sends.
//!
//! A *trial* is one object to test with a dry run.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use serde_json::Value;

use super::trial::{CrdChange, Trial};
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, Pair, Removal, SyncedObject};
use crate::gitops::UpdateStrategy;
use crate::object::Kind;
use crate::render::{BySide, Rendering, Side};

/// Returns the trials for a live cluster: one for each object, except those that the GitOps tool never applies. The
/// base is the cluster itself, so these trials have no earlier manifest.
pub fn trials_of_objects<'a>(
    comparison: &Comparison<'a>,
    objects: &[SyncedObject<'a>],
) -> Vec<Trial<'a>> {
    let changes = objects.iter().copied().map(ObjectChange::without_before);
    changes
        .map(|change| Trial::new(comparison, change))
        .filter(is_applied)
        .collect()
}

/// Returns a trial for each object that is new or changed, and for each whose CRD is changed or deleted.
pub fn trials_of_change<'a>(comparison: &Comparison<'a>, pairs: &[Pair<'a>]) -> Vec<Trial<'a>> {
    let crd_changes = CrdChanges::among(comparison.rendering, pairs);
    let mut trials: Vec<Trial> = pairs
        .iter()
        .flat_map(writes_of)
        .map(|change| Trial::new(comparison, change))
        .collect();
    trials.extend(trials_caused_by_crds(comparison, &crd_changes, &trials));
    trials.retain(is_applied);

    let mut crds_by_kind = HashMap::new();
    for trial in &mut trials {
        if trial.kind().is_built_in() {
            continue;
        }
        let crds = crds_by_kind
            .entry((trial.after.root.cluster(), trial.kind()))
            .or_insert_with(|| crds_of(comparison, &crd_changes, trial.after));
        trial.crds = crds.clone();
    }
    trials
}

fn is_applied(trial: &Trial<'_>) -> bool {
    trial.after.update_strategy() != UpdateStrategy::Never
}

/// Returns the writes with new content that a sync would send for this pair.
fn writes_of<'a>(pair: &Pair<'a>) -> Vec<ObjectChange<'a>> {
    match *pair {
        Pair::Created(after) => vec![ObjectChange::without_before(after)],
        Pair::Updated { before, after } if before.manifest() != after.manifest() => {
            vec![ObjectChange::between(before, after)]
        }
        Pair::Removed {
            before,
            how: Removal::Reinstalled(_),
            ..
        } => creates_after_reinstall(before),
        _ => Vec::new(),
    }
}

/// Returns the creation of the later version of an object whose Helm release is reinstalled. Such an object has no
/// `Updated` pair.
fn creates_after_reinstall(before: SyncedObject<'_>) -> Vec<ObjectChange<'_>> {
    let Some(later_root) = before.root.partner() else {
        return Vec::new();
    };
    SyncedObject::all_in(later_root)
        .filter(|after| {
            after.object.identity == before.object.identity && after.manifest() != before.manifest()
        })
        .map(ObjectChange::without_before)
        .collect()
}

/// Returns a trial for each object whose CRD changes, unless it has one among `existing` already.
fn trials_caused_by_crds<'a>(
    comparison: &Comparison<'a>,
    crd_changes: &CrdChanges<'a>,
    existing: &[Trial<'a>],
) -> Vec<Trial<'a>> {
    let has_trial: HashSet<_> = existing
        .iter()
        .map(|trial| (trial.after.root.index, &trial.after.object.identity))
        .collect();
    let mut trials = Vec::new();
    for root in comparison.rendering.roots(Side::After) {
        if root.is_unused() || root.is_superseded() {
            continue;
        }
        for synced in SyncedObject::all_in(root) {
            if let Some(crd_change) = crd_changes.affecting(synced)
                && !has_trial.contains(&(root.index, &synced.object.identity))
            {
                // Only the CRD has changed, so the same object is both the earlier and the later version.
                let mut trial = Trial::new(comparison, ObjectChange::between(synced, synced));
                trial.caused_by = Some(crd_change);
                trials.push(trial);
            }
        }
    }
    trials
}

fn crds_of<'a>(
    comparison: &Comparison<'a>,
    crd_changes: &CrdChanges<'a>,
    synced: SyncedObject<'a>,
) -> BySide<Option<Rc<Value>>> {
    if let Some(change) = crd_changes.affecting(synced) {
        return BySide {
            before: Some(Rc::new(change.before.manifest().clone())),
            after: change.after.map(|crd| Rc::new(crd.manifest().clone())),
        };
    }
    let facts = comparison.surroundings.of(synced.root);
    BySide {
        before: facts.earlier_crd(synced.kind()).map(Rc::new),
        after: facts.crd(synced.kind()).map(Rc::new),
    }
}

/// The CRDs that are deleted, or whose spec changes.
struct CrdChanges<'a> {
    rendering: &'a Rendering,
    /// The changes by the kind that the CRD defines. A kind can have one change in each cluster.
    by_defined_kind: HashMap<Kind<'a>, Vec<CrdChange<'a>>>,
}

impl<'a> CrdChanges<'a> {
    fn among(rendering: &'a Rendering, pairs: &[Pair<'a>]) -> Self {
        let mut by_defined_kind: HashMap<Kind, Vec<CrdChange>> = HashMap::new();
        for pair in pairs {
            let (before, after) = match *pair {
                Pair::Updated { before, after }
                    if before.manifest()["spec"] != after.manifest()["spec"] =>
                {
                    (before, Some(after))
                }
                Pair::Removed {
                    before,
                    how: Removal::Gone | Removal::ReplacedBy(_),
                    is_pruned: true,
                } => (before, None),
                _ => continue,
            };
            if let Some(kind) = before.object.defines() {
                by_defined_kind
                    .entry(kind)
                    .or_default()
                    .push(CrdChange { before, after });
            }
        }
        Self {
            rendering,
            by_defined_kind,
        }
    }

    /// Returns the change to this object's CRD in its own cluster.
    fn affecting(&self, synced: SyncedObject<'a>) -> Option<CrdChange<'a>> {
        let changes = self.by_defined_kind.get(&synced.kind())?;
        let cluster = synced.root.cluster();
        changes.iter().copied().find(|change| {
            self.rendering
                .is_same_cluster(change.before.root.cluster(), cluster)
        })
    }
}
