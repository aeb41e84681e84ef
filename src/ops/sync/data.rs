//! Decides whether letting a sync go on would lose data.

use anyhow::Result;

use super::status::SyncStatus;
use super::survey::Survey;
use crate::cluster::{AnyObject, Fields};
use crate::gitops::argo::RESOURCES_FINALIZER;
use crate::gitops::{Reconciler, Removal, SyncKind, SyncPolicy};
use crate::object::Kind;
use crate::object::text::shell_word;
use crate::policy::DELETIONS_KEY;

pub const OUT_OF_REACH: &str = "Its objects are in another cluster, which mend cannot reach. Fix the cause in that cluster, or in Git";

/// The rules by which this kind of sync deletes objects. The Helm CLI has those of a `HelmRelease`.
pub fn policy_of(kind: SyncKind) -> SyncPolicy {
    SyncPolicy::of(match kind {
        SyncKind::Kustomization => Reconciler::Kustomization,
        SyncKind::HelmRelease | SyncKind::Release => Reconciler::HelmRelease,
        SyncKind::Application => Reconciler::Application,
        SyncKind::Namespace => Reconciler::Unknown,
    })
}

/// Whether the sync would destroy data if it came to delete this object, which is of a kind that can hold data.
pub fn is_exposed(sync: &SyncStatus, live: &AnyObject) -> bool {
    let removal = if sync.is_being_deleted() {
        Removal::WithRoot
    } else {
        Removal::Alone
    };
    let may_go = live.is_terminating() || live.annotation(DELETIONS_KEY) == Some("allow");
    !may_go && takes_data_along(live) && policy_of(sync.name.kind).deletes(live, removal)
}

fn takes_data_along(live: &AnyObject) -> bool {
    let kind = live.path.resource.kind();
    if kind == Kind::STATEFUL_SET {
        return live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete";
    }
    if kind == Kind::new("argoproj.io", "Application") {
        let mut finalizers = live.finalizers().into_iter();
        return finalizers.any(|finalizer| finalizer.starts_with(RESOURCES_FINALIZER));
    }
    true
}

/// Why having the tool sync could lose data, with the steps to take instead.
pub async fn danger_of_syncing(survey: &Survey, sync: &SyncStatus) -> Result<Option<String>> {
    let name = &sync.name;
    if sync.is_remote {
        return Ok(Some(format!(
            "{name} deploys to another cluster, so mend cannot see what its next sync would delete. Sync it yourself"
        )));
    }
    if let Some(setting) = sync.uninstalling_setting
        && !sync.is_being_deleted()
    {
        return Ok(Some(format!(
            "If the next attempt failed, Flux would uninstall the release, which has data. Take {setting} out of the \
             HelmRelease in Git first"
        )));
    }
    for object in &sync.data_to_prune {
        let Some(live) = survey.read(object).await? else {
            continue;
        };
        if !is_exposed(sync, &live) {
            continue;
        }
        let way_to_keep = if sync.is_being_deleted() {
            "annotate it with argocd.argoproj.io/sync-options=Delete=false"
        } else {
            "put it back in Git"
        };
        return Ok(Some(format!(
            "Once {name} goes on, it deletes {object}, which can hold data. To keep it, {way_to_keep}. {}",
            way_to_allow(&live)
        )));
    }
    Ok(None)
}

pub fn way_to_allow(live: &AnyObject) -> String {
    let namespace_flag = match live.path.namespace.as_str() {
        "" => String::new(),
        namespace => format!(" -n {}", shell_word(namespace)),
    };
    format!(
        "To allow the delete, run `kubectl annotate {} {}{namespace_flag} {DELETIONS_KEY}=allow --overwrite`",
        live.path.resource,
        shell_word(&live.path.name)
    )
}
