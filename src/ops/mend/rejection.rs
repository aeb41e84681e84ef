//! Checks the Secret that a chart has created in place of an old one. A rejected Secret is saved before it is deleted,
//! since a pod may already have used its values, or a person may have put them there.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Cluster};
use crate::ops::procedure::{Step, Write};
use crate::ops::sync::ObjectRef;
use crate::ops::sync::helm::{History, manifest};
use crate::ops::sync::journal::Revision;
use crate::ops::sync::replaceable::objection_to_secret;

/// Why the new Secret must not stay, if it has a value that the chart has generated.
pub async fn objection(
    cluster: &Cluster,
    failed: &Revision,
    old: &Value,
    new: &AnyObject,
) -> Result<Option<String>> {
    let wanted = manifest_of(cluster, failed, new).await?;
    let objection = objection_to_secret(old, new, &wanted);
    let copy = copy_path(new).title();
    Ok(objection
        .map(|steps| format!("{steps}. The rejected values are in {copy}, which you can delete")))
}

/// The Secret as the revision has it. It is null if Helm has dropped that record, and then no value may change.
async fn manifest_of(cluster: &Cluster, revision: &Revision, secret: &AnyObject) -> Result<Value> {
    let history = History::read_whole(cluster, &revision.release).await?;
    let mut records = history.records.iter();
    let Some(record) = records.find(|record| record.revision == revision.number) else {
        return Ok(Value::Null);
    };
    let secret = ObjectRef::new("Secret", &secret.path.namespace, &secret.path.name).in_group("");
    let mut objects = manifest::objects(&record.manifest).into_iter();
    let found = objects.find(|object| ObjectRef::of_manifest(object, &record.namespace) == secret);
    Ok(found.unwrap_or_default())
}

/// The name has the resourceVersion, so a Secret that changes before it is deleted is saved again.
pub fn copy_path(rejected: &AnyObject) -> ObjectPath {
    let name = format!(
        "gitops-guard-rejected-{}-{}",
        rejected.uid(),
        rejected.resource_version()
    );
    ObjectPath::new::<Secret>(&rejected.path.namespace, &name)
}

pub fn save(rejected: &AnyObject) -> Step {
    let object = copy_path(rejected);
    let description = format!(
        "save the values of the new {} in {}",
        rejected.path.title(),
        object.title()
    );
    let manifest = json!({"metadata": {"name": object.name}, "data": rejected["data"]});
    Step::write(description, Write::Create { object, manifest })
}
