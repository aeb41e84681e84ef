//! The questions that every part of the `pairing` module asks: whether an object is in scope, and whether two objects
//! of one kind and name are the same object.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use crate::check::pair::SyncedObject;
use crate::gitops::non_empty_or;
use crate::manifest::unknown::may_be_equal;
use crate::render::{IN_CLUSTER, Rendering, Root};
use crate::repo::Change;

#[derive(Clone, Copy)]
pub struct PairingContext<'a> {
    pub change: &'a Change,
    pub rendering: &'a Rendering,
    /// The namespace of the objects that name none. It is empty if the command line gives none either.
    pub default_namespace: &'a str,
    /// Whether `--render` is set.
    pub renders: bool,
}

impl<'a> PairingContext<'a> {
    /// Whether the command line asks for this object to be checked.
    pub fn is_in_scope(self, synced: SyncedObject<'_>) -> bool {
        if !synced.root.is_in_scope() {
            return false;
        }
        if self.is_left_out(synced.root) {
            return false;
        }
        let Some(file) = synced.source_file() else {
            return true;
        };
        if self.change.excludes(file) {
            return false;
        }
        // Without --render, a file that has changed counts only if the command line names it.
        self.renders || self.change.is_named(file) || !self.change.differs(file)
    }

    /// Whether nothing syncs the root, as with a file that its kustomization does not list. A file that the command
    /// line names by itself is checked all the same.
    fn is_left_out(self, root: Root<'_>) -> bool {
        let mut arguments = self.change.arguments();
        root.is_unused() && !arguments.any(|argument| argument == root.declaring_file())
    }

    /// Returns the object's namespace, which is empty if nothing says what it is.
    pub fn namespace(self, synced: SyncedObject<'a>) -> &'a str {
        non_empty_or(synced.namespace(), self.default_namespace)
    }

    pub fn may_share_namespace(self, before: SyncedObject<'a>, after: SyncedObject<'a>) -> bool {
        let earlier = self.namespace(before);
        let later = self.namespace(after);
        earlier.is_empty() || later.is_empty() || may_be_equal(earlier, later)
    }

    /// Whether the two are in exactly the same cluster and namespace.
    pub fn is_surely_same(self, before: SyncedObject<'a>, after: SyncedObject<'a>) -> bool {
        before.root.cluster() == after.root.target_cluster()
            && self.namespace(before) == self.namespace(after)
    }

    /// Whether the two are in the same cluster, though its folder may have been renamed, and may share a namespace.
    pub fn is_likely_same(self, before: SyncedObject<'a>, after: SyncedObject<'a>) -> bool {
        self.may_share_namespace(before, after)
            && self
                .rendering
                .is_same_cluster(before.root.cluster(), after.root.target_cluster())
    }

    /// Whether the two can be the same, given that Git does not always say which cluster an object is for.
    pub fn is_possibly_same(self, before: SyncedObject<'a>, after: SyncedObject<'a>) -> bool {
        if self.is_likely_same(before, after) {
            return true;
        }
        // An object that moves to a file that no GitOps tool is known to apply gets pruned, so it is not the same
        // object.
        if before.root.is_managed() && !after.root.is_managed() {
            return false;
        }
        let may_share_cluster = before.root.cluster().name == after.root.target_cluster().name
            || may_be_for_any_cluster(before.root)
            || may_be_for_any_cluster(after.root);
        may_share_cluster && self.may_share_namespace(before, after)
    }
}

/// Whether neither a GitOps tool nor a cluster's folder says where the root is applied.
fn may_be_for_any_cluster(root: Root<'_>) -> bool {
    !root.is_managed() && &*root.target_cluster().name == IN_CLUSTER
}
