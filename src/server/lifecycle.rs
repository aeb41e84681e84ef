//! Runs the listeners, and shuts them down without losing a review.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::LocalPoolHandle;

use super::admin::{self, Health};
use super::connections::Listener;
use super::reviewer::Reviewer;
use super::routes;

/// More threads than this cost memory and add nothing: one answers thousands of reviews a second.
const MAX_REVIEW_THREADS: usize = 4;

pub struct Server {
    pub webhook: TcpListener,
    pub admin: Vec<TcpListener>,
    pub tls: rustls::ServerConfig,
    pub reviewer: Arc<Reviewer>,
    pub health: Arc<Health>,
    pub shutdown_delay: Duration,
}

impl Server {
    /// Serves until a signal. Reviews get threads of their own, so probes and metrics answer under any load.
    pub async fn run(self) -> Result<()> {
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let metrics = self.reviewer.metrics.clone();
        let stop = CancellationToken::new();
        let admin = |socket| {
            Listener::new(
                socket,
                admin::routes(self.health.clone()),
                metrics.clone(),
                CancellationToken::new(),
            )
            .serve_plain()
        };
        let admin = futures_util::future::try_join_all(self.admin.into_iter().map(admin));
        let webhook = Listener::new(
            self.webhook,
            routes::routes(self.reviewer, self.health.clone()),
            metrics,
            stop.clone(),
        );

        // One core is left to this thread. Threads that take turns on a core spoil each other's caches.
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        let threads = (cores - 1).clamp(1, MAX_REVIEW_THREADS);
        let probes = tokio::spawn(admin);
        let mut serving = tokio::spawn(
            webhook.serve_tls(Arc::new(self.tls).into(), LocalPoolHandle::new(threads)),
        );

        let shutdown = async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {
                    // Endpoints take a while to drop us. Until then each answer asks the API server to reconnect,
                    // since closing its idle connections would race with its next requests.
                    self.health.begin_shutdown();
                    tracing::info!(delay = %humantime::format_duration(self.shutdown_delay), "shutting down");
                    let _ = tokio::time::timeout(self.shutdown_delay, interrupt.recv()).await;
                }
            }
            stop.cancel();
            std::future::pending().await
        };
        let ended = tokio::select! {
            served = &mut serving => served.map(|served| served.context("cannot serve reviews")),
            served = probes => served.map(|served| served.map(drop).context("cannot serve probes and metrics")),
            never = shutdown => never,
        };
        ended?
    }
}
