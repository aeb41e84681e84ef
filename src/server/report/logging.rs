//! Sets up the server's log. Lines go through a bounded queue, so a stalled reader of the log causes dropped lines but
//! never blocks a review.

use std::io::IsTerminal;
use std::panic::PanicHookInfo;

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

const MAX_QUEUED_LINES: usize = 4_096;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

impl LogFormat {
    fn suited_to_stderr() -> Self {
        if std::io::stderr().is_terminal() {
            Self::Text
        } else {
            Self::Json
        }
    }
}

/// The running log. Dropping it writes out the queued lines.
pub struct Log {
    pub dropped_lines: ErrorCounter,
    _flush_on_drop: WorkerGuard,
}

pub fn start_logging(format: Option<LogFormat>, level: Level) -> anyhow::Result<Log> {
    let (queue, flush_on_drop) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_QUEUED_LINES)
        .finish(std::io::stderr());
    let log = Log {
        dropped_lines: queue.error_counter(),
        _flush_on_drop: flush_on_drop,
    };

    let lines = fmt::layer().with_writer(queue).with_target(false);
    let lines = match format.unwrap_or_else(LogFormat::suited_to_stderr) {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.boxed(),
    };
    // Libraries stay silent, because the kube client logs bodies that it cannot parse, and one is the CA's Secret.
    let only_this_crate = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry()
        .with(lines)
        .with(only_this_crate)
        .try_init()?;
    std::panic::set_hook(Box::new(log_panic));
    Ok(log)
}

/// Logs where a panic happened. The default hook would bypass the queue, and print the panic's message, which can quote
/// a Secret.
fn log_panic(panic: &PanicHookInfo<'_>) {
    let location = panic.location().map(ToString::to_string);
    tracing::error!(at = location, "panicked");
}
