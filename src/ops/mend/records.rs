//! The remedies that change Helm's release records, or an object's *marks*: the ownership label and annotations by
//! which Helm recognises the objects of a release.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cluster::{AnyObject, ApiErrorKind, Fields, Resource, Verb};
use crate::gitops::{SyncKind, SyncName};
use crate::object::Kind;
use crate::ops::procedure::{Step, Write};
use crate::ops::sync::helm::manifest::{self, ObjectType};
use crate::ops::sync::helm::{self, History, RELEASE_NAME_KEY, RELEASE_NAMESPACE_KEY, Record};
use crate::ops::sync::{ObjectRef, Remedy, Survey, SyncStatus, path_in};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// A group of writes that were planned from one reading of the cluster.
#[derive(Default)]
pub struct Repair {
    writes: Vec<DescribedWrite>,
}

struct DescribedWrite {
    description: String,
    write: Write,
}

impl Repair {
    fn of(description: String, write: Write) -> Self {
        let mut repair = Self::default();
        repair.add(description, write);
        repair
    }

    fn add(&mut self, description: String, write: Write) {
        self.writes.push(DescribedWrite { description, write });
    }

    pub fn steps(&self) -> Vec<Step> {
        let writes = self.writes.iter();
        writes
            .map(|entry| Step::write(entry.description.clone(), entry.write.clone()))
            .collect()
    }
}

/// Returns, in order, the repairs that these remedies still need.
pub async fn repairs(
    survey: &Survey,
    sync: &SyncStatus,
    remedies: &[Remedy],
) -> Result<Vec<Repair>> {
    let Some(release) = &sync.release else {
        return Ok(Vec::new());
    };
    let history = History::read(&survey.cluster, release).await?;
    let mut repairs = Vec::new();
    for remedy in remedies {
        match (remedy, history.last()) {
            (Remedy::FailRevision(revision), Some(last))
                if last.revision == *revision && last.is_pending() =>
            {
                repairs.push(mark_failed(release, last)?);
            }
            (Remedy::RestoreRelease, Some(last)) if last.status == "uninstalling" => {
                repairs.push(create_missing_objects(survey, sync, release, last).await?);
                repairs.push(mark_failed(release, last)?);
            }
            (Remedy::CorrectRecords, _) => {
                repairs.push(correct_records(survey, release, &history).await?);
            }
            (Remedy::Adopt(object), _) => {
                if let Some(live) = survey.read(object).await? {
                    repairs.extend(adopt(survey, &marked_name(sync, release), &live).await?);
                }
            }
            (Remedy::Disown(object), _) => {
                repairs.push(take_out_of_records(survey, release, object).await?);
            }
            _ => {}
        }
    }
    repairs.retain(|repair| !repair.writes.is_empty());
    Ok(repairs)
}

/// The release's name and namespace as its objects' ownership annotations give them. Under Flux, that is the target
/// namespace, which can differ from the namespace that stores the records.
fn marked_name(sync: &SyncStatus, release: &SyncName) -> SyncName {
    let namespace = match sync.name.kind {
        SyncKind::HelmRelease => sync.targets.first().unwrap_or(&release.namespace),
        _ => &release.namespace,
    };
    SyncName::new(SyncKind::Release, namespace, &release.name)
}

fn marks_of(release: &SyncName) -> Value {
    json!({"metadata": {
        "labels": {MANAGED_BY: "Helm"},
        "annotations": {RELEASE_NAME_KEY: release.name, RELEASE_NAMESPACE_KEY: release.namespace},
    }})
}

fn mark_failed(release: &SyncName, record: &Record) -> Result<Repair> {
    let description = format!(
        "mark revision {} of {release} as failed, so that Helm can upgrade it again",
        record.revision
    );
    let write = record.mark_failed(&format!("it had been left {}", record.status))?;
    Ok(Repair::of(description, write))
}

/// Creates the objects of the record that do not exist.
///
/// The record holds each Secret as it was rendered, so a password that the chart generated comes back as it was. The
/// objects are written as Helm writes them, or its next server-side apply would meet conflicts.
async fn create_missing_objects(
    survey: &Survey,
    sync: &SyncStatus,
    release: &SyncName,
    record: &Record,
) -> Result<Repair> {
    let manager = match sync.name.kind {
        SyncKind::HelmRelease => "helm-controller",
        _ => "helm",
    };
    let verb = if record.is_applied_server_side {
        Verb::Apply { force: false }
    } else {
        Verb::Create
    };
    let marks = marks_of(&marked_name(sync, release));
    let mut resources = ResourcesByVersion::default();
    let mut repair = Repair::default();
    for mut manifest in manifest::objects(&record.manifest) {
        let named = ObjectRef::of_manifest(&manifest, &record.namespace);
        let Some(resource) = resources.find(survey, &manifest).await? else {
            continue;
        };
        let object = path_in(resource, &named.namespace, &named.name);
        // A Job would run again, which is for the next upgrade to decide.
        if resource.kind() == Kind::JOB || survey.cluster.read_any(&object).await?.is_some() {
            continue;
        }
        json_patch::merge(&mut manifest, &marks);
        let description = format!(
            "create {} again, from the manifest of revision {}",
            object.title(),
            record.revision
        );
        let write = Write::CreateAs {
            object,
            manifest,
            verb,
            manager,
        };
        if is_valid(survey, &description, &write).await? {
            repair.add(description, write);
        }
    }
    Ok(repair)
}

