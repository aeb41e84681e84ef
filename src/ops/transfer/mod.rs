//! `gitops-guard restore` and `gitops-guard move`
//!
//! Both commands are transfers: they give a volume to a named claim, the target. `move` first deletes the claim that
//! still has the volume, the source, and from there on the two are the same. If the target already has another volume,
//! that volume is displaced. `restore` also puts back the Secrets that were deleted with the volume.

mod checks;
mod choice;
mod displaced;
mod fit;
mod journal;
mod namespace;
mod owners;
mod plan;
mod procedure;
mod saved_claim;
mod secrets;
mod snapshot;
mod summary;
mod target_argument;
mod whole_namespace;

use anyhow::{Context, Result, bail};
use choice::Request;
use displaced::InstalledTrash;
pub use journal::Journal;
use journal::TransferCommand;
use namespace::NamespaceState;
use procedure::{Transfers, prepare_secrets};
use secrets::{SecretRestoration, Skipped};
use summary::Scope;
use target_argument::TargetArgument;

use super::procedure::{Command, Invocation, Procedure, name_of_kind};
use super::storage::ClaimName;
use crate::cluster::Cluster;
use crate::object::Kind;
use crate::output::Status;

#[derive(clap::Args)]
pub struct RestoreArguments {
    /// The PVC that was deleted, as data or pvc/data
    #[arg(value_name = "PVC", value_parser = name_of_kind(Kind::CLAIM), required_unless_present = "all")]
    claim: Option<String>,
    /// Restore every PVC of the namespace whose volume is in the trash
    #[arg(long, conflicts_with_all = ["claim", "to"])]
    all: bool,
    /// The PVC that gets the volume, if it has another name or namespace
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: Option<TargetArgument>,
    /// The PersistentVolume to restore, if the PVC has had several; with --all it may be repeated
    #[arg(long = "volume", value_name = "NAME", value_parser = name_of_kind(Kind::VOLUME))]
    #[allow(clippy::doc_markdown, reason = "the comment is the help text")]
    volumes: Vec<String>,
    /// Restore only the volumes, and leave their Secrets in the trash
    #[arg(long)]
    without_secrets: bool,
}

#[derive(clap::Args)]
pub struct MoveArguments {
    /// The PVC that has the volume now, as data or pvc/data
    #[arg(value_name = "PVC", value_parser = name_of_kind(Kind::CLAIM))]
    claim: String,
    /// The PVC that gets the volume
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: TargetArgument,
    /// The PersistentVolume to move, if the PVC has had several
    #[arg(long, value_name = "NAME", value_parser = name_of_kind(Kind::VOLUME))]
    #[allow(clippy::doc_markdown, reason = "the comment is the help text")]
    volume: Option<String>,
}

impl Command for RestoreArguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let cluster = &invocation.cluster;
        let namespace = invocation.namespace_or_default();
        let mut transfers = match &self.claim {
            Some(claim) => of_one_claim(cluster, &self.request_for(namespace, claim)?).await?,
            None => of_namespace(cluster, namespace, &self.volumes).await?,
        };
        let secrets = self.find_secrets(cluster, &transfers).await;
        transfers.secrets = secrets.with_context(|| transfers.title().cannot_begin())?;
        invocation.run(transfers).await
    }
}

impl RestoreArguments {
    fn request_for(&self, namespace: &str, claim: &str) -> Result<Request<'_>> {
        let volume = match &self.volumes[..] {
            [] => None,
            [only] => Some(only.as_str()),
            _ => bail!("a PVC has one volume, so --volume may be repeated only with --all"),
        };
        let from = ClaimName::new(namespace, claim);
        let to = match &self.to {
            Some(target) => target.with_default_namespace(namespace),
            None => from.clone(),
        };
        Ok(Request {
            command: TransferCommand::Restore,
            from,
            to,
            volume,
        })
    }

    async fn find_secrets(
        &self,
        cluster: &Cluster,
        transfers: &Transfers,
    ) -> Result<Option<SecretRestoration>> {
        let Some(first) = transfers.chosen.first() else {
            return Ok(None);
        };
        let namespace = &first.journal.to.namespace;
        let mut secrets = SecretRestoration::find(cluster, namespace, &transfers.chosen).await?;
        if self.without_secrets {
            secrets.skip_all(Skipped::OnRequest);
        } else if NamespaceState::read(cluster, namespace).await? == NamespaceState::Terminating {
            secrets.skip_all(Skipped::NamespaceIsTerminating);
        } else {
            let prepared = prepare_secrets(cluster, &mut secrets).await;
            prepared
                .context("its Secrets cannot be restored (--without-secrets leaves them out)")?;
        }
        Ok(Some(secrets))
    }
}

impl Command for MoveArguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let namespace = invocation.namespace_or_default();
        let request = Request {
            command: TransferCommand::Move,
            from: ClaimName::new(namespace, &self.claim),
            to: self.to.with_default_namespace(namespace),
            volume: self.volume.as_deref(),
        };
        let transfers = of_one_claim(&invocation.cluster, &request).await?;
        invocation.run(transfers).await
    }
}

async fn of_one_claim(cluster: &Cluster, request: &Request<'_>) -> Result<Transfers> {
    let subject = format!("the PVC {}", request.from);
    let trash = InstalledTrash::find(cluster).await;
    let mut transfers = Transfers::new(request.command, subject, trash);
    let chosen = choice::choose(cluster, request).await;
    transfers.chosen = vec![chosen.with_context(|| transfers.title().cannot_begin())?];
    Ok(transfers)
}

async fn of_namespace(cluster: &Cluster, namespace: &str, named: &[String]) -> Result<Transfers> {
    let subject = format!("the namespace {namespace}");
    let trash = InstalledTrash::find(cluster).await;
    let mut transfers = Transfers::new(TransferCommand::Restore, subject, trash);
    let choice = whole_namespace::choose(cluster, namespace, named).await;
    let choice = choice.with_context(|| transfers.title().cannot_begin())?;
    transfers.chosen = choice.chosen;
    transfers.scope = Scope::Namespace {
        remarks: choice.remarks,
    };
    Ok(transfers)
}
