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
    let mut root_by_waiter = BTreeMap::new();
    for name in stuck.keys() {
        let root = root_of(name, &stuck);
        if root != name {
            root_by_waiter.insert(name.clone(), root.clone());
        }
    }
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

/// The last stuck sync in the chain of waits. Each sync of a circle is its own root.
fn root_of<'a>(start: &'a SyncName, stuck: &'a BTreeMap<SyncName, SyncStatus>) -> &'a SyncName {
    let mut visited = BTreeSet::new();
    let mut current = start;
    while visited.insert(current) {
        match stuck.get(current).and_then(awaited_by) {
            Some(awaited) if stuck.contains_key(awaited) => current = awaited,
            _ => break,
        }
    }
    current
}
