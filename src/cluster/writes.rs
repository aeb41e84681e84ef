//! Sends a write with a chosen verb, field manager and user. `check --rehearse` uses it to imitate a GitOps tool,
//! `doctor` for its test writes, and `mend` to create objects in Helm's name.
//!
//! The first two send the user's cluster only dry runs. A rehearsal's real writes need a `ThrowawayCluster`.

use anyhow::{Result, bail};
use hyper::{Method, StatusCode, header};
use serde_json::Value;

use super::connect::Cluster;
use super::error::{ApiError, ApiErrorKind};
use super::request::{Request, impersonate};
use super::resource::Address;
use super::untyped::WriteMode;
use crate::object::Kind;
use crate::object::text::percent_encoded;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// A server-side apply. With `force`, it takes over fields from other field managers.
    Apply {
        force: bool,
    },
    Create,
    MergePatch,
    /// A merge patch of the `status` subresource.
    MergeStatus,
    Replace,
}

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub verb: Verb,
    pub field_manager: &'a str,
    /// The user to impersonate.
    pub user: Option<&'a str>,
}

impl Cluster {
    /// Gives the object as it would be stored, or the API server's refusal of it. The outer error means that the
    /// request failed for a reason unrelated to the object, such as a timeout.
    pub async fn dry_run(
        &self,
        object: Address<'_>,
        body: &Value,
        options: WriteOptions<'_>,
    ) -> Result<Result<Value, ApiError>> {
        self.write(object, body, options, WriteMode::DryRun).await
    }

    /// Creates an object under a tool's field manager. Does nothing if its name is taken.
    pub async fn create_as(
        &self,
        object: Address<'_>,
        body: &Value,
        options: WriteOptions<'_>,
        mode: WriteMode,
    ) -> Result<()> {
        match self.write(object, body, options, mode).await? {
            Ok(_) => Ok(()),
            Err(refusal) if refusal.is_conflict() => Ok(()),
            // Any other refusal can quote the Secret.
            Err(refusal)
                if object.resource.kind() == Kind::SECRET
                    && refusal.kind != ApiErrorKind::MissingRight =>
            {
                bail!("the API server answered {}", refusal.code)
            }
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub(super) async fn write(
        &self,
        object: Address<'_>,
        body: &Value,
        options: WriteOptions<'_>,
        mode: WriteMode,
    ) -> Result<Result<Value, ApiError>> {
        let request = write_request(object, body, options, mode)?;
        let refusal = match self.call(request).await? {
            Ok(stored) => return Ok(Ok(serde_json::from_str(&stored)?)),
            Err(refusal) => refusal,
        };
        let code = StatusCode::from_u16(refusal.code)?;
        if !is_about_the_object(code) {
            bail!("the API server answered {code}");
        }
        Ok(Err(refusal))
    }
}

/// Whether a failure with this code means that the object was rejected, and not that the client or the server has a
/// problem. That includes 500, which the API server returns for a server-side apply that does not fit the schema.
fn is_about_the_object(code: StatusCode) -> bool {
    let is_about_the_client = matches!(
        code,
        StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS
    );
    !is_about_the_client && code <= StatusCode::INTERNAL_SERVER_ERROR
}

pub(super) fn write_request(
    object: Address<'_>,
    body: &Value,
    options: WriteOptions<'_>,
    mode: WriteMode,
) -> Result<Request> {
    const JSON: &str = "application/json";
    const MERGE_PATCH: &str = "application/merge-patch+json";
    const APPLY_PATCH: &str = "application/apply-patch+yaml";

    let collection = object.collection().url_path;
    let item = format!("{collection}/{}", percent_encoded(object.name));
    let (method, content_type, path) = match options.verb {
        Verb::Apply { .. } => (Method::PATCH, APPLY_PATCH, item),
        Verb::Create => (Method::POST, JSON, collection),
        Verb::MergePatch => (Method::PATCH, MERGE_PATCH, item),
        Verb::MergeStatus => (Method::PATCH, MERGE_PATCH, item + "/status"),
        Verb::Replace => (Method::PUT, JSON, item),
    };

    let mut query = Vec::new();
    if let Verb::Apply { force } = options.verb {
        query.push(format!("force={force}"));
    }
    if mode.is_dry_run() {
        query.push("dryRun=All".to_owned());
    }
    query.push(format!(
        "fieldManager={}",
        percent_encoded(options.field_manager)
    ));

    let mut request = hyper::Request::builder()
        .method(method)
        .uri(format!("{path}?{}", query.join("&")))
        .header(header::CONTENT_TYPE, content_type)
        .body(serde_json::to_vec(body)?)?;
    if let Some(user) = options.user {
        impersonate(&mut request, user)?;
    }
    Ok(request)
}
