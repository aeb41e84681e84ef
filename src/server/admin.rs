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

use super::tasks::Supervisor;
use crate::cluster::Knowledge;
use crate::metrics::{Fault, Metrics, Task};
use crate::pki::Served;

/// Why a replica is not ready.
#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error("shutting down")]
    ShuttingDown,
    #[error("the background task {} keeps dying", <&str>::from(.0))]
    Dying(Task),
    #[error("no serving certificate yet")]
    NoCertificate,
    #[error("the serving certificate has expired")]
    Expired,
    #[error("still reading the cluster")]
    Learning,
}

pub struct Health {
    pub metrics: Arc<Metrics>,
    pub served: Arc<Served>,
    pub knowledge: Arc<Knowledge>,
    pub tasks: Supervisor,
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

    fn obstacle(&self) -> Option<Obstacle> {
        match (self.tasks.failing(), self.served.get()) {
            _ if self.is_shutting_down() => Some(Obstacle::ShuttingDown),
            (Some(task), _) => Some(Obstacle::Dying(task)),
            (_, None) => Some(Obstacle::NoCertificate),
            (_, Some(identity)) if identity.validity.end <= SystemTime::now() => Some(Obstacle::Expired),
            _ => (!self.informed.load(Ordering::Relaxed)).then_some(Obstacle::Learning),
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

async fn readiness(State(health): State<Arc<Health>>) -> (StatusCode, String) {
    match health.obstacle() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> Response {
    health.refresh_gauges();
    match health.metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_task_that_keeps_dying_makes_the_replica_unready() {
        let metrics = Arc::new(Metrics::new().unwrap());
        let health = Arc::new(Health {
            tasks: Supervisor::new(metrics.clone()),
            metrics,
            served: Arc::default(),
            knowledge: Arc::default(),
            lost_log_lines: tracing_appender::non_blocking(std::io::sink()).0.error_counter(),
            informed: true.into(),
            shutting_down: false.into(),
        });
        health.tasks.keep_running(Task::Watches, || async {});
        while health.metrics.task_restarts(Task::Watches).get() < 3 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let unready = (StatusCode::SERVICE_UNAVAILABLE, "the background task watches keeps dying\n".into());
        assert_eq!(readiness(State(health)).await, unready);
    }
}
