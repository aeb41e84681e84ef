//! The flags of `gitops-guard serve`, which runs the webhook in `server`.

mod certificates;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::Result;

use crate::server::report::LogFormat;
use crate::server::{self, Options};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to serve /mutate, /validate and /protect, over HTTPS
    #[arg(long, env = "GITOPS_GUARD_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = parse_address)]
    listen: SocketAddr,
    /// Where to serve /metrics, /healthz and /readyz, over HTTP; may be repeated
    #[arg(long, env = "GITOPS_GUARD_METRICS_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    metrics_listen: Vec<SocketAddr>,
    /// The configuration file, in YAML; reloaded when it changes
    #[arg(long, env = "GITOPS_GUARD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The cluster to learn from; inside a pod, the default is the pod's own
    #[arg(long, env = "GITOPS_GUARD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Write no Kubernetes Events
    #[arg(long, env = "GITOPS_GUARD_NO_EVENTS")]
    no_events: bool,
    /// How long to keep serving after SIGTERM, while endpoints are updated
    #[arg(
        long,
        env = "GITOPS_GUARD_SHUTDOWN_DELAY",
        value_name = "TIME",
        default_value = "5s"
    )]
    shutdown_delay: humantime::Duration,
    /// The default is text on a terminal, and JSON elsewhere
    #[arg(long, env = "GITOPS_GUARD_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// Findings are logged at warn
    #[arg(
        long,
        env = "GITOPS_GUARD_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: tracing::Level,
    #[command(flatten, next_help_heading = "Certificates")]
    certificates: certificates::Arguments,
}

/// Parses a socket address, `:PORT`, `localhost:PORT`, or an IPv4 address in brackets. The brackets are accepted so
/// that the chart's `[$(POD_IP)]:PORT` works for both IP families.
fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    const EXPECTED: &str = "expected an IP address and a port, such as 127.0.0.1:8443";
    let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
    let ip: IpAddr = match host.trim_matches(['[', ']']) {
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        _ if host.is_empty() => Ipv4Addr::UNSPECIFIED.into(),
        address => address.parse().map_err(|_| EXPECTED)?,
    };
    let port = port.parse().map_err(|_| EXPECTED)?;
    Ok(SocketAddr::new(ip, port))
}

pub async fn run(flags: Arguments) -> Result<()> {
    server::serve(Options {
        listen: flags.listen,
        metrics_listen: flags.metrics_listen,
        config: flags.config,
        kubeconfig: flags.kubeconfig,
        writes_events: !flags.no_events,
        shutdown_delay: flags.shutdown_delay.into(),
        log_format: flags.log_format,
        log_level: flags.log_level,
        certificates: flags.certificates.into(),
    })
    .await
}
