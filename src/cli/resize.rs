//! `gitops-guard resize`

use anyhow::Result;

use super::options::{ClusterOptions, PlanOptions, named};
use crate::object::Kind;
use crate::ops::resize::{self, Options, Target};
use crate::output::Status;

#[derive(clap::Args)]
#[expect(clippy::doc_markdown, reason = "these lines are the help text")]
pub struct Arguments {
    /// The StatefulSet, as db or sts/db
    #[arg(value_parser = named(Kind::STATEFUL_SET))]
    name: String,
    /// The new size, as in 20Gi. With several claim templates, name each one that grows, as in data=20Gi
    #[arg(long, value_name = "[TEMPLATE=]SIZE", required = true)]
    to: Vec<Target>,
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    connection: ClusterOptions,
}

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let cluster = arguments.connection.connect().await?;
    let options = Options {
        namespace: arguments
            .connection
            .namespace
            .as_deref()
            .unwrap_or(cluster.default_namespace()),
        name: &arguments.name,
        targets: &arguments.to,
        manner: arguments.plan.manner(),
    };
    resize::run(&cluster, options).await
}
