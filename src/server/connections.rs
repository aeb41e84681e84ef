//! Accepts connections for the webhook's port and the admin port, and bounds their number and the time that each may
//! waste. `axum::serve` has no such bounds, so the routers are served with hyper directly.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{LocalPoolHandle, TaskTracker};

use super::body::BODY_TIMEOUT;
use crate::metrics::{Fault, Metrics};

const MAX_CONNECTIONS: usize = 512;
/// How much an HTTP/1 connection can buffer while its body waits for memory.
const HTTP1_BUFFER_BYTES: usize = 64 << 10;
/// How much an HTTP/2 stream can buffer while its body waits for memory.
const HTTP2_STREAM_WINDOW_BYTES: u32 = 64 << 10;
/// The most concurrent streams on a connection. A client with more requests queues them, or opens another connection.
const MAX_HTTP2_STREAMS: u32 = 16;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 90 seconds after which the API server closes idle connections. Closing first would race with its
/// requests.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// Replaces the three timeouts above while the limit on connections is reached.
const TIMEOUT_WHEN_CROWDED: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Serves one router on one socket.
pub struct Listener {
    router: Router,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
    /// One permit for each connection that may still be accepted.
    free_connections: Arc<Semaphore>,
    /// Tells the quiet connections to close, because there is no room for new ones.
    crowded: Notify,
}

struct Accepted {
    stream: TcpStream,
    permit: OwnedSemaphorePermit,
}

impl Listener {
    pub fn new(router: Router, metrics: Arc<Metrics>, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            router,
            metrics,
            stop,
            free_connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            crowded: Notify::new(),
        })
    }

    /// Serves without TLS, on the caller's thread.
    pub async fn serve_plain(self: Arc<Self>, socket: std::net::TcpListener) -> io::Result<()> {
        let spawn_connection = |stream| {
            let listener = self.clone();
            tokio::spawn(async move { listener.serve_http(stream).await })
        };
        self.accept_until_stopped(socket, spawn_connection).await
    }

    /// Serves each connection on one of `threads`.
    pub async fn serve_tls(
        self: Arc<Self>,
        socket: std::net::TcpListener,
        tls: TlsAcceptor,
        threads: LocalPoolHandle,
    ) -> io::Result<()> {
        let spawn_connection = |stream: TcpStream| {
            let listener = self.clone();
            let tls = tls.clone();
            // Each thread has its own runtime, so the stream leaves this one and joins the other.
            let stream = stream.into_std();
            threads.spawn_pinned(|| async move {
                if let Ok(stream) = stream.and_then(TcpStream::from_std) {
                    listener.serve_https(stream, tls).await;
                }
            })
        };
        self.accept_until_stopped(socket, spawn_connection).await
    }

    /// Ends when the listener has been stopped and the requests in flight have been answered.
    async fn accept_until_stopped(
        &self,
        socket: std::net::TcpListener,
        spawn_connection: impl Fn(TcpStream) -> JoinHandle<()>,
    ) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let socket = TcpListener::from_std(socket)?;
        let connections = TaskTracker::new();
        while let Some(accepted) = self.stop.run_until_cancelled(self.accept(&socket)).await {
            let connection = spawn_connection(accepted.stream);
            connections.spawn(async move {
                let _ = connection.await;
                drop(accepted.permit);
            });
        }
        drop(socket);
        connections.close();
        connections.wait().await;
        Ok(())
    }

    async fn accept(&self, socket: &TcpListener) -> Accepted {
        loop {
            let acquiring = self.free_connections.clone().acquire_owned();
            let Ok(Ok(permit)) = timeout(ACCEPT_RETRY_INTERVAL, acquiring).await else {
                self.crowded.notify_waiters();
                continue;
            };
            let Ok((stream, _)) = socket.accept().await else {
                // Most likely the process has no file descriptors left.
                sleep(ACCEPT_RETRY_INTERVAL).await;
                self.crowded.notify_waiters();
                continue;
            };
            if stream.set_nodelay(true).is_ok() {
                return Accepted { stream, permit };
            }
        }
    }

    async fn serve_https(&self, stream: TcpStream, tls: TlsAcceptor) {
        let handshake = tokio::select! {
            handshake = tls.accept(stream) => handshake,
            () = self.sleep_unless_crowded(HANDSHAKE_TIMEOUT) => {
                self.metrics.errors(Fault::Timeout).inc();
                return;
            }
        };
        match handshake {
            Ok(stream) => self.serve_http(stream).await,
            Err(error) => self.report_failed_handshake(&error),
        }
    }

    /// Counts a failed handshake. Anyone who reaches the port can cause one, so only the 1st, 2nd, 4th, ... is logged.
    fn report_failed_handshake(&self, error: &io::Error) {
        let failures = self.metrics.errors(Fault::Handshake);
        failures.inc();
        if failures.get().is_power_of_two() {
            tracing::warn!(%error, failures = failures.get(), "a TLS handshake failed");
        }
    }

    /// Serves requests until the client leaves, the connection is idle, or the listener is stopped.
    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let request_count = AtomicU64::new(0);
        let router = TowerToHyperService::new(self.router.clone());
        let counting_router = service_fn(|request| {
            request_count.fetch_add(1, Ordering::Relaxed);
            router.call(request)
        });
        let http = http_settings();
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), counting_router));

        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.stop.cancelled() => {}
            () = self.wait_until_idle(&request_count) => {}
        }
        // A connection that has never sent a request has no answer to wait for.
        if request_count.load(Ordering::Relaxed) > 0 {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(BODY_TIMEOUT, connection).await;
        }
    }

    /// Ends once a whole timeout has passed with no new request.
    async fn wait_until_idle(&self, request_count: &AtomicU64) {
        let mut count_before = 0;
        self.sleep_unless_crowded(FIRST_REQUEST_TIMEOUT).await;
        while request_count.load(Ordering::Relaxed) > count_before {
            count_before = request_count.load(Ordering::Relaxed);
            self.sleep_unless_crowded(IDLE_TIMEOUT).await;
        }
    }

    /// Ends after `duration`, or sooner if connections run out.
    async fn sleep_unless_crowded(&self, duration: Duration) {
        sleep(TIMEOUT_WHEN_CROWDED).await;
        let rest = duration.saturating_sub(TIMEOUT_WHEN_CROWDED);
        let _ = timeout(rest, self.crowded.notified()).await;
    }
}

fn http_settings() -> auto::Builder<TokioExecutor> {
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(HTTP1_BUFFER_BYTES);
    // The connection has room for every stream's window, so a stream that waits for memory does not block the others.
    http.http2()
        .max_concurrent_streams(MAX_HTTP2_STREAMS)
        .initial_stream_window_size(HTTP2_STREAM_WINDOW_BYTES)
        .initial_connection_window_size(MAX_HTTP2_STREAMS * HTTP2_STREAM_WINDOW_BYTES);
    http
}
