//! Works out which earlier object became which later one. The rest of a comparison starts from these pairs.
//!
//! An object's identity is not enough to match it, since overlays and clusters repeat identities and a namespace may be
//! unknown. So the objects are grouped by kind and name, and the `matcher` module pairs the likeliest of each group. An
//! object that is left over counts as created or removed. If the `doubt` module finds that it may still be declared
//! elsewhere, it counts as possibly removed.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod context;
mod doubt;
mod matcher;

use std::collections::{BTreeMap, HashMap, HashSet};

use context::PairingContext;
use doubt::Doubts;

use super::options::Options;
use super::pair::{Pair, Removal, SyncedObject};
use crate::object::Kind;
use crate::render::{BySide, Rendering};
use crate::repo::Change;

/// An identity without its namespace. The order of the fields is the order of the pairs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectName<'a> {
    kind: &'a str,
    name: &'a str,
    group: &'a str,
}

/// All the objects that have one [`ObjectName`], in any namespace and any cluster.
#[derive(Default)]
struct NameGroup<'a> {
    /// The objects of the roots that have changed and can be compared. Each is taken out once it has a partner.
    unpaired: BySide<Vec<SyncedObject<'a>>>,
    /// The objects of every root that is in use, whether or not it has changed.
    deployed: BySide<Vec<SyncedObject<'a>>>,
}

/// The later objects that have no partner. One of them may be a removed object under a new name.
type NewObjects<'a> = HashMap<Kind<'a>, Vec<SyncedObject<'a>>>;

pub fn pairs<'a>(
    change: &'a Change,
    rendering: &'a Rendering,
    options: &'a Options,
) -> Vec<Pair<'a>> {
    pair_objects(PairingContext {
        change,
        rendering,
        default_namespace: options.namespace.as_deref().unwrap_or_default(),
        renders: options.rendering.render,
    })
}

fn pair_objects(context: PairingContext<'_>) -> Vec<Pair<'_>> {
    let mut groups = group_by_name(context.rendering);
    let mut pairs = Vec::new();
    let mut new_objects = NewObjects::new();
    for group in groups.values_mut() {
        pairs.extend(matcher::take_pairs(context, &mut group.unpaired));
        for after in &group.unpaired.after {
            new_objects.entry(after.kind()).or_default().push(*after);
        }
    }

    let doubts = Doubts::new(context);
    for group in groups.values() {
        pairs.extend(removals(context, group, &new_objects, &doubts));
        pairs.extend(creations(context, group));
    }
    pairs
}

fn group_by_name(rendering: &Rendering) -> BTreeMap<ObjectName<'_>, NameGroup<'_>> {
    let mut groups: BTreeMap<ObjectName, NameGroup> = BTreeMap::new();
    for root in rendering.all_roots() {
        if root.is_superseded() {
            continue;
        }
        let is_compared = root.is_changed() && root.why_not_compared().is_none();
        for synced in SyncedObject::all_in(root) {
            let identity = &synced.object.identity;
            let name = ObjectName {
                kind: &identity.kind,
                name: &identity.name,
                group: &identity.group,
            };
            let group = groups.entry(name).or_default();
            if is_compared {
                group.unpaired[root.side].push(synced);
            }
            if !root.is_unused() {
                group.deployed[root.side].push(synced);
            }
        }
    }
    groups
}

/// Returns a pair for each earlier object of the group that has no partner.
fn removals<'a>(
    context: PairingContext<'a>,
    group: &NameGroup<'a>,
    new_objects: &NewObjects<'a>,
    doubts: &Doubts<'a>,
) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    let mut reported = HashSet::new();
    for &before in &group.unpaired.before {
        if before.root.is_unused() || !context.is_in_scope(before) {
            continue;
        }
        let still_deployed = &group.deployed.after;
        if still_deployed
            .iter()
            .any(|after| context.is_surely_same(before, *after))
        {
            continue;
        }
        // Several roots of one cluster can declare the same object, and it is removed only once.
        let is_pruned = before.root.prunes(before.object);
        if !reported.insert((before.root.cluster(), &before.object.identity, is_pruned)) {
            continue;
        }

        let new_of_kind = new_objects
            .get(&before.kind())
            .map_or(&[][..], Vec::as_slice);
        if is_pruned
            && let Some(whereabouts) = doubts.whereabouts(before, still_deployed, new_of_kind)
        {
            pairs.push(Pair::PossiblyRemoved {
                before,
                whereabouts,
            });
            continue;
        }
        let how = match likeliest_replacement(before, new_of_kind) {
            Some(after) => Removal::ReplacedBy(after),
            None => Removal::Gone,
        };
        pairs.push(Pair::Removed {
            before,
            how,
            is_pruned,
        });
    }
    pairs
}

