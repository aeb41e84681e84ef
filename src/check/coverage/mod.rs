//! Says what a comparison could and could not check, so that a clean result never hides a gap.
//!
//! The `base` module reports on the earlier side, `roots` on each root that the change touches, and `files` on each
//! changed file. An edit that was not seen is only reported. A removal that was not seen is a finding, which the
//! `removed_parts` and `removed_files` modules look for.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod base;
mod files;
mod inventory;
mod other_tools;
mod removal;
mod removed_files;
mod removed_parts;
mod roots;

use std::collections::HashSet;

use anyhow::Result;
pub use roots::missing_inputs;

use super::answers::RootFinding;
use super::comparison::Comparison;
use super::report::CheckReport;
use crate::render::Side;

/// Adds the gaps to `report`, and returns a finding for each of them that is a removal.
pub fn report<'a>(
    comparison: &Comparison<'a>,
    report: &mut CheckReport,
) -> Result<Vec<RootFinding<'a>>> {
    base::report(comparison.change, report);
    report.summary.compared += count_unchanged_objects(comparison);
    let settings = &comparison.options.rendering;
    if settings.render {
        roots::ensure_cluster_is_chosen(comparison)?;
        roots::report(comparison, report);
    }
    if settings.renders_unchanged {
        inventory::report(comparison, report);
    }
    if !comparison.change.has_before {
        return Ok(Vec::new());
    }

    let opaque_files = files::report(comparison, report);
    let mut removals = removed_parts::find(comparison);
    removals.extend(removed_files::find(comparison.change, &opaque_files));
    Ok(removals
        .into_iter()
        .map(|removal| removal.into_finding(comparison, report))
        .collect())
}

/// Counts the manifests that are applied as they are written, in the roots that have not changed. They are in no
/// pair, but they count as compared, since they are known to be equal.
fn count_unchanged_objects(comparison: &Comparison<'_>) -> usize {
    let mut paths = HashSet::new();
    for root in comparison.rendering.roots(Side::After) {
        let is_taken_as_written = !comparison.options.rendering.render || root.is_plain_file();
        if is_taken_as_written && root.is_in_scope() && !root.is_changed() {
            paths.extend(&root.plan().resources);
        }
    }

    let change = comparison.change;
    let mut count = 0;
    for path in paths {
        if change.is_named(path)
            && !change.excludes(path)
            && let Ok(file) = change.after.read(path)
        {
            count += file.manifests().len();
        }
    }
    count
}
