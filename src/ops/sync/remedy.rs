//! Decides what is to be done about a cause. `stuck` prints the answer, and `mend` carries it out.

use anyhow::Result;

use super::data::{OUT_OF_REACH, danger_of_syncing};
use super::helm::{History, manifest};
use super::journal::{OldObject, Revision};
use super::replaceable::{self, ReplaceableKind};
use super::status::{Cause, Fault, ImmutableChange, ObjectRef, SyncStatus};
use super::survey::Survey;
use super::tool::Tool;
use super::tools::tool_for;
use crate::cluster::{AnyObject, Fields};
use crate::gitops::argo::RESOURCES_FINALIZER;
use crate::gitops::{SyncKind, SyncName, USUAL_ARGO_NAMESPACE, synced_by};
use crate::object::Kind;
use crate::object::text::shell_word;

const CLAIM_STEPS: &str = "This change to a PVC needs its data to be copied. Revert it in Git. Or add a PVC with a new name \
                           in Git, stop the pods, copy the data, and point the pods at the new PVC";
const REFUSED_DELETE_STEPS: &str =
    "Put the object back in Git, or allow its deletion as the error says, and then sync again";
/// A deleted sync can have these, and its tool removes them itself when it is told to leave the sync's objects alone.
const FINALIZERS_OF_TOOLS: [&str; 4] = [
    "finalizers.fluxcd.io",
    RESOURCES_FINALIZER,
    "pre-delete-finalizer.argocd.argoproj.io",
    "post-delete-finalizer.argocd.argoproj.io",
];

#[derive(Clone, PartialEq)]
pub enum Remedy {
    /// Takes the object away, for the tool to create anew.
    Replace(OldObject),
    /// Marks the object as the release's own.
    Adopt(ObjectRef),
    /// Takes the object out of the release's records, so that Helm leaves it to the release that has taken it over.
    Disown(ObjectRef),
    /// Marks this pending revision as failed.
    FailRevision(u64),
    /// Creates again what an uninstall has deleted.
    RestoreRelease,
    /// Rewrites the API versions in Helm's records that are no longer served, or drops objects whose kind is gone.
    CorrectRecords,
    EndOperation,
    /// Lets the sync's deletion finish while its objects stay, and has this parent sync create it again.
    Recreate(SyncName),
    /// Only has the tool try again.
    Retry,
    /// `mend` does nothing, and the user has these steps.
    Decline(String),
}

impl Remedy {
    /// Whether the remedy is of use only if the tool syncs afterwards.
    pub fn needs_sync(&self) -> bool {
        matches!(self, Self::Replace(_) | Self::Adopt(_) | Self::Retry)
    }
}

fn decline(steps: impl Into<String>) -> Remedy {
    Remedy::Decline(steps.into())
}

pub async fn for_cause(
    survey: &Survey,
    tool: &dyn Tool,
    sync: &SyncStatus,
    cause: &Cause,
) -> Result<Remedy> {
    let remedy = match (&cause.fault, &cause.object) {
        (Fault::NeedsPerson(steps), _) => decline(steps),
        (Fault::RefusedDelete, _) => decline(REFUSED_DELETE_STEPS),
        (Fault::WaitsFor(other), _) => decline(format!("Get {other} ready first")),
        _ if sync.is_remote => decline(OUT_OF_REACH),
        (Fault::Immutable(change), Some(object)) => {
            for_immutable_change(survey, tool, sync, object, change).await?
        }
        (Fault::ForeignObject, Some(object)) => for_foreign_object(survey, sync, object).await?,
        (Fault::TakenOver, Some(object)) => Remedy::Disown(object.clone()),
        (Fault::PendingRecord { revision, hooks }, _) => {
            for_pending_record(survey, *revision, hooks).await?
        }
        (Fault::UnfinishedUninstall, _) => for_uninstall(survey, sync).await?,
        (Fault::UnservedKinds, _) => Remedy::CorrectRecords,
        (Fault::BlockingOperation, _) => Remedy::EndOperation,
        (Fault::UnfinishedDeletion, _) => for_deletion(survey, sync).await?,
        _ => Remedy::Retry,
    };
    Ok(remedy)
}

async fn for_immutable_change(
    survey: &Survey,
    tool: &dyn Tool,
    sync: &SyncStatus,
    object: &ObjectRef,
    change: &ImmutableChange,
) -> Result<Remedy> {
    let Some(live) = survey.read(object).await? else {
        return Ok(Remedy::Retry);
    };
    let live_kind = live.path.resource.kind();
    if live_kind == Kind::CLAIM {
        return Ok(decline(CLAIM_STEPS));
    }
    let Some(kind) = ReplaceableKind::of(live_kind) else {
        return Ok(decline(
            "mend does not recreate this kind of object, because deleting one may have side effects. Revert the change \
             in Git, or give the object a new name there",
        ));
    };
    if !tool.manages(sync, &live) {
        return Ok(decline(format!(
            "The labels and annotations of the live object do not say that {} manages it. Give it another name in Git, or delete it yourself",
            sync.name
        )));
    }
    if let Some(reason) = replaceable::reason_to_keep(kind, &live, &change.fields) {
        return Ok(decline(reason));
    }
    if kind == ReplaceableKind::Secret && change.desired.is_none() && sync.renders_a_chart {
        return Ok(decline(
            "A chart can generate new values for this Secret, and mend cannot see them before the old one is gone. \
             Save its values, delete it yourself, and sync again",
        ));
    }

    let mut old = OldObject {
        kind,
        namespace: live.path.namespace.clone(),
        name: live.path.name.clone(),
        uid: live.uid().to_owned(),
        selector_labels: change.selector_labels.clone(),
        failed_revision: None,
        new_replicas: None,
    };
    if let Some(desired) = &change.desired {
        if kind == ReplaceableKind::StatefulSet
            && let Some(objection) = replaceable::objection_to_stateful_set(&live, desired)
        {
            return Ok(decline(objection));
        }
        old.new_replicas = desired.at("spec.replicas").as_i64();
        if kind == ReplaceableKind::Secret
            && let Some(release) = sync.release.clone()
            && let Some(number) = change.failed_revision
        {
            old.failed_revision = Some(Revision { release, number });
        }
        if let Ok(labels) = serde_json::from_value(desired.at("spec.selector.matchLabels").clone())
        {
            old.selector_labels = labels;
        }
    }
    Ok(Remedy::Replace(old))
}

