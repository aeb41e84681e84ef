//! `gitops-guard resize`

use anyhow::Result;

use super::options::{ClusterOptions, named};
use crate::object::Kind;
use crate::ops::Consent;
use crate::ops::resize::{self, Options, Target};
use crate::output::{Format, Status};

#[derive(clap::Args)]
#[expect(clippy::doc_markdown, reason = "these lines are the help text")]
pub struct Arguments {
    /// The StatefulSet, as db or sts/db
    #[arg(value_parser = named(Kind::STATEFUL_SET))]
    name: String,
    /// The new size, as in 20Gi. With several claim templates, name each one that grows, as in data=20Gi
    #[arg(long, value_name = "[TEMPLATE=]SIZE", required = true)]
    to: Vec<Target>,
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

pub async fn run(arguments: &Arguments) -> Result<Status> {
    let cluster = arguments.connection.connect().await?;
    let options = Options {
        namespace: arguments.connection.namespace.as_deref().unwrap_or(cluster.default_namespace()),
        name: &arguments.name,
        targets: &arguments.to,
        consent: Consent::from_flags(arguments.yes, arguments.dry_run),
        format: arguments.output,
    };
    resize::run(&cluster, options).await
}
