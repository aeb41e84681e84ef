//! Asks the engine why the API server would refuse an update. The base is an earlier manifest or a live object.

use anyhow::Result;
use serde_json::Value;

use super::wording::{diagnostic, how_to_accept};
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, SyncedObject};
use crate::check::report::CheckReport;
use crate::gitops::{ApplyMethod, UpdateStrategy};
use crate::manifest::{Baseline, Prediction, predict};
use crate::object::Path as FieldPath;
use crate::output::{Diagnostic, Severity};
use crate::policy::MODE_KEY;
use crate::rules::data::DATA_DELETION;
use crate::rules::manifests::default_class::{self, AssignedClass};
use crate::rules::merge::leftover::LEFTOVER_FIELD;

/// Returns a finding for each reason why an apply of `after` would fail in a cluster that has synced `before`.
pub fn between_manifests(
    comparison: &Comparison<'_>,
    before: SyncedObject<'_>,
    after: SyncedObject<'_>,
) -> Result<Vec<Diagnostic>> {
    let facts = comparison.surroundings.of(after.root);
    let mut earlier = before.manifest().clone();
    let assigned = default_class::gained_class(before.as_declared(), after.as_declared())
        .map(|gained| AssignedClass::of(before.as_declared(), gained, &facts.classes(gained)));
    if let Some(assigned) = &assigned {
        assigned.add_to(&mut earlier);
    }

    let change = ObjectChange::between(before, after);
    let crd = facts.crd(after.kind());
    let mut findings = find(
        comparison,
        change,
        Baseline::Manifest(earlier),
        crd.as_ref(),
    )?;
    if assigned == Some(AssignedClass::Unknown) {
        let class_field = FieldPath::of(default_class::FIELD);
        for finding in findings.iter_mut().filter(|it| it.field == class_field) {
            finding.severity = Severity::Warning;
            default_class::DOUBTFUL_REMEDY.clone_into(&mut finding.remedy);
        }
    }
    Ok(findings)
}

/// Returns a finding for each reason why an apply of the later manifest over `baseline` would fail.
pub fn find(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    baseline: Baseline,
    crd: Option<&Value>,
) -> Result<Vec<Diagnostic>> {
    let after = change.after;
    let is_never_updated = matches!(
        after.update_strategy(),
        UpdateStrategy::Never | UpdateStrategy::CreateAnother
    );
    if is_never_updated {
        return Ok(Vec::new());
    }

    let (Baseline::Manifest(earlier) | Baseline::Live(earlier)) = &baseline;
    let sent = after.manifest_applied_over(earlier);
    let predictions = predict(
        &comparison.prediction_policy,
        comparison.release,
        baseline,
        sent,
        crd,
    )?;

    let mut findings = Vec::new();
    for prediction in predictions {
        if is_worth_reporting(&prediction, after) {
            findings.push(describe(comparison, change, prediction));
        }
    }
    Ok(findings)
}

/// Adds the outcome of [`find`] to the report. An object that could not be compared is an error.
pub fn record(
    comparison: &Comparison<'_>,
    after: SyncedObject<'_>,
    outcome: Result<Vec<Diagnostic>>,
    report: &mut CheckReport,
) {
    match outcome {
        Ok(mut findings) => {
            findings.retain(|finding| comparison.options.is_rule_enabled(finding.rule));
            report.found.findings.extend(findings);
            report.summary.compared += 1;
        }
        Err(error) => {
            let location = comparison
                .blame
                .update(ObjectChange::without_before(after), &FieldPath::default());
            let message = format!("cannot compare {}: {error:#}", after.object.shown());
            report.remark_at(Severity::Error, &location, &message);
        }
    }
}

fn is_worth_reporting(prediction: &Prediction, after: SyncedObject<'_>) -> bool {
    // Only a server-side apply can leave a stale field behind. A patch or a replace clears the other members of a
    // union.
    let method = after.sync_policy().apply_method(after.manifest());
    if *prediction.finding.rule == LEFTOVER_FIELD && method != ApplyMethod::ServerSide {
        return false;
    }
    // Always report a loss of data. A GitOps tool that recreates the object avoids the refusal, but destroys the data.
    if prediction.loses_data {
        return true;
    }
    let is_guard_off = after.manifest()["metadata"]["annotations"][MODE_KEY] == "off";
    after.update_strategy() == UpdateStrategy::InPlace && !is_guard_off
}

fn describe(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    prediction: Prediction,
) -> Diagnostic {
    let after = change.after;
    let mut finding = prediction.finding;

    // A leftover field is in neither manifest. The changed line is in the parent field, the strategy.
    let changed_field = if *finding.rule == LEFTOVER_FIELD {
        finding.path.parent()
    } else {
        finding.path.clone()
    };
    let location = comparison.blame.update(change, &changed_field);

    if *finding.rule == DATA_DELETION {
        finding.remedy = format!(
            "Revert this. If it may go, {}",
            how_to_accept(&after.object.shown())
        )
        .into();
    }
    if change.is_fed_by_secret() {
        finding.path = change.showable_part(&finding.path);
        finding.problem = "cannot take its new value (from a Secret)".into();
        finding.remedy = "Revert this".into();
    }
    if comparison.options.rendering.render && !after.root.is_plain_file() {
        finding.problem = format!("{}, in {}", finding.problem, after.root).into();
    }
    Diagnostic {
        loses_data: prediction.loses_data,
        guard_repairs: prediction.guard_repairs,
        ..diagnostic(&finding, after, location)
    }
}
