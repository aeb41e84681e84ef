//! Pairs the earlier and the later objects of one kind and name, for the `pairing` module.
//!
//! It makes several passes, from the strongest evidence to the weakest. Each pass gives every object a key, and pairs
//! two objects only if no other object on either side has the same key.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::Hash;

use super::context::PairingContext;
use crate::check::pair::{Pair, Removal, SyncedObject};
use crate::render::{BySide, Side};

/// The most components of two paths that are compared, counting from their ends.
const MAX_PATH_SUFFIX: usize = 8;

/// Takes the objects that have a partner out of `unpaired`, and returns their pairs.
pub fn take_pairs<'a>(
    context: PairingContext<'a>,
    unpaired: &mut BySide<Vec<SyncedObject<'a>>>,
) -> Vec<Pair<'a>> {
    let mut matcher = Matcher {
        context,
        unpaired,
        pairs: Vec::new(),
    };
    matcher.pair_within_roots();
    matcher.pair_across_roots();
    matcher.compare_last_two();
    matcher.pairs
}

struct Matcher<'u, 'a> {
    context: PairingContext<'a>,
    unpaired: &'u mut BySide<Vec<SyncedObject<'a>>>,
    pairs: Vec<Pair<'a>>,
}

/// Decides whether two objects with the same key can be partners.
type CanPair<'a> = fn(PairingContext<'a>, SyncedObject<'a>, SyncedObject<'a>) -> bool;

impl<'a> Matcher<'_, 'a> {
    fn pair_within_roots(&mut self) {
        let context = self.context;
        self.pair_by(stays_in_place, |synced| {
            (
                later_root_index(synced),
                synced.source_file(),
                context.namespace(synced),
            )
        });
        self.pair_by(stays_in_place, |synced| {
            (later_root_index(synced), context.namespace(synced))
        });
        self.pair_by(stays_in_place, later_root_index);
    }

    /// Pairs objects that have moved to another root, by how much of their paths has stayed the same.
    fn pair_across_roots(&mut self) {
        // Nothing applies an unused root, so no object moves into one or out of one.
        self.keep_unpaired(|synced| !synced.root.is_unused());
        self.pair_by_path(|synced| &synced.root.cluster().name);
        // A cluster's name changes when its folder is renamed, so the last passes ignore the name.
        self.pair_by_path(|_| ());
    }

    fn pair_by_path<K: Hash + Eq>(&mut self, cluster_key: impl Fn(SyncedObject<'a>) -> K) {
        let context = self.context;
        for length in (0..=MAX_PATH_SUFFIX).rev() {
            self.pair_by(PairingContext::is_likely_same, |synced| {
                (
                    cluster_key(synced),
                    path_suffix(synced, length),
                    context.namespace(synced),
                )
            });
        }
        self.pair_by(PairingContext::is_likely_same, cluster_key);
    }

    /// If one object is left on each side and they may be the same, they are compared. They still count as unpaired,
    /// so that the report also says that the earlier one may have been removed.
    fn compare_last_two(&mut self) {
        if let Some((before, after)) = only_one_on_each_side(self.unpaired)
            && self.context.is_possibly_same(before, after)
            && self.context.is_in_scope(after)
        {
            self.pairs.push(Pair::Updated { before, after });
        }
    }

    /// Makes one pass, which pairs two objects if they are the only ones with their key, one on each side.
    fn pair_by<K: Hash + Eq>(
        &mut self,
        can_pair: CanPair<'a>,
        key: impl Fn(SyncedObject<'a>) -> K,
    ) {
        if self.unpaired.both().any(Vec::is_empty) {
            return;
        }
        let mut by_key: HashMap<K, BySide<Vec<SyncedObject>>> = HashMap::new();
        for &synced in self.unpaired.both().flatten() {
            by_key.entry(key(synced)).or_default()[synced.root.side].push(synced);
        }

        let mut earlier_partners = HashMap::new();
        for (shared_key, candidates) in by_key {
            if let Some((before, after)) = only_one_on_each_side(&candidates)
                && can_pair(self.context, before, after)
            {
                earlier_partners.insert(shared_key, before);
            }
        }

        // The pairs follow the order of the objects, since that of a hash map would differ from run to run.
        for after in self.unpaired.after.clone() {
            if let Some(&before) = earlier_partners.get(&key(after)) {
                self.add_pairs(before, after);
            }
        }
        self.keep_unpaired(|synced| !earlier_partners.contains_key(&key(synced)));
    }

    fn keep_unpaired(&mut self, keep: impl Fn(SyncedObject<'a>) -> bool) {
        self.unpaired.before.retain(|synced| keep(*synced));
        self.unpaired.after.retain(|synced| keep(*synced));
    }

    /// Records that `before` became `after`. If the object is pruned during the move, a `Removed` pair is added too.
    fn add_pairs(&mut self, before: SyncedObject<'a>, after: SyncedObject<'a>) {
        let removal = removal_on_the_way(before, after);
        // After an uninstall, there is no old object for the new one to be applied over.
        let is_reinstalled = matches!(removal, Some(Removal::Reinstalled(_)));
        if !is_reinstalled && self.context.is_in_scope(after) {
            self.pairs.push(Pair::Updated { before, after });
        }
        if let Some(how) = removal
            && self.context.is_in_scope(before)
        {
            self.pairs.push(Pair::Removed {
                before,
                how,
                is_pruned: true,
            });
        }
    }
}

/// Returns how the object gets deleted while it moves, if it does. A root or a Helm release deletes an object that
/// leaves it, even if another root or release creates the object again.
fn removal_on_the_way<'a>(
    before: SyncedObject<'a>,
    after: SyncedObject<'a>,
) -> Option<Removal<'a>> {
    let root = before.root;
    let has_moved = root.is_managed() && (root.partner() != Some(after.root) || root.is_deleted());
    let removal = if has_moved {
        Removal::MovedTo(after)
    } else {
        Removal::Reinstalled(root.helm_reinstall()?)
    };
    if !root.prunes(before.object) {
        return None;
    }
    Some(removal)
}

/// Returns the earlier and the later object, if there is exactly one of each.
fn only_one_on_each_side<'a>(
    objects: &BySide<Vec<SyncedObject<'a>>>,
) -> Option<(SyncedObject<'a>, SyncedObject<'a>)> {
    match (objects.before.as_slice(), objects.after.as_slice()) {
        (&[before], &[after]) => Some((before, after)),
        _ => None,
    }
}

/// Whether an object that keeps its root also keeps its cluster, and may keep its namespace.
fn stays_in_place<'a>(
    context: PairingContext<'a>,
    before: SyncedObject<'a>,
    after: SyncedObject<'a>,
) -> bool {
    before.root.cluster() == after.root.target_cluster()
        && context.may_share_namespace(before, after)
}

/// Identifies the object's root by its index on the later side, so that both sides give the same answer.
fn later_root_index(synced: SyncedObject<'_>) -> Option<usize> {
    match synced.root.side {
        Side::Before => Some(synced.root.partner()?.index),
        Side::After => Some(synced.root.index),
    }
}

/// Returns the last `length` components of the path of the object's file, or else of its root's file.
fn path_suffix(synced: SyncedObject<'_>, length: usize) -> Vec<&OsStr> {
    let path = synced.source_file().unwrap_or(synced.root.declaring_file());
    path.iter().rev().take(length).collect()
}
