//! `doctor`'s checks of the trash, which retains the volume of a deleted claim for a while. Two dry runs on a bound
//! volume show that the guard blocks its move to the Released phase, and has the permission to set its reclaim policy
//! to `Retain`. The other checks name the volumes that should be in the trash but are not, and those that will never
//! expire.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::check::{Check, some_names};
use super::policy::Enforced;
use crate::cluster::{
    Address, ApiError, ApiErrorKind, Cluster, Detail, FIELD_MANAGER, GuardDenial, Resource, Verb,
    Webhook, WriteOptions,
};
use crate::object::Json;
use crate::policy::Policy;
use crate::rules::storage::record::{self, Record};
use crate::rules::storage::{Claim, ClaimName, ClaimRef, Claims};
use crate::rules::trash::keeping;

const NAME: &str = "trash";
/// How long a working guard may take to put a volume in the trash after its claim is deleted.
const GUARD_REACTION_TIME: Duration = Duration::from_secs(3);

/// The cluster's volumes, grouped by their state with regard to the trash.
#[derive(Default)]
struct VolumeSurvey {
    in_trash: usize,
    /// The volumes whose claims are gone, and which are not yet in the trash.
    waiting: Vec<String>,
    /// The volumes that are in the trash, and will not leave it by themselves.
    stuck: Vec<String>,
    /// A volume to try the dry runs on.
    sample: Option<BoundVolume>,
}

/// A volume that the trash takes when its claim is gone.
struct BoundVolume {
    name: String,
    claim: ClaimRef,
    /// The patch with which the guard would put the volume in the trash.
    keeping_patch: Value,
}

#[derive(Default)]
struct ExistingClaims {
    uids: HashSet<String>,
    bound: Claims,
}

pub async fn check(
    cluster: &Cluster,
    webhooks: &[Webhook],
    policy: &Policy,
    enforced: &Enforced,
) -> Vec<Check> {
    if !policy.trash.enabled {
        return vec![Check::note(
            NAME,
            "the trash is off, so a deleted volume cannot be brought back",
            "set the chart's config.trash.enabled to true",
        )];
    }
    let holds_releases = webhooks
        .iter()
        .any(|webhook| webhook.gets_releases() && webhook.fails_closed());
    if !holds_releases {
        return vec![Check::fault(
            NAME,
            "no webhook that fails closed is told when a volume's PVC is gone, so the trash keeps nothing",
            "switch the trash on through the chart's values",
        )];
    }
    match check_volumes(cluster, policy, enforced).await {
        Ok(checks) => checks,
        Err(error) => vec![Check::skipped(NAME, format!("{error:#}"))],
    }
}

async fn check_volumes(
    cluster: &Cluster,
    policy: &Policy,
    enforced: &Enforced,
) -> Result<Vec<Check>> {
    let mut survey = VolumeSurvey::read(cluster, policy).await?;
    if !survey.waiting.is_empty() {
        // A claim may have gone a moment ago, so only the volumes that still wait a little later count.
        let waited_before = survey.waiting;
        tokio::time::sleep(GUARD_REACTION_TIME).await;
        survey = VolumeSurvey::read(cluster, policy).await?;
        survey
            .waiting
            .retain(|volume| waited_before.contains(volume));
    }

    let mut checks = vec![try_the_trash(cluster, &survey, enforced).await?];
    if !survey.waiting.is_empty() {
        let names = some_names(&survey.waiting);
        checks.push(Check::fault(
            NAME,
            format!(
                "these volumes have lost their PVCs, and wait for a guard to keep them: {names}"
            ),
            "bring a replica back, or run `gitops-guard disable`, which retains them; deleting the webhooks by hand, or switching the trash off, destroys them",
        ));
    }
    if !survey.stuck.is_empty() {
        let names = some_names(&survey.stuck);
        checks.push(Check::note(
            NAME,
            format!("these volumes will not leave the trash by themselves: {names}"),
            "restore them, or destroy them yourself",
        ));
    }
    Ok(checks)
}

impl VolumeSurvey {
    async fn read(cluster: &Cluster, policy: &Policy) -> Result<Self> {
        let mut survey = Self::default();
        let mut bound_volumes = Vec::new();
        cluster
            .list(&Resource::volumes(), None, Detail::Whole, |volume| {
                if record::is_kept(volume) {
                    survey.add_kept(volume);
                } else if let Some(bound) = BoundVolume::read(policy, volume) {
                    bound_volumes.push(bound);
                }
            })
            .await?;

        let claims = ExistingClaims::read(cluster).await?;
        for volume in bound_volumes {
            if !claims.uids.contains(&volume.claim.uid) {
                survey
                    .waiting
                    .push(format!("{} (of {})", volume.name, volume.claim));
            } else if survey.sample.is_none() && !claims.bound.is_temporary(&volume.claim) {
                // A pod's ephemeral claim or a backup's clone cannot be the sample, since the trash does not take its
                // volume.
                survey.sample = Some(volume);
            }
        }
        Ok(survey)
    }

