//! Every metric. Each label value comes from an enum, so no client can add a series.

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry,
    TextEncoder,
};
use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::admission::Route;

#[derive(Clone, Copy, Debug, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Fault {
    BadRequest,
    TooLarge,
    Timeout,
    Overloaded,
    Handshake,
    /// The rules could not make sense of an object.
    Object,
    Panic,
    Config,
    Certificate,
    Cluster,
    Event,
    LogDropped,
    /// A volume could not be put in the trash, or taken out. Its data stays.
    Trash,
}

/// The work that goes on in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Task {
    ConfigReload,
    CertificateReload,
    /// Rotation, and the caBundle.
    Trust,
    Watches,
    Events,
    Trash,
}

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
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let options = |name: &str, help: &str| Opts::new(name, help).namespace("gitops_guard");
        let counter = |name, help| register(&registry, IntCounter::with_opts(options(name, help)));
        let counters = |name, help, labels: &[_]| {
            register(&registry, IntCounterVec::new(options(name, help), labels))
        };
        let gauge = |name, help| register(&registry, IntGauge::with_opts(options(name, help)));

        let build = options("build_info", "The running version.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        register(&registry, IntGauge::with_opts(build))?.set(1);
        #[cfg(target_os = "linux")]
        registry.register(Box::new(
            prometheus::process_collector::ProcessCollector::for_self(),
        ))?;
        let duration = HistogramOpts::from(options(
            "review_duration_seconds",
            "Time from a request's headers to its answer.",
        ))
        .buckets(vec![
            0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 3.0,
        ]);
        let durations = register(&registry, HistogramVec::new(duration, &["phase"]))?;

        let metrics = Self {
            reviews: counters(
                "reviews_total",
                "Reviews answered.",
                &["phase", "result", "manager", "operation", "dry_run"],
            )?,
            findings: counters(
                "findings_total",
                "Faults found.",
                &["rule", "action", "manager", "operation", "dry_run"],
            )?,
            durations,
            data_protections: counter(
                "data_protections_total",
                "Writes denied with 403 to prevent a loss of data.",
            )?,
            suppressed_logs: counter(
                "suppressed_logs_total",
                "Repeated findings that were counted and not logged.",
            )?,
            errors: counters(
                "errors_total",
                "Requests refused and work that failed.",
                &["reason"],
            )?,
            task_restarts: counters(
                "task_restarts_total",
                "Background tasks that died and were restarted.",
                &["task"],
            )?,
            ready: gauge("ready", "1 while this replica is ready.")?,
            config_valid: gauge(
                "config_valid",
                "0 while the configuration file is bad and the last good one holds.",
            )?,
            certificate_expiry: gauge(
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires.",
            )?,
            certificate_start: gauge(
                "certificate_start_timestamp_seconds",
                "When the serving certificate became valid.",
            )?,
            ca_bundle_mismatch: gauge(
                "ca_bundle_mismatch",
                "1 while a webhook's caBundle does not trust this replica.",
            )?,
            learned_crds: gauge(
                "learned_crds",
                "CRDs with transition rules that the guard knows.",
            )?,
            unseen_kinds: gauge(
                "unseen_kinds",
                "Kinds that the judge of deletes needs and cannot follow.",
            )?,
            uncovered_writes: counter(
                "uncovered_writes_total",
                "GitOps writes under protect by a user whose deletes would not be judged.",
            )?,
            trash_entries: counter(
                "trash_entries_total",
                "Volumes that this replica put in the trash.",
            )?,
            trash_expiries: counter(
                "trash_expiries_total",
                "Volumes whose time this replica found to be up.",
            )?,
            empty_starts: counter(
                "trash_empty_starts_total",
                "Claims created under the name of a kept volume.",
            )?,
            trash_volumes: gauge("trash_volumes", "Volumes in the cluster's trash.")?,
            trash_bytes: gauge(
                "trash_bytes",
                "The capacity of the volumes in the cluster's trash.",
            )?,
            registry,
        };
        metrics.config_valid.set(1);
        // A series that starts at 1 shows no increase.
        Fault::iter().for_each(|fault| metrics.errors(fault).reset());
        Task::iter().for_each(|task| metrics.task_restarts(task).reset());
        Route::iter().for_each(|route| drop(metrics.duration(route)));
        Ok(metrics)
    }

    pub fn duration(&self, route: Route) -> Histogram {
        self.durations.with_label_values(&[<&str>::from(route)])
    }

    pub fn errors(&self, fault: Fault) -> IntCounter {
        self.errors.with_label_values(&[<&str>::from(fault)])
    }

    pub fn task_restarts(&self, task: Task) -> IntCounter {
        self.task_restarts.with_label_values(&[<&str>::from(task)])
    }

    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    made: prometheus::Result<C>,
) -> prometheus::Result<C> {
    let collector = made?;
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
