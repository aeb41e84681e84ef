//! The flags of `gitops-guard doctor`. The work is in `ops::doctor`.

use anyhow::Result;

use super::options::ClusterOptions;
use crate::ops::doctor;
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let cluster = arguments.connection.connect().await?;
    let namespace = arguments.connection.namespace.as_deref();
    doctor::run(&cluster, namespace.unwrap_or("default"), arguments.output).await
}
