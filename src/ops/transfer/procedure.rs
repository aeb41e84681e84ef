//! One run of `restore` or `move`: the transfers of its volumes and, for `restore`, their Secrets, under one plan.

use anyhow::Result;

use super::choice::Choice;
use super::displaced::InstalledTrash;
use super::journal::TransferCommand;
use super::secrets::{SecretRestoration, Skipped};
use super::snapshot::TransferSnapshot;
use super::summary::{RunSummary, Scope};
use super::{checks, plan};
use crate::cluster::{ApiErrorKind, Cluster};
use crate::ops::procedure::{Plan, Procedure, Summary, Title};

pub struct Transfers {
    command: TransferCommand,
    /// As in `the PVC shop/db`.
    subject: String,
    pub scope: Scope,
    /// Each volume as it was when it was chosen, with the journal to use until the volume has it.
    pub chosen: Vec<Choice>,
    trash: Option<InstalledTrash>,
    /// `None` for a `move`, whose Secrets were never deleted, and for a run that has no volume.
    pub secrets: Option<SecretRestoration>,
    /// Once the volumes have left the trash and the Secrets need no more steps, the Secrets are not read again.
    /// Otherwise a long wait for a pod would keep listing them.
    are_secrets_done: bool,
}

impl Transfers {
    /// A run that has no volume yet.
    pub fn new(command: TransferCommand, subject: String, trash: Option<InstalledTrash>) -> Self {
        Self {
            command,
            subject,
            scope: Scope::OneClaim,
            chosen: Vec::new(),
            trash,
            secrets: None,
            are_secrets_done: false,
        }
    }
}

/// Opens the copies, and gives up on the Secrets if a dry run shows that the user lacks a right to write them.
pub async fn prepare_secrets(cluster: &Cluster, secrets: &mut SecretRestoration) -> Result<()> {
    secrets.open_copies(cluster).await?;
    secrets.read(cluster).await?;
    for step in secrets.remaining_steps()?.steps() {
        match step.rehearse(cluster).await {
            Err(error) if ApiErrorKind::of(&error) == Some(ApiErrorKind::MissingRight) => {
                secrets.skip_all(Skipped::NoRights);
                return Ok(());
            }
            result => result?,
        }
    }
    Ok(())
}

impl Procedure for Transfers {
    type Snapshot = Vec<TransferSnapshot>;

    fn title(&self) -> Title {
        Title::new(&self.command.to_string(), self.subject.clone())
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<Self::Snapshot> {
        if let Some(secrets) = &mut self.secrets
            && !self.are_secrets_done
        {
            secrets.read(cluster).await?;
        }
        let mut snapshots = Vec::new();
        for Choice { volume, journal } in &self.chosen {
            snapshots.push(TransferSnapshot::read(cluster, volume, journal).await?);
        }
        if let Some(secrets) = &self.secrets
            && snapshots.iter().all(|snapshot| snapshot.has_begun)
        {
            self.are_secrets_done = secrets.remaining_steps()?.is_empty();
        }
        if let Some(trash) = &mut self.trash
            && let Some(displacing) = snapshots.iter().find(|each| !each.displaced.is_empty())
        {
            trash.read_clock(cluster, displacing.volume.name()).await?;
        }
        Ok(snapshots)
    }

    fn plan(&self, snapshots: &Self::Snapshot) -> Result<Plan> {
        let mut plan = Plan::default();
        if let Some(secrets) = &self.secrets {
            plan.append(secrets.remaining_steps()?);
            let volumes = snapshots.iter().map(|snapshot| &snapshot.volume);
            let annotations = volumes.filter_map(|volume| secrets.step_to_keep_copies(volume));
            plan.then_all(annotations.collect());
        }

        for remark in self.scope.remarks() {
            plan.note(remark.clone());
        }

        // Every claim is deleted before any pod is. Otherwise a pod with two claims could start again on one old volume
        // and one new one.
        let mut first_halves = Vec::new();
        let mut second_halves = Vec::new();
        for snapshot in snapshots {
            let steps = plan::remaining_steps(snapshot, self.trash.as_ref())?;
            first_halves.push(steps.until_target_is_deleted);
            second_halves.push(steps.afterwards);
        }
        plan.append(Plan::side_by_side(first_halves));
        plan.append(Plan::side_by_side(second_halves));
        Ok(plan)
    }

    async fn check(&self, cluster: &Cluster, snapshots: &Self::Snapshot) -> Result<()> {
        for snapshot in snapshots.iter().filter(|each| !each.journal.finished) {
            checks::before_first_write(cluster, snapshot, self.trash.as_ref()).await?;
        }
        Ok(())
    }

    fn summary(&self, snapshots: &Self::Snapshot) -> impl Summary {
        let secrets = self.secrets.as_ref().map(SecretRestoration::summary);
        RunSummary::new(&self.scope, snapshots, secrets)
    }
}
