//! Finds the roots that the change removes, renames or takes a part from, where what goes was not rendered.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart. A *part* is something that gives a root
//! objects, such as a chart or a remote base.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use super::removal::{UnseenRemoval, subject_named};
use super::roots::is_broken_by_change;
use crate::check::comparison::Comparison;
use crate::check::pair::SyncedObject;
use crate::manifest::unknown::may_be_equal;
use crate::manifest::{Identity, has_manifest_extension};
use crate::output::FileLocation;
use crate::render::{
    IN_CLUSTER, Part, PartKind, Root, Side, all_parts, newly_taken_out, unrendered_parts,
};
use crate::repo::Budget;
use crate::repo::paths::{folder_of, shown};

/// How many parts a finding names before it only counts.
const MAX_NAMED_PARTS: usize = 3;

/// A part that a root has only after the change.
struct GainedPart {
    part: Part,
    /// Whether Flux or Argo CD syncs that root.
    is_managed: bool,
}

pub fn find<'a>(comparison: &Comparison<'a>) -> Vec<UnseenRemoval<'a>> {
    let budget = &comparison.change.budget;
    let gained = LazyCell::new(|| gained_parts(comparison));
    let removed_objects = LazyCell::new(|| removed_objects(comparison));
    let mut removals = Vec::new();
    for root in comparison.rendering.roots(Side::Before) {
        if !root.needs_comparison() || root.is_plain_file() || !may_lose_objects(comparison, root) {
            continue;
        }
        let unrendered = unrendered_parts(root, budget);
        let uncompared = objects_lost_without_comparison(comparison, root);
        if unrendered.is_empty() && uncompared.is_empty() {
            continue;
        }
        let later = later_version(comparison, root);
        let PartChanges { mut lost, new } = PartChanges::between(root, later, unrendered, budget);
        // A manifest that leaves Git altogether is judged as the object that it is.
        lost.retain(|part| {
            part.kind != PartKind::Manifest || !removed_objects.contains(&part.name)
        });
        // If Git does not show which tool syncs this root, a part that arrives in another root has only moved.
        if !root.is_managed() {
            lost.retain(|part| !gained.iter().any(|gained| gained.takes_over(part)));
        }
        if lost.is_empty() && uncompared.is_empty() {
            continue;
        }
        removals.push(UnseenRemoval {
            root: Some(root),
            subject: subject_of(root),
            what_happens: describe(root, later, &lost, &new, uncompared),
            location: location_of(comparison, root, later),
        });
    }
    removals
}

/// How the parts of one root differ after the change.
struct PartChanges {
    /// The unrendered parts that may hold data, and that the later root does not have in any version.
    lost: BTreeSet<Part>,
    /// The later parts that the earlier root does not have in exactly that form.
    new: BTreeSet<Part>,
}

impl PartChanges {
    fn between(
        earlier: Root<'_>,
        later: Option<Root<'_>>,
        unrendered: BTreeSet<Part>,
        budget: &Budget,
    ) -> Self {
        let has_unknown_contents = unrendered
            .iter()
            .any(|part| matches!(part.kind, PartKind::Chart | PartKind::RemoteResource));
        let mut lost = unrendered;
        lost.retain(Part::may_hold_data);
        let Some(later) = later else {
            return Self {
                lost,
                new: BTreeSet::new(),
            };
        };

        // Only a new part can be the upgrade of a lost one. One that was there before just has a similar name.
        let later_parts = all_parts(later, budget);
        let new = &later_parts - &all_parts(earlier, budget);
        lost.retain(|part| {
            !later_parts.contains(part) && !new.iter().any(|new| part.lives_on_as(new))
        });
        if keeps_release_under_new_chart(earlier, later) {
            lost.clear();
        } else if lost.is_empty() && has_unknown_contents {
            lost = newly_taken_out(earlier, later, budget);
        }
        Self { lost, new }
    }
}

/// Whether the GitOps tool would delete what the change takes out of this earlier root.
fn may_lose_objects(comparison: &Comparison<'_>, root: Root<'_>) -> bool {
    // A tool prunes nothing while it cannot build the root or one above it, or cannot find the root's values file.
    let is_broken = root
        .lineage()
        .filter_map(Root::partner)
        .any(is_broken_by_change);
    let later_tree = &comparison.change.after;
    let lacks_values_file = root.environment_files().is_some_and(|files| {
        later_tree.is_file(files.root_file) && !later_tree.is_file(files.values_file)
    });
    root.prunes_by_default() && !is_broken && !lacks_values_file
}

/// Returns the root that goes on syncing the objects of this earlier one, if any does.
fn later_version<'a>(comparison: &Comparison<'a>, root: Root<'a>) -> Option<Root<'a>> {
    if let Some(partner) = root.partner() {
        return (!root.is_deleted() && !partner.is_unused()).then_some(partner);
    }
    let identity = &root.declaring_object()?.identity;
    let parent = root.parent()?;
    let rendering = comparison.rendering;
    rendering.roots(Side::After).find(|later| {
        let is_namesake = later
            .declaring_object()
            .is_some_and(|object| may_be_same(identity, &object.identity));
        if !is_namesake || later.is_unused() {
            return false;
        }
        // Under a parent that a tool syncs, the root is the same only if just the spelling of its namespace changed.
        if parent.is_managed() {
            return later.partner().is_none() && later.parent() == parent.partner();
        }
        // A root that nothing was known to sync may have moved to another file, or below a root that a tool syncs.
        let is_adopted = &*root.cluster().name == IN_CLUSTER
            && later.partner().is_none()
            && later.parent().is_some_and(Root::is_managed);
        is_adopted || rendering.is_same_cluster(root.cluster(), later.target_cluster())
    })
}

