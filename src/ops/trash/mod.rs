//! `gitops-guard trash`, which lists the volumes that the trash keeps, or with `--empty` destroys some of them now.

mod emptying;
mod inventory;
mod listing;

use anyhow::Result;
use emptying::{Emptying, Selection};

use super::procedure::{Command, Invocation, name_of_kind};
use crate::object::Kind;
use crate::output::Status;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("choice").args(["volumes", "all"]).requires("empty")))]
pub struct Arguments {
    /// Destroy volumes now, with their data
    #[arg(long, requires = "choice")]
    empty: bool,
    /// The volumes to destroy
    #[arg(value_name = "VOLUME", value_parser = name_of_kind(Kind::VOLUME))]
    volumes: Vec<String>,
    /// Destroy all that the trash keeps, or with -n all of that namespace
    #[arg(long)]
    all: bool,
}

impl Command for Arguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let cluster = &invocation.cluster;
        let namespace = invocation.namespace.as_deref();
        if !self.empty {
            return listing::print(cluster, namespace, invocation.format).await;
        }
        let selection = if self.all {
            Selection::All
        } else {
            Selection::Named(&self.volumes)
        };
        let emptying = Emptying::select(cluster, namespace, selection).await?;
        invocation.run(emptying).await
    }
}