async fn for_foreign_object(
    survey: &Survey,
    sync: &SyncStatus,
    object: &ObjectRef,
) -> Result<Remedy> {
    let Some(live) = survey.read(object).await? else {
        return Ok(Remedy::Retry);
    };
    if let Some(owner) = live.controller() {
        return Ok(decline(format!(
            "It belongs to a {}. Give the chart's object another name",
            owner.text("kind")
        )));
    }
    // The Helm CLI acts only when it is run. Any other tool would take the object back, or prune it.
    let other = live.view_metadata(|metadata| SyncName::of_object(metadata, USUAL_ARGO_NAMESPACE));
    let is_free = other.is_some_and(|other| other.kind == SyncKind::Release || other == sync.name);
    match live.view_metadata(synced_by) {
        Some(tool) if !is_free => Ok(decline(format!(
            "{tool} syncs it. Take it out of that sync without pruning it, or give the chart's object another name"
        ))),
        _ => Ok(Remedy::Adopt(object.clone())),
    }
}

async fn for_pending_record(survey: &Survey, revision: u64, hooks: &[ObjectRef]) -> Result<Remedy> {
    for hook in hooks {
        if survey
            .read(hook)
            .await?
            .is_some_and(|live| is_running(&live))
        {
            return Ok(decline(format!(
                "Its hook {hook} still runs, so Helm may still be running too. Wait for the hook to finish, or delete it yourself"
            )));
        }
    }
    Ok(Remedy::FailRevision(revision))
}

fn is_running(hook: &AnyObject) -> bool {
    match hook.path.resource.kind() {
        Kind::JOB => !replaceable::has_finished(hook),
        Kind::POD => !matches!(hook.text("status.phase"), "Succeeded" | "Failed"),
        _ => false,
    }
}

/// Restores the release, unless the uninstall has deleted an object with data. Such an object would come back empty,
/// and the application would start on it.
async fn for_uninstall(survey: &Survey, sync: &SyncStatus) -> Result<Remedy> {
    let Some(release) = &sync.release else {
        return Ok(Remedy::Retry);
    };
    let history = History::read(&survey.cluster, release).await?;
    let Some(record) = history.last() else {
        return Ok(Remedy::Retry);
    };
    for manifest in manifest::objects(&record.manifest) {
        let object = ObjectRef::of_manifest(&manifest, &record.namespace);
        // A StatefulSet's data is in claims that its uninstall leaves, unless the set is told to take them along.
        let leaves_its_data = object.kind == Kind::STATEFUL_SET.name
            && manifest.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") != "Delete";
        if leaves_its_data || !object.may_hold_data(&survey.policy) {
            continue;
        }
        let live = survey.read(&object).await?;
        if live.is_some_and(|live| !live.is_terminating()) {
            continue;
        }
        return Ok(decline(format!(
            "The uninstall has deleted {object}, which would come back empty. Restore its data first: `gitops-guard \
             trash` lists the volumes that were kept. To start with no data instead, run `helm rollback {} {} -n {}`",
            shell_word(&release.name),
            record.revision,
            shell_word(&release.namespace)
        )));
    }
    Ok(Remedy::RestoreRelease)
}

async fn for_deletion(survey: &Survey, sync: &SyncStatus) -> Result<Remedy> {
    let Some(object) = &sync.object else {
        return Ok(Remedy::Retry);
    };
    let mut finalizers = object.finalizers().into_iter();
    if let Some(other) = finalizers.find(|finalizer| !is_of_a_tool(finalizer)) {
        return Ok(decline(format!(
            "It has the finalizer {other}. Find out why the controller of that finalizer has not removed it"
        )));
    }
    let argo_namespace = match sync.name.kind {
        SyncKind::Application => &sync.name.namespace,
        _ => USUAL_ARGO_NAMESPACE,
    };
    let parent = object.view_metadata(|metadata| SyncName::of_object(metadata, argo_namespace));
    if let Some(parent) = parent.filter(|parent| *parent != sync.name) {
        let tool = tool_for(parent.kind);
        if let Some(status) = tool.read(survey, &parent).await?
            && !status.is_being_deleted()
            && tool.declares(&status, &sync.name)
        {
            return Ok(match danger_of_syncing(survey, &status).await? {
                Some(steps) => decline(steps),
                None => Remedy::Recreate(parent),
            });
        }
    }
    Ok(decline(
        "To keep its objects, put it back in Git, under a Kustomization or an Application, and run `gitops-guard stuck` \
         again. To have them deleted, allow the delete that is being refused. The refused object's Events say how",
    ))
}

fn is_of_a_tool(finalizer: &str) -> bool {
    // A propagation policy or a stage can follow Argo CD's finalizers.
    let name = finalizer.split('/').next().unwrap_or_default();
    FINALIZERS_OF_TOOLS.contains(&name)
}
