//! The flags of `gitops-guard scan`. The work is in `ops::scan`.

use anyhow::Result;

use super::options::{ClusterOptions, PolicyOptions};
use crate::ops::Consent;
use crate::ops::scan::{self, Options};
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// Fix the findings that are in managedFields or in the last-applied annotation, after asking for confirmation
    #[arg(long)]
    fix: bool,
    /// Fix without asking for confirmation
    #[arg(short, long, requires = "fix")]
    yes: bool,
    /// Show the plan and have the API server check it, without changing anything
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
    output: Format,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let policy = arguments.policy.given()?;
    let consent = Consent::from_flags(arguments.yes, arguments.dry_run);
    let options = Options {
        policy: policy.as_ref(),
        namespace: arguments.connection.namespace.as_deref(),
        fix: if arguments.fix { Some(consent) } else { None },
        format: arguments.output,
    };
    let cluster = arguments.connection.connect().await?;
    scan::run(&cluster, options).await
}
