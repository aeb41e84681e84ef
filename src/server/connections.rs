//! Accepts connections, and bounds their number and the time that each may waste.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::http::Request;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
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
const READ_BUFFER: usize = 64 << 10;
/// A client with more to send keeps it in its own memory, or opens another connection.
const MAX_STREAMS: u32 = 16;
/// What a stream that waits for memory can hold, as `READ_BUFFER` is for HTTP/1.
const STREAM_WINDOW: u32 = 64 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// The API server closes its idle connections after 90 seconds. If we came first, we would race with its requests.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// When connections run out, those that have been quiet for this long make room.
const QUIET_WHEN_CROWDED: Duration = Duration::from_secs(1);

/// What answers the requests of a listener.
pub trait Routes:
    Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send + 'static>
    + Send
    + Sync
    + 'static
{
}

impl<S> Routes for S where
    S: Service<Request<Incoming>, Response = Response, Error = Infallible, Future: Send + 'static>
        + Send
        + Sync
        + 'static
{
}

pub struct Listener<R> {
    socket: std::net::TcpListener,
    shared: Arc<Shared<R>>,
}

struct Shared<R> {
    routes: R,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
    crowded: Notify,
}

impl<R: Routes> Listener<R> {
    pub fn new(
        socket: std::net::TcpListener,
        routes: R,
        metrics: Arc<Metrics>,
        stop: CancellationToken,
    ) -> Self {
        let shared = Shared {
            routes,
            metrics,
            stop,
            crowded: Notify::new(),
        };
        Self {
            socket,
            shared: shared.into(),
        }
    }

    /// Without TLS, and on the caller's thread.
    pub async fn serve_plain(self) -> io::Result<()> {
        let start = |shared: Arc<Shared<R>>, stream| {
            tokio::spawn(async move { shared.serve_http(stream).await })
        };
        self.serve(start).await
    }

    /// A connection stays on one of the threads. Were they to share its work, each review would wake a second one.
    pub async fn serve_tls(self, tls: TlsAcceptor, threads: LocalPoolHandle) -> io::Result<()> {
        let start = |shared: Arc<Shared<R>>, stream: TcpStream| {
            let (stream, tls) = (stream.into_std(), tls.clone());
            threads.spawn_pinned(|| async move {
                if let Ok(stream) = stream.and_then(TcpStream::from_std) {
                    shared.serve_tls(stream, tls).await;
                }
            })
        };
        self.serve(start).await
    }

    /// Ends when it has been stopped and the requests in flight have been answered.
    async fn serve(
        self,
        start: impl Fn(Arc<Shared<R>>, TcpStream) -> JoinHandle<()>,
    ) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let (socket, shared) = (TcpListener::from_std(self.socket)?, self.shared);
        let (places, connections) = (
            Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            TaskTracker::new(),
        );
        while let Some((stream, place)) = shared
            .stop
            .run_until_cancelled(shared.accept(&socket, &places))
            .await
        {
            let connection = start(shared.clone(), stream);
            connections.spawn(async move {
                let _ = connection.await;
                drop(place);
            });
        }
        drop(socket);
        connections.close();
        connections.wait().await;
        Ok(())
    }
}

impl<R: Routes> Shared<R> {
    async fn accept(
        &self,
        socket: &TcpListener,
        places: &Arc<Semaphore>,
    ) -> (TcpStream, OwnedSemaphorePermit) {
        const PAUSE: Duration = Duration::from_millis(100);
        loop {
            if let Ok(Ok(place)) = timeout(PAUSE, places.clone().acquire_owned()).await {
                match socket.accept().await {
                    Ok((stream, _)) if stream.set_nodelay(true).is_ok() => return (stream, place),
                    Ok(_) => continue,
                    // Most likely there are no file descriptors left.
                    Err(_) => sleep(PAUSE).await,
                }
            }
            self.crowded.notify_waiters();
        }
    }

    async fn serve_tls(&self, stream: TcpStream, tls: TlsAcceptor) {
        tokio::select! {
            handshake = tls.accept(stream) => match handshake {
                Ok(stream) => self.serve_http(stream).await,
                Err(error) => {
                    let failures = self.metrics.errors(Fault::Handshake);
                    failures.inc();
                    if failures.get().is_power_of_two() {
                        tracing::warn!(%error, failures = failures.get(), "a TLS handshake failed");
                    }
                }
            },
            () = self.patience(HANDSHAKE_TIMEOUT) => self.metrics.errors(Fault::Timeout).inc(),
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let requests = AtomicU64::new(0);
        let service = service_fn(|request| {
            requests.fetch_add(1, Ordering::Relaxed);
            self.routes.call(request)
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http1()
            .max_buf_size(READ_BUFFER)
            .auto_date_header(false);
        // With room for every stream's window, one that waits for memory does not block the others.
        builder
            .http2()
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));

        let idle = async {
            let (mut seen, mut limit) = (0, FIRST_REQUEST_TIMEOUT);
            loop {
                self.patience(limit).await;
                if std::mem::replace(&mut seen, requests.load(Ordering::Relaxed)) == seen {
                    break;
                }
                limit = IDLE_TIMEOUT;
            }
        };
        // The timers are polled only when they fire, and not with every read of the connection.
        let over = futures_util::stream::FuturesUnordered::from_iter([self
            .stop
            .run_until_cancelled(idle)]);
        tokio::select! {
            biased;
            _ = &mut connection => return,
            _ = futures_util::StreamExt::into_future(over) => {}
        }
        if requests.load(Ordering::Relaxed) > 0 {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(BODY_TIMEOUT, connection).await;
        }
    }

    /// Ends after `limit`, or sooner if connections run out.
    async fn patience(&self, limit: Duration) {
        sleep(QUIET_WHEN_CROWDED).await;
        let _ = timeout(
            limit.saturating_sub(QUIET_WHEN_CROWDED),
            self.crowded.notified(),
        )
        .await;
    }
}
