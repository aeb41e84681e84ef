//! `gitops-guard restore` and `gitops-guard move`

use anyhow::Result;

use super::options::{ClusterOptions, PlanOptions, named};
use crate::object::Kind;
use crate::ops::transfer::{self, Command, Place, Request, Target};
use crate::output::Status;

#[derive(clap::Args)]
pub struct Restore {
    /// The claim that gets the volume, if that is not one of the same name
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: Option<Target>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
pub struct Move {
    /// The claim that gets the volume
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: Target,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
struct Shared {
    /// The claim whose volume it is, as data or pvc/data
    #[arg(value_parser = named(Kind::CLAIM))]
    claim: String,
    /// Which volume, if claims of that name have had several
    #[arg(long, value_name = "NAME", value_parser = named(Kind::VOLUME))]
    volume: Option<String>,
    #[command(flatten)]
    plan: PlanOptions,
    #[command(flatten)]
    connection: ClusterOptions,
}

impl Restore {
    pub async fn run(&self) -> Result<Status> {
        self.shared.run(Command::Restore, self.to.as_ref()).await
    }
}

impl Move {
    pub async fn run(&self) -> Result<Status> {
        self.shared.run(Command::Move, Some(&self.to)).await
    }
}

impl Shared {
    async fn run(&self, command: Command, to: Option<&Target>) -> Result<Status> {
        let cluster = self.connection.connect().await?;
        let namespace = self
            .connection
            .namespace
            .as_deref()
            .unwrap_or(cluster.default_namespace());
        let from = Place::new(namespace, &self.claim);
        let to = to.map_or_else(|| from.clone(), |target| target.seen_from(namespace));
        let request = Request {
            command,
            from,
            to,
            volume: self.volume.as_deref(),
        };
        transfer::run(&cluster, &request, self.plan.manner()).await
    }
}
