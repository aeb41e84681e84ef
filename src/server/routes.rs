//! `/mutate` and `/validate`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::service::service_fn;

use super::admin::Health;
use super::body::{BodyError, Budget};
use super::connections::Routes;
use super::heavy::{Lane, Unjudged, is_heavy};
use super::reviewer::Reviewer;
use crate::metrics::Fault;
use crate::model::Phase;

struct Shared {
    reviewer: Arc<Reviewer>,
    health: Arc<Health>,
    budget: Budget,
    heavy: Lane,
}

/// Two paths need no router, which allocates several times for each request.
pub fn routes(reviewer: Arc<Reviewer>, health: Arc<Health>) -> impl Routes {
    let shared = Arc::new(Shared {
        reviewer,
        health,
        budget: Budget::default(),
        heavy: Lane::default(),
    });
    service_fn(move |request| handle(shared.clone(), request).map(Ok::<_, Infallible>))
}

async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> Response {
    let phase = match request.uri().path() {
        "/mutate" => Phase::Mutate,
        "/validate" => Phase::Validate,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    if request.method() != Method::POST {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
    }
    let (
        Parts {
            version,
            mut headers,
            ..
        },
        body,
    ) = request.into_parts();
    // The answer takes over the map's memory.
    headers.clear();
    let (started, metrics) = (Instant::now(), &shared.reviewer.metrics);
    let mut response = match review(&shared, phase, version, body).await {
        Ok(answer) => {
            metrics
                .duration(phase)
                .observe(started.elapsed().as_secs_f64());
            headers.insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static("application/json"),
            );
            let mut response = Response::new(answer.into());
            *response.headers_mut() = headers;
            response
        }
        Err(Refused { fault, cause }) => {
            metrics.errors(fault).inc();
            refusal(fault, &cause)
        }
    };
    if version < Version::HTTP_2 && shared.health.is_shutting_down() {
        response
            .headers_mut()
            .insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

struct Refused {
    fault: Fault,
    cause: String,
}

impl From<BodyError> for Refused {
    fn from(error: BodyError) -> Self {
        let fault = match error {
            BodyError::TooLarge => Fault::TooLarge,
            BodyError::Overloaded => Fault::Overloaded,
            BodyError::Slow => Fault::Timeout,
            BodyError::Broken => Fault::BadRequest,
        };
        Self {
            fault,
            cause: error.to_string(),
        }
    }
}

impl From<Unjudged> for Refused {
    fn from(error: Unjudged) -> Self {
        let fault = match error {
            Unjudged::TooManyValues => Fault::TooLarge,
            Unjudged::CutShort => Fault::Panic,
        };
        Self {
            fault,
            cause: error.to_string(),
        }
    }
}

async fn review(
    shared: &Shared,
    phase: Phase,
    version: Version,
    body: Incoming,
) -> Result<Vec<u8>, Refused> {
    let body = shared.budget.read(body, version).await?;
    let answer = if is_heavy(body.as_ref()) {
        let reviewer = shared.reviewer.clone();
        // Boxed, so that it does not add to the size of every request's task.
        Box::pin(
            shared
                .heavy
                .judge(body, move |body| reviewer.review(phase, body)),
        )
        .await?
    } else {
        shared.reviewer.review(phase, body.as_ref())
    };
    answer.map_err(|error| Refused {
        fault: Fault::BadRequest,
        cause: error.to_string(),
    })
}

fn refusal(fault: Fault, cause: &str) -> Response {
    let text = format!("gitops-guard: {cause}\n");
    match fault {
        Fault::BadRequest => (StatusCode::BAD_REQUEST, text).into_response(),
        Fault::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, text).into_response(),
        Fault::Timeout => (StatusCode::REQUEST_TIMEOUT, text).into_response(),
        // The API server retries only when told when to.
        _ => (
            StatusCode::SERVICE_UNAVAILABLE,
            [(header::RETRY_AFTER, "1")],
            text,
        )
            .into_response(),
    }
}
