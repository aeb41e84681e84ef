//! Turns the outcomes of a rehearsal's dry runs into findings and counts in the report.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::fault::{Cause, Fault};
use super::trial::{CrdChange, FinishedTrial, Outcome, Trial};
use crate::check::blame::Blame;
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, value_at};
use crate::check::report::CheckReport;
use crate::check::summary::RehearsalCounts;
use crate::cluster::CauseReason;
use crate::gitops::Reconciler;
use crate::manifest::Identity;
use crate::model::{Finding, Release};
use crate::object::{Kind, Path as FieldPath};
use crate::output::{Diagnostic, FileLocation, Location, Severity};
use crate::rules::manifests::API_REFUSAL;
use crate::rules::manifests::sync_settings::UNSTORED_FIELD;

// How much of the start and the end of a long message to show. The middle is cut, because the API server can print a
// whole pod template as the invalid value, and gives the reason after it.
const MESSAGE_HEAD_BYTES: usize = 120;
const MESSAGE_TAIL_BYTES: usize = 320;

/// Adds the outcomes to `report`. `release` is the Kubernetes version of the throwaway API server, if one was used.
pub fn record(
    comparison: &Comparison<'_>,
    finished: Vec<FinishedTrial<'_>>,
    release: Option<Release>,
    report: &mut CheckReport,
) {
    let own_findings = OwnFindings::new(&report.found.findings);
    let mut counts = RehearsalCounts {
        kubernetes: release.map(|release| release.to_string()),
        ..RehearsalCounts::default()
    };
    let mut findings = Vec::new();
    for FinishedTrial { trial, outcome } in finished {
        let object = trial.after.object.shown();
        match outcome {
            Outcome::Passed { unstored } => {
                counts.rehearsed += 1;
                for field in &unstored {
                    findings.extend(describe_unstored(comparison, &trial, field));
                }
            }
            Outcome::Refused(faults) => {
                counts.rehearsed += 1;
                for fault in &faults {
                    if !own_findings.explain(&object, fault) {
                        findings.push(describe(comparison.blame, &trial, fault));
                    }
                }
            }
            Outcome::NoVerdict(reason) => *counts.not_rehearsed.entry(reason).or_default() += 1,
            Outcome::Failed(error) => {
                let location = locate(comparison.blame, &trial, &FieldPath::default());
                let message = format!("cannot rehearse {object}: {error:#}");
                report.remark_at(Severity::Error, &location, &message);
            }
        }
    }

    let mut seen = HashSet::new();
    findings.retain(|finding| {
        seen.insert((
            finding.object.clone(),
            finding.field.clone(),
            finding.problem.clone(),
        ))
    });
    report.found.findings.extend(findings);
    report.summary.rehearsal = Some(counts);
}

/// The fields at which the guard's own rules have found a fault. Their findings say more than the API server does.
struct OwnFindings {
    fields: HashMap<Identity, Vec<FieldPath>>,
}

impl OwnFindings {
    fn new(findings: &[Diagnostic]) -> Self {
        let mut fields: HashMap<Identity, Vec<FieldPath>> = HashMap::new();
        for finding in findings {
            if !finding.field.is_root() && finding.severity == Severity::Error {
                fields
                    .entry(finding.object.clone())
                    .or_default()
                    .push(finding.field.clone());
            }
        }
        Self { fields }
    }

    /// Whether one of the findings is about the same fault.
    fn explain(&self, object: &Identity, fault: &Fault) -> bool {
        let Some(fields) = self.fields.get(object) else {
            return false;
        };
        let Some(cause) = fault.api_cause() else {
            return false;
        };
        match cause.reason {
            // The API server often names another field for a change that it forbids, such as the whole spec.
            CauseReason::Immutable => true,
            CauseReason::Invalid | CauseReason::Forbidden | CauseReason::Required => {
                // The guard reports a dropped CRD version in the spec, and the API server in the status.
                let is_stored_version = fault
                    .field
                    .starts_with(&FieldPath::of("status.storedVersions"));
                is_stored_version || fields.iter().any(|field| overlap(field, &fault.field))
            }
            _ => false,
        }
    }
}

/// Whether one field is within the other. A fault that names no field overlaps with none.
fn overlap(own_field: &FieldPath, fault_field: &FieldPath) -> bool {
    !fault_field.is_root()
        && (fault_field.starts_with(own_field) || own_field.starts_with(fault_field))
}

