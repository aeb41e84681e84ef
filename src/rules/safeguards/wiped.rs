//! Collects the live values that a replace would wipe. The `controller_values` and `unowned` modules find them, and the
//! rule in the `controller_metadata` module puts them back.

use std::collections::{BTreeMap, HashSet};

use crate::object::patch::Edit;
use crate::object::{Json, Path, PathStep};

pub struct WipedValue<'a> {
    pub path: Path,
    pub live: Json<'a>,
}

pub struct WipedValues<'c, 'a> {
    earlier_repairs: &'c [&'c Edit<'a>],
    values: BTreeMap<Path, Json<'a>>,
}

impl<'c, 'a> WipedValues<'c, 'a> {
    pub fn new(earlier_repairs: &'c [&'c Edit<'a>]) -> Self {
        Self {
            earlier_repairs,
            values: BTreeMap::new(),
        }
    }

    /// Adds a value, unless an earlier repair has dealt with it.
    pub fn add(&mut self, path: Path, live: Json<'a>) {
        let is_repaired = self
            .earlier_repairs
            .iter()
            .any(|edit| is_inside(&path, edit.path()));
        if !is_repaired {
            self.values.insert(path, live);
        }
    }

    /// Adds an item to be appended to the sent list, unless it has been added already at another position.
    pub fn add_item_at_end(&mut self, list: &Path, live_index: usize, end: usize, live: Json<'a>) {
        let this_item = list.clone().item(live_index, 0);
        let next_item = list.clone().item(live_index + 1, 0);
        let is_added = self.values.range(this_item..next_item).next().is_some();
        if !is_added {
            self.add(list.clone().item(live_index, end), live);
        }
    }

    /// The keys of the map at `path` that have been added.
    pub fn keys_in(&self, path: &Path) -> HashSet<String> {
        let mut keys = HashSet::new();
        for (added, _) in self.values.range(path..) {
            if !added.starts_with(path) {
                break;
            }
            if let Some(PathStep::Key(key)) = added.steps().get(path.depth()) {
                keys.insert(key.clone());
            }
        }
        keys
    }

    /// The values to put back, with the items of a list in their live order. None is part of another.
    pub fn into_outermost(self) -> Vec<WipedValue<'a>> {
        let mut outermost: Vec<WipedValue<'a>> = Vec::new();
        // A value sorts right before its parts.
        for (path, live) in self.values {
            let is_part_of_last = outermost
                .last()
                .is_some_and(|last| path.starts_with(&last.path));
            if !is_part_of_last {
                outermost.push(WipedValue { path, live });
            }
        }
        outermost
    }
}

/// Whether `path` is `outer` or lies below it. Items are compared by their live positions, since the
/// sent list may lack them.
fn is_inside(path: &Path, outer: &Path) -> bool {
    if path.depth() < outer.depth() {
        return false;
    }
    outer
        .steps()
        .iter()
        .zip(path.steps())
        .all(|steps| match steps {
            (
                PathStep::Item {
                    live: outer_index, ..
                },
                PathStep::Item { live: index, .. },
            ) => outer_index == index,
            (outer_step, step) => outer_step == step,
        })
}