fn may_be_same(earlier: &Identity, later: &Identity) -> bool {
    let may_share_namespace = earlier.namespace.is_empty()
        || later.namespace.is_empty()
        || may_be_equal(&earlier.namespace, &later.namespace);
    earlier.kind() == later.kind()
        && may_be_equal(&earlier.name, &later.name)
        && may_share_namespace
}

/// Whether helm-controller is told to upgrade the release to another chart, which is an edit.
fn keeps_release_under_new_chart(root: Root<'_>, later: Root<'_>) -> bool {
    let (Some(old), Some(new)) = (&root.plan().helm_release, &later.plan().helm_release) else {
        return false;
    };
    let chart_name = |root: Root<'_>| root.plan().charts.first().map(|chart| chart.name.clone());
    new.changes_chart_in_place
        && old.description == new.description
        && chart_name(root) != chart_name(later)
}

/// The kind and name of each object that the change takes out of a root and puts into no other.
fn removed_objects(comparison: &Comparison<'_>) -> HashSet<String> {
    let names_on = |side| -> HashSet<String> {
        let changed = comparison
            .rendering
            .roots(side)
            .filter(|root| root.is_changed());
        let identities = changed
            .flat_map(Root::objects)
            .map(|object| &object.identity);
        identities
            .map(|identity| format!("{} {}", identity.kind, identity.name))
            .collect()
    };
    &names_on(Side::Before) - &names_on(Side::After)
}

fn gained_parts(comparison: &Comparison<'_>) -> Vec<GainedPart> {
    let budget = &comparison.change.budget;
    let mut gained = Vec::new();
    for root in comparison.rendering.roots(Side::After) {
        if !root.is_changed() || root.is_unused() {
            continue;
        }
        let earlier = root
            .partner()
            .map(|earlier| all_parts(earlier, budget))
            .unwrap_or_default();
        for part in &all_parts(root, budget) - &earlier {
            let is_upgrade = earlier.iter().any(|own| own.lives_on_as(&part));
            if !is_upgrade {
                gained.push(GainedPart {
                    part,
                    is_managed: root.is_managed(),
                });
            }
        }
    }
    gained
}

impl GainedPart {
    fn takes_over(&self, lost: &Part) -> bool {
        // Until Git had the HelmRelease or Application, it did not show the true release name and namespace.
        lost.lives_on_as(&self.part) || (self.is_managed && lost.is_same_thing_as(&self.part))
    }
}

/// The objects with data that the later side lacks, where the two sides are too uncertain to be paired.
fn objects_lost_without_comparison(comparison: &Comparison<'_>, root: Root<'_>) -> Vec<String> {
    if root.why_not_compared().is_none() {
        return Vec::new();
    }
    let later = root.partner().filter(|_| !root.is_deleted());
    // A later side that fails to build prunes nothing, and the `roots` module reports it.
    if later.is_some_and(|later| !later.is_rendered() && !later.is_taken_as_written()) {
        return Vec::new();
    }
    let later_objects = later.map(Root::objects).unwrap_or_default();
    let remaining: HashSet<&Identity> = later_objects
        .iter()
        .map(|object| &object.identity)
        .collect();
    SyncedObject::all_in(root)
        .filter(|synced| !remaining.contains(&synced.object.identity) && root.prunes(synced.object))
        .filter(|synced| comparison.loss_if_deleted(*synced).is_some())
        .map(|synced| synced.object.shown().to_string())
        .collect()
}

fn subject_of(root: Root<'_>) -> Identity {
    match root.declaring_object() {
        Some(object) => object.shown(),
        None => subject_named("Folder", shown(folder_of(root.declaring_file()))),
    }
}

fn describe(
    root: Root<'_>,
    later: Option<Root<'_>>,
    lost: &BTreeSet<Part>,
    new_parts: &BTreeSet<Part>,
    mut names: Vec<String>,
) -> String {
    for part in lost {
        if root.plan().is_fed_by_secret {
            names.push(format!("{} (its name may come from a Secret)", part.kind));
        } else {
            names.push(part.to_string());
        }
    }
    names.dedup();
    let others = names.len().saturating_sub(MAX_NAMED_PARTS);
    names.truncate(MAX_NAMED_PARTS);
    if others > 0 {
        names.push(format!("{others} more"));
    }
    let names = names.join(" and ");

    let only_moves = !lost.is_empty()
        && lost
            .iter()
            .all(|part| new_parts.iter().any(|later| part.is_same_thing_as(later)));
    let event = match later {
        None if root.partner().is_some() => format!("is deleted as it moves, along with {names}"),
        None => format!("is removed or renamed, along with {names}"),
        Some(_) if only_moves => {
            format!("moves {names} to another namespace or Helm release, or renames its objects")
        }
        Some(_) => format!("loses {names}"),
    };
    format!("{event}. That could not be rendered and compared")
}

/// The root's declaration if that has changed, and otherwise the first of its files that has.
fn location_of(
    comparison: &Comparison<'_>,
    root: Root<'_>,
    later: Option<Root<'_>>,
) -> FileLocation {
    let change = comparison.change;
    let declaration = comparison.blame.declaration(later.unwrap_or(root));
    if change.differs(root.declaring_file()) {
        return declaration;
    }
    let mut files = root.lineage().flat_map(|root| {
        root.plan()
            .inputs
            .iter()
            .chain(&root.plan().unrendered_inputs)
    });
    match files.find(|file| change.differs(file) && has_manifest_extension(file)) {
        Some(file) => FileLocation::start_of(change.after.display_name(file)),
        None => declaration,
    }
}
