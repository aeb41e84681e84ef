//! `gitops-guard trash`

use anyhow::Result;

use super::options::{ClusterOptions, PlanOptions, named};
use crate::object::Kind;
use crate::ops::trash::{self, Choice};
use crate::output::Status;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("choice").args(["volumes", "all"]).requires("empty")))]
pub struct Arguments {
    /// Destroy volumes now, with their data
    #[arg(long, requires = "choice")]
    empty: bool,
    /// The volumes to destroy
    #[arg(value_name = "VOLUME", value_parser = named(Kind::VOLUME))]
    volumes: Vec<String>,
    /// Destroy all that the trash keeps, or with -n all of that namespace
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let cluster = arguments.connection.connect().await?;
    let (namespace, manner) = (
        arguments.connection.namespace.as_deref(),
        arguments.plan.manner(),
    );
    if !arguments.empty {
        return trash::list(&cluster, namespace, manner.format).await;
    }
    let choice = if arguments.all {
        Choice::All
    } else {
        Choice::Named(&arguments.volumes)
    };
    trash::empty(&cluster, namespace, choice, manner).await
}
