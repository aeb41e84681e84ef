//! The records of one Helm release, and what they tell of why it is stuck.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::manifest::{self, ObjectType};
use super::record::Record;
use crate::cluster::objects::ObjectPath;
use crate::cluster::{Cluster, Detail, Fields, Resource};
use crate::gitops::{SyncKind, SyncName};
use crate::object::text::shell_word;
use crate::object::{Document, Json, Kind};
use crate::ops::sync::status::{Cause, Fault, ObjectRef, SyncStatus};
use crate::ops::sync::survey::Survey;
use crate::policy::Policy;

const EVERY_RECORD: &str = "owner=helm";
/// This label selector leaves out the superseded records. They are the most, and no upgrade reads them.
const CURRENT_RECORDS: &str = "owner=helm,status!=superseded";

/// The API server's error does not say which of these fields of a `StatefulSet` has changed.
const IMMUTABLE_SET_FIELDS: [&str; 4] = [
    "spec.podManagementPolicy",
    "spec.selector",
    "spec.serviceName",
    "spec.volumeClaimTemplates",
];

#[derive(Default)]
pub struct History {
    /// Oldest first.
    pub records: Vec<Record>,
    /// One cause for each record that does not decode.
    unreadable: Vec<Cause>,
}

impl History {
    /// Reads the records that are not superseded.
    pub async fn read(cluster: &Cluster, release: &SyncName) -> Result<Self> {
        Self::read_selected(cluster, release, CURRENT_RECORDS).await
    }

    /// As [`Self::read`], for `stuck`. The API server answers a label selector by going through every Secret of the
    /// namespace, and Flux can keep all its releases in one. So the records' names are listed once for a namespace.
    pub async fn read_among_many(survey: &Survey, release: &SyncName) -> Result<Self> {
        let namespace = &release.namespace;
        let listing = list_record_names(&survey.cluster, namespace);
        let names = survey.record_names.get(namespace, listing).await?;
        let mut history = Self::default();
        for name in names.get(&release.name).into_iter().flatten() {
            let path = ObjectPath::new::<Secret>(namespace, name);
            if let Some(text) = survey.cluster.get(path.address()).await? {
                history.add(Document::parse(&text)?.root());
            }
        }
        history.records.sort_by_key(|record| record.revision);
        Ok(history)
    }

    fn add(&mut self, secret: Json<'_>) {
        match Record::decode(secret) {
            Ok(record) => self.records.push(record),
            Err(error) => self.unreadable.push(unreadable(secret, &error)),
        }
    }

    /// Reads every record, since a rollback can go to any of them.
    pub async fn read_whole(cluster: &Cluster, release: &SyncName) -> Result<Self> {
        Self::read_selected(cluster, release, EVERY_RECORD).await
    }

    async fn read_selected(cluster: &Cluster, release: &SyncName, selector: &str) -> Result<Self> {
        let mut history = Self::default();
        let visit = |secret: Json<'_>| history.add(secret);
        let selector = format!("{selector},name={}", release.name);
        let secrets = Resource::of::<Secret>();
        let namespace = Some(release.namespace.as_str());
        cluster
            .list_selected(&secrets, namespace, &selector, Detail::Whole, visit)
            .await?;
        history.records.sort_by_key(|record| record.revision);
        Ok(history)
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.unreadable.is_empty()
    }

    pub fn last(&self) -> Option<&Record> {
        self.records.last()
    }

    /// The record that the next upgrade compares the chart with.
    pub fn baseline(&self) -> Option<&Record> {
        let mut newest_first = self.records.iter().rev();
        let deployed = newest_first.find(|record| record.status == "deployed");
        deployed.or(self.last().filter(|last| last.status != "uninstalled"))
    }

    /// The record of the upgrade that has just failed. After a rollback it is the last but one.
    fn failed_upgrade(&self) -> Option<&Record> {
        let last_revision = self.last()?.revision;
        let mut newest_first = self.records.iter().rev();
        let failed = newest_first.find(|record| record.status == "failed");
        failed.filter(|record| last_revision - record.revision <= 1)
    }

    pub fn may_hold_data(&self, policy: &Policy) -> bool {
        let mut objects = self.records.iter().flat_map(objects_of);
        objects.any(|object| object.may_hold_data(policy))
    }

