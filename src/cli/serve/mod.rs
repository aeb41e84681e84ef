//! `gitops-guard serve`

mod certificates;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwap;

use crate::cluster::{Cluster, EventQueue, Knowledge};
use crate::metrics::{Fault, Metrics};
use crate::server::reload::{self, Snapshot};
use crate::server::report::{LogFormat, Reporter, start_logging};
use crate::server::{Health, Reviewer, Server};

/// A replica that cannot read the cluster still knows the built-in rules, so readiness waits no longer than this.
const LEARNING_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve /mutate and /validate, over HTTPS
    #[arg(long, env = "GITOPS_GUARD_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /metrics, /healthz and /readyz, over HTTP
    #[arg(long, env = "GITOPS_GUARD_METRICS_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    metrics_listen: SocketAddr,
    /// The policy, in YAML; reloaded when it changes
    #[arg(long, env = "GITOPS_GUARD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The cluster to learn from; inside a pod, the default is the pod's own
    #[arg(long, env = "GITOPS_GUARD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Write no Kubernetes Events
    #[arg(long, env = "GITOPS_GUARD_NO_EVENTS")]
    no_events: bool,
    /// How long to keep serving after SIGTERM, while endpoints are updated
    #[arg(long, env = "GITOPS_GUARD_SHUTDOWN_DELAY", value_name = "TIME", default_value = "5s")]
    shutdown_delay: humantime::Duration,
    /// The default is text on a terminal, and JSON elsewhere
    #[arg(long, env = "GITOPS_GUARD_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// Findings are logged at warn
    #[arg(long, env = "GITOPS_GUARD_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
    #[command(flatten, next_help_heading = "Certificates")]
    certificates: certificates::Arguments,
}

/// Also takes `:PORT`, and an IPv4 address in brackets so that `[$(POD_IP)]:PORT` suits both families.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let parse = || {
        let (host, port) = text.rsplit_once(':')?;
        let host = match host.trim_matches(['[', ']']) {
            "localhost" => "127.0.0.1",
            _ if host.is_empty() => "0.0.0.0",
            host => host,
        };
        Some(SocketAddr::new(host.parse().ok()?, port.parse().ok()?))
    };
    parse().ok_or("expected an IP address and a port, such as 127.0.0.1:8443")
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let config_file = arguments.config.clone().map(|path| Snapshot::of(vec![path]));
    let policy = arguments.config.as_deref().map(reload::load_policy).transpose()?.unwrap_or_default();
    let (_flush_log, lost_log_lines) = start_logging(arguments.log_format, arguments.log_level)?;
    let metrics = Arc::new(Metrics::new()?);
    let cluster = connect(&arguments).await?;

    let bind = |address, flag| TcpListener::bind(address).with_context(|| format!("cannot listen on {flag} {address}"));
    let (webhook, admin) = (bind(arguments.listen, "--listen")?, bind(arguments.metrics_listen, "--metrics-listen")?);
    let (tls, served) = arguments.certificates.start(webhook.local_addr()?, cluster.as_ref(), &metrics)?;

    let knowledge = Arc::new(Knowledge::default());
    let events = cluster.clone().filter(|_| !arguments.no_events);
    let reviewer = Arc::new(Reviewer {
        policy: ArcSwap::from_pointee(policy),
        knowledge: knowledge.clone(),
        reporter: Reporter::new(
            metrics.clone(),
            events.map(|cluster| EventQueue::start(cluster, metrics.errors(Fault::Event))),
        ),
        metrics: metrics.clone(),
    });
    let informed = cluster.is_none().into();
    let health = Arc::new(Health { metrics, served, knowledge, lost_log_lines, informed, shutting_down: false.into() });
    if let Some(file) = config_file {
        tokio::spawn(reload::follow_policy(file, reviewer.clone()));
    }
    if let Some(cluster) = cluster {
        tokio::spawn(learn(cluster, health.clone()));
    }

    let (listen, metrics_listen) = (webhook.local_addr()?, admin.local_addr()?);
    tracing::info!(%listen, %metrics_listen, version = env!("CARGO_PKG_VERSION"), "serving");
    Server { webhook, admin, tls, reviewer, health, shutdown_delay: arguments.shutdown_delay.into() }.run().await
}

async fn connect(arguments: &Arguments) -> Result<Option<Cluster>> {
    if let Some(path) = &arguments.kubeconfig {
        return Cluster::from_kubeconfig(Some(path), None).await.map(Some);
    }
    let unusable = |error: &anyhow::Error| tracing::warn!(error = format!("{error:#}"), "serving without a cluster");
    Ok(Cluster::is_in_pod().then(Cluster::from_pod).and_then(|cluster| cluster.inspect_err(unusable).ok()))
}

async fn learn(cluster: Cluster, health: Arc<Health>) {
    let become_ready = async {
        let _ = tokio::time::timeout(LEARNING_TIMEOUT, health.knowledge.attempted()).await;
        health.informed.store(true, Ordering::Relaxed);
    };
    tokio::join!(health.knowledge.follow(&cluster, &health.metrics), become_ready);
}
