//! `gitops-guard disable`
//!
//! Once the webhook configurations are gone, the binder releases every volume that waits for the trash, and every
//! delete that was being refused passes at its next retry. So this first retains the volumes that would be destroyed
//! that way. It needs no pod of the guard, and nothing that `helm uninstall` removes.

mod endangered;
mod refused;
mod summary;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use endangered::{Danger, EndangeredVolume, Storage};
use jiff::Timestamp;
use refused::Refusal;
use summary::DisableSummary;

use super::procedure::field_managers::gitops_manager_of;
use super::procedure::{Command, Invocation, Plan, Procedure, Step, Summary, Title, Write};
use super::storage::NO_EXPIRY;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{Cluster, Webhook, WebhookConfiguration};
use crate::gitops::synced_by;
use crate::model::Phase;
use crate::object::Document;
use crate::output::Status;
use crate::rules::storage::RECLAIM_POLICY;
use crate::rules::storage::record::Record;
use crate::rules::trash::keeping::destroying_policy;

#[derive(clap::Args)]
pub struct Arguments {}

impl Command for Arguments {
    async fn run(&self, invocation: &Invocation) -> Result<Status> {
        let mut uids_at_start = HashSet::new();
        for configuration in read_configurations(&invocation.cluster).await? {
            uids_at_start.insert(configuration.metadata.uid);
        }
        invocation.run(Disable { uids_at_start }).await
    }
}

struct Disable {
    /// A configuration with any other uid has been created during the run.
    uids_at_start: HashSet<Option<String>>,
}

struct GuardSnapshot {
    configurations: Vec<WebhookConfiguration>,
    refusals: Vec<Refusal>,
    storage: Storage,
}

/// The validating configurations come last, so that data is protected for as long as can be.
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
        Ok(GuardSnapshot {
            configurations,
            refusals,
            storage: Storage::read(cluster).await?,
        })
    }

    fn plan(&self, snapshot: &GuardSnapshot) -> Result<Plan> {
        let mut plan = Plan::default();
        if snapshot.configurations.is_empty() {
            return Ok(plan);
        }
        let endangered = snapshot.storage.endangered_volumes(&snapshot.refusals);
        plan.then_all(endangered.iter().filter_map(retain).collect());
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
        DisableSummary::new(&snapshot.storage)
    }
}

/// The volume gets a record of the trash, so that `restore` and `trash --empty` work on it. The record never expires,
/// since the volume's claim may live on, and a later delete of it must not find the time used up.
fn retain(EndangeredVolume { volume, danger }: &EndangeredVolume<'_>) -> Option<Step> {
    let patch = volume.view(|volume| {
        let policy = destroying_policy(volume)?;
        let record = Record::new(volume, policy, Timestamp::now(), NO_EXPIRY)?;
        Some(record.keeping(volume))
    })?;
    let claim = volume.claim_name();
    let reason = match danger {
        Danger::ClaimIsGone => format!("its claim {claim} is gone"),
        Danger::ClaimIsTerminating => format!("its claim {claim} is being deleted"),
        Danger::NamespaceIsTerminating => {
            format!("the namespace of its claim {claim} is being deleted")
        }
        Danger::RefusedDelete => {
            format!("its claim {claim} may go with a delete that is being refused")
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

/// Names whatever would put the configurations back.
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
        // Helm's own command is the one tool that does nothing until someone runs it.
        if manager.starts_with("Helm release ") {
            plan.note(format!(
                "{manager} has installed the guard, and `helm upgrade` puts the webhooks back"
            ));
        } else {
            plan.note(format!(
                "{manager} manages the guard; suspend it first, or its next sync puts the webhooks back"
            ));
        }
    }
    Ok(())
}
