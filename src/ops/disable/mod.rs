//! `gitops-guard disable`
//!
//! Deletes the guard's webhook configurations. After that, every volume that has lost its claim and is not yet in the
//! trash is reclaimed, and every delete that was being refused succeeds at its next retry. So the command first sets
//! the reclaim policy `Retain` on the volumes that this would destroy. It needs no running guard, and nothing that
//! `helm uninstall` removes.

mod endangered;
mod refused;
mod summary;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use endangered::{Danger, EndangeredVolume, Storage};
use jiff::{Timestamp, Unit};
use refused::Refusal;
use summary::{DisableSummary, StayingCopies};

use super::procedure::field_managers::gitops_manager_of;
use super::procedure::{Command, Invocation, Plan, Procedure, Step, Summary, Title, Write};
use crate::cluster::objects::ObjectPath;
use crate::cluster::{Cluster, Webhook, WebhookConfiguration};
use crate::gitops::synced_by;
use crate::model::Phase;
use crate::object::Document;
use crate::output::Status;
use crate::rules::storage::RECLAIM_POLICY;
use crate::rules::storage::record::{NO_EXPIRY, Record};
use crate::rules::trash::keeping::destroying_policy;

#[derive(clap::Args)]
pub struct Arguments {}

impl Command for Arguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let cluster = &invocation.cluster;
        let mut uids_at_start = HashSet::new();
        for configuration in read_configurations(cluster).await? {
            uids_at_start.insert(configuration.metadata.uid);
        }
        let disable = Disable {
            uids_at_start,
            secrets_in: cluster.secrets_in().await?,
        };
        invocation.run(disable).await
    }
}

struct Disable {
    /// The uids of the guard's configurations when the run began. Any other configuration was created during the run.
    uids_at_start: HashSet<Option<String>>,
    /// The namespace that holds the copies of Secrets, as the configurations said when the run began.
    secrets_in: Option<String>,
}

struct GuardSnapshot {
    configurations: Vec<WebhookConfiguration>,
    refusals: Vec<Refusal>,
    storage: Storage,
    /// These are read only at the end, when no configuration is left.
    copies: Vec<StayingCopies>,
}

/// The guard's configurations, in the order of deletion. The validating ones come last, so that data stays protected as
/// long as possible.
async fn read_configurations(cluster: &Cluster) -> Result<Vec<WebhookConfiguration>> {
    let mut configurations = cluster.webhook_configurations(Phase::Mutate).await?;
    configurations.extend(cluster.webhook_configurations(Phase::Validate).await?);
    configurations.retain(WebhookConfiguration::is_ours);
    Ok(configurations)
}

impl Procedure for Disable {
    type Snapshot = GuardSnapshot;

    fn title(&self) -> Title {
        Title::new("disable", "the guard".to_owned())
    }

    async fn read(&mut self, cluster: &Cluster) -> Result<GuardSnapshot> {
        let configurations = read_configurations(cluster).await?;
        let mut refusals = Vec::new();
        if !configurations.is_empty() {
            refusals = refused::read_all(cluster).await?;
        }
        // The storage is read last, so that little time passes between that and the delete of a configuration.
        let storage = Storage::read(cluster).await?;
        let mut copies = Vec::new();
        if configurations.is_empty() {
            copies = StayingCopies::read_all(cluster, self.secrets_in.as_deref(), &storage).await;
        }
        Ok(GuardSnapshot {
            configurations,
            refusals,
            storage,
            copies,
        })
    }