    pub fn unfinished_uninstall(&self) -> Option<Cause> {
        let last = self.last().filter(|last| last.status == "uninstalling")?;
        let problem = format!(
            "revision {} is still uninstalling, which happens when a delete is refused",
            last.revision
        );
        Some(Cause::new(Fault::UnfinishedUninstall, problem))
    }

    /// Adds what the records show to `status`: the desired object of each immutable change, the data that the next
    /// upgrade would delete, and causes for kinds that are not served and for unreadable records.
    pub async fn explain(&self, survey: &Survey, status: &mut SyncStatus) -> Result<()> {
        for cause in &mut status.causes {
            // `mend` always declines a `RefusedDelete`. Under Helm the user may since have allowed the delete, and then
            // needs a retry, which Helm never makes by itself. `data_to_prune` still stops a retry that would lose data.
            if matches!(cause.fault, Fault::RefusedDelete) {
                cause.fault = Fault::Unknown;
            }
        }
        if let Some(failed) = self.failed_upgrade()
            && !status.causes.is_empty()
        {
            let desired = manifest::objects(&failed.manifest);
            let baseline = self.baseline().map(|record| record.manifest.as_str());
            let deployed = manifest::objects(baseline.unwrap_or_default());
            for cause in &mut status.causes {
                add_desired_object(cause, &desired, failed);
                name_changed_fields(cause, &deployed, &failed.namespace);
            }
            status.data_to_prune = self.data_missing_from(failed, &survey.policy);
        }
        if let Some(baseline) = self.baseline()
            && baseline.status != "uninstalling"
        {
            for ObjectType { api_version, kind } in unserved_types(survey, baseline).await? {
                let problem = format!(
                    "revision {} has a {kind} of {api_version}, which the cluster no longer serves",
                    baseline.revision
                );
                status
                    .causes
                    .push(Cause::new(Fault::UnservedKinds, problem));
            }
        }
        status.causes.extend_from_slice(&self.unreadable);
        Ok(())
    }

    /// The objects with data that have left the chart in the failed upgrade. Helm deletes objects only after every
    /// update has passed, so the next upgrade would delete these.
    fn data_missing_from(&self, failed: &Record, policy: &Policy) -> Vec<ObjectRef> {
        let desired = objects_of(failed);
        let mut missing = self.baseline().map(objects_of).unwrap_or_default();
        missing.retain(|object| {
            object.may_hold_data(policy) && !desired.iter().any(|kept| kept.may_be(object))
        });
        missing
    }
}

fn objects_of(record: &Record) -> Vec<ObjectRef> {
    let objects = manifest::objects(&record.manifest);
    objects
        .iter()
        .map(|object| ObjectRef::of_manifest(object, &record.namespace))
        .collect()
}

/// Gives an immutable change its object from the failed revision's manifest. The manifest also supplies the group and
/// the namespace, which the error of a client-side apply lacks.
fn add_desired_object(cause: &mut Cause, desired: &[Value], failed: &Record) {
    let namespace = &failed.namespace;
    let Fault::Immutable(change) = &mut cause.fault else {
        return;
    };
    let Some(named) = &mut cause.object else {
        return;
    };
    let mut wanted = named.clone();
    if wanted.group.is_none() {
        wanted.namespace.clear();
    }
    let mut matching = desired
        .iter()
        .filter(|object| ObjectRef::of_manifest(object, namespace).may_be(&wanted));
    if let Some(object) = matching.next()
        && matching.next().is_none()
    {
        *named = ObjectRef::of_manifest(object, namespace);
        change.desired = Some(object.clone());
        change.failed_revision = Some(failed.revision);
    }
}

/// Names the immutable fields in which a `StatefulSet`'s new manifest differs from the deployed one.
fn name_changed_fields(cause: &mut Cause, deployed: &[Value], namespace: &str) {
    let (Fault::Immutable(change), Some(object)) = (&mut cause.fault, &cause.object) else {
        return;
    };
    if object.kind != Kind::STATEFUL_SET.name || change.fields != ["spec"] {
        return;
    }
    let mut manifests = deployed.iter();
    let old = manifests.find(|manifest| ObjectRef::of_manifest(manifest, namespace) == *object);
    let (Some(old), Some(new)) = (old, &change.desired) else {
        return;
    };
    let mut fields = IMMUTABLE_SET_FIELDS.map(str::to_owned).to_vec();
    fields.retain(|field| old.at(field) != new.at(field));
    if !fields.is_empty() {
        cause.problem = format!("{} cannot be changed", fields.join(", "));
        change.fields = fields;
    }
}

