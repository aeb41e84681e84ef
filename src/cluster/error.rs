//! The API server's refusals, as types. Every call of this module that is refused fails with an [`ApiError`].
//!
//! A status code says too little: a webhook's denial, a quota and a missing right are all 403, and only the message
//! tells them apart. This is the one place that reads those messages.

use kube::core::Status;
use kube::core::response::StatusCause;

use crate::rules::identity::SET_ON_CREATE;
use crate::rules::trash::keeping::HELD;

/// How the names of the guard's webhooks end.
pub(super) const OWN_WEBHOOK_SUFFIX: &str = ".gitops-guard.io";
/// How each of the guard's denials and warnings begins.
pub(super) const OWN_MESSAGE_PREFIX: &str = "gitops-guard: ";

/// A request that the API server has answered with a failure.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ApiErrorKind,
    /// The HTTP status code. A webhook that denies a request may choose any code.
    pub code: u16,
    /// The API server's own words, which can quote any value of the object.
    pub message: String,
    listed_causes: Vec<StatusCause>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiErrorKind {
    NotFound,
    /// The name is taken, a precondition has failed, or another field manager owns a field.
    Conflict,
    /// The object fails validation. [`ApiError::causes`] says where.
    Invalid,
    /// RBAC does not let the sender do this.
    MissingRight,
    /// RBAC does not let the sender impersonate the user that the request names.
    ImpersonationDenied,
    QuotaExceeded,
    /// Any other 403, such as one of Pod Security or of a namespace that is terminating.
    Forbidden,
    DeniedByGuard(GuardDenial),
    /// Another webhook or a `ValidatingAdmissionPolicy` has denied the request.
    DeniedByOther,
    /// One of the guard's webhooks fails closed and has not answered.
    GuardUnreachable,
    OtherWebhookUnreachable,
    /// The request is a dry run, and would go to a webhook that has side effects.
    DryRunUnsupported,
    Other,
}

/// Why the guard has denied a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardDenial {
    /// The request would destroy data.
    DataLoss,
    /// The request would move a volume to the Released phase before the guard has put it in the trash.
    ReleaseHeld,
    /// The request creates an object that has a resourceVersion.
    VersionSetOnCreate,
    Other,
}

/// One fault of a refused object. A refusal can name several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiCause {
    pub reason: CauseReason,
    /// The field in the API server's notation, or an empty string if the fault is of the whole request.
    pub field: String,
    /// The API server's own words, which can quote any value of the object.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CauseReason {
    Required,
    /// The field may not be set in this object.
    Forbidden,
    /// The object refers to something that does not exist.
    NotFound,
    Immutable,
    Invalid,
    /// The schema has no such field.
    Undeclared,
    /// Another field manager owns the field.
    Conflict,
    MissingRight,
    /// A webhook, an admission policy or a quota has denied the request.
    Denied,
}

impl ApiError {
    /// Finds the API server's refusal in an error, whatever context has been added to it.
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub(super) fn from_status(status: Status) -> Self {
        let message = if status.message.is_empty() {
            "the API server gives no reason".to_owned()
        } else {
            status.message
        };
        let details = status.details;
        Self {
            kind: classify(status.code, &message),
            code: status.code,
            message,
            listed_causes: details.map(|details| details.causes).unwrap_or_default(),
        }
    }

    /// Reads the body of a failed response. That is usually a `Status`, but it is plain text if it comes from a proxy,
    /// or if the API server does not serve the path.
    pub(super) fn from_response(code: u16, body: &str) -> Self {
        let status =
            serde_json::from_str(body).unwrap_or_else(|_| Status::failure(body.trim(), ""));
        Self::from_status(status.with_code(code))
    }

    /// Whether the code is 404, be it the API server's or a webhook's.
    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Whether the code is 409, be it the API server's or a webhook's.
    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether the code is 403, be it the API server's or a webhook's.
    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// The faults that the refusal names. There is always at least one.
    pub fn causes(&self) -> Vec<ApiCause> {
        use ApiErrorKind::{DeniedByGuard, DeniedByOther, ImpersonationDenied, MissingRight};

        let reason = match self.kind {
            MissingRight | ImpersonationDenied => CauseReason::MissingRight,
            DeniedByGuard(_) | DeniedByOther => CauseReason::Denied,
            _ if self.is_forbidden() => CauseReason::Denied,
            _ => {
                let causes = self.field_causes();
                if !causes.is_empty() {
                    return causes;
                }
                if self.is_not_found() {
                    CauseReason::NotFound
                } else {
                    CauseReason::Invalid
                }
            }
        };
        vec![ApiCause {
            reason,
            field: String::new(),
            message: self.message.clone(),
        }]
    }

