//! The routes of the admin port: probes for the kubelet, metrics for Prometheus, and the configuration in force for
//! `doctor`.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus::IntGauge;
use tracing_appender::non_blocking::ErrorCounter;

use super::health::Health;
use super::reviewer::Reviewer;
use crate::cluster::Enforcement;
use crate::metrics::Fault;
use crate::rules::storage::{Retention, Storage};

/// What the admin port reports on.
pub struct Admin {
    pub health: Arc<Health>,
    pub reviewer: Arc<Reviewer>,
    pub dropped_log_lines: ErrorCounter,
}

pub fn router(admin: Admin) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/policy", get(enforcement))
        .with_state(Arc::new(admin))
}

async fn readiness(State(admin): State<Arc<Admin>>) -> (StatusCode, String) {
    match admin.health.readiness() {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
    }
}

async fn enforcement(State(admin): State<Arc<Admin>>) -> Response {
    let reviewer = &admin.reviewer;
    let unseen_kinds = reviewer.watches.unseen();
    let enforcement = Enforcement {
        digest: reviewer.policy.load().digest.clone(),
        has_rejected_file: reviewer.metrics.config_valid.get() == 0,
        unseen: unseen_kinds.into_iter().map(Into::into).collect(),
        uncovered_writes: reviewer.metrics.uncovered_writes.get(),
    };
    let json = serde_json::json!(enforcement).to_string();
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Response {
    admin.refresh_metrics();
    match admin.reviewer.metrics.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

impl Admin {
    /// Updates the metrics that are computed from other state on each scrape.
    fn refresh_metrics(&self) {
        let metrics = &self.reviewer.metrics;
        let watches = &self.reviewer.watches;
        metrics.ready.set(self.health.readiness().is_ok().into());
        set_count(&metrics.learned_crds, watches.learned_count());
        set_count(&metrics.unseen_kinds, watches.unseen().len());

        let trash = watches.with_storage(TrashSize::of);
        set_count(&metrics.trash_volumes, trash.volumes);
        set_count(&metrics.trash_bytes, trash.bytes);

        if let Some(certificate) = self.health.certificate.get() {
            set_timestamp(&metrics.certificate_start, certificate.validity.start);
            set_timestamp(&metrics.certificate_expiry, certificate.validity.end);
        }

        let dropped_lines = self.dropped_log_lines.dropped_lines() as u64;
        let counted_lines = metrics.errors(Fault::LogDropped);
        counted_lines.inc_by(dropped_lines.saturating_sub(counted_lines.get()));
    }
}

#[derive(Default)]
struct TrashSize {
    volumes: usize,
    bytes: u64,
}

impl TrashSize {
    fn of(storage: Storage<'_>) -> Self {
        let mut size = Self::default();
        for (_, volume) in storage.volumes.all() {
            if let Retention::InTrash { bytes, .. } = volume.retention {
                size.volumes += 1;
                size.bytes = size.bytes.saturating_add(bytes);
            }
        }
        size
    }
}

fn set_count(gauge: &IntGauge, count: impl TryInto<i64>) {
    gauge.set(count.try_into().unwrap_or(i64::MAX));
}

fn set_timestamp(gauge: &IntGauge, time: SystemTime) {
    let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH);
    set_count(gauge, since_epoch.unwrap_or_default().as_secs());
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cluster::Watches;
    use crate::metrics::{Metrics, Task};
    use crate::policy::Policy;
    use crate::server::report::Reporter;
    use crate::server::secrets::TrustedCallers;
    use crate::server::tasks::Supervisor;

    #[tokio::test]
    async fn a_task_that_keeps_dying_makes_the_replica_unready() {
        let metrics = Arc::new(Metrics::new().unwrap());
        let tasks = Supervisor::new(metrics.clone());
        let reporter = Reporter::new(metrics.clone(), None);
        let watches = Watches::new(None);
        let reviewer = Reviewer::new(
            Policy::default(),
            watches,
            TrustedCallers::AtValidate,
            reporter,
            metrics.clone(),
        );
        let (log, _flush) = tracing_appender::non_blocking(std::io::sink());
        let admin = Admin {
            health: Arc::new(Health::new(Arc::default(), tasks.clone())),
            reviewer: Arc::new(reviewer),
            dropped_log_lines: log.error_counter(),
        };

        tasks.keep_running(Task::Watches, || async {});
        while metrics.task_restarts(Task::Watches).get() < 3 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let (code, text) = readiness(State(Arc::new(admin))).await;
        assert_eq!(code, StatusCode::SERVICE_UNAVAILABLE);
        assert_eq!(text, "the background task watches keeps dying\n");
    }
}
