//! Probes, metrics, and what the replica enforces.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tracing_appender::non_blocking::ErrorCounter;

use super::reviewer::Reviewer;
use super::tasks::Supervisor;
use crate::cluster::Enforcement;
use crate::metrics::{Fault, Metrics, Task};
use crate::pki::Served;
use crate::rules::data::Fate;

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
    pub reviewer: Arc<Reviewer>,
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
            (_, Some(identity)) if identity.validity.end <= SystemTime::now() => {
                Some(Obstacle::Expired)
            }
            _ => (!self.informed.load(Ordering::Relaxed)).then_some(Obstacle::Learning),
        }
    }

    fn refresh_gauges(&self) {
        let metrics = &self.metrics;
        metrics.ready.set(self.obstacle().is_none().into());
        let watches = &self.reviewer.watches;
        let (volumes, bytes) = watches.with_storage(|storage| {
            storage
                .volumes
                .all()
                .fold((0_u64, 0_u64), |(count, sum), (_, volume)| {
                    match volume.fate {
                        Fate::Kept { bytes, .. } => (count + 1, sum.saturating_add(bytes)),
                        _ => (count, sum),
                    }
                })
        });
        for (gauge, value) in [
            (&metrics.learned_crds, watches.learned_count() as u64),
            (&metrics.unseen_kinds, watches.unseen().len() as u64),
            (&metrics.trash_volumes, volumes),
            (&metrics.trash_bytes, bytes),
        ] {
            gauge.set(value.try_into().unwrap_or(i64::MAX));
        }
        if let Some(identity) = self.served.get() {
            let seconds = |time: SystemTime| {
                time.duration_since(SystemTime::UNIX_EPOCH)
                    .map_or(0, |t| t.as_secs().cast_signed())
            };
            metrics
                .certificate_start
                .set(seconds(identity.validity.start));
            metrics
                .certificate_expiry
                .set(seconds(identity.validity.end));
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
        .route("/policy", get(enforcement))
        .with_state(health)
}

async fn readiness(State(health): State<Arc<Health>>) -> (StatusCode, String) {
    match health.obstacle() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("{obstacle}\n")),
    }
}

async fn enforcement(State(health): State<Arc<Health>>) -> Response {
    let Health {
        reviewer, metrics, ..
    } = &*health;
    let enforcement = Enforcement {
        digest: reviewer.policy.load().digest.clone(),
        has_rejected_file: metrics.config_valid.get() == 0,
        unseen: reviewer
            .watches
            .unseen()
            .into_iter()
            .map(Into::into)
            .collect(),
        uncovered_writes: metrics.uncovered_writes.get(),
    };
    (
        [(header::CONTENT_TYPE, "application/json")],
        serde_json::json!(enforcement).to_string(),
    )
        .into_response()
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
    use crate::cluster::Watches;
    use crate::policy::Policy;
    use crate::server::report::Reporter;

    #[tokio::test]
    async fn a_task_that_keeps_dying_makes_the_replica_unready() {
        let metrics = Arc::new(Metrics::new().unwrap());
        let reporter = Reporter::new(metrics.clone(), None);
        let health = Arc::new(Health {
            reviewer: Reviewer::new(
                Policy::default(),
                Watches::new(None),
                reporter,
                metrics.clone(),
            )
            .into(),
            tasks: Supervisor::new(metrics.clone()),
            metrics,
            served: Arc::default(),
            lost_log_lines: tracing_appender::non_blocking(std::io::sink())
                .0
                .error_counter(),
            informed: true.into(),
            shutting_down: false.into(),
        });
        health.tasks.keep_running(Task::Watches, || async {});
        while health.metrics.task_restarts(Task::Watches).get() < 3 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let unready = (
            StatusCode::SERVICE_UNAVAILABLE,
            "the background task watches keeps dying\n".into(),
        );
        assert_eq!(readiness(State(health)).await, unready);
    }
}