    fn add_kept(&mut self, volume: Json<'_>) {
        self.in_trash += 1;
        let name = volume.at("metadata.name").string();
        if let Err(error) = Record::read(volume) {
            self.stuck.push(format!("{name} ({error})"));
        } else if keeping::is_retained_by_others(volume) {
            self.stuck
                .push(format!("{name} (someone else has asked for Retain too)"));
        }
    }
}

impl BoundVolume {
    fn read(policy: &Policy, volume: Json<'_>) -> Option<Self> {
        if !volume.at("status.phase").is("Bound") {
            return None;
        }
        let record = keeping::entry(policy, volume, Timestamp::now())?;
        let mut keeping_patch = record.keeping(volume);
        // The resourceVersion precondition is dropped. The dry run tests the guard's permissions, and must not fail
        // because the volume has changed meanwhile.
        keeping_patch["metadata"]["resourceVersion"] = Value::Null;
        Some(Self {
            name: volume.at("metadata.name").string().into_owned(),
            claim: record.claim,
            keeping_patch,
        })
    }

    /// Dry-runs the status update with which the binder would move the volume to the Released phase.
    async fn try_release(&self, cluster: &Cluster) -> Result<Result<Value, ApiError>> {
        let patch = json!({"status": {"phase": "Released"}});
        self.try_patch(cluster, Verb::MergeStatus, &patch, None)
            .await
    }

    /// Dry-runs the patch that puts the volume in the trash, as `guard_user`.
    async fn try_keeping(
        &self,
        cluster: &Cluster,
        guard_user: &str,
    ) -> Result<Result<Value, ApiError>> {
        self.try_patch(
            cluster,
            Verb::MergePatch,
            &self.keeping_patch,
            Some(guard_user),
        )
        .await
    }

    async fn try_patch(
        &self,
        cluster: &Cluster,
        verb: Verb,
        patch: &Value,
        user: Option<&str>,
    ) -> Result<Result<Value, ApiError>> {
        let address = Address {
            resource: &Resource::volumes(),
            namespace: "",
            name: &self.name,
        };
        let options = WriteOptions {
            verb,
            field_manager: FIELD_MANAGER,
            user,
        };
        cluster.dry_run(address, patch, options).await
    }
}

impl ExistingClaims {
    async fn read(cluster: &Cluster) -> Result<Self> {
        let mut claims = Self::default();
        let add = |claim: Json<'_>| {
            claims
                .uids
                .insert(claim.at("metadata.uid").string().into_owned());
            claims
                .bound
                .set(ClaimName::of(claim), Claim::if_bound(claim));
        };
        cluster
            .list(&Resource::claims(), None, Detail::Whole, add)
            .await?;
        Ok(claims)
    }
}

async fn try_the_trash(
    cluster: &Cluster,
    survey: &VolumeSurvey,
    enforced: &Enforced,
) -> Result<Check> {
    let Some(volume) = &survey.sample else {
        return Ok(Check::skipped(
            NAME,
            "the trash is on, and there is no bound volume to try it on",
        ));
    };
    let name = &volume.name;
    let not_held = |answer: &str| {
        let detail =
            format!("the guard did not hold a dry run of the release of volume {name}: {answer}");
        Check::fault(NAME, detail, "mend the faults above")
    };
    match volume.try_release(cluster).await? {
        Err(refusal) if refusal.kind == ApiErrorKind::DeniedByGuard(GuardDenial::ReleaseHeld) => {}
        Err(refusal) if refusal.is_forbidden() => {
            return Ok(Check::skipped(
                NAME,
                "you may not try the release of a volume in a dry run",
            ));
        }
        Err(refusal) => return Ok(not_held(&refusal.message)),
        Ok(_) => return Ok(not_held("it passed")),
    }

    let held = format!("the guard held a dry run of the release of volume {name}");
    let guard_user = match &enforced.service_account {
        Some(user) if enforced.is_confirmed => user,
        _ => {
            return Ok(Check::skipped(
                NAME,
                format!("{held}, but not every replica has confirmed the configuration"),
            ));
        }
    };
    let check = match volume.try_keeping(cluster, guard_user).await? {
        Ok(_) => Check::ok(
            NAME,
            format!(
                "{held}, and may retain it; {} in the trash",
                survey.in_trash
            ),
        ),
        Err(refusal) if refusal.kind == ApiErrorKind::ImpersonationDenied => Check::skipped(
            NAME,
            format!("{held}, but you may not try its right to retain it"),
        ),
        Err(refusal) => Check::fault(
            NAME,
            format!("the guard cannot retain volume {name}, so released volumes wait: {refusal}"),
            "give it the rights of the chart's ClusterRole, and let its patch pass other admission policies",
        ),
    };
    Ok(check)
}
