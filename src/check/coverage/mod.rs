//! Says what a comparison could and could not check, so that a clean result never hides a gap.
//!
//! The `base` module reports on the earlier side, `roots` on each root that the change touches, and `files` on each
//! changed file.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

mod base;
mod files;
mod roots;

use std::collections::HashSet;

use anyhow::Result;
pub use roots::missing_inputs;

use super::comparison::Comparison;
use super::report::CheckReport;
use crate::render::Side;

pub fn report(comparison: &Comparison<'_>, report: &mut CheckReport) -> Result<()> {
    base::report(comparison.change, report);
    report.summary.compared += count_unchanged_objects(comparison);
    if comparison.options.rendering.render {
        roots::ensure_cluster_is_chosen(comparison)?;
        roots::report(comparison, report);
    }
    if comparison.change.has_before {
        files::report(comparison, report);
    }
    Ok(())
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
