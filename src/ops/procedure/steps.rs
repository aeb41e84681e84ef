//! Steps and writes that suit any kind, for the procedures that delete an object and create it again.

use anyhow::{Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use serde_json::json;

use super::field_managers::{self, IsOwnEntry};
use super::step::{Step, Write};
use crate::cluster::AnyObject;
use crate::cluster::objects::{BuiltIn, Object};

/// These finalizers go by themselves, and their controllers do no more than the delete asks for.
const FINALIZERS_OF_KUBERNETES: [&str; 3] = [
    "orphan",
    "foregroundDeletion",
    "kubernetes.io/pvc-protection",
];

/// With this, a command keeps the name of a workload that it deletes taken for a moment.
pub const OWN_FINALIZER: &str = "gitops-guard.io/handover";

pub fn is_foreign_finalizer(finalizer: &str) -> bool {
    finalizer != OWN_FINALIZER && !FINALIZERS_OF_KUBERNETES.contains(&finalizer)
}

/// A command that deletes an object cannot answer for someone else's finalizer. `title` is as in `the claim a/b`.
pub fn refuse_foreign_finalizers<K: BuiltIn>(object: &Object<K>, title: &str) -> Result<()> {
    for finalizer in object.finalizers() {
        if is_foreign_finalizer(finalizer) {
            bail!(
                "{title} has the finalizer {finalizer}, whose controller would hold up the delete, or clean up as if the \
                 object were gone for good; remove the finalizer, and put it back afterwards"
            );
        }
    }
    Ok(())
}

/// Deletes the object if it is still as it was read, and leaves all that it owns.
pub fn orphan(object: &AnyObject) -> Step {
    let write = Write::Orphan {
        object: object.path.clone(),
        resource_version: object.resource_version().to_owned(),
    };
    let title = object.path.title();
    Step::write(
        format!("delete {title} with --cascade=orphan, which keeps the objects that it owns"),
        write,
    )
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
