//! Steps and writes that suit any kind, for the procedures that delete an object and create it again.

use anyhow::{Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use serde_json::json;

use super::field_managers::{self, IsOwnEntry};
use super::step::{Step, Write};
use crate::cluster::objects::{BuiltIn, Object};

/// These finalizers go by themselves, and their controllers do no more than the delete asks for.
const FINALIZERS_OF_KUBERNETES: [&str; 3] = [
    "orphan",
    "foregroundDeletion",
    "kubernetes.io/pvc-protection",
];

/// A command that deletes an object cannot answer for someone else's finalizer. `title` is as in `the claim a/b`.
pub fn refuse_foreign_finalizers<K: BuiltIn>(object: &Object<K>, title: &str) -> Result<()> {
    for finalizer in object.finalizers() {
        if !FINALIZERS_OF_KUBERNETES.contains(&finalizer.as_str()) {
            bail!(
                "{title} has the finalizer {finalizer}, whose controller would hold up the delete or take it for a \
                 real one; remove the finalizer, and put it back afterwards"
            );
        }
    }
    Ok(())
}

/// Deletes the object, and leaves its `dependents`, as in `pods and claims`.
pub fn orphan<K: BuiltIn>(object: &Object<K>, dependents: &str) -> Result<Step> {
    let title = format!("the {}", K::KIND);
    refuse_foreign_finalizers(object, &title)?;
    let write = Write::Orphan {
        object: object.path(),
        resource_version: object.resource_version().to_owned(),
    };
    let description = format!("delete {title} as an orphan, which keeps its {dependents}");
    Ok(Step::write(description, write))
}

pub fn set_owners<K: BuiltIn>(object: &Object<K>, owners: &[OwnerReference]) -> Write {
    Write::patch(object, json!({"metadata": {"ownerReferences": owners}}))
}

/// Gives the fields of an object that was created again back to their `saved` managers. `None` if they have them.
pub fn restore_field_managers<K: BuiltIn>(
    object: &Object<K>,
    saved: &[ManagedFieldsEntry],
    is_own: IsOwnEntry,
) -> Option<Write> {
    let entries = field_managers::restored(saved, object.managed_fields(), is_own)?;
    let patch = json!({"metadata": {"managedFields": entries}});
    Some(Write::patch(object, patch))
}
