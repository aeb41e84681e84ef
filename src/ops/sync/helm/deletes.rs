//! What Helm's next upgrade or uninstall would delete, of the objects that hold data.
//!
//! Helm deletes what its release records list, even if another release has taken the object over since. The guard
//! cannot tell that from a delete request, so it sends the user to `stuck`.

use anyhow::Result;

use super::history::History;
use super::manifest;
use super::record::Record;
use crate::cluster::{AnyObject, Fields};
use crate::gitops::{Removal, SyncKind, SyncName};
use crate::ops::sync::data::{is_exposed, policy_of, way_to_allow};
use crate::ops::sync::status::{Cause, DeployedObject, Fault, ObjectRef, SyncStatus};
use crate::ops::sync::survey::Survey;
use crate::policy::Policy;

pub const RELEASE_NAME_KEY: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE_KEY: &str = "meta.helm.sh/release-namespace";

/// The release that an object's ownership annotations name.
pub fn release_of(live: &AnyObject) -> Option<SyncName> {
    let namespace = live.annotation(RELEASE_NAMESPACE_KEY)?;
    let name = live.annotation(RELEASE_NAME_KEY)?;
    let is_named = !namespace.is_empty() && !name.is_empty();
    is_named.then(|| SyncName::new(SyncKind::Release, namespace, name))
}

/// Adds the release's data to `status`, with a cause for each object that Helm would delete from under another release.
pub async fn explain_deletes(
    survey: &Survey,
    history: &History,
    status: &mut SyncStatus,
) -> Result<()> {
    let (Some(release), Some(baseline)) = (&status.release, history.baseline()) else {
        return Ok(());
    };
    let itself = SyncName::new(SyncKind::Release, &baseline.namespace, &release.name);
    status.deployed_data = data_of(baseline, &survey.policy);
    if status.causes.is_empty() {
        return Ok(());
    }

    let uninstall = history.last().filter(|last| last.status == "uninstalling");
    let to_delete = match uninstall {
        Some(record) => deleted_by_uninstall(record, &survey.policy),
        None => status.data_to_prune.clone(),
    };
    let mut taken_over = Vec::new();
    let mut has_own_data = false;
    for object in to_delete {
        let Some(live) = survey.read(&object).await? else {
            continue;
        };
        if let Some(other) = release_of(&live).filter(|owner| *owner != itself) {
            status.data_to_prune.retain(|listed| *listed != object);
            status.deployed_data.retain(|data| data.object != object);
            let problem = format!("{other} has taken it over, but this release would delete it");
            taken_over.push(Cause::new(Fault::TakenOver, problem).about(object));
        } else if uninstall.is_some() && is_exposed(status, &live) {
            has_own_data = true;
            status.notes.push(format!(
                "The uninstall has not deleted {object}, and no other release has taken it over. {}",
                way_to_allow(&live)
            ));
        }
    }
    if !taken_over.is_empty() && !has_own_data {
        // The uninstall was refused only for the other release's sake, so it should finish rather than be undone.
        status.causes.retain(|cause| {
            !matches!(
                cause.fault,
                Fault::UnfinishedUninstall | Fault::UnfinishedDeletion
            )
        });
    }
    status.causes.extend(taken_over);
    Ok(())
}

fn deleted_by_uninstall(record: &Record, policy: &Policy) -> Vec<ObjectRef> {
    let mut data = data_of(record, policy);
    data.retain(|deployed| !deployed.is_kept_by_manifest);
    data.into_iter().map(|deployed| deployed.object).collect()
}

fn data_of(record: &Record, policy: &Policy) -> Vec<DeployedObject> {
    let helm = policy_of(SyncKind::Release);
    let mut data = Vec::new();
    for manifest in manifest::objects(&record.manifest) {
        let object = ObjectRef::of_manifest(&manifest, &record.namespace);
        if object.may_hold_data(policy) {
            data.push(DeployedObject {
                object,
                is_kept_by_manifest: !helm.deletes(&manifest, Removal::Alone),
            });
        }
    }
    data
}