    fn field_causes(&self) -> Vec<ApiCause> {
        let mut causes: Vec<ApiCause> = self.listed_causes.iter().map(ApiCause::listed).collect();
        // The API server adds this cause when the others have kept a CRD's CEL rules from running.
        causes.retain(|cause| {
            !cause
                .message
                .contains("some validation rules were not checked")
        });

        // A server-side apply that does not fit the schema has its faults in the message, one to a line.
        if self
            .message
            .starts_with("failed to create typed patch object")
            && let Some((_, faults)) = self.message.split_once("): ")
        {
            causes.extend(faults.lines().filter_map(ApiCause::from_schema_fault));
        }
        causes
    }
}

impl ApiErrorKind {
    /// The kind of the API server's refusal in an error, or `None` if the error is of another sort.
    pub fn of(error: &anyhow::Error) -> Option<Self> {
        ApiError::of(error).map(|refusal| refusal.kind)
    }
}

/// Turns an error of the kube client into an [`ApiError`], if the API server has answered at all.
pub(super) fn from_kube(error: kube::Error) -> anyhow::Error {
    if let kube::Error::Api(status) = error {
        return ApiError::from_status(*status).into();
    }
    // rustls has no type of its own for this error of webpki, so only its name identifies it.
    if format!("{error:?}").contains("CaUsedAsEndEntity") {
        return anyhow::anyhow!(
            "the API server's certificate is marked as a CA's. That is accepted only if the kubeconfig trusts this very \
             certificate, it names the server, and no proxy is used. Issue it with basicConstraints=CA:FALSE"
        );
    }
    error.into()
}

fn classify(code: u16, message: &str) -> ApiErrorKind {
    // A webhook "denied the request", and a ValidatingAdmissionPolicy "denied request".
    if message.contains(" denied the request") || message.contains(" denied request") {
        return classify_denial(message);
    }
    if let Some(webhook) = unreachable_webhook(message) {
        return if webhook.ends_with(OWN_WEBHOOK_SUFFIX) {
            ApiErrorKind::GuardUnreachable
        } else {
            ApiErrorKind::OtherWebhookUnreachable
        };
    }
    if says_dry_run_unsupported(message) {
        return ApiErrorKind::DryRunUnsupported;
    }
    match code {
        403 => classify_forbidden(message),
        404 => ApiErrorKind::NotFound,
        409 => ApiErrorKind::Conflict,
        422 => ApiErrorKind::Invalid,
        _ => ApiErrorKind::Other,
    }
}

fn classify_denial(message: &str) -> ApiErrorKind {
    if !message.contains(&format!(": {OWN_MESSAGE_PREFIX}")) {
        return ApiErrorKind::DeniedByOther;
    }
    let denial = if message.contains("would destroy") {
        GuardDenial::DataLoss
    } else if message.contains(HELD) {
        GuardDenial::ReleaseHeld
    } else if message.contains(SET_ON_CREATE) {
        GuardDenial::VersionSetOnCreate
    } else {
        GuardDenial::Other
    };
    ApiErrorKind::DeniedByGuard(denial)
}

fn classify_forbidden(message: &str) -> ApiErrorKind {
    let names_user = message.to_lowercase().contains("forbidden: user ");
    let lacks_right =
        message.contains(" cannot ") || message.contains("attempting to grant RBAC permissions");
    if names_user && says_impersonation_denied(message) {
        ApiErrorKind::ImpersonationDenied
    } else if names_user && lacks_right {
        ApiErrorKind::MissingRight
    } else if message.contains("exceeded quota") {
        ApiErrorKind::QuotaExceeded
    } else {
        ApiErrorKind::Forbidden
    }
}

