//! `gitops-guard restore` and `gitops-guard move`
//!
//! Both commands are transfers: they give a volume to a named claim, the target. `move` first deletes the claim that
//! still has the volume, the source, and from there on the two are the same. If the target already has another volume,
//! that volume is displaced.

mod checks;
mod choice;
mod displaced;
mod fit;
mod journal;
mod plan;
mod saved_claim;
mod snapshot;
mod summary;
mod target_argument;

use anyhow::{Context, Result};
use choice::Request;
use displaced::InstalledTrash;
use journal::TransferCommand;
pub use journal::{JOURNAL_KEY, Journal};
use snapshot::TransferSnapshot;
use summary::TransferSummary;
use target_argument::TargetArgument;

use super::procedure::{Command, Invocation, Plan, Procedure, Summary, Title, name_of_kind};
use super::storage::{ClaimName, Volume};
use crate::cluster::Cluster;
use crate::object::Kind;
use crate::output::Status;

#[derive(clap::Args)]
pub struct RestoreArguments {
    /// The claim that gets the volume, if that is not one of the same name
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: Option<TargetArgument>,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(clap::Args)]
pub struct MoveArguments {
    /// The claim that gets the volume
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: TargetArgument,
    #[command(flatten)]
    source: SourceArguments,
}

#[derive(clap::Args)]
struct SourceArguments {
    /// The claim whose volume it is, as data or pvc/data
    #[arg(value_parser = name_of_kind(Kind::CLAIM))]
    claim: String,
    /// Which volume, if claims of that name have had several
    #[arg(long, value_name = "NAME", value_parser = name_of_kind(Kind::VOLUME))]
    volume: Option<String>,
}

impl Command for RestoreArguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let to = self.to.as_ref();
        run(invocation, TransferCommand::Restore, &self.source, to).await
    }
}

impl Command for MoveArguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let to = Some(&self.to);
        run(invocation, TransferCommand::Move, &self.source, to).await
    }
}

async fn run(
    invocation: &Invocation,
    command: TransferCommand,
    source: &SourceArguments,
    target: Option<&TargetArgument>,
) -> Result<Status> {
    let namespace = invocation.namespace_or_default();
    let from = ClaimName::new(namespace, &source.claim);
    let to = match target {
        Some(target) => target.with_default_namespace(namespace),
        None => from.clone(),
    };
    let request = Request {
        command,
        from,
        to,
        volume: source.volume.as_deref(),
    };
    let chosen = choice::choose(&invocation.cluster, &request).await;
    let chosen = chosen.with_context(|| title(&request).cannot_begin())?;
    let transfer = Transfer {
        request,
        chosen_volume: chosen.volume,
        intent: chosen.journal,
        trash: InstalledTrash::find(&invocation.cluster).await,
    };
    invocation.run(transfer).await
}

struct Transfer<'a> {
    request: Request<'a>,
    /// The volume as it was when it was chosen.
    chosen_volume: Volume,
    /// The journal to use until this transfer has stored one on the volume.
    intent: Journal,
    trash: Option<InstalledTrash>,
}

fn title(request: &Request<'_>) -> Title {
    let subject = format!("the claim {}", request.from);
    Title::new(&request.command.to_string(), subject)
}

impl Procedure for Transfer<'_> {
    type Snapshot = TransferSnapshot;

    fn title(&self) -> Title {
        title(&self.request)
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<TransferSnapshot> {
        let snapshot = TransferSnapshot::read(cluster, &self.chosen_volume, &self.intent).await?;
        if let Some(trash) = &mut self.trash
            && !snapshot.displaced.is_empty()
        {
            trash.read_clock(cluster, snapshot.volume.name()).await?;
        }
        Ok(snapshot)
    }

    fn plan(&self, snapshot: &TransferSnapshot) -> Result<Plan> {
        plan::remaining_steps(snapshot, self.trash.as_ref())
    }

    async fn check(&self, cluster: &Cluster, snapshot: &TransferSnapshot) -> Result<()> {
        checks::before_first_write(cluster, snapshot, self.trash.as_ref()).await
    }

    fn summary(&self, snapshot: &TransferSnapshot) -> impl Summary {
        TransferSummary::new(snapshot)
    }
}
