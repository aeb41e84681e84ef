//! `gitops-guard migrate`

use anyhow::Result;

use super::options::ClusterOptions;
use crate::ops::migrate::{self, Options};
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// The CRD's name, as in widgets.example.com
    crd: String,
    /// Have the API server check each rewrite, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Go on although the storage version's schema lacks fields of an old version, which are then lost
    #[arg(long)]
    allow_pruning: bool,
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let options = Options {
        crd: &arguments.crd,
        namespace: arguments.connection.namespace.as_deref(),
        dry_run: arguments.dry_run,
        allow_pruning: arguments.allow_pruning,
        format: arguments.output,
    };
    migrate::run(&arguments.connection.connect().await?, options).await
}
