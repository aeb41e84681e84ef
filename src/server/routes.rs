//! The webhook's HTTP routes. A request's body is read here, and the `reviewer` module answers it.
//!
//! A body that cannot be read gets an HTTP error and no `AdmissionReview`. The API server treats that as a failed call,
//! so the failurePolicy of the webhook entry decides whether the write passes. The same applies if the task panics
//! before the request is parsed, which closes the connection or the stream.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, Version, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::body::{BodyBudget, BodyError};
use super::health::Health;
use super::heavy::{HeavyError, HeavyQueue, is_heavy};
use super::reviewer::Reviewer;
use crate::admission::{BadReview, Route};
use crate::metrics::Fault;

struct Webhook {
    reviewer: Arc<Reviewer>,
    health: Arc<Health>,
    bodies: BodyBudget,
    heavy_reviews: HeavyQueue,
}

pub fn router(reviewer: Arc<Reviewer>, health: Arc<Health>) -> Router {
    let webhook = Webhook {
        reviewer,
        health,
        bodies: BodyBudget::default(),
        heavy_reviews: HeavyQueue::default(),
    };
    Router::new()
        .route("/mutate", post(mutate))
        .route("/validate", post(validate))
        .route("/protect", post(protect))
        .route("/", post(secrets))
        .route("/secrets/{random}", post(secrets))
        .with_state(Arc::new(webhook))
}

async fn mutate(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    webhook.respond(Route::Mutate, request).await
}

async fn validate(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    webhook.respond(Route::Validate, request).await
}

async fn protect(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    webhook.respond(Route::Protect, request).await
}

async fn secrets(State(webhook): State<Arc<Webhook>>, request: Request) -> Response {
    webhook.respond(Route::Secrets, request).await
}

impl Webhook {
    async fn respond(&self, route: Route, request: Request) -> Response {
        let started = Instant::now();
        let version = request.version();
        let metrics = &self.reviewer.metrics;
        let mut response = match self.review(route, request).await {
            Ok(review) => {
                let seconds = started.elapsed().as_secs_f64();
                metrics.duration(route).observe(seconds);
                ([(header::CONTENT_TYPE, "application/json")], review).into_response()
            }
            Err(error) => {
                metrics.errors(error.fault()).inc();
                error.into_response()
            }
        };
        // HTTP/2 forbids this header. Its clients get a GOAWAY when the listener stops.
        if version < Version::HTTP_2 && self.health.is_shutting_down() {
            let close = HeaderValue::from_static("close");
            response.headers_mut().insert(header::CONNECTION, close);
        }
        response
    }

    /// The `AdmissionReview` that answers the one in `request`.
    async fn review(&self, route: Route, request: Request) -> Result<Vec<u8>, CallError> {
        let version = request.version();
        let uri = request.uri().clone();
        let body = self.bodies.read(request.into_body(), version).await?;
        let reviewer = self.reviewer.clone();
        let answer = move |body: &[u8]| Ok(reviewer.review(route, uri.path(), body)?.to_json()?);
        if is_heavy(body.as_ref()) {
            self.heavy_reviews.run(body, answer).await?
        } else {
            answer(body.as_ref())
        }
    }
}

/// Why a call gets an HTTP error in place of an `AdmissionReview`.
#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error(transparent)]
    Body(#[from] BodyError),
    #[error(transparent)]
    Heavy(#[from] HeavyError),
    #[error(transparent)]
    Review(#[from] BadReview),
    #[error("the answer could not be serialized")]
    Answer(#[from] serde_json::Error),
}

impl CallError {
    fn fault(&self) -> Fault {
        match self {
            Self::Body(BodyError::Broken) | Self::Review(_) => Fault::BadRequest,
            Self::Body(BodyError::TooLarge) | Self::Heavy(HeavyError::TooManyValues) => {
                Fault::TooLarge
            }
            Self::Body(BodyError::Slow) => Fault::Timeout,
            Self::Body(BodyError::Overloaded) => Fault::Overloaded,
            Self::Heavy(HeavyError::CutShort) | Self::Answer(_) => Fault::Panic,
        }
    }
}

impl IntoResponse for CallError {
    fn into_response(self) -> Response {
        let text = format!("gitops-guard: {self}\n");
        match self.fault() {
            Fault::BadRequest => (StatusCode::BAD_REQUEST, text).into_response(),
            Fault::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, text).into_response(),
            Fault::Timeout => (StatusCode::REQUEST_TIMEOUT, text).into_response(),
            _ => {
                // The API server retries a call only if it is told when to.
                let retry = [(header::RETRY_AFTER, "1")];
                (StatusCode::SERVICE_UNAVAILABLE, retry, text).into_response()
            }
        }
    }
}
