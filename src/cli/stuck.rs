//! The flags of `gitops-guard stuck`. The work is in `ops::stuck`.

use anyhow::Result;

use super::options::ClusterOptions;
use crate::ops::stuck::{self, Options};
use crate::ops::sync::AgeOption;
use crate::output::{Format, Status};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    age: AgeOption,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "human")]
    output: Format,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let options = Options {
        namespace: arguments.connection.namespace.as_deref(),
        age: &arguments.age,
        connection_flags: &arguments.connection.as_flags(),
        format: arguments.output,
    };
    let cluster = arguments.connection.connect().await?;
    stuck::run(&cluster, options).await
}
