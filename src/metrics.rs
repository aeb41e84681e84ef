//! Every metric of the webhook. The server and its background tasks update them, and the admin port serves them.
//!
//! Each label value comes from an enum, so no client can add a series.

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    TextEncoder,
};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::admission::Route;

/// The label `reason` of `errors_total`.
#[derive(Clone, Copy, Debug, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    BadRequest,
    TooLarge,
    Timeout,
    Overloaded,
    /// A TLS handshake failed.
    Handshake,
    /// The rules could not make sense of an object.
    Object,
    Panic,
    /// A changed configuration file could not be used.
    Config,
    /// A certificate could not be loaded or renewed.
    Certificate,
    /// A call to the API server failed.
    Cluster,
    /// An Event was dropped, or could not be written.
    Event,
    LogDropped,
    /// A volume could not be put in the trash, or a volume or the copy of a Secret taken out. Its data stays.
    Trash,
}

/// The label `reason` of `trash_secrets_not_copied_total`.
#[derive(Clone, Copy, Debug, Hash, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CopyFault {
    TooLarge,
    NamespaceLimit,
    TotalLimit,
    QueueFull,
    UntrustedCaller,
    WriteFailed,
}

/// The server's background tasks, and the label `task` of `task_restarts_total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Task {
    ConfigReload,
    CertificateReload,
    /// Rotates the CA, and keeps the caBundle current.
    Trust,
    Watches,
    Events,
    Trash,
    SecretCopies,
}

/// How many errors of one sort there have been, including the latest.
#[derive(Clone, Copy)]
pub struct ErrorCount(u64);

impl ErrorCount {
    /// Whether to log the latest error. The first 16 are all logged, and later ones ever more rarely, so that a lasting
    /// fault cannot flood the log.
    pub fn deserves_log_line(self) -> bool {
        self.0 <= 16 || self.0.is_power_of_two()
    }
}

/// What each metric means is in its help text, in [`Metrics::new`].
pub struct Metrics {
    registry: Registry,
    pub reviews: IntCounterVec,
    pub findings: IntCounterVec,
    durations: HistogramVec,
    pub data_protections: IntCounter,
    pub suppressed_logs: IntCounter,
    errors: IntCounterVec,
    task_restarts: IntCounterVec,
    pub ready: IntGauge,
    pub config_valid: IntGauge,
    pub certificate_expiry: IntGauge,
    pub certificate_start: IntGauge,
    pub ca_bundle_mismatch: IntGauge,
    pub learned_crds: IntGauge,
    pub unseen_kinds: IntGauge,
    pub uncovered_writes: IntCounter,
    pub trash_entries: IntCounter,
    pub trash_expiries: IntCounter,
    pub empty_starts: IntCounter,
    pub trash_volumes: IntGauge,
    pub trash_bytes: IntGauge,
    pub trash_secrets: IntGauge,
    pub trash_secret_bytes: IntGauge,
    pub secrets_copied: IntCounter,
    secrets_not_copied: IntCounterVec,
}

impl Metrics {
    #[allow(clippy::too_many_lines, reason = "it is the list of all metrics")]
    pub fn new() -> prometheus::Result<Self> {
        let registrar = Registrar::default();
        registrar.add_process_metrics()?;
        let metrics = Self {
            reviews: registrar.labelled_counter(
                "reviews_total",
                "Reviews answered.",
                &["phase", "result", "manager", "operation", "dry_run"],
            )?,
            findings: registrar.labelled_counter(
                "findings_total",
                "Faults found.",
                &["rule", "action", "manager", "operation", "dry_run"],
            )?,
            durations: registrar.labelled_durations(
                "review_duration_seconds",
                "Time from a request's headers to its answer.",
                &["phase"],
            )?,
            data_protections: registrar.counter(
                "data_protections_total",
                "Writes denied with 403 to prevent a loss of data.",
            )?,
            suppressed_logs: registrar.counter(
                "suppressed_logs_total",
                "Repeated findings that were counted and not logged.",
            )?,
            errors: registrar.labelled_counter(
                "errors_total",
                "Requests refused and work that failed.",
                &["reason"],
            )?,
            task_restarts: registrar.labelled_counter(
                "task_restarts_total",
                "Background tasks that died and were restarted.",
                &["task"],
            )?,
            ready: registrar.gauge("ready", "1 while this replica is ready.")?,
            config_valid: registrar.gauge(
                "config_valid",
                "0 while the configuration file is bad and the last good one holds.",
            )?,
            certificate_expiry: registrar.gauge(
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires.",
            )?,
            certificate_start: registrar.gauge(
                "certificate_start_timestamp_seconds",
                "When the serving certificate became valid.",
            )?,
            ca_bundle_mismatch: registrar.gauge(
                "ca_bundle_mismatch",
                "1 while a webhook's caBundle does not trust this replica.",
            )?,
            learned_crds: registrar.gauge(
                "learned_crds",
                "CRDs with transition rules that the guard knows.",
            )?,
            unseen_kinds: registrar.gauge(
                "unseen_kinds",
                "Kinds that the judge of deletes needs and cannot follow.",
            )?,
            uncovered_writes: registrar.counter(
                "uncovered_writes_total",
                "GitOps writes under protect by a user whose deletes would not be judged.",
            )?,
            trash_entries: registrar.counter(
                "trash_entries_total",
                "Volumes that this replica put in the trash.",
            )?,
            trash_expiries: registrar.counter(
                "trash_expiries_total",
                "Volumes whose time this replica found to be up.",
            )?,
            empty_starts: registrar.counter(
                "trash_empty_starts_total",
                "PVCs created under the name of a kept volume.",
            )?,
            trash_volumes: registrar.gauge("trash_volumes", "Volumes in the cluster's trash.")?,
            trash_bytes: registrar.gauge(
                "trash_bytes",
                "The capacity of the volumes in the cluster's trash.",
            )?,
            trash_secrets: registrar
                .gauge("trash_secrets", "Copies of Secrets in the cluster's trash.")?,
            trash_secret_bytes: registrar.gauge(
                "trash_secret_bytes",
                "The size of the Secrets in the cluster's trash.",
            )?,
            secrets_copied: registrar.counter(
                "trash_secrets_copied_total",
                "Deleted Secrets that this replica copied to the trash.",
            )?,
            secrets_not_copied: registrar.labelled_counter(
                "trash_secrets_not_copied_total",
                "Deleted Secrets that belonged in the trash, and were not copied.",
                &["reason"],
            )?,
            registry: registrar.registry,
        };
        metrics.config_valid.set(1);
        metrics.start_series_at_zero();
        Ok(metrics)
    }

