//! Puts a server together from the options of `gitops-guard serve`, and starts its background tasks.

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::admin::{self, Admin};
use super::certificates::Certificates;
use super::health::Health;
use super::lifecycle::{Server, Sockets};
use super::report::{LogFormat, Reporter, start_logging};
use super::reviewer::Reviewer;
use super::secrets::keeper::Keeper;
use super::tasks::Supervisor;
use super::trash::Trash;
use super::watched_file::WatchedFile;
use super::{reload, routes};
use crate::cluster::{Cluster, EventQueue, Watches};
use crate::metrics::{Fault, Metrics, Task};
use crate::pki::CurrentCertificate;
use crate::policy::Policy;

/// How long readiness waits for the watches. A replica that cannot read the cluster is still useful: it applies the
/// built-in rules, and refuses the deletes that it cannot assess.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(20);

/// How long a replica that has stopped serving goes on writing the copies of deleted Secrets.
const LAST_COPIES_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Options {
    pub listen: SocketAddr,
    pub metrics_listen: Vec<SocketAddr>,
    pub config: Option<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub writes_events: bool,
    pub shutdown_delay: Duration,
    pub log_format: Option<LogFormat>,
    pub log_level: tracing::Level,
    pub certificates: Certificates,
}

/// Serves until a signal.
pub async fn serve(options: Options) -> Result<()> {
    let config_file = options.config.map(WatchedFile::new);
    let policy = match &config_file {
        Some(file) => reload::load_policy(file.path())?,
        None => Policy::default(),
    };
    let log = start_logging(options.log_format, options.log_level)?;
    let metrics = Arc::new(Metrics::new()?);
    let tasks = Supervisor::new(metrics.clone());
    let cluster = connect(options.kubeconfig.as_deref()).await?;
    let cluster = cluster.as_ref();
    let policy = reload::enforceable(policy, cluster);

    let sockets = bind_sockets(options.listen, &options.metrics_listen)?;
    let listen = sockets.webhook.local_addr()?;
    let first_admin_socket = sockets.admin.first();
    let first_admin_socket = first_admin_socket.context("--metrics-listen has no address")?;
    let metrics_listen = first_admin_socket.local_addr()?;

    let certificate = Arc::new(CurrentCertificate::default());
    let certificates = options.certificates;
    let tls = certificates.tls_config(certificate.clone())?;
    let callers = certificates.start(&certificate, listen, cluster, &metrics, &tasks)?;

    let events = match cluster {
        Some(cluster) if options.writes_events => Some(write_events(cluster, &metrics, &tasks)),
        _ => None,
    };
    let reporter = Reporter::new(metrics.clone(), events);
    let watches = Watches::new(cluster);
    let reviewer = Reviewer::new(policy, watches, callers, reporter, metrics.clone());
    let reviewer = Arc::new(reviewer);
    let health = Arc::new(Health::new(certificate, tasks.clone()));

    if let Some(file) = config_file {
        follow_config(file, cluster.cloned(), reviewer.clone(), &tasks);
    }
    if let Some(cluster) = cluster {
        run_trash(cluster.clone(), reviewer.clone(), &tasks);
        watch_cluster(cluster.clone(), reviewer.clone(), health.clone(), &tasks);
    } else {
        health.stop_waiting_for_cluster();
    }

    let admin = Admin {
        health: health.clone(),
        reviewer: reviewer.clone(),
        dropped_log_lines: log.dropped_lines.clone(),
    };
    let server = Server {
        sockets,
        webhook_router: routes::router(reviewer.clone(), health.clone()),
        admin_router: admin::router(admin),
        tls,
        health,
        metrics,
        shutdown_delay: options.shutdown_delay,
    };
    tracing::info!(%listen, %metrics_listen, version = env!("CARGO_PKG_VERSION"), "serving");
    let served = server.run().await;
    let _ = tokio::time::timeout(LAST_COPIES_TIMEOUT, reviewer.deleted_secrets.drained()).await;
    served
}

/// Connects to the cluster that `--kubeconfig` names, or else to the pod's. The default kubeconfig is never used.
async fn connect(kubeconfig: Option<&Path>) -> Result<Option<Cluster>> {
    if kubeconfig.is_some() {
        let cluster = Cluster::from_kubeconfig(kubeconfig, None).await?;
        return Ok(Some(cluster));
    }
    if !Cluster::is_in_pod() {
        return Ok(None);
    }
    match Cluster::from_pod() {
        Ok(cluster) => Ok(Some(cluster)),
        Err(error) => {
            tracing::warn!(error = format!("{error:#}"), "serving without a cluster");
            Ok(None)
        }
    }
}

fn bind_sockets(listen: SocketAddr, metrics_listen: &[SocketAddr]) -> Result<Sockets> {
    let webhook = bind(listen, "--listen")?;
    let mut admin = Vec::new();
    for &address in metrics_listen {
        admin.push(bind(address, "--metrics-listen")?);
    }
    Ok(Sockets { webhook, admin })
}

fn bind(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {flag} {address}"))
}

/// Starts the task that writes Events, and returns the queue that it takes them from.
fn write_events(cluster: &Cluster, metrics: &Metrics, tasks: &Supervisor) -> EventQueue {
    let queue = EventQueue::new(metrics.errors(Fault::Event));
    let task_queue = queue.clone();
    let cluster = cluster.clone();
    tasks.keep_running(Task::Events, move || {
        task_queue.clone().write_to(cluster.clone())
    });
    queue
}

fn follow_config(
    mut file: WatchedFile,
    cluster: Option<Cluster>,
    reviewer: Arc<Reviewer>,
    tasks: &Supervisor,
) {
    tasks.keep_running(Task::ConfigReload, move || {
        // This closure runs again on each restart. Only the first run gets the known contents, so a restarted task
        // reloads the file, and cannot miss a change.
        reload::follow_policy(file.take(), cluster.clone(), reviewer.clone())
    });
}

fn run_trash(cluster: Cluster, reviewer: Arc<Reviewer>, tasks: &Supervisor) {
    let keeper = Arc::new(Keeper {
        cluster: cluster.clone(),
        reviewer: reviewer.clone(),
    });
    tasks.keep_running(Task::SecretCopies, move || keeper.clone().run());
    let trash = Arc::new(Trash { cluster, reviewer });
    tasks.keep_running(Task::Trash, move || trash.clone().run());
}

/// Starts the watches, and lets the replica become ready once they have read the cluster.
fn watch_cluster(
    cluster: Cluster,
    reviewer: Arc<Reviewer>,
    health: Arc<Health>,
    tasks: &Supervisor,
) {
    // The supervised task and the readiness task below each need a handle on the reviewer, which owns the watches.
    let task_reviewer = reviewer.clone();
    tasks.keep_running(Task::Watches, move || {
        let cluster = cluster.clone();
        let reviewer = task_reviewer.clone();
        async move { Box::pin(reviewer.watches.follow(&cluster, &reviewer.metrics)).await }
    });
    tokio::spawn(async move {
        let _ = tokio::time::timeout(FIRST_READ_TIMEOUT, reviewer.watches.answered()).await;
        health.stop_waiting_for_cluster();
    });
}
