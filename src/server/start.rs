//! Puts a server together from its options.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::admin::Health;
use super::certificates::Certificates;
use super::lifecycle::Server;
use super::reload::{self, Snapshot};
use super::report::{LogFormat, Reporter, start_logging};
use super::reviewer::Reviewer;
use super::tasks::Supervisor;
use super::trash::Trash;
use crate::cluster::{Cluster, EventQueue, Watches};
use crate::metrics::{Fault, Metrics, Task};

/// A replica that cannot read the cluster still knows the built-in rules, and refuses the deletes that it cannot judge.
/// So readiness waits no longer than this.
const LEARNING_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Options {
    pub listen: SocketAddr,
    pub metrics_listen: Vec<SocketAddr>,
    pub config: Option<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub events: bool,
    pub shutdown_delay: Duration,
    pub log_format: Option<LogFormat>,
    pub log_level: tracing::Level,
    pub certificates: Certificates,
}

/// Serves until a signal.
pub async fn serve(options: Options) -> Result<()> {
    let config_file = options.config.clone().map(|path| Snapshot::of(vec![path]));
    let policy = options
        .config
        .as_deref()
        .map(reload::load_policy)
        .transpose()?
        .unwrap_or_default();
    let (_flush_log, lost_log_lines) = start_logging(options.log_format, options.log_level)?;
    let metrics = Arc::new(Metrics::new()?);
    let tasks = Supervisor::new(metrics.clone());
    let cluster = connect(&options).await?;
    ensure!(
        cluster.is_some() || !policy.trash.enabled,
        "the trash needs a cluster; run in a pod or pass --kubeconfig"
    );

    let bind = |address, flag| {
        TcpListener::bind(address).with_context(|| format!("cannot listen on {flag} {address}"))
    };
    let webhook = bind(options.listen, "--listen")?;
    let admin = options
        .metrics_listen
        .iter()
        .map(|address| bind(*address, "--metrics-listen"));
    let admin = admin.collect::<Result<Vec<_>>>()?;
    let (tls, served) =
        options
            .certificates
            .start(webhook.local_addr()?, cluster.as_ref(), &metrics, &tasks)?;

    let events = cluster
        .clone()
        .filter(|_| options.events)
        .map(|cluster| write_events(cluster, &metrics, &tasks));
    let reporter = Reporter::new(metrics.clone(), events);
    let reviewer = Arc::new(Reviewer::new(
        policy,
        Watches::new(cluster.as_ref()),
        reporter,
        metrics.clone(),
    ));
    let (informed, shutting_down) = (cluster.is_none().into(), false.into());
    let health = Health {
        metrics,
        served,
        reviewer: reviewer.clone(),
        tasks,
        lost_log_lines,
        informed,
        shutting_down,
    };
    let health = Arc::new(health);
    if let Some(mut file) = config_file {
        let reviewer = reviewer.clone();
        health.tasks.keep_running(Task::ConfigReload, move || {
            reload::follow_policy(file.take(), reviewer.clone())
        });
    }
    if let Some(cluster) = cluster {
        let trash = Arc::new(Trash {
            cluster: cluster.clone(),
            reviewer: reviewer.clone(),
        });
        health
            .tasks
            .keep_running(Task::Trash, move || trash.clone().run());
        let learner = health.clone();
        health.tasks.keep_running(Task::Watches, move || {
            learn(cluster.clone(), learner.clone())
        });
    }

    let (listen, metrics_listen) = (
        webhook.local_addr()?,
        admin
            .first()
            .context("--metrics-listen has no address")?
            .local_addr()?,
    );
    tracing::info!(%listen, %metrics_listen, version = env!("CARGO_PKG_VERSION"), "serving");
    Server {
        webhook_socket: webhook,
        admin_sockets: admin,
        tls,
        health,
        shutdown_delay: options.shutdown_delay,
    }
    .run()
    .await
}

async fn connect(options: &Options) -> Result<Option<Cluster>> {
    if let Some(path) = &options.kubeconfig {
        return Cluster::from_kubeconfig(Some(path), None).await.map(Some);
    }
    let unusable = |error: &anyhow::Error| {
        tracing::warn!(error = format!("{error:#}"), "serving without a cluster")
    };
    Ok(Cluster::is_in_pod()
        .then(Cluster::from_pod)
        .and_then(|cluster| cluster.inspect_err(unusable).ok()))
}

fn write_events(cluster: Cluster, metrics: &Metrics, tasks: &Supervisor) -> EventQueue {
    let queue = EventQueue::new(metrics.errors(Fault::Event));
    let writer = queue.clone();
    tasks.keep_running(Task::Events, move || {
        writer.clone().write_to(cluster.clone())
    });
    queue
}

async fn learn(cluster: Cluster, health: Arc<Health>) {
    let become_ready = async {
        let _ = tokio::time::timeout(LEARNING_TIMEOUT, health.reviewer.watches.answered()).await;
        health.informed.store(true, Ordering::Relaxed);
    };
    tokio::join!(
        health.reviewer.watches.follow(&cluster, &health.metrics),
        become_ready
    );
}
