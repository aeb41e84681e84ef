//! Asks the engine why the API server would refuse an update. The base is an earlier manifest or a live object.

use anyhow::Result;
use serde_json::Value;

use super::wording::{diagnostic, how_to_accept};
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, SyncedObject};
use crate::gitops::{ApplyMethod, UpdateStrategy};
use crate::manifest::{Baseline, Prediction, predict};
use crate::output::Diagnostic;
use crate::policy::MODE_KEY;
use crate::rules::data::DATA_DELETION;
use crate::rules::merge::leftover::LEFTOVER_FIELD;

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
            "Revert this. If its data may go, {}",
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