    /// Creates the labelled series with the value 0. A series otherwise appears on first use, and if it appeared at 1,
    /// Prometheus would see no increase.
    fn start_series_at_zero(&self) {
        for fault in Fault::iter() {
            self.errors(fault);
        }
        for fault in CopyFault::iter() {
            self.secrets_not_copied(fault);
        }
        for task in Task::iter() {
            self.task_restarts(task);
        }
        for route in Route::iter() {
            self.duration(route);
        }
    }

    pub fn duration(&self, route: Route) -> Histogram {
        self.durations.with_label_values(&[<&str>::from(route)])
    }

    pub fn errors(&self, fault: Fault) -> IntCounter {
        self.errors.with_label_values(&[<&str>::from(fault)])
    }

    pub fn count_error(&self, fault: Fault) -> ErrorCount {
        let errors = self.errors(fault);
        errors.inc();
        ErrorCount(errors.get())
    }

    pub fn secrets_not_copied(&self, fault: CopyFault) -> IntCounter {
        let reason: &str = fault.into();
        self.secrets_not_copied.with_label_values(&[reason])
    }

    pub fn task_restarts(&self, task: Task) -> IntCounter {
        self.task_restarts.with_label_values(&[<&str>::from(task)])
    }

    /// All metrics, in Prometheus' text format.
    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// Makes metrics whose names start with `gitops_guard_`, and registers them.
#[derive(Default)]
struct Registrar {
    registry: Registry,
}

impl Registrar {
    /// Adds the version of the program, and its use of CPU time, memory and files.
    fn add_process_metrics(&self) -> prometheus::Result<()> {
        let version = env!("CARGO_PKG_VERSION");
        let build_info = options("build_info", "The running version.");
        let build_info = IntGauge::with_opts(build_info.const_label("version", version))?;
        self.register(build_info)?.set(1);
        #[cfg(target_os = "linux")]
        self.registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        Ok(())
    }

    fn counter(&self, name: &str, help: &str) -> prometheus::Result<IntCounter> {
        self.register(IntCounter::with_opts(options(name, help))?)
    }

    fn labelled_counter(
        &self,
        name: &str,
        help: &str,
        labels: &[&str],
    ) -> prometheus::Result<IntCounterVec> {
        self.register(IntCounterVec::new(options(name, help), labels)?)
    }

    fn gauge(&self, name: &str, help: &str) -> prometheus::Result<IntGauge> {
        self.register(IntGauge::with_opts(options(name, help))?)
    }

    fn labelled_durations(
        &self,
        name: &str,
        help: &str,
        labels: &[&str],
    ) -> prometheus::Result<HistogramVec> {
        // The last bucket is the chart's default timeout for a review.
        let seconds = vec![
            0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 3.0,
        ];
        let options = HistogramOpts::from(options(name, help)).buckets(seconds);
        self.register(HistogramVec::new(options, labels)?)
    }

    fn register<M: Collector + Clone + 'static>(&self, metric: M) -> prometheus::Result<M> {
        self.registry.register(Box::new(metric.clone()))?;
        Ok(metric)
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("gitops_guard")
}
