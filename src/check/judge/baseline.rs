//! Compares two manifests of one object when no cluster is at hand. The earlier one is first given what a cluster
//! would have added to it, as far as Git shows that: a PVC's default class, and the versions that a CRD has stored.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::failures;
use super::wording::diagnostic;
use crate::check::comparison::Comparison;
use crate::check::options::Base;
use crate::check::pair::{ObjectChange, SyncedObject};
use crate::gitops::UpdateStrategy;
use crate::manifest::{Baseline, stored_versions};
use crate::model::Finding;
use crate::object::text::shell_word;
use crate::object::{Kind, Path as FieldPath};
use crate::output::{Diagnostic, Severity};
use crate::rules::crd::stored_versions::STORED_VERSION;
use crate::rules::manifests::default_class::{self, AssignedClass};

/// Returns a finding for each reason why an apply of `after` would fail in a cluster that has synced `before`.
pub fn failures_between(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
) -> Result<Vec<Diagnostic>> {
    match after.kind() {
        Kind::CLAIM => failures_of_claim(comparison, before, after),
        Kind::CRD => failures_of_crd(comparison, before, after),
        _ => failures_over(comparison, before, after, before.manifest().clone()),
    }
}

fn failures_over(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
    earlier: Value,
) -> Result<Vec<Diagnostic>> {
    let change = ObjectChange::between(before, after);
    let crd = comparison.surroundings.of(after.root).crd(after.kind());
    failures::find(
        comparison,
        change,
        Baseline::Manifest(earlier),
        crd.as_ref(),
    )
}

fn failures_of_claim(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
) -> Result<Vec<Diagnostic>> {
    let mut earlier = before.manifest().clone();
    let Some(gained) = default_class::gained_class(before.as_declared(), after.as_declared())
    else {
        return failures_over(comparison, before, after, earlier);
    };
    let classes = comparison.surroundings.of(after.root).classes(gained);
    let assigned = AssignedClass::of(before.as_declared(), gained, &classes);
    assigned.add_to(&mut earlier);

    let mut findings = failures_over(comparison, before, after, earlier)?;
    let class_field = FieldPath::of(default_class::FIELD);
    for finding in findings.iter_mut().filter(|it| it.field == class_field) {
        if assigned == AssignedClass::Unknown {
            finding.severity = Severity::Warning;
            default_class::DOUBTFUL_REMEDY.clone_into(&mut finding.remedy);
        } else {
            finding.remedy += ". If the PVC was created under another default, add --cluster or an `ignore` comment";
        }
    }
    Ok(findings)
}

fn failures_of_crd(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
) -> Result<Vec<Diagnostic>> {
    let mut earlier = before.manifest().clone();
    let dropped = &version_names(&earlier) - &version_names(after.manifest());
    let mut stored = stored_versions(&earlier);
    let drops_former_version = !dropped.is_subset(&stored);
    if drops_former_version && let Some(Base::Revision(revision)) = &comparison.options.base {
        let once_stored = comparison.surroundings.once_stored(revision, before);
        stored.extend(dropped.intersection(&once_stored).cloned());
        json_patch::merge(&mut earlier, &json!({"status": {"storedVersions": stored}}));
    }

    let mut findings = failures_over(comparison, before, after, earlier)?;
    for finding in &mut findings {
        if *finding.rule == STORED_VERSION && drops_former_version {
            finding.remedy += ". If that has been done, add --cluster or an `ignore` comment";
        }
    }
    let doubtful: Vec<&str> = dropped.difference(&stored).map(String::as_str).collect();
    let is_applied = after.update_strategy() != UpdateStrategy::Never;
    let change = ObjectChange::between(before, after);
    if !doubtful.is_empty() && is_applied && !change.is_fed_by_secret() {
        findings.push(possibly_stored(comparison, change, &doubtful));
    }
    Ok(findings)
}

/// Returns the warning for dropped versions of which Git does not show whether they were ever the storage version.
fn possibly_stored(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    versions: &[&str],
) -> Diagnostic {
    let problem = format!(
        "drops {}, which the API server refuses if the cluster has ever stored objects in it",
        versions.join(" and ")
    );
    let remedy = format!(
        "Run `gitops-guard migrate {}` before you merge this",
        shell_word(change.after.name())
    );
    let field = FieldPath::of("spec.versions");
    let location = comparison.blame.update(change, &field);
    let finding = Finding::at(&STORED_VERSION, field, problem, remedy);
    Diagnostic {
        severity: Severity::Warning,
        ..diagnostic(&finding, change.after, location)
    }
}

fn version_names(crd: &Value) -> BTreeSet<String> {
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    versions
        .filter_map(|version| version["name"].as_str())
        .map(str::to_owned)
        .collect()
}
