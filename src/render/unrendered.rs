//! Which parts of a root were not rendered, so that `check` knows their names and not their objects.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeSet;

use super::missing::MissingInput;
use super::outline::WrittenObject;
use super::part::{Part, PartKind};
use super::root::Root;
use crate::object::Kind;
use crate::repo::Budget;

/// Every part of the root, rendered or not.
pub fn all_parts(root: Root<'_>, budget: &Budget) -> BTreeSet<Part> {
    let plan = root.plan();
    let mut parts = plan.parts.clone();
    for chart in &plan.charts {
        parts.extend(chart.parts(budget));
    }
    parts
}

/// For a root before the change: the parts whose objects are not known, and so are compared with nothing.
pub fn unrendered_parts(root: Root<'_>, budget: &Budget) -> BTreeSet<Part> {
    if root.generates_roots() && root.failure().is_some() && root.is_deleted() {
        return BTreeSet::from([Part::new(PartKind::Installation, "its template")]);
    }
    let inputs = root.missing_inputs();
    // Values that Git does not show may switch on any object of a chart, and all of those go with the root.
    let loses_unknown_objects =
        root.is_deleted() && inputs.iter().any(MissingInput::may_change_any_object);
    if root.is_taken_as_written() || root.failure().is_some() || loses_unknown_objects {
        return all_parts(root, budget);
    }

    let mut parts = BTreeSet::new();
    for input in inputs {
        let MissingInput::Objects(missing) = input else {
            continue;
        };
        if missing.part.kind != PartKind::Chart {
            parts.insert(missing.part.clone());
            continue;
        }
        for chart in &root.plan().charts {
            if chart.name == missing.part.name {
                parts.extend(chart.parts(budget));
            }
        }
    }
    parts
}

/// What the later root newly takes out of charts and bases whose contents are not known: the storage that its values
/// switch off, and the objects with data that its patches delete.
pub fn newly_taken_out(earlier: Root<'_>, later: Root<'_>, budget: &Budget) -> BTreeSet<Part> {
    let mut parts = BTreeSet::new();
    for deleted in later.plan().deleted.difference(&earlier.plan().deleted) {
        let kind = Kind::new(&deleted.group, &deleted.kind);
        if let Some(object) = WrittenObject::with_data(kind, &deleted.name, false) {
            parts.insert(Part::new(PartKind::Manifest, object.description.trim_end()));
        }
    }
    for old in &earlier.plan().charts {
        let mut charts = later.plan().charts.iter();
        if let Some(new) = charts.find(|new| new.name == old.name && new.release == old.release) {
            parts.extend(&new.storage_switched_off(budget) - &old.storage_switched_off(budget));
        }
    }
    parts
}