/// Whether the API server finds the object valid. A revision that had failed can hold objects that never existed.
async fn is_valid(survey: &Survey, description: &str, write: &Write) -> Result<bool> {
    let step = Step::write(description.to_owned(), write.clone());
    match step.rehearse(&survey.cluster).await {
        Ok(()) => Ok(true),
        Err(error) if ApiErrorKind::of(&error) == Some(ApiErrorKind::Invalid) => Ok(false),
        Err(error) => Err(error),
    }
}

/// A cache of discovery by API version. A manifest has to be sent in its own version, which need not be the preferred
/// one.
#[derive(Default)]
struct ResourcesByVersion(HashMap<String, Vec<Resource>>);

impl ResourcesByVersion {
    async fn find(&mut self, survey: &Survey, manifest: &Value) -> Result<Option<&Resource>> {
        let api_version = manifest.text("apiVersion");
        if !self.0.contains_key(api_version) {
            let resources = survey.cluster.resources_of(api_version).await?;
            self.0.insert(api_version.to_owned(), resources);
        }
        let mut resources = self.0.get(api_version).into_iter().flatten();
        Ok(resources.find(|resource| manifest["kind"] == resource.kind_name))
    }
}

/// Corrects each record that is not superseded, since an uninstall can read another record than an upgrade does.
async fn correct_records(survey: &Survey, release: &SyncName, history: &History) -> Result<Repair> {
    let mut repair = Repair::default();
    for record in &history.records {
        let mut corrected = record.manifest.clone();
        let mut changes = Vec::new();
        for unserved in helm::unserved_types(survey, record).await? {
            let ObjectType { api_version, kind } = &unserved;
            let successor = served_version_of(survey, &unserved);
            corrected = with_version_replaced(&corrected, &unserved, successor);
            changes.push(match successor {
                Some(served) => format!("move each {kind} from {api_version} to {served}"),
                None => format!("forget each {kind} of {api_version}"),
            });
        }
        if !changes.is_empty() {
            let changes = changes.join(", and ");
            let description = format!(
                "in Helm's record of revision {} of {release}, {changes}",
                record.revision
            );
            repair.add(description, record.replace_manifest(&corrected)?);
        }
    }
    Ok(repair)
}

/// The API version that now serves the kind. A built-in kind may have moved to another group, as Ingress did.
fn served_version_of<'a>(survey: &'a Survey, unserved: &ObjectType) -> Option<&'a str> {
    let (kind, _version) = Kind::with_version(&unserved.api_version, &unserved.kind);
    if let Some(resource) = survey.resource_of(kind) {
        return Some(&resource.api_version);
    }
    let mut candidates = survey.resources_called(kind.name);
    candidates.retain(|resource| kind.is_built_in() && resource.kind().is_built_in());
    match candidates.as_slice() {
        [only] => Some(&only.api_version),
        _ => None,
    }
}

/// The manifest with the objects of this type moved to the successor version, or left out if there is none.
fn with_version_replaced(manifest: &str, unserved: &ObjectType, successor: Option<&str>) -> String {
    manifest::edit(manifest, |mut object| {
        if ObjectType::of(&object) == *unserved {
            object["apiVersion"] = json!(successor?);
        }
        Some(object)
    })
}

/// Gives the object the release's ownership label and annotations.
///
/// An upgrade or uninstall deletes what its records list, whoever owns it now. So the object is first removed from the
/// records of the release that owned it. It also gets `helm.sh/resource-policy: keep`, in case a running upgrade of
/// that release has already read its record.
async fn adopt(survey: &Survey, release: &SyncName, live: &AnyObject) -> Result<Vec<Repair>> {
    let owner = helm::release_of(live);
    if owner.as_ref() == Some(release) && live.label(MANAGED_BY) == Some("Helm") {
        return Ok(Vec::new());
    }
    let title = live.path.title();
    let mut repairs = Vec::new();
    let mut patch = marks_of(release);
    let mut description = format!("give {title} the ownership label and annotations of {release}");
    if let Some(other) = owner.filter(|owner| owner != release) {
        let object = ObjectRef::of_manifest(live, "");
        repairs.push(take_out_of_records(survey, &other, &object).await?);
        patch["metadata"]["annotations"]["helm.sh/resource-policy"] = json!("keep");
        description.push_str(", and helm.sh/resource-policy: keep");
    }
    repairs.push(Repair::of(description, Write::patch_any(live, patch)));
    Ok(repairs)
}

async fn take_out_of_records(
    survey: &Survey,
    owner: &SyncName,
    object: &ObjectRef,
) -> Result<Repair> {
    let mut repair = Repair::default();
    for record in History::read_whole(&survey.cluster, owner).await?.records {
        let is_the_object =
            |found: &Value| ObjectRef::of_manifest(found, &record.namespace).may_be(object);
        let remaining = manifest::edit(&record.manifest, |found| {
            (!is_the_object(&found)).then_some(found)
        });
        ensure!(
            !manifest::objects(&remaining).iter().any(is_the_object),
            "{object} cannot be taken out of Helm's record of revision {} of {owner}",
            record.revision
        );
        if remaining != record.manifest {
            let description = format!(
                "take {object} out of Helm's record of revision {} of {owner}, so that this release cannot delete it",
                record.revision
            );
            repair.add(description, record.replace_manifest(&remaining)?);
        }
    }
    Ok(repair)
}
