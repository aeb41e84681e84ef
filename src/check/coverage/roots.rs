//! Under `--render`, counts the roots and reports each one that was not rendered or compared in full.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::check::comparison::Comparison;
use crate::check::report::CheckReport;
use crate::check::summary::RootCounts;
use crate::object::text::printable;
use crate::output::Severity;
use crate::render::{Failure, MissingInput, NotCompared, Root, Side};

const MAX_LIST_BYTES: usize = 1_000;

/// Fails if `--only-cluster` names no cluster, or if the flag is missing and the live cluster could be any of several.
pub fn ensure_cluster_is_chosen(comparison: &Comparison<'_>) -> Result<()> {
    let mut all_clusters = BTreeSet::new();
    let mut compared_clusters = BTreeSet::new();
    for root in comparison.rendering.all_roots() {
        if root.is_plain_file() {
            continue;
        }
        let name = &*root.target_cluster().name;
        all_clusters.insert(name);
        if root.is_in_scope() && !root.is_superseded() && !root.is_unused() {
            compared_clusters.insert(name);
        }
    }

    if let Some(chosen) = &comparison.options.rendering.only_cluster
        && !all_clusters.contains(chosen.as_str())
    {
        let names = listed(all_clusters);
        bail!("--only-cluster {chosen} is none of the repository's clusters: {names}");
    }
    if comparison.options.cluster().is_some() && compared_clusters.len() > 1 {
        let names = listed(compared_clusters);
        bail!(
            "the repository has several clusters; say with --only-cluster which one this is: {names}"
        );
    }
    Ok(())
}

fn listed(names: BTreeSet<&str>) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    printable(&names.join(", "), MAX_LIST_BYTES).into_owned()
}

pub fn report(comparison: &Comparison<'_>, report: &mut CheckReport) {
    let mut counts = RootCounts::default();
    for root in comparison.rendering.all_roots() {
        if !is_counted(root) {
            continue;
        }
        counts.roots += 1;
        if !root.is_changed() {
            counts.unchanged += 1;
            continue;
        }
        if is_unseen(root) {
            counts.not_rendered += 1;
            report
                .summary
                .applications_not_seen
                .insert(root.to_string());
        } else {
            counts.rendered += 1;
        }
        report_gaps(comparison, root, report);
    }
    report.summary.render = Some(counts);
}

/// Whether the root was not rendered, or could not be compared with its other side.
pub fn is_unseen(root: Root<'_>) -> bool {
    root.failure().is_some() || root.why_not_compared_in_full().is_some()
}

/// Whether the root was rendered without more than the value of a variable.
pub fn lacks_objects_or_values(root: Root<'_>) -> bool {
    let mut inputs = root.missing_inputs().iter();
    inputs.any(|input| !matches!(input, MissingInput::Variable(_)))
}

fn is_counted(root: Root<'_>) -> bool {
    if root.is_plain_file() || root.is_superseded() || root.is_unused() || !root.is_in_scope() {
        return false;
    }
    // Skip a chart that fails with only its default values. It has a values file for each cluster, and may never have
    // been meant to render without one.
    if root.is_changed() && root.lacks_environment() && is_unseen(root) {
        return false;
    }
    match root.side {
        Side::After => true,
        // A root that is on both sides is counted on the later one.
        Side::Before => {
            root.is_changed()
                && root.partner().is_none()
                && root.why_not_compared_in_full().is_none()
        }
    }
}

fn report_gaps(comparison: &Comparison<'_>, root: Root<'_>, report: &mut CheckReport) {
    for name in newly_unset_variables(root) {
        let message = format!(
            "{root} uses ${{{name}}}, which is not set. That fails the build from Flux 2.9 on"
        );
        report.remark_at(
            Severity::Warning,
            &comparison.blame.declaration(root),
            &message,
        );
    }

    if let Some(message) = chart_that_waits_for_version(comparison, root) {
        report.remark_at(
            Severity::Warning,
            &comparison.blame.declaration(root),
            &message,
        );
    }

    let gap = match root.side {
        Side::Before => gap_in_removed_root(root),
        Side::After => gap_in_later_root(root),
    };
    if let Some(gap) = gap {
        let severity = if gap.always_fails_run {
            Severity::Error
        } else {
            comparison.options.severity_of_unseen()
        };
        let message = format!("{root} {}", gap.description);
        report.remark_at(severity, &comparison.blame.declaration(root), &message);
    }
}

