//! The reply. It is written straight into one buffer, which is much cheaper than serialising its long strings.

use std::fmt::Write;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{self, general_purpose};
use serde::Serialize;
use smallvec::SmallVec;

use super::Request;
use crate::engine::{Action, Decision, Message, Refusal, Verdict, defused};
use crate::model::Rule;
use crate::object::text::{push_all, push_escaped};
use crate::rules::data::trash::keeping::HELD;

/// Past about 4,096 characters in all, the API server cuts every warning to 256.
const WARNING_BYTES: usize = 3_600;

/// How many fields a denial, or an audit annotation, names.
const NAMED_FIELDS: usize = 20;

cfg_select! {
    any(target_arch = "x86_64", target_arch = "aarch64") => {
        static BASE64: LazyLock<engine::Simd> = LazyLock::new(|| engine::Simd::standard(general_purpose::PAD));
    }
    _ => {
        static BASE64: LazyLock<engine::Scalar> = LazyLock::new(|| general_purpose::STANDARD);
    }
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
    let decision = decision.filter(|decision| !decision.outcomes.is_empty());
    let mut json = String::with_capacity(if decision.is_some() { 3_072 } else { 192 });
    json.push_str(
        r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":""#,
    );
    push_escaped(&mut json, &request.uid);
    let outcomes = decision.map_or(&[][..], |decision| &decision.outcomes);
    let messages = outcomes.iter().map(|outcome| Message {
        kind: request.kind(),
        outcome,
    });
    match decision.map_or(&Verdict::Allow, |decision| &decision.verdict) {
        Verdict::Allow => json.push_str(r#"","allowed":true"#),
        Verdict::Patch(patch) => {
            json.push_str(r#"","allowed":true,"patchType":"JSONPatch","patch":""#);
            BASE64.encode_string(patch.to_string(), &mut json);
            json.push('"');
        }
        Verdict::Deny(refusal) => {
            let denied: Vec<_> = messages
                .clone()
                .filter(|message| message.outcome.action == Action::Denied)
                .collect();
            json.push_str(r#"","allowed":false,"status":"#);
            json.push_str(&serde_json::json!(status(request, *refusal, &denied)).to_string());
        }
    }
    if let Some(decision) = decision {
        let mut scratch = String::with_capacity(320);
        push_warnings(
            &mut json,
            &mut scratch,
            &request.object(),
            messages,
            matches!(decision.verdict, Verdict::Deny(_)),
        );
        push_audit_annotations(&mut json, &mut scratch, decision);
    }
    (json + "}}").into_bytes()
}

/// The reply to the release of a volume that is not yet in the trash. The binder takes a conflict quietly.
pub fn hold(request: &Request<'_>) -> Vec<u8> {
    let message = format!("gitops-guard: {HELD}");
    let status = Status {
        status: "Failure",
        code: 409,
        reason: "Conflict",
        message,
        details: None,
    };
    let response = serde_json::json!({"uid": request.uid, "allowed": false, "status": status});
    let review = serde_json::json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    review.to_string().into_bytes()
}

fn push_warnings<'m>(
    json: &mut String,
    line: &mut String,
    object: &str,
    messages: impl ExactSizeIterator<Item = Message<'m>>,
    is_denial: bool,
) {
    json.push_str(r#","warnings":["#);
    let (start, count) = (json.len(), messages.len());
    for (position, message) in messages.enumerate() {
        line.clear();
        message.push_to(line);
        push_all!(line, " (", object, ")");
        let (left, written) = (count - position, json.len() - start);
        if written > 0 && written + line.len() > WARNING_BYTES {
            let _ = write!(
                json,
                r#","gitops-guard: {left} more findings are in the guard's log""#
            );
            break;
        }
        if is_denial {
            // Some tools match their patterns against all that kubectl prints.
            *line = defused(std::mem::take(line));
        }
        json.extend((written > 0).then_some(','));
        json.push_str(r#""gitops-guard: "#);
        push_escaped(json, line);
        json.push('"');
    }
    json.push(']');
}

/// One for each rule, as in `omitted-field: repaired spec.volumeName`. The audit event has the object and the user.
fn push_audit_annotations(json: &mut String, text: &mut String, decision: &Decision<'_>) {
    let outcomes = &decision.outcomes;
    json.push_str(r#","auditAnnotations":{"#);
    let mut rules = SmallVec::<[&Rule; 8]>::new();
    for rule in outcomes.iter().map(|outcome| outcome.finding.rule) {
        if rules.contains(&rule) {
            continue;
        }
        rules.push(rule);
        text.clear();
        for outcome in outcomes
            .iter()
            .filter(|outcome| outcome.finding.rule == rule)
            .take(NAMED_FIELDS)
        {
            push_all!(text, ", ", decision.action_name(outcome), " ");
            outcome.finding.path.push_to(text);
        }
        if let Some(fields) = text.strip_prefix(", ") {
            json.extend((!json.ends_with('{')).then_some(','));
            push_all!(json, "\"", rule.id, "\":\"");
            push_escaped(json, fields.trim_end());
            json.push('"');
        }
    }
    json.push('}');
}

fn status<'a>(request: &'a Request<'_>, refusal: Refusal, denied: &[Message<'_>]) -> Status<'a> {
    let named = &denied[..denied.len().min(NAMED_FIELDS)];
    let mut faults: Vec<_> = named.iter().map(|message| message.fault()).collect();
    if named.len() < denied.len() {
        faults.push(format!("and {} more", denied.len() - named.len()));
    }
    let mut remedies: Vec<_> = named.iter().map(|message| message.remedy()).collect();
    remedies.dedup();
    let message = format!(
        "gitops-guard: {}. {}.",
        faults.join("; "),
        remedies.join(". ")
    );

    // For a 422, kubectl prints the causes and not the message.
    let cause = |message: &Message<'_>| Cause {
        reason: "FieldValueInvalid",
        field: message.outcome.finding.path.to_string(),
        message: format!("gitops-guard: {message}"),
    };
    let (message, details) = if refusal == Refusal::Invalid {
        let causes = named.iter().map(cause).collect();
        (
            message,
            Some(Details {
                group: &request.group,
                kind: &request.kind_name,
                name: &request.name,
                causes,
            }),
        )
    } else {
        (defused(message), None)
    };
    Status {
        status: "Failure",
        code: refusal.code(),
        reason: refusal.reason(),
        message,
        details,
    }
}
