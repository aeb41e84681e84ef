use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::Request;
use crate::engine::{Action, Decision, Message, Refusal, Verdict, defused};

/// Past about 4,096 characters in all, the API server cuts every warning to 256.
const WARNING_BYTES: usize = 3_600;
const ANNOTATION_BYTES: usize = 2_048;
const NAMED_IN_DENIAL: usize = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details<'a>>,
}

#[derive(Serialize)]
struct Details<'a> {
    group: &'a str,
    kind: &'a str,
    name: &'a str,
    causes: Vec<Cause>,
}

#[derive(Serialize)]
struct Cause {
    reason: &'static str,
    field: String,
    message: String,
}

/// The body of the reply. With no decision, the write is allowed as it is.
pub fn answer(request: &Request<'_>, decision: Option<&Decision<'_>>) -> Vec<u8> {
    let mut response = Response { uid: &request.uid, allowed: true, ..Response::default() };
    if let Some(decision) = decision.filter(|decision| !decision.outcomes.is_empty()) {
        let messages = decision.outcomes.iter().map(|outcome| Message { kind: request.kind(), outcome });
        response.add_trace(request, messages.clone());
        match &decision.verdict {
            Verdict::Allow => {}
            Verdict::Patch(patch) => {
                response.patch_type = Some("JSONPatch");
                response.patch = Some(BASE64_STANDARD.encode(patch));
            }
            Verdict::Deny(refusal) => {
                let denied: Vec<_> = messages.filter(|message| message.outcome.action == Action::Denied).collect();
                response.allowed = false;
                response.status = Some(status(request, *refusal, &denied));
                // Some tools match their patterns against all that kubectl prints.
                response.warnings = response.warnings.into_iter().map(defused).collect();
            }
        }
    }
    let mut body = Vec::with_capacity(if response.audit_annotations.is_empty() { 256 } else { 4_096 });
    let review = Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
    serde_json::to_writer(&mut body, &review).expect("strings and numbers can always be written to memory");
    body
}

impl Response<'_> {
    fn add_trace<'m>(&mut self, request: &Request<'_>, messages: impl Iterator<Item = Message<'m>>) {
        let object = request.object();
        let (mut used, mut left_out) = (0, 0);
        for message in messages {
            let text = message.to_line();
            let annotation = self.audit_annotations.entry(message.outcome.finding.rule.name()).or_default();
            if annotation.len() < ANNOTATION_BYTES {
                annotation.reserve(text.len() + 1);
                annotation.extend([if annotation.is_empty() { "" } else { " " }, &text]);
            }
            let warning = ["gitops-guard: ", &text, " (", &object, ")"].concat();
            used += warning.len();
            if used <= WARNING_BYTES || self.warnings.is_empty() {
                self.warnings.push(warning);
            } else {
                left_out += 1;
            }
        }
        if left_out > 0 {
            self.warnings.push(format!("gitops-guard: {left_out} more findings are in the guard's log"));
        }
    }
}

fn status<'a>(request: &'a Request<'_>, refusal: Refusal, denied: &[Message<'_>]) -> Status<'a> {
    let named = &denied[..denied.len().min(NAMED_IN_DENIAL)];
    let mut faults: Vec<_> = named.iter().map(|message| message.fault().to_string()).collect();
    if named.len() < denied.len() {
        faults.push(format!("and {} more", denied.len() - named.len()));
    }
    let mut remedies: Vec<_> = named.iter().map(|message| message.remedy()).collect();
    remedies.dedup();
    let message = format!("gitops-guard: {}. {}.", faults.join("; "), remedies.join(". "));

    // For a 422, kubectl prints the causes and not the message.
    let cause = |message: &Message<'_>| Cause {
        reason: "FieldValueInvalid",
        field: message.outcome.finding.path.to_string(),
        message: format!("gitops-guard: {message}"),
    };
    let (message, details) = if refusal == Refusal::Invalid {
        let causes = named.iter().map(cause).collect();
        (message, Some(Details { group: &request.group, kind: &request.kind_name, name: &request.name, causes }))
    } else {
        (defused(message), None)
    };
    Status { status: "Failure", code: refusal.code(), reason: refusal.reason(), message, details }
}
