//! The command line: one file to a command.

mod output;
mod rules;
mod serve;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use output::Status;

#[derive(Parser)]
#[command(name = "gitops-guard", version, about, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the mutating and validating admission webhooks
    Serve(Box<serve::Arguments>),
    /// Print the table of immutable fields
    Rules(rules::Arguments),
}

/// Runs the program with the arguments of this process.
#[must_use]
pub fn run() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Serve(arguments) => block_on(serve::run(*arguments)).map(|()| Status::Clean),
        Command::Rules(arguments) => rules::run(&arguments),
    };
    match result {
        Ok(status) => status.into(),
        Err(error) => {
            eprintln!("error: {error:#}");
            Status::Error.into()
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