/// The name of the webhook that the API server has failed to call.
fn unreachable_webhook(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("failed calling webhook \"")?;
    rest.split('"').next()
}

fn says_dry_run_unsupported(message: &str) -> bool {
    message.contains("does not support dry run")
}

fn says_impersonation_denied(message: &str) -> bool {
    message.contains(" cannot impersonate ")
}

impl ApiCause {
    fn listed(cause: &StatusCause) -> Self {
        // Validation has no reason code for an immutable field. It reports such a field as invalid or forbidden, with
        // one of these phrases in the message.
        const IMMUTABLE: [&str; 4] = [
            "immutable",
            "may not change",
            "cannot change",
            "updates to ",
        ];

        let message = cause.message.as_str();
        let is_immutable = IMMUTABLE.iter().any(|words| message.contains(words));
        let reason = match cause.reason.as_str() {
            "FieldManagerConflict" => CauseReason::Conflict,
            _ if is_immutable => CauseReason::Immutable,
            "FieldValueRequired" => CauseReason::Required,
            "FieldValueForbidden" => CauseReason::Forbidden,
            "FieldValueNotFound" => CauseReason::NotFound,
            _ => CauseReason::Invalid,
        };
        let (field, message) = match cause.field.as_str() {
            // Only the end of a patch's error is used, since the message quotes the whole object before it says what is
            // wrong.
            "patch" => ("", message.rsplit("\": ").next().unwrap_or(message)),
            "<nil>" => ("", message),
            field => (field, message),
        };
        Self {
            reason,
            field: field.to_owned(),
            message: message.to_owned(),
        }
    }

    /// Reads a line such as `.spec.replica: field not declared in schema`.
    fn from_schema_fault(line: &str) -> Option<Self> {
        let (field, message) = line.trim().strip_prefix('.')?.split_once(": ")?;
        let reason = if message == "field not declared in schema" {
            CauseReason::Undeclared
        } else {
            CauseReason::Invalid
        };
        Some(Self {
            reason,
            field: field.to_owned(),
            message: message.to_owned(),
        })
    }

    /// The name of the object that does not exist, as in `namespaces "shop" not found`.
    pub fn missing_object(&self) -> Option<&str> {
        let up_to_name = self.message.strip_suffix("\" not found")?;
        up_to_name.rsplit('"').next()
    }

    pub fn is_impersonation_denied(&self) -> bool {
        self.reason == CauseReason::MissingRight && says_impersonation_denied(&self.message)
    }

    pub fn is_webhook_unreachable(&self) -> bool {
        unreachable_webhook(&self.message).is_some()
    }

    pub fn is_dry_run_unsupported(&self) -> bool {
        says_dry_run_unsupported(&self.message)
    }

    /// Whether another Service has the node port.
    pub fn is_port_allocated(&self) -> bool {
        self.message.contains("port is already allocated")
    }

    /// Whether `value` is the string that the cause calls invalid.
    pub fn quotes_invalid_value(&self, value: &str) -> bool {
        self.message
            .starts_with(&format!("Invalid value: {value:?}"))
    }

