//! What Helm's next upgrade or uninstall would delete, of the objects that hold data.
//!
//! Helm deletes what its release records list, even if another release has taken the object over since. The guard
//! cannot tell that from a delete request, so it sends the user to `stuck`.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;

use super::history::History;
use super::manifest;
use super::record::Record;
use crate::cluster::{AnyObject, Detail, Fields, Resource};
use crate::gitops::{Removal, SyncKind, SyncName};
use crate::object::{Json, Kind};
use crate::ops::sync::data::{is_exposed, policy_of, way_to_allow};
use crate::ops::sync::status::{Cause, DeployedObject, Fault, ObjectRef, SyncStatus};
use crate::ops::sync::survey::{DataOfReleases, ObjectOfRelease, Survey};
use crate::policy::Policy;

const DEPLOYED_RECORDS: &str = "owner=helm,status=deployed";
pub const RELEASE_NAME_KEY: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE_KEY: &str = "meta.helm.sh/release-namespace";

/// The release that an object's ownership annotations name.
pub fn release_of(live: &AnyObject) -> Option<SyncName> {
    let namespace = live.annotation(RELEASE_NAMESPACE_KEY)?;
    let name = live.annotation(RELEASE_NAME_KEY)?;
    let is_named = !namespace.is_empty() && !name.is_empty();
    is_named.then(|| SyncName::new(SyncKind::Release, namespace, name))
}

/// Lists the release's objects with data in `status`. Then it looks at those that the next upgrade or uninstall would
/// delete: one that another release uses becomes a cause, and one that an uninstall has left becomes a note.
pub async fn explain_deletes(
    survey: &Survey,
    history: &History,
    status: &mut SyncStatus,
) -> Result<()> {
    let (Some(release), Some(baseline)) = (&status.release, history.baseline()) else {
        return Ok(());
    };
    let itself = SyncName::new(SyncKind::Release, &baseline.namespace, &release.name);
    let storage_namespace = release.namespace.clone();
    status.deployed_data = Some(data_of(baseline, &survey.policy));
    let uninstall = history.last().filter(|last| last.status == "uninstalling");
    // An uninstall of the Helm CLI has no cause until it is old, but the guard sends the user here at once.
    let is_recent_uninstall =
        uninstall.is_some() && status.name.kind == SyncKind::Release && status.is_busy;
    if status.causes.is_empty() && !is_recent_uninstall {
        return Ok(());
    }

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
        let named = release_of(&live).filter(|owner| *owner != itself);
        let mut namespaces = vec![storage_namespace.as_str(), live.path.namespace.as_str()];
        namespaces.extend(named.as_ref().map(|owner| owner.namespace.as_str()));
        let mut other_user = other_deployed_release(survey, &itself, &namespaces, &live).await?;
        // The annotations alone are weak evidence: the release that they name may be leaving too, as after a rename
        // that has been reverted. An upgrade can spare the object on that evidence, but an uninstall cannot be undone.
        if other_user.is_none() && uninstall.is_none() {
            other_user.clone_from(&named);
        }
        if let Some(other) = other_user {
            status.data_to_prune.retain(|listed| *listed != object);
            if let Some(deployed) = &mut status.deployed_data {
                deployed.retain(|data| data.object != object);
            }
            let problem = format!("{other} uses it now, but this release would delete it");
            taken_over.push(Cause::new(Fault::TakenOver, problem).about(object));
        } else if uninstall.is_some() && is_exposed(status, &live) {
            has_own_data = true;
            status.notes.push(match named {
                Some(other) => format!("The uninstall has not deleted {object}, whose annotations name {other}"),
                None => format!(
                    "The uninstall has not deleted {object}, and no other release is known to use it. {}",
                    way_to_allow(&live)
                ),
            });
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
    if is_recent_uninstall && has_own_data {
        status.causes.push(recent_uninstall(&status.name));
    }
    status.causes.extend(taken_over);
    Ok(())
}

fn recent_uninstall(release: &SyncName) -> Cause {
    let steps = format!(
        "To keep the release, make sure that Helm has ended, and run `{} --older-than 0s`",
        release.mend_command()
    );
    let problem = "its uninstall has been refused, or is still running";
    Cause::new(Fault::NeedsPerson(steps), problem)
}

/// Another release that has deployed the object, among those whose records are in these namespaces. While two releases
/// both have an object, its annotations only name whichever was upgraded last.
async fn other_deployed_release(
    survey: &Survey,
    itself: &SyncName,
    namespaces: &[&str],
    live: &AnyObject,
) -> Result<Option<SyncName>> {
    let object = ObjectRef::of_manifest(live, "");
    for namespace in namespaces.iter().filter(|namespace| !namespace.is_empty()) {
        let reading = read_data_of_releases(survey, namespace);
        let data = survey.data_of_releases.get(namespace, reading).await?;
        let mut namesakes = data.get(&object.name).into_iter().flatten();
        let other =
            namesakes.find(|entry| entry.release != *itself && entry.object.may_be(&object));
        if let Some(other) = other {
            return Ok(Some(other.release.clone()));
        }
    }
    Ok(None)
}

async fn read_data_of_releases(survey: &Survey, namespace: &str) -> Result<DataOfReleases> {
    let mut data = DataOfReleases::new();
    let visit = |secret: Json<'_>| {
        // A record that does not decode is reported with its own release.
        let Ok(record) = Record::decode(secret) else {
            return;
        };
        let name = secret.at("metadata.labels.name").string();
        let release = SyncName::new(SyncKind::Release, &record.namespace, &name);
        for DeployedObject { object, .. } in data_of(&record, &survey.policy) {
            let release = release.clone();
            let namesakes = data.entry(object.name.clone()).or_default();
            namesakes.push(ObjectOfRelease { object, release });
        }
    };
    let secrets = Resource::of::<Secret>();
    survey
        .cluster
        .list_selected(
            &secrets,
            Some(namespace),
            DEPLOYED_RECORDS,
            Detail::Whole,
            visit,
        )
        .await?;
    Ok(data)
}

fn deleted_by_uninstall(record: &Record, policy: &Policy) -> Vec<ObjectRef> {
    let mut data = data_of(record, policy);
    data.retain(|deployed| !deployed.is_kept_by_manifest);
    data.into_iter().map(|deployed| deployed.object).collect()
}

fn data_of(record: &Record, policy: &Policy) -> Vec<DeployedObject> {
    let helm = policy_of(SyncKind::Release);
    let mut data = Vec::new();
    // Most documents are of other kinds, which shows without parsing them.
    let mut documents = manifest::documents(&record.manifest);
    documents.retain(|document| {
        manifest::types_in(document).iter().any(|found| {
            let (kind, _version) = Kind::with_version(&found.api_version, &found.kind);
            let any_object = ObjectRef::new(kind.name, "", "").in_group(kind.group);
            any_object.may_hold_data(policy)
        })
    });
    for manifest in manifest::objects(&documents.concat()) {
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
