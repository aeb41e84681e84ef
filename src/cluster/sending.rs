//! A manifest as a GitOps tool sends it, and the API server's whole answer.

use anyhow::{Context, Result, bail};
use hyper::{Method, StatusCode, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use serde_json::Value;

use super::connect::Cluster;
use super::resources::{Address, REQUEST_TIMEOUT};
use crate::object::text::percent_encoded;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Apply { force: bool },
    Create,
    MergePatch,
    MergeStatus,
    Replace,
}

#[derive(Clone, Copy)]
pub struct Sending<'a> {
    pub verb: Verb,
    pub field_manager: &'a str,
    /// Whom to impersonate.
    pub user: Option<&'a str>,
}

/// The object as it would be stored, or why not. A refusal can quote any value of the object.
pub type Answer = Result<Value, Box<Status>>;

impl Cluster {
    pub async fn rehearse(
        &self,
        object: Address<'_>,
        body: &Value,
        sending: Sending<'_>,
    ) -> Result<Answer> {
        self.send(object, body, sending, true).await
    }

    pub(super) async fn send(
        &self,
        object: Address<'_>,
        body: &Value,
        Sending {
            verb,
            field_manager,
            user,
        }: Sending<'_>,
        dry_run: bool,
    ) -> Result<Answer> {
        const JSON: &str = "application/json";
        const MERGE: &str = "application/merge-patch+json";
        let (collection, name) = (
            object.resource.request(Some(object.namespace)).url_path,
            percent_encoded(object.name),
        );
        let (method, content_type, path) = match verb {
            Verb::Apply { force } => (
                Method::PATCH,
                "application/apply-patch+yaml",
                format!("/{name}?force={force}&"),
            ),
            Verb::Create => (Method::POST, JSON, "?".to_owned()),
            Verb::MergePatch => (Method::PATCH, MERGE, format!("/{name}?")),
            Verb::MergeStatus => (Method::PATCH, MERGE, format!("/{name}/status?")),
            Verb::Replace => (Method::PUT, JSON, format!("/{name}?")),
        };
        let (dry_run, field_manager) = (
            if dry_run { "dryRun=All&" } else { "" },
            percent_encoded(field_manager),
        );
        let uri = format!("{collection}{path}{dry_run}fieldManager={field_manager}");
        let mut request = hyper::Request::builder()
            .method(method)
            .uri(uri)
            .header(header::CONTENT_TYPE, content_type);
        if let Some(user) = user {
            request = request.header("Impersonate-User", user);
        }
        let exchange = async {
            let (head, body) = self
                .client
                .send(request.body(serde_json::to_vec(body)?.into())?)
                .await?
                .into_parts();
            anyhow::Ok((head.status, body.collect_bytes().await?))
        };
        let answered = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await;
        let (code, body) = answered.context("the API server did not answer in time")??;
        if code.is_success() {
            return Ok(Ok(serde_json::from_slice(&body)?));
        }
        // These say nothing about the object.
        if matches!(
            code,
            StatusCode::UNAUTHORIZED | StatusCode::TOO_MANY_REQUESTS
        ) || code.as_u16() > 500
        {
            bail!("the API server answered {code}");
        }
        let status: Status = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Err(Box::new(Status {
            code: Some(code.as_u16().into()),
            ..status
        })))
    }
}
