//! The command line, which `main` calls. Each module here has the flags of a command, and calls the code that does
//! its work.

mod check;
mod doctor;
mod examples;
mod migrate;
mod options;
mod procedures;
#[cfg(test)]
mod reference;
mod review;
mod rules;
mod scan;
mod serve;
mod stuck;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::object::text::printable;
use crate::output::{self, Status};

const MAX_ERROR_BYTES: usize = 2_000;

const ABOUT: &str = "Keeps Flux, Argo CD and Helm from getting stuck, and from deleting your data";
const EXIT_CODES: &str = "A command exits with 0 if it finds nothing or has fixed everything, with 1 if findings \
                          remain, and with 2 on an error.";

#[derive(Parser)]
#[command(name = "gitops-guard", version, about = ABOUT, after_help = EXIT_CODES, max_term_width = 110)]
#[allow(clippy::doc_markdown, reason = "the comments are the help text")]
enum Command {
    /// Run the admission webhooks, as the chart's pods do
    Serve(Box<serve::Arguments>),
    /// Check manifests or a pull request for changes that would break a sync or delete data
    #[command(after_help = examples::CHECK)]
    Check(Box<check::Arguments>),
    /// Search a cluster for objects whose next sync will fail, and for data that a sync could delete
    #[command(after_help = examples::SCAN)]
    Scan(scan::Arguments),
    /// List the Flux, Argo CD and Helm syncs that are stuck, each with its cause and the next step
    #[command(after_help = examples::STUCK)]
    Stuck(stuck::Arguments),
    /// Store a CRD's objects again in its storage version, so that the CRD can drop its old versions
    #[command(after_help = examples::MIGRATE)]
    Migrate(migrate::Arguments),
    #[command(flatten)]
    Procedure(procedures::ProcedureCommand),
    /// Show how the webhook would answer an update or a delete, without a cluster
    #[command(after_help = examples::REVIEW)]
    Review(review::Arguments),
    /// Check that the installed guard is reachable and protects your data, without changing anything
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Arguments),
    /// List the immutable fields that the guard knows, or the guard's rules
    #[command(after_help = examples::RULES)]
    Rules(rules::Arguments),
    /// Print a completion script for a shell
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

/// Runs the program with the arguments of this process.
#[must_use]
pub fn run() -> ExitCode {
    match run_to_end(Command::parse()) {
        Ok(status) => status.into(),
        Err(error) => {
            print_error(&error);
            Status::Error.into()
        }
    }
}

fn run_to_end(command: Command) -> Result<Status> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(command.run())
}

fn print_error(error: &anyhow::Error) {
    let style = output::BAD;
    let causes = format!("{error:#}");
    let message = printable(&causes, MAX_ERROR_BYTES);
    anstream::eprintln!("{style}error{style:#}: {message}");
}

impl Command {
    async fn run(self) -> Result<Status> {
        match self {
            Self::Serve(arguments) => serve::run(*arguments).await.map(|()| Status::Clean),
            Self::Check(arguments) => check::run(&arguments).await,
            Self::Scan(arguments) => scan::run(&arguments).await,
            Self::Stuck(arguments) => stuck::run(&arguments).await,
            Self::Migrate(arguments) => migrate::run(&arguments).await,
            Self::Procedure(command) => command.run().await,
            Self::Review(arguments) => review::run(&arguments),
            Self::Doctor(arguments) => doctor::run(&arguments).await,
            Self::Rules(arguments) => rules::run(&arguments),
            Self::Completions { shell } => print_completions(shell),
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "gitops-guard", &mut script);
    output::print(&String::from_utf8(script)?)?;
    Ok(Status::Clean)
}
