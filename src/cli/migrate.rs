//! The flags of `gitops-guard migrate`, whose work is in `ops::migrate`.

use anyhow::Result;

use super::options::ClusterOptions;
use crate::ops::procedure::Invocation;
use crate::ops::{Consent, migrate};
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// The CRD's name, as in widgets.example.com
    crd: String,
    /// Have the API server check each rewrite, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Continue even if objects have fields that the storage version's schema lacks. Those fields are lost
    #[arg(long)]
    allow_pruning: bool,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    // `migrate` needs no confirmation, since it stops before any loss that `--allow-pruning` has not accepted.
    let consent = if arguments.dry_run {
        Consent::DryRun
    } else {
        Consent::Given
    };
    let invocation = Invocation {
        cluster: arguments.connection.connect().await?,
        namespace: arguments.connection.namespace.clone(),
        helm_environment: arguments.connection.helm_environment(),
        consent,
        format: arguments.output,
    };
    let request = migrate::Request {
        crd: &arguments.crd,
        allow_pruning: arguments.allow_pruning,
    };
    migrate::run(&invocation, request).await
}