/// Returns the new object in the same root that most likely replaces `before`. The same name counts most, and then the
/// same file.
fn likeliest_replacement<'a>(
    before: SyncedObject<'a>,
    new_of_kind: &[SyncedObject<'a>],
) -> Option<SyncedObject<'a>> {
    let later_root = before.root.partner()?;
    let in_same_root = new_of_kind
        .iter()
        .copied()
        .filter(|after| after.root == later_root);
    in_same_root.min_by_key(|after| {
        let has_other_name = after.name() != before.name();
        let is_in_other_file = after.source_file() != before.source_file();
        (has_other_name, is_in_other_file)
    })
}

/// Returns a pair for each later object of the group that has no partner.
fn creations<'a>(context: PairingContext<'a>, group: &NameGroup<'a>) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for &after in &group.unpaired.after {
        if !context.is_in_scope(after) {
            continue;
        }
        // Nothing says what applies a plain file, so it may be another copy of an object that is deployed already.
        let mut earlier = group.deployed.before.iter();
        let may_exist_already = after.root.is_plain_file()
            && earlier.any(|before| context.is_likely_same(*before, after));
        if may_exist_already {
            pairs.push(Pair::Ambiguous);
        } else {
            pairs.push(Pair::Created(after));
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Release;
    use crate::render::{Settings, render};
    use crate::repo::Tree;

    const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}}";

    /// Makes a tree that has the same claim in each of these files.
    fn tree_with_claim_in(paths: &str) -> Tree {
        let files: Vec<_> = paths.split_whitespace().map(|path| (path, CLAIM)).collect();
        Tree::of(&files)
    }

    fn describe(pair: &Pair) -> String {
        match pair {
            Pair::Created(after) => format!("created {}", after.root),
            Pair::Updated { before, after } => format!("{} is {}", before.root, after.root),
            Pair::Removed { before, .. } => format!("removed {}", before.root),
            Pair::PossiblyRemoved {
                before,
                whereabouts,
            } => format!("{} {}", before.root, whereabouts.description),
            Pair::Ambiguous => "ambiguous".to_owned(),
        }
    }

    fn paired(earlier_files: &str, later_files: &str) -> String {
        let change = Change::between(
            tree_with_claim_in(earlier_files),
            tree_with_claim_in(later_files),
        );
        let rendering = render(&change, &Settings::default(), Release::NEWEST_KNOWN).unwrap();
        let pairs = pair_objects(PairingContext {
            change: &change,
            rendering: &rendering,
            default_namespace: "",
            renders: false,
        });
        let descriptions: Vec<_> = pairs.iter().map(describe).collect();
        descriptions.join(", ")
    }

    #[test]
    fn the_likeliest_pairs_are_taken_within_a_cluster() {
        for (earlier, later, expected) in [
            ("a.yaml", "b/c.yaml", "a.yaml is b/c.yaml"),
            (
                "x/a/c.yaml x/b/c.yaml",
                "y/a/c.yaml y/b/c.yaml",
                "x/a/c.yaml is y/a/c.yaml, x/b/c.yaml is y/b/c.yaml",
            ),
            (
                "clusters/a/c.yaml",
                "clusters/b/c.yaml",
                "clusters/a/c.yaml for clusters/a is clusters/b/c.yaml for clusters/b",
            ),
            (
                "clusters/a/c.yaml clusters/b/c.yaml",
                "clusters/b/c.yaml",
                "removed clusters/a/c.yaml for clusters/a",
            ),
            (
                "a/c.yaml b/c.yaml",
                "b/c.yaml",
                "a/c.yaml as PersistentVolumeClaim a in b/c.yaml",
            ),
            ("a.yaml b.yaml", "b.yaml", ""),
            ("a.yaml", "a.yaml b.yaml", "ambiguous"),
            ("", "a.yaml", "created a.yaml"),
        ] {
            assert_eq!(paired(earlier, later), expected, "{earlier} to {later}");
        }
    }
}
