//! Runs the listeners that the `start` module has prepared, and shuts them down without losing a review.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use futures_util::future::try_join_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::LocalPoolHandle;

use super::connections::Listener;
use super::health::Health;
use crate::metrics::Metrics;

/// The most threads for reviews. More would only cost memory, since one thread answers thousands of reviews a second.
const MAX_REVIEW_THREADS: usize = 4;

pub struct Sockets {
    pub webhook: TcpListener,
    pub admin: Vec<TcpListener>,
}

pub struct Server {
    pub sockets: Sockets,
    pub webhook_router: Router,
    pub admin_router: Router,
    pub tls: rustls::ServerConfig,
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
    pub shutdown_delay: Duration,
}

impl Server {
    /// Serves until a signal.
    pub async fn run(self) -> Result<()> {
        let signals = Signals::listen()?;
        let stop_reviews = CancellationToken::new();

        let admin = serve_admin(self.sockets.admin, self.admin_router, self.metrics.clone());
        let probes = tokio::spawn(admin);

        let webhook = Listener::new(self.webhook_router, self.metrics, stop_reviews.clone());
        let tls = TlsAcceptor::from(Arc::new(self.tls));
        let reviews = tokio::spawn(webhook.serve_tls(self.sockets.webhook, tls, review_threads()));

        tokio::spawn(async move {
            let shutdown = signals.wait_for_shutdown(&self.health, self.shutdown_delay);
            shutdown.await;
            stop_reviews.cancel();
        });

        tokio::select! {
            served = reviews => served?.context("cannot serve reviews"),
            served = probes => served?.context("cannot serve probes and metrics"),
        }
    }
}

/// Creates separate threads for reviews, and leaves one core free, so that probes and metrics answer under any load.
fn review_threads() -> LocalPoolHandle {
    let cores = std::thread::available_parallelism().map_or(2, usize::from);
    LocalPoolHandle::new((cores - 1).clamp(1, MAX_REVIEW_THREADS))
}

/// These listeners are never stopped, so probes and metrics answer for as long as the process runs.
async fn serve_admin(
    sockets: Vec<TcpListener>,
    router: Router,
    metrics: Arc<Metrics>,
) -> io::Result<()> {
    let mut listeners = Vec::new();
    for socket in sockets {
        let listener = Listener::new(router.clone(), metrics.clone(), CancellationToken::new());
        listeners.push(listener.serve_plain(socket));
    }
    try_join_all(listeners).await?;
    Ok(())
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    /// Ends at once on SIGINT, and `delay` after SIGTERM.
    async fn wait_for_shutdown(mut self, health: &Health, delay: Duration) {
        tokio::select! {
            _ = self.interrupt.recv() => return,
            _ = self.terminate.recv() => {}
        }
        // The Service's endpoints take a while to drop this pod. Until then each answer asks the API server to
        // reconnect, since closing its idle connections would race with its next requests.
        health.begin_shutdown();
        tracing::info!(delay = %humantime::format_duration(delay), "shutting down");
        let _ = timeout(delay, self.interrupt.recv()).await;
    }
}
