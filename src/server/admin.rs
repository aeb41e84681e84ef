//! Probes and metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tracing_appender::non_blocking::ErrorCounter;

use crate::cluster::Knowledge;
use crate::metrics::{Fault, Metrics};
use crate::pki::Served;

pub struct Health {
    pub metrics: Arc<Metrics>,
    pub served: Arc<Served>,
    pub knowledge: Arc<Knowledge>,
    pub lost_log_lines: ErrorCounter,
    pub informed: AtomicBool,
    pub shutting_down: AtomicBool,
}

impl Health {
    pub fn begin_shutdown(&self) {
        self.shutting_down.store(true, Ordering::Relaxed);
    }

    pub fn is_shutting_down(&self) -> bool {
        self.shutting_down.load(Ordering::Relaxed)
    }

    fn obstacle(&self) -> Option<&'static str> {
        match self.served.get() {
            _ if self.is_shutting_down() => Some("shutting down\n"),
            None => Some("no serving certificate yet\n"),
            Some(identity) if identity.validity.end <= SystemTime::now() => {
                Some("the serving certificate has expired\n")
            }
            Some(_) => (!self.informed.load(Ordering::Relaxed)).then_some("still reading the cluster\n"),
        }
    }

    fn refresh_gauges(&self) {
        let metrics = &self.metrics;
        metrics.ready.set(self.obstacle().is_none().into());
        metrics.learned_crds.set(self.knowledge.learned_count().try_into().unwrap_or(i64::MAX));
        if let Some(identity) = self.served.get() {
            let seconds =
                |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |t| t.as_secs().cast_signed());
            metrics.certificate_start.set(seconds(identity.validity.start));
            metrics.certificate_expiry.set(seconds(identity.validity.end));
        }
        let lost = metrics.errors(Fault::LogDropped);
        lost.inc_by((self.lost_log_lines.dropped_lines() as u64).saturating_sub(lost.get()));
    }
}

pub fn routes(health: Arc<Health>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(health)
}

async fn readiness(State(health): State<Arc<Health>>) -> (StatusCode, &'static str) {
    health.obstacle().map_or((StatusCode::OK, "ok\n"), |obstacle| (StatusCode::SERVICE_UNAVAILABLE, obstacle))
}

async fn metrics(State(health): State<Arc<Health>>) -> Response {
    health.refresh_gauges();
    match health.metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
