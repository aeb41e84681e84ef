//! Sends one request to the API server, with a time limit. The other files of this module make their calls through it.

use std::time::Duration;

use anyhow::{Context, Result};
use hyper::header::WARNING;

use super::connect::Cluster;
use super::error::{ApiError, from_kube};

/// The time limit of a small call, such as one that a loop repeats anyway.
pub(super) const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
/// The time limit of other calls. The API server gives up on a request after a minute, so its own error arrives first.
const LONG_TIMEOUT: Duration = Duration::from_secs(70);

pub(super) const NO_ANSWER: &str = "the API server did not answer in time";

pub(super) type Request = hyper::Request<Vec<u8>>;

/// The API server's answer to a request.
pub(super) struct Response {
    /// The `Warning` headers, in which webhooks comment on a request.
    pub warnings: Vec<String>,
    pub body: Result<String, ApiError>,
}

impl Cluster {
    /// Sends the request. The outer error means that no answer came, and the inner one that the API server refused it.
    pub(super) async fn call(&self, request: Request) -> Result<Result<String, ApiError>> {
        let response = self.call_with_warnings(request).await?;
        Ok(response.body)
    }

    /// Gives `None` for a 404.
    pub(super) async fn call_unless_not_found(&self, request: Request) -> Result<Option<String>> {
        match self.call(request).await? {
            Ok(body) => Ok(Some(body)),
            Err(refusal) if refusal.is_not_found() => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub(super) async fn call_with_warnings(&self, request: Request) -> Result<Response> {
        tokio::time::timeout(LONG_TIMEOUT, self.exchange(request))
            .await
            .context(NO_ANSWER)?
    }

    async fn exchange(&self, request: Request) -> Result<Response> {
        let sent = self.client.send(request.map(Into::into)).await;
        let (head, body) = sent.map_err(from_kube)?.into_parts();
        let bytes = body.collect_bytes().await?;

        let body = if head.status.is_success() {
            Ok(String::from_utf8(bytes.into())?)
        } else {
            let text = String::from_utf8_lossy(&bytes);
            Err(ApiError::from_response(head.status.as_u16(), &text))
        };
        let warnings = head
            .headers
            .get_all(WARNING)
            .iter()
            .map(|header| String::from_utf8_lossy(header.as_bytes()).into_owned())
            .collect();
        Ok(Response { warnings, body })
    }
}

/// Makes the request impersonate `user`. The client needs the permission to impersonate that user.
pub(super) fn impersonate(request: &mut Request, user: &str) -> Result<()> {
    request
        .headers_mut()
        .insert("Impersonate-User", user.parse()?);
    Ok(())
}

/// Awaits a small call of the kube client. If the API server refuses it, the error is an [`ApiError`].
pub(super) async fn with_timeout<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let result = tokio::time::timeout(SHORT_TIMEOUT, call)
        .await
        .context(NO_ANSWER)?;
    result.map_err(from_kube)
}

/// Turns a 409 Conflict, which means that another writer came first, into `None`.
pub(super) fn unless_conflict<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
        Err(error) => Err(error),
    }
}
