//! What the output of all commands shares: exit codes, colours, printing and progress bars.

use std::borrow::Cow;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::object::text::printable;

const MAX_ERROR_LENGTH: usize = 1_000;
const MAX_PATH_LENGTH: usize = 4_096;

// In a format string, `{BOLD}` starts a style and `{BOLD:#}` ends it.
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();

/// The output formats of the commands other than `check`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Human,
    Json,
}

/// The exit code of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Clean = 0,
    Findings = 1,
    Error = 2,
}

impl Status {
    pub fn of(findings: usize, errors: usize) -> Self {
        if errors > 0 {
            Self::Error
        } else if findings > 0 {
            Self::Findings
        } else {
            Self::Clean
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

/// Writes to standard output. Styles are dropped unless that is a terminal.
pub fn print(text: &str) -> Result<()> {
    match write_to_stdout(text) {
        // It is not an error if the reader closes the pipe early, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn write_to_stdout(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    print(&format!("{json}\n"))
}

/// A progress bar on standard error, which is drawn only if that is a terminal. It is wiped when it is dropped.
pub fn progress(label: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(steps as u64)
        .with_style(style)
        .with_prefix(label)
        .with_finish(ProgressFinish::AndClear)
}

/// A number with its noun, as in `1 file` and `2 files`.
pub fn counted(count: usize, noun: &str) -> String {
    let plural_ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural_ending}")
}

/// One line of the form `error: TEXT` for each error.
pub fn error_lines(errors: &[String]) -> String {
    errors.iter().map(|error| error_line(error)).collect()
}

fn error_line(error: &str) -> String {
    format!(
        "{BAD}error{BAD:#}: {}\n",
        printable(error, MAX_ERROR_LENGTH)
    )
}

/// The path, made safe to print. File names come from an untrusted pull request, and may have control characters.
pub(super) fn printable_path(path: &str) -> Cow<'_, str> {
    printable(path, MAX_PATH_LENGTH)
}