async fn list_record_names(
    cluster: &Cluster,
    namespace: &str,
) -> Result<BTreeMap<String, Vec<String>>> {
    let mut names: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let visit = |secret: Json<'_>| {
        let release = secret.at("metadata.labels.name").string().into_owned();
        let name = secret.at("metadata.name").string().into_owned();
        names.entry(release).or_default().push(name);
    };
    let secrets = Resource::of::<Secret>();
    cluster
        .list_selected(
            &secrets,
            Some(namespace),
            CURRENT_RECORDS,
            Detail::Metadata,
            visit,
        )
        .await?;
    Ok(names)
}

fn unreadable(secret: Json<'_>, error: &anyhow::Error) -> Cause {
    let namespace = secret.at("metadata.namespace").string();
    let name = secret.at("metadata.name").string();
    let steps = format!(
        "Restore the Secret from a backup. If Helm cannot read it either, delete it with `kubectl delete secret {} -n {}`",
        shell_word(&name),
        shell_word(&namespace)
    );
    let problem = format!("this Helm release record cannot be read, because {error}");
    Cause::new(Fault::NeedsPerson(steps), problem)
        .about(ObjectRef::new("Secret", &namespace, &name))
}

fn undiscovered_types(survey: &Survey, record: &Record) -> BTreeSet<ObjectType> {
    let documents = manifest::documents(&record.manifest).into_iter();
    documents
        .flat_map(manifest::types_in)
        // A kind whose name ends in `List` only wraps other objects, and no API serves it.
        .filter(|found| !found.kind.ends_with("List"))
        .filter(|found| !survey.has_discovered(&found.api_version, &found.kind))
        .collect()
}

/// The types in the record that the cluster does not serve. Each type that discovery did not list is looked up again,
/// so that an API that is only down gives an error and is not mistaken for a removed one.
pub async fn unserved_types(survey: &Survey, record: &Record) -> Result<Vec<ObjectType>> {
    let mut unserved = Vec::new();
    for found in undiscovered_types(survey, record) {
        let cluster = &survey.cluster;
        let resource = cluster.resource_of_kind(&found.api_version, &found.kind);
        if resource.await?.is_none() {
            unserved.push(found);
        }
    }
    Ok(unserved)
}

/// What one pass over all records keeps of a release.
#[derive(Default)]
struct Overview {
    last_revision: u64,
    is_last_at_rest: bool,
    has_bad_record: bool,
}

/// The releases that may be stuck. It takes one pass over the records, with one of them in memory at a time.
pub async fn releases_to_look_at(survey: &Survey) -> Result<BTreeSet<SyncName>> {
    let mut overviews: BTreeMap<SyncName, Overview> = BTreeMap::new();
    let visit = |secret: Json<'_>| {
        let namespace = secret.at("metadata.namespace").string();
        let Some(name) = secret.at("metadata.labels.name").as_str() else {
            return;
        };
        let release = SyncName::new(SyncKind::Release, &namespace, &name);
        let overview = overviews.entry(release).or_default();
        let Ok(record) = Record::decode(secret) else {
            overview.has_bad_record = true;
            return;
        };
        if record.status == "deployed" && !undiscovered_types(survey, &record).is_empty() {
            overview.has_bad_record = true;
        }
        if record.revision >= overview.last_revision {
            overview.last_revision = record.revision;
            overview.is_last_at_rest = matches!(record.status.as_str(), "deployed" | "uninstalled");
        }
    };
    let secrets = Resource::of::<Secret>();
    let namespace = survey.namespace.as_deref();
    survey
        .cluster
        .list_selected(&secrets, namespace, CURRENT_RECORDS, Detail::Whole, visit)
        .await?;
    overviews.retain(|_, overview| overview.has_bad_record || !overview.is_last_at_rest);
    Ok(overviews.into_keys().collect())
}
