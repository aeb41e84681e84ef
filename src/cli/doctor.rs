//! `gitops-guard doctor`

use anyhow::Result;

use super::options::ClusterOptions;
use crate::ops::doctor;
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(short, long, default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let namespace = arguments
        .connection
        .namespace
        .as_deref()
        .unwrap_or("default");
    doctor::run(
        &arguments.connection.connect().await?,
        namespace,
        arguments.output,
    )
    .await
}
