//! Log lines go through a bounded queue, so a reader that stalls costs lines and never reviews.

use std::io::IsTerminal;

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

const QUEUED_LINES: usize = 4_096;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// Returns what flushes the log when dropped, and the count of lost lines.
pub fn start_logging(
    format: Option<LogFormat>,
    level: Level,
) -> anyhow::Result<(WorkerGuard, ErrorCounter)> {
    let for_reader = if std::io::stderr().is_terminal() {
        LogFormat::Text
    } else {
        LogFormat::Json
    };
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(QUEUED_LINES)
        .finish(std::io::stderr());
    let lost = writer.error_counter();
    let lines = fmt::layer().with_writer(writer).with_target(false);
    let lines = match format.unwrap_or(for_reader) {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.boxed(),
    };
    // Libraries stay silent: the kube client logs bodies that it cannot parse, and one of them is the CA's Secret.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry()
        .with(lines)
        .with(own)
        .try_init()?;
    // The default hook would write past the queue, and a panic's message can quote the text that it was reading.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panicked")
    }));
    Ok((guard, lost))
}
