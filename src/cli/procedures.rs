//! The commands that show a plan and ask for confirmation. Each defines its arguments in its module in `ops`, and has
//! one entry in the list here.

use anyhow::Result;

use super::options::ClusterOptions;
use crate::ops::procedure::{Command, Invocation};
use crate::ops::{self, Consent};
use crate::output::{Format, Status};

/// Generates both clap's enum of subcommands and the `match` that runs them, from one list.
macro_rules! procedure_commands {
    ($($(#[$help:meta])* $name:ident($arguments:ty),)*) => {
        #[derive(clap::Subcommand)]
        #[allow(clippy::doc_markdown, reason = "the comments are the help text")]
        pub enum ProcedureCommand {
            $($(#[$help])* $name(WithSharedFlags<$arguments>),)*
        }

        impl ProcedureCommand {
            pub async fn run(&self) -> Result<Status> {
                match self {
                    $(Self::$name(command) => command.run().await,)*
                }
            }
        }
    };
}

procedure_commands! {
    /// Finish a stuck sync: put right what blocks it, have its tool sync, and wait for the result
    Mend(ops::mend::Arguments),
    /// Give a StatefulSet larger volumes, without restarting a pod
    Resize(ops::resize::Arguments),
    /// List the volumes that the trash keeps, in all namespaces unless -n is given, or destroy some now
    Trash(ops::trash::Arguments),
    /// Give a claim the volume that it had before it was deleted
    Restore(ops::transfer::RestoreArguments),
    /// Give the volume of a claim to one with another name or namespace
    Move(ops::transfer::MoveArguments),
    /// Take the guard out of the write path, after retaining the volumes that this would destroy
    Disable(ops::disable::Arguments),
}

#[derive(clap::Args)]
pub struct WithSharedFlags<A: Command> {
    #[command(flatten)]
    arguments: A,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Check and show the plan, without changing anything
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

impl<A: Command> WithSharedFlags<A> {
    async fn run(&self) -> Result<Status> {
        let invocation = Invocation {
            cluster: self.connection.connect().await?,
            namespace: self.connection.namespace.clone(),
            helm_environment: self.connection.helm_environment(),
            consent: Consent::from_flags(self.yes, self.dry_run),
            format: self.output,
        };
        self.arguments.run(&invocation).await
    }
}
