//! The webhook's answer to a review: the engine's decision, in the form that the API server reads.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::Request;
use super::request::{REVIEW_API_VERSION, REVIEW_KIND};
use crate::engine::{Action, Decision, Message, Refusal, Verdict, defused};
use crate::rules::trash::keeping::HELD;

/// The limit on the total size of a response's warnings. Once they pass about 4,096 characters, the API server
/// truncates each of them to 256.
const MAX_WARNING_BYTES: usize = 3_600;

/// How many fields a denial, or an audit annotation, names.
const MAX_NAMED_FIELDS: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: &'a Response,
}

/// Kubernetes' `AdmissionResponse`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    /// A JSON Patch, in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

impl Response {
    /// Lets the write pass as it is.
    pub fn allowing(request: &Request<'_>) -> Self {
        Self {
            uid: request.uid.to_string(),
            allowed: true,
            patch_type: None,
            patch: None,
            status: None,
            warnings: Vec::new(),
            audit_annotations: BTreeMap::new(),
        }
    }

    pub fn is_allowed(&self) -> bool {
        self.allowed
    }

    fn denying(request: &Request<'_>, status: Status) -> Self {
        Self {
            allowed: false,
            status: Some(status),
            ..Self::allowing(request)
        }
    }

    /// The verdict, with a warning for each finding and an audit annotation for each rule.
    pub fn with_findings(request: &Request<'_>, decision: &Decision<'_>) -> Self {
        Self {
            warnings: warnings(request, decision),
            audit_annotations: audit_annotations(decision),
            ..Self::verdict_only(request, decision)
        }
    }

    pub fn verdict_only(request: &Request<'_>, decision: &Decision<'_>) -> Self {
        match &decision.verdict {
            Verdict::Allow => Self::allowing(request),
            Verdict::Patch(patch) => Self {
                patch_type: Some("JSONPatch"),
                patch: Some(BASE64_STANDARD.encode(patch.to_string())),
                ..Self::allowing(request)
            },
            Verdict::Deny(refusal) => {
                let status = refusal_status(request, decision, *refusal);
                Self::denying(request, status)
            }
        }
    }

    /// Refuses the update that moves a `PersistentVolume` to the Released phase, until the guard has put the volume in
    /// the trash, which retains its data. The status is 409 Conflict, because the volume binder retries a conflict
    /// without recording an Event.
    pub fn holding_release(request: &Request<'_>) -> Self {
        let message = format!("gitops-guard: {HELD}");
        Self::denying(request, Status::failure(409, "Conflict", message))
    }

    /// The response to a request that the guard could not evaluate: allowed, unless the request may destroy data.
    ///
    /// A fault in the guard must not fail an ordinary write, even if the failurePolicy is Fail. Nor must it let data be
    /// destroyed, even if the failurePolicy is Ignore. The denial has status 500, because a forced sync reacts to a 409
    /// or a 422 by deleting the object and creating it again.
    pub fn unjudged(request: &Request<'_>) -> Self {
        if !request.may_destroy_data() {
            return Self::allowing(request);
        }
        let message = "gitops-guard: this request could not be judged, and is refused because it might destroy data. \
                       Try again, and look for the cause in the guard's log.";
        Self::denying(
            request,
            Status::failure(500, "InternalError", message.into()),
        )
    }

    /// The `AdmissionReview` that carries this response.
    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&AdmissionReview {
            api_version: REVIEW_API_VERSION,
            kind: REVIEW_KIND,
            response: self,
        })
    }
}

/// Kubernetes' `Status`, which the API server passes on to the client of a denied request.
#[derive(Debug, Serialize)]
struct Status {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<StatusDetails>,
}

impl Status {
    fn failure(code: u16, reason: &'static str, message: String) -> Self {
        Self {
            status: "Failure",
            code,
            reason,
            message,
            details: None,
        }
    }
}

#[derive(Debug, Serialize)]
struct StatusDetails {
    group: String,
    kind: String,
    name: String,
    causes: Vec<StatusCause>,
}

#[derive(Debug, Serialize)]
struct StatusCause {
    reason: &'static str,
    field: String,
    message: String,
}

fn messages<'a>(
    request: &'a Request<'_>,
    decision: &'a Decision<'_>,
) -> impl Iterator<Item = Message<'a>> {
    let kind = request.kind();
    let outcomes = decision.outcomes.iter();
    outcomes.map(move |outcome| Message { kind, outcome })
}

fn warnings(request: &Request<'_>, decision: &Decision<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut total_bytes = 0;
    for message in messages(request, decision) {
        let mut warning = format!("gitops-guard: {message} ({})", request.object_name());
        total_bytes += warning.len();
        if total_bytes > MAX_WARNING_BYTES && !warnings.is_empty() {
            let left_out = decision.outcomes.len() - warnings.len();
            warnings.push(format!(
                "gitops-guard: {left_out} more findings are in the guard's log"
            ));
            break;
        }
        // Some tools decide whether to recreate an object by searching all that kubectl prints, warnings included. So
        // the warnings of a denial are reworded to avoid the phrases that those tools look for.
        if matches!(decision.verdict, Verdict::Deny(_)) {
            warning = defused(warning);
        }
        warnings.push(warning);
    }
    warnings
}

/// One annotation for each rule, as in `omitted-field: repaired spec.volumeName`. The audit event itself names the
/// object and the user.
fn audit_annotations(decision: &Decision<'_>) -> BTreeMap<&'static str, String> {
    let mut fields_by_rule: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for outcome in &decision.outcomes {
        let fields = fields_by_rule.entry(outcome.finding.rule.id).or_default();
        if fields.len() < MAX_NAMED_FIELDS {
            let action = decision.action_name(outcome);
            let field = format!("{action} {}", outcome.finding.path);
            // A finding about the whole object has an empty path.
            fields.push(field.trim_end().to_owned());
        }
    }
    fields_by_rule
        .into_iter()
        .map(|(rule, fields)| (rule, fields.join(", ")))
        .collect()
}

fn refusal_status(request: &Request<'_>, decision: &Decision<'_>, refusal: Refusal) -> Status {
    let mut denials =
        messages(request, decision).filter(|message| message.outcome.action == Action::Denied);
    let named: Vec<_> = denials.by_ref().take(MAX_NAMED_FIELDS).collect();
    let message = refusal_message(&named, denials.count());
    if refusal != Refusal::Invalid {
        return Status::failure(refusal.code(), refusal.reason(), defused(message));
    }

    // For a 422, kubectl prints the causes and not the message.
    let causes = named.iter().map(|message| StatusCause {
        reason: "FieldValueInvalid",
        field: message.outcome.finding.path.to_string(),
        message: format!("gitops-guard: {message}"),
    });
    let details = StatusDetails {
        group: request.group.to_string(),
        kind: request.kind_name.to_string(),
        name: request.name.to_string(),
        causes: causes.collect(),
    };
    Status {
        details: Some(details),
        ..Status::failure(refusal.code(), refusal.reason(), message)
    }
}

/// The message of a denial: first all the faults, and then their remedies.
fn refusal_message(named: &[Message<'_>], unnamed_count: usize) -> String {
    let mut faults: Vec<_> = named.iter().map(|message| message.fault()).collect();
    if unnamed_count > 0 {
        faults.push(format!("and {unnamed_count} more"));
    }
    let mut remedies: Vec<_> = named.iter().map(|message| message.remedy()).collect();
    remedies.dedup();
    format!(
        "gitops-guard: {}. {}.",
        faults.join("; "),
        remedies.join(". ")
    )
}
