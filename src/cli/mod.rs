//! The command line: one module to a command.

mod check;
mod doctor;
mod migrate;
mod options;
mod resize;
mod review;
mod rules;
mod scan;
mod serve;
mod transfer;
mod trash;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::object::text::printable;
use crate::output::{self, Status};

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
    /// Rewrite a CRD's objects at its storage version, so that old versions can be dropped
    Migrate(migrate::Arguments),
    /// Give a StatefulSet larger volumes, without restarting a pod
    #[expect(clippy::doc_markdown, reason = "this is the help text")]
    Resize(resize::Arguments),
    /// List the volumes that the trash keeps, in all namespaces unless -n is given, or destroy some now
    Trash(trash::Arguments),
    /// Give a claim the volume that it had before it was deleted
    Restore(transfer::Restore),
    /// Give the volume of a claim to one with another name or namespace
    Move(transfer::Move),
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
    let command = Command::parse();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let status = runtime
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(command.run()));
    let report = |error: anyhow::Error| {
        let bad = output::BAD;
        anstream::eprintln!(
            "{bad}error{bad:#}: {}",
            printable(&format!("{error:#}"), 2_000)
        );
        Status::Error
    };
    status.unwrap_or_else(report).into()
}

impl Command {
    async fn run(self) -> Result<Status> {
        match self {
            Self::Serve(arguments) => serve::run(*arguments).await.map(|()| Status::Clean),
            Self::Check(arguments) => check::run(&arguments).await,
            Self::Scan(arguments) => scan::run(&arguments).await,
            Self::Migrate(arguments) => migrate::run(&arguments).await,
            Self::Resize(arguments) => resize::run(&arguments).await,
            Self::Trash(arguments) => trash::run(&arguments).await,
            Self::Restore(arguments) => arguments.run().await,
            Self::Move(arguments) => arguments.run().await,
            Self::Review(arguments) => review::run(&arguments),
            Self::Doctor(arguments) => doctor::run(&arguments).await,
            Self::Rules(arguments) => rules::run(&arguments),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "gitops-guard", &mut script);
                output::print(&String::from_utf8(script)?).map(|()| Status::Clean)
            }
        }
    }
}
