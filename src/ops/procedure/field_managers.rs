//! Who manages an object's fields, for the procedures that delete an object and create it again.
//!
//! A create gives every field to its sender. Unless the fields go back to their earlier managers, the next server-side
//! apply meets conflicts, and removes nothing that has left Git.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;

use crate::cluster::FIELD_MANAGER;
use crate::cluster::objects::{BuiltIn, Object};
use crate::object::{Path, Side, managed};
use crate::policy::Policy;

/// Tells whether an entry of managedFields comes from the command itself.
pub type IsOwnEntry = fn(&ManagedFieldsEntry) -> bool;

/// Whether any command of the guard has written the entry.
pub fn is_from_a_command(entry: &ManagedFieldsEntry) -> bool {
    entry.manager.as_deref() == Some(FIELD_MANAGER)
}

/// Whether the entry has the field, or fields below it. `keys` is as in `["metadata", "labels"]`.
pub fn has_field(entry: &ManagedFieldsEntry, keys: &[&str]) -> bool {
    let Some(fields) = &entry.fields_v1 else {
        return false;
    };
    let mut node = &fields.0;
    for key in keys {
        node = &node[format!("f:{key}")];
    }
    node.is_object()
}

/// The entries that are worth saving. The status of a new object starts afresh.
pub fn without_status(entries: &[ManagedFieldsEntry]) -> Vec<ManagedFieldsEntry> {
    let mut entries = entries.to_vec();
    entries.retain(|entry| entry.subresource.as_deref() != Some("status"));
    entries
}

/// The entries that a new object should have in place of its `present` ones, or `None` if it has them already.
///
/// They are the `saved` ones, but a server-side apply since then is newer, and wins.
pub fn restored(
    saved: &[ManagedFieldsEntry],
    present: &[ManagedFieldsEntry],
    is_own: IsOwnEntry,
) -> Option<Vec<ManagedFieldsEntry>> {
    if !present.iter().any(is_own) {
        return None;
    }
    let mut applied = present.to_vec();
    applied.retain(|entry| entry.operation.as_deref() == Some("Apply"));
    let applied_or_saved = merged(&applied, saved, is_own);
    let mut entries = merged(&applied_or_saved, present, is_own);
    if entries.is_empty() {
        // To the API server an empty list means "unchanged", and one empty entry means "none".
        entries.push(ManagedFieldsEntry::default());
    }
    Some(entries)
}

/// One entry for each writer but the command itself.
pub fn merged(
    preferred: &[ManagedFieldsEntry],
    others: &[ManagedFieldsEntry],
    is_own: IsOwnEntry,
) -> Vec<ManagedFieldsEntry> {
    let mut entries = preferred.to_vec();
    for other in others {
        if !preferred.iter().any(|entry| is_same_writer(entry, other)) {
            entries.push(other.clone());
        }
    }
    entries.retain(|entry| !is_own(entry));
    entries
}

fn is_same_writer(first: &ManagedFieldsEntry, second: &ManagedFieldsEntry) -> bool {
    first.manager == second.manager
        && first.operation == second.operation
        && first.subresource == second.subresource
}

/// The field manager of the GitOps tool that sets a field, as in `spec.volumeName`. Its next sync would undo a change.
pub fn gitops_manager_of<K: BuiltIn>(object: &Object<K>, field: &str) -> Option<String> {
    let gitops_tools = Policy::default().managers;
    let path = Path::of(field);
    object.view(|object| {
        for entry in managed::entries(object.get("metadata")) {
            let is_gitops_tool = gitops_tools.is_field_manager(&entry.manager);
            if is_gitops_tool && entry.owns(object, Side::Live, &path) {
                return Some(entry.manager.into_owned());
            }
        }
        None
    })
}
