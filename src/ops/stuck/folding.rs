//! Groups each sync that is only waiting for another under the stuck sync that blocks it.

use std::collections::{BTreeMap, BTreeSet};

use crate::gitops::SyncName;
use crate::ops::sync::{Fault, Survey, SyncStatus};

/// A stuck sync, with those that wait for it, directly or not.
pub struct Group {
    pub sync: SyncStatus,
    pub waiting: Vec<SyncStatus>,
}

impl Group {
    /// Whether any of the syncs lives in the namespace or deploys to it.
    pub fn concerns(&self, namespace: &str) -> bool {
        let mut syncs = self.waiting.iter().chain([&self.sync]);
        syncs.any(|sync| {
            let mut objects = sync.causes.iter().filter_map(|cause| cause.object.as_ref());
            let is_target = sync.targets.contains(namespace)
                || objects.any(|object| object.namespace == namespace);
            sync.name.namespace == namespace || is_target
        })
    }
}

/// Groups the stuck syncs. The groups that block the most syncs come first.
pub fn fold(survey: &Survey, mut stuck: BTreeMap<SyncName, SyncStatus>) -> Vec<Group> {
    let mut root_by_waiter = roots(&stuck);
    root_by_waiter.retain(|name, root| name != root);
    let mut waiting_by_root: BTreeMap<SyncName, Vec<SyncStatus>> = BTreeMap::new();
    for (waiter, root) in root_by_waiter {
        if let Some(status) = stuck.remove(&waiter) {
            waiting_by_root.entry(root).or_default().push(status);
        }
    }

    let mut groups = Vec::new();
    for (name, sync) in stuck {
        // This sync waits for one that is not stuck, or is part of a cycle. It is reported only after `--older-than`.
        if awaited_by(&sync).is_some() && !survey.is_long_ago(sync.since) {
            continue;
        }
        let waiting = waiting_by_root.remove(&name).unwrap_or_default();
        groups.push(Group { sync, waiting });
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.waiting.len()));
    groups
}

fn awaited_by(sync: &SyncStatus) -> Option<&SyncName> {
    let [only] = sync.causes.as_slice() else {
        return None;
    };
    match &only.fault {
        Fault::WaitsFor(other) => Some(other),
        _ => None,
    }
}

/// For each sync, the last stuck sync in its chain of waits. Each sync of a circle is its own root. No link of a chain
/// is followed twice.
fn roots(stuck: &BTreeMap<SyncName, SyncStatus>) -> BTreeMap<SyncName, SyncName> {
    let awaited_if_stuck = |name: &SyncName| {
        let awaited = stuck.get(name).and_then(awaited_by);
        awaited.filter(|awaited| stuck.contains_key(*awaited))
    };
    let mut roots: BTreeMap<SyncName, SyncName> = BTreeMap::new();
    for start in stuck.keys() {
        let mut chain = Vec::new();
        let mut visited = BTreeSet::new();
        let mut current = start;
        while !roots.contains_key(current) && visited.insert(current) {
            chain.push(current);
            current = awaited_if_stuck(current).unwrap_or(current);
        }
        // The walk has stopped at a sync whose root is known, or has come back to one in the chain. In the second case
        // the chain ends in a circle from there on. A sync that waits for nothing is a circle of one.
        let root = roots.get(current).unwrap_or(current).clone();
        let circle_start = chain.iter().position(|name| *name == current);
        let (waiters, circle) = chain.split_at(circle_start.unwrap_or(chain.len()));
        for &waiter in waiters {
            roots.insert(waiter.clone(), root.clone());
        }
        for &member in circle {
            roots.insert(member.clone(), member.clone());
        }
    }
    roots
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gitops::SyncKind;
    use crate::ops::sync::Cause;

    #[test]
    fn a_chain_ends_at_its_cause_and_a_circle_has_none() {
        let name = |name| SyncName::new(SyncKind::Kustomization, "ops", name);
        // Each row has a sync, the one that it waits for, and its root.
        let rows = [
            ("a", "c", "d"),
            ("b", "a", "d"),
            ("c", "d", "d"),
            ("d", "healthy", "d"),
            ("w", "x", "x"),
            ("x", "y", "x"),
            ("y", "x", "y"),
            ("z", "y", "y"),
        ];
        let mut stuck = BTreeMap::new();
        for (waiter, awaited, _) in rows {
            let mut status = SyncStatus::new(name(waiter));
            status.causes = vec![Cause::new(Fault::WaitsFor(name(awaited)), "")];
            stuck.insert(name(waiter), status);
        }
        let expected = rows.map(|(waiter, _, root)| (name(waiter), name(root)));
        assert_eq!(roots(&stuck), BTreeMap::from(expected));
    }
}