    fn plan(&self, snapshot: &GuardSnapshot) -> Result<Plan> {
        let mut plan = Plan::default();
        if snapshot.configurations.is_empty() {
            return Ok(plan);
        }
        let endangered = snapshot.storage.endangered_volumes(&snapshot.refusals);
        let secrets_in = self.secrets_in.as_deref();
        plan.then_all(
            endangered
                .iter()
                .filter_map(|endangered| retain(endangered, secrets_in))
                .collect(),
        );
        for configuration in &snapshot.configurations {
            ensure!(
                self.uids_at_start.contains(&configuration.metadata.uid),
                "{configuration} has been created again; suspend the sync that manages the guard"
            );
            plan.then(delete(configuration)?);
        }

        note_managers(&mut plan, &snapshot.configurations)?;
        for refusal in &snapshot.refusals {
            plan.note(refusal.to_string());
        }
        for EndangeredVolume { volume, .. } in &endangered {
            if let Some(manager) = gitops_manager_of(volume, RECLAIM_POLICY) {
                plan.note(format!(
                    "{manager} sets the reclaim policy of the volume {}, and its next sync would set it back; set \
                     Retain in Git first",
                    volume.name()
                ));
            }
        }
        Ok(plan)
    }

    fn summary(&self, snapshot: &GuardSnapshot) -> impl Summary {
        DisableSummary::new(&snapshot.storage, &snapshot.copies)
    }
}

/// The step that retains a volume. It also writes a trash record, so that `restore` and `trash --empty` work on the
/// volume. The record never expires: the claim may live on, and if it is deleted later, the retention time must not
/// have run out already.
fn retain(
    EndangeredVolume { volume, danger }: &EndangeredVolume<'_>,
    secrets_in: Option<&str>,
) -> Option<Step> {
    let patch = volume.view(|volume| {
        let policy = destroying_policy(volume)?;
        let now = Timestamp::now().round(Unit::Second).ok()?;
        let record = Record::new(volume, policy, now, NO_EXPIRY, secrets_in)?;
        Some(record.keeping(volume))
    })?;
    let claim = volume.claim_name();
    let reason = match danger {
        Danger::ClaimIsGone => format!("its PVC {claim} is gone"),
        Danger::ClaimIsTerminating => format!("its PVC {claim} is being deleted"),
        Danger::NamespaceIsTerminating => {
            format!("the namespace of its PVC {claim} is being deleted")
        }
        Danger::RefusedDelete => {
            format!("its PVC {claim} may go with a delete that is being refused")
        }
    };
    let description = format!(
        "retain the volume {} ({}), since {reason}",
        volume.name(),
        volume.size()
    );
    Some(Step::write(description, Write::patch(volume, patch)))
}

fn delete(configuration: &WebhookConfiguration) -> Result<Step> {
    ensure!(
        configuration.webhooks.iter().all(Webhook::is_ours),
        "{configuration} has webhooks of others too; move those to a configuration of their own"
    );
    let write = Write::Delete {
        object: ObjectPath {
            resource: WebhookConfiguration::resource(configuration.phase),
            namespace: String::new(),
            name: configuration.name().to_owned(),
        },
        uid: configuration.metadata.uid.clone().unwrap_or_default(),
        resource_version: None,
    };
    Ok(Step::write(format!("delete the {configuration}"), write))
}

/// Adds a note for each Helm release or GitOps sync that would create the configurations again.
fn note_managers(plan: &mut Plan, configurations: &[WebhookConfiguration]) -> Result<()> {
    let mut managers = Vec::new();
    for configuration in configurations {
        let metadata = serde_json::to_string(&configuration.metadata)?;
        if let Some(manager) = synced_by(Document::parse(&metadata)?.root())
            && !managers.contains(&manager)
        {
            managers.push(manager);
        }
    }
    for manager in managers {
        // Unlike a GitOps tool, the Helm CLI does nothing until someone runs it, so there is nothing to suspend.
        if manager.starts_with("Helm release ") {
            plan.note(format!(
                "{manager} has installed the guard, and `helm upgrade` puts the webhooks back"
            ));
        } else {
            plan.note(format!(
                "{manager} has installed the guard. If it still exists, its next sync puts the webhooks back: remove it \
                 for an uninstall, or suspend it in an emergency"
            ));
        }
    }
    Ok(())
}
