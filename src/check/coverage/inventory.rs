//! For a run in which no file has changed: counts the applications, and says which of them cannot be rendered. That is
//! what someone wants to know who tries `check` on a repository for the first time.

use super::roots::{lacks_objects_or_values, missing_inputs};
use crate::check::comparison::Comparison;
use crate::check::report::CheckReport;
use crate::check::summary::Inventory;
use crate::output::Severity;
use crate::render::{Root, Side};

pub fn report(comparison: &Comparison<'_>, report: &mut CheckReport) {
    let mut inventory = Inventory::default();
    for root in comparison.rendering.roots(Side::After) {
        let is_application = !root.is_plain_file() && !root.is_superseded() && !root.is_unused();
        if !is_application || !root.is_in_scope() || root.lacks_environment() {
            continue;
        }
        inventory.applications += 1;
        if !comparison.options.rendering.render {
            if root.plan().has_chart || root.uses_kustomize() || !root.plan().parts.is_empty() {
                inventory.not_rendered.push(root.to_string());
            }
        } else if let Some(problem) = problem_of(root) {
            inventory.not_rendered.push(root.to_string());
            let location = comparison.blame.declaration(root);
            report.remark_at(Severity::Warning, &location, &format!("{root} {problem}"));
        }
    }
    report.summary.inventory = Some(inventory);
}

fn problem_of(root: Root<'_>) -> Option<String> {
    if let Some(failure) = root.failure() {
        return Some(format!("cannot be rendered: {failure}"));
    }
    if !lacks_objects_or_values(root) {
        return None;
    }
    Some(format!("is rendered without {}", missing_inputs(root)?))
}
