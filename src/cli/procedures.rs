//! The commands that show a plan and ask for confirmation. Each defines its arguments in its module in `ops`, and has
//! one entry in the list here.

use anyhow::Result;

use super::examples;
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
    /// Get a stuck sync going: remove what blocks it, have Flux, Argo CD or Helm sync again, and wait for the result
    #[command(after_help = examples::MEND)]
    Mend(ops::mend::Arguments),
    /// Grow the PVCs and the volumeClaimTemplates of a StatefulSet, without restarting its pods
    #[command(after_help = examples::RESIZE)]
    Resize(ops::resize::Arguments),
    /// List the PersistentVolumes that the guard has kept since their PVCs were deleted, or destroy them now
    #[command(after_help = examples::TRASH)]
    Trash(ops::trash::Arguments),
    /// Bring back a deleted PVC with its PersistentVolume and Secrets, or with --all every PVC of a namespace
    #[command(after_help = examples::RESTORE)]
    Restore(ops::transfer::RestoreArguments),
    /// Hand a PVC's PersistentVolume over to a PVC with another name or namespace
    #[command(after_help = examples::MOVE)]
    Move(ops::transfer::MoveArguments),
    /// Remove the guard's webhooks, after giving the reclaim policy Retain to the volumes that this would destroy
    #[command(after_help = examples::DISABLE)]
    Disable(ops::disable::Arguments),
}

#[derive(clap::Args)]
pub struct WithSharedFlags<A: Command> {
    #[command(flatten)]
    arguments: A,
    /// Carry out the plan without asking for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Show the plan and have the API server check it, without changing anything
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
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