fn describe(blame: Blame<'_>, trial: &Trial<'_>, fault: &Fault) -> Diagnostic {
    let after = trial.after;
    let change = trial.change();
    let message = if trial.kind() == Kind::SECRET || change.is_fed_by_secret() {
        format!(
            "{} (the API server's own message is not shown, since it may quote a Secret)",
            fault.message_without_values()
        )
    } else {
        shortened(fault.message())
    };
    let problem = if after.root.is_plain_file() {
        format!("is refused by the API server: {message}")
    } else {
        format!("is refused by the API server, in {}: {message}", after.root)
    };
    let field = change.showable_part(&fault.field);
    let finding = Finding::at(&API_REFUSAL, field, problem, remedy(trial, fault));

    let location = locate(blame, trial, &fault.field);
    Diagnostic {
        loses_data: trial.force_loses_data && trial.before.is_some(),
        ..Diagnostic::of(&finding, Location::File(location), after.object.shown())
    }
}

/// Returns the warning for a field that the API server does not store, unless `--only-new` finds it in the base too.
fn describe_unstored(
    comparison: &Comparison<'_>,
    trial: &Trial<'_>,
    field: &FieldPath,
) -> Option<Diagnostic> {
    let after = trial.after;
    let is_in_base = trial.caused_by.is_none()
        && trial
            .before
            .is_some_and(|before| !value_at(before.manifest(), field).is_null());
    if is_in_base && comparison.options.only_new {
        return None;
    }
    let problem = if after.root.reconciler() == Reconciler::Application {
        format!(
            "is not stored by the API server, so {} would stay OutOfSync for ever",
            after.root
        )
    } else {
        "is not stored by the API server, so it has no effect".to_owned()
    };
    let remedy = "Correct its name or remove it, unless a newer version or a feature gate gives your cluster this field";
    let shown_field = trial.change().showable_part(field);
    let finding = Finding::at(&UNSTORED_FIELD, shown_field, problem, remedy);
    let location = locate(comparison.blame, trial, field);
    Some(Diagnostic {
        severity: Severity::Warning,
        ..Diagnostic::of(&finding, Location::File(location), after.object.shown())
    })
}

fn remedy(trial: &Trial<'_>, fault: &Fault) -> &'static str {
    match &fault.cause {
        Cause::NotServed { .. } if trial.crds.before.is_some() => {
            "Move the object to a version that stays, or remove it first"
        }
        Cause::NotServed { .. } => "Use an API version that the cluster serves",
        Cause::Api(cause) => match cause.reason {
            CauseReason::Conflict => {
                "Take the field out of Git, or let the GitOps tool force conflicts"
            }
            CauseReason::MissingRight => "Grant the missing RBAC permission before this is merged",
            _ if trial.caused_by.is_some() => "Change the object along with its CRD",
            _ => "Correct this, or the sync will fail",
        },
    }
}

/// Returns the line that has caused a fault at `field`. For an object that has not changed, that is in its CRD.
fn locate(blame: Blame<'_>, trial: &Trial<'_>, field: &FieldPath) -> FileLocation {
    let change = match trial.caused_by {
        Some(CrdChange {
            before,
            after: None,
        }) => return blame.removal(before, None),
        Some(CrdChange {
            before,
            after: Some(after),
        }) => ObjectChange::between(before, after),
        None => trial.change(),
    };
    // If the fault names no field of this manifest, the first field that changed is the likeliest cause.
    let has_no_field = field.is_root() || trial.caused_by.is_some();
    if has_no_field
        && let Some(before) = change.before
        && let Some(changed_field) = first_difference(before.manifest(), change.after.manifest())
    {
        return blame.update(change, &changed_field);
    }
    blame.update(change, field)
}

fn first_difference(earlier: &Value, later: &Value) -> Option<FieldPath> {
    let differences = json_patch::diff(earlier, later);
    let mut path = FieldPath::default();
    for token in differences.first()?.path().tokens() {
        let text = token.decoded();
        path = match text.parse() {
            Ok(index) => path.item(index, index),
            Err(_) => path.key(&text),
        };
    }
    Some(path)
}

/// Puts the message on one line, and cuts out its middle if it is long.
fn shortened(message: &str) -> String {
    let words: Vec<&str> = message.split_whitespace().collect();
    let line = words.join(" ");
    if line.len() <= MESSAGE_HEAD_BYTES + MESSAGE_TAIL_BYTES {
        return line;
    }
    let head_end = line.floor_char_boundary(MESSAGE_HEAD_BYTES);
    let tail_start = line.ceil_char_boundary(line.len() - MESSAGE_TAIL_BYTES);
    format!("{} ... {}", &line[..head_end], &line[tail_start..])
}