    /// What is wrong, without the value that the message quotes. It stays the same when only that value changes.
    pub fn detail(&self) -> &str {
        let after_value = self.message.rsplit(": ").next().unwrap_or_default();
        after_value.split(", got ").next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;
    use serde_json::json;

    use super::*;

    fn refusal(code: u16, message: &str) -> ApiError {
        ApiError::from_response(code, &json!({"message": message}).to_string())
    }

    #[test]
    fn tells_refusals_with_one_code_apart() {
        use ApiErrorKind::*;

        let by_guard =
            r#"admission webhook "protect.gitops-guard.io" denied the request: gitops-guard:"#;
        let failed = "Internal error occurred: failed calling webhook";
        let forbidden = r#"pods "a" is forbidden:"#;
        for (code, message, expected) in [
            (404, r#"pods "a" not found"#.to_owned(), NotFound),
            (409, r#"pods "a" already exists"#.to_owned(), Conflict),
            (
                422,
                r#"Pod "a" is invalid: spec: Required value"#.to_owned(),
                Invalid,
            ),
            (
                403,
                format!(r#"{forbidden} User "jane" cannot delete resource "pods""#),
                MissingRight,
            ),
            (
                403,
                format!(r#"{forbidden} User "jane" cannot impersonate resource "users""#),
                ImpersonationDenied,
            ),
            (
                403,
                format!("{forbidden} exceeded quota: small"),
                QuotaExceeded,
            ),
            (403, format!("{forbidden} violates PodSecurity"), Forbidden),
            (
                403,
                format!("{by_guard} deleting a would destroy b"),
                DeniedByGuard(GuardDenial::DataLoss),
            ),
            (
                409,
                format!("{by_guard} {HELD}"),
                DeniedByGuard(GuardDenial::ReleaseHeld),
            ),
            (
                422,
                format!("{by_guard} {SET_ON_CREATE}"),
                DeniedByGuard(GuardDenial::VersionSetOnCreate),
            ),
            (
                403,
                format!("{by_guard} spec.a is frozen"),
                DeniedByGuard(GuardDenial::Other),
            ),
            (
                400,
                r#"admission webhook "a.io" denied the request: it would destroy b"#.to_owned(),
                DeniedByOther,
            ),
            (
                422,
                format!(
                    "{forbidden} ValidatingAdmissionPolicy 'a' with binding 'b' denied request: no"
                ),
                DeniedByOther,
            ),
            (
                500,
                format!(r#"{failed} "protect.gitops-guard.io": refused"#),
                GuardUnreachable,
            ),
            (
                500,
                format!(r#"{failed} "a.io": Post "https://a.gitops-guard.io""#),
                OtherWebhookUnreachable,
            ),
            (
                400,
                r#"admission webhook "a.io" does not support dry run"#.to_owned(),
                DryRunUnsupported,
            ),
            (500, "etcdserver: request timed out".to_owned(), Other),
        ] {
            assert_eq!(refusal(code, &message).kind, expected, "{message}");
        }
    }

    #[test]
    fn a_refusal_is_found_behind_its_context() {
        let result: anyhow::Result<()> =
            Err(ApiError::from_response(404, "404 page not found\n").into());
        let error = result.context("cannot list").unwrap_err();
        assert_eq!(ApiErrorKind::of(&error), Some(ApiErrorKind::NotFound));
        assert_eq!(format!("{error:#}"), "cannot list: 404 page not found");
        assert_eq!(ApiErrorKind::of(&anyhow::anyhow!("exceeded quota")), None);
    }

    #[test]
    fn lists_the_causes_of_an_invalid_object() {
        let status = json!({"message": "is invalid", "details": {"causes": [
            {"reason": "FieldValueInvalid", "field": "spec.a", "message": r#"Invalid value: "b": field is immutable"#},
            {"reason": "FieldValueRequired", "field": "<nil>", "message": "Required value"},
            {"reason": "FieldValueInvalid", "field": "<nil>", "message": "some validation rules were not checked"},
        ]}});
        let causes = ApiError::from_response(422, &status.to_string()).causes();
        let found: Vec<_> = causes
            .iter()
            .map(|cause| (cause.reason, cause.field.as_str()))
            .collect();
        assert_eq!(
            found,
            [
                (CauseReason::Immutable, "spec.a"),
                (CauseReason::Required, "")
            ]
        );
        assert!(causes[0].quotes_invalid_value("b"));
        assert_eq!(causes[0].detail(), "field is immutable");
    }

    #[test]
    fn reads_the_causes_of_an_apply_from_its_message() {
        let message = "failed to create typed patch object (a/b; apps/v1, Kind=Deployment): errors:\n  \
                       .spec.replica: field not declared in schema\n  .spec.paused: expected boolean, got 1";
        let causes = refusal(500, message).causes();
        let found: Vec<_> = causes
            .iter()
            .map(|cause| (cause.reason, cause.field.as_str()))
            .collect();
        assert_eq!(
            found,
            [
                (CauseReason::Undeclared, "spec.replica"),
                (CauseReason::Invalid, "spec.paused")
            ]
        );
    }

    #[test]
    fn a_refusal_that_names_no_field_is_its_own_cause() {
        let causes = refusal(404, r#"namespaces "shop" not found"#).causes();
        assert_eq!(causes[0].reason, CauseReason::NotFound);
        assert_eq!(causes[0].missing_object(), Some("shop"));
    }
}
