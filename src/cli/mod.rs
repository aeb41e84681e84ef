//! The command line, which `main` calls. Each module here has the flags of a command, and calls the code that does
//! its work.

mod check;
mod doctor;
mod migrate;
mod options;
mod procedures;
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

#[derive(Parser)]
#[command(name = "gitops-guard", version, about, max_term_width = 110)]
#[command(after_help = "Commands exit 0 when clean or all fixed, 1 on findings and 2 on an error.")]
enum Command {
    /// Serve the mutating and validating admission webhooks
    Serve(Box<serve::Arguments>),
    /// Find what would break a sync in manifests, before the merge
    Check(Box<check::Arguments>),
    /// Find failures that wait in a cluster's objects, in all namespaces unless -n is given
    Scan(scan::Arguments),
    /// List the syncs that will not finish by themselves, in all namespaces unless -n is given
    Stuck(stuck::Arguments),
    /// Rewrite a CRD's objects at its storage version, so that old versions can be dropped
    Migrate(migrate::Arguments),
    #[command(flatten)]
    Procedure(procedures::ProcedureCommand),
    /// Show what the webhook would decide, offline
    Review(review::Arguments),
    /// Check an installation end to end
    Doctor(doctor::Arguments),
    /// Print the table of immutable fields, or list the rules
    Rules(rules::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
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