/// Flux builds a chart from Git again only when its version changes. The chart is compared all the same, since the
/// later pull request that changes the version would not show what it releases.
fn chart_that_waits_for_version(comparison: &Comparison<'_>, root: Root<'_>) -> Option<String> {
    let plan = root.plan();
    let version = plan.chart_version_in_git.as_ref()?;
    let earlier = root.partner()?.plan();
    let mut files = plan.inputs.union(&earlier.inputs);
    let waits = earlier.chart_version_in_git.as_ref() == Some(version)
        && files.any(|file| comparison.change.differs(file));
    waits.then(|| {
        format!(
            "the chart of {root} changes and keeps its version, so Flux will not deploy this change yet. Raise the \
             version in Chart.yaml, or set reconcileStrategy: Revision"
        )
    })
}

fn newly_unset_variables(root: Root<'_>) -> Vec<&String> {
    if root.side == Side::Before {
        return Vec::new();
    }
    match root.partner() {
        Some(earlier) => root
            .unset_variables()
            .difference(earlier.unset_variables())
            .collect(),
        None => root.unset_variables().iter().collect(),
    }
}

/// The part of one root that could not be rendered or compared.
struct Gap {
    /// The words that follow the root's name in a message.
    description: String,
    /// Whether this is an error even without `--require-render`.
    always_fails_run: bool,
}

impl Gap {
    fn tolerable(description: String) -> Self {
        Self {
            description,
            always_fails_run: false,
        }
    }
}

fn gap_in_removed_root(root: Root<'_>) -> Option<Gap> {
    let failure = root.failure()?;
    Some(Gap {
        description: format!("is removed, and was not rendered in the base: {failure}"),
        always_fails_run: is_unavailable(failure),
    })
}

fn gap_in_later_root(root: Root<'_>) -> Option<Gap> {
    let Some(reason) = root.why_not_compared_in_full() else {
        let inputs = missing_inputs(root)?;
        return Some(Gap::tolerable(format!("was rendered without {inputs}")));
    };
    match reason {
        NotCompared::Failed(failure) => Some(Gap {
            description: format!("was not rendered{}: {failure}", what_was_compared(root)),
            always_fails_run: is_unavailable(failure) || is_broken_by_change(root),
        }),
        NotCompared::FailedInBase(failure) => Some(Gap {
            description: format!(
                "was not rendered in the base{}: {failure}",
                what_was_compared(root)
            ),
            always_fails_run: is_unavailable(failure),
        }),
        NotCompared::PartNotRendered(input) => Some(Gap::tolerable(format!(
            "was rendered without {input}{}",
            what_was_compared(root)
        ))),
        NotCompared::UnknownValues(input) => Some(Gap::tolerable(format!(
            "was not compared: the change touches {input}, which Git does not show"
        ))),
        NotCompared::MissingRevision(name) => Some(Gap::tolerable(format!(
            "was not compared: its revision changes, and this clone or its --git-source has no tag or commit {name}"
        ))),
        // The warning or error for the parent says why.
        NotCompared::ParentNotCompared => None,
    }
}

/// The words that follow "was not rendered", if some of the root was compared all the same.
fn what_was_compared(root: Root<'_>) -> &'static str {
    if root.is_taken_as_written() && !root.objects().is_empty() {
        ", so only its plain manifests were compared"
    } else {
        ""
    }
}

/// Lists what the root was rendered without, or returns `None` if nothing was missing.
pub fn missing_inputs(root: Root<'_>) -> Option<String> {
    let inputs: Vec<String> = root
        .missing_inputs()
        .iter()
        .map(ToString::to_string)
        .collect();
    if inputs.is_empty() {
        return None;
    }
    Some(inputs.join(", "))
}

/// Whether the network, the disk or the time limit stopped the build, so that another run may see more.
fn is_unavailable(failure: &Failure) -> bool {
    matches!(failure, Failure::Unavailable(_))
}

/// Whether the GitOps tool would fail on this root too, and the change is to blame.
pub fn is_broken_by_change(root: Root<'_>) -> bool {
    if !matches!(
        root.failure(),
        Some(Failure::Broken(_) | Failure::Refused { .. })
    ) {
        return false;
    }
    // The build may have failed only because a variable has no value here.
    if let Some(declaration) = root.declaring_object()
        && declaration.value.to_string().contains("${")
    {
        return false;
    }
    if let Some(earlier) = root.partner() {
        return earlier.is_rendered();
    }
    // A new root has to build only if Flux or Argo CD applies it, and its parent was rendered with no input missing. A
    // kustomization that nothing includes may never have been meant to build alone.
    let is_parent_complete = root
        .parent()
        .is_some_and(|parent| parent.is_rendered() && parent.missing_inputs().is_empty());
    root.is_managed() && is_parent_complete
}
