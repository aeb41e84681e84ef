//! Looks for a place in which an object that seems removed may still be declared.
//!
//! The `pairing` module checks this before it reports a deletion, so that it does not call an uncertain deletion certain.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::Path;

use super::context::PairingContext;
use crate::check::pair::{SyncedObject, Whereabouts};
use crate::manifest::unknown::{is_unknown, may_be_equal};
use crate::object::Kind;
use crate::render::{MissingInput, Root, Side};

pub struct Doubts<'a> {
    context: PairingContext<'a>,
    unseen_parts: Vec<UnseenPart<'a>>,
}

/// Something on the later side that may hold objects and was not rendered, although the base had no such gap.
struct UnseenPart<'a> {
    root: Root<'a>,
    /// The input that the root was rendered without, or `None` if the whole root was not rendered.
    missing_input: Option<&'a MissingInput>,
}

impl<'a> Doubts<'a> {
    pub fn new(context: PairingContext<'a>) -> Self {
        let later_roots = context.rendering.roots(Side::After);
        Self {
            context,
            unseen_parts: later_roots.flat_map(newly_unseen_parts).collect(),
        }
    }

    /// Returns where `removed` may still be declared.
    ///
    /// `same_name` are the later objects of its kind and name, and `new_of_kind` the new objects of its kind.
    pub fn whereabouts(
        &self,
        removed: SyncedObject<'a>,
        same_name: &[SyncedObject<'a>],
        new_of_kind: &[SyncedObject<'a>],
    ) -> Option<Whereabouts> {
        let renamed = new_of_kind
            .iter()
            .find(|new| self.may_have_become(removed, **new));
        let copy = same_name
            .iter()
            .find(|other| self.may_be_copy(removed, **other));
        if let Some(other) = renamed.or(copy) {
            return Some(Whereabouts {
                description: format!("as {} in {}", other.object.shown(), other.root),
                is_unseen: false,
            });
        }

        if self.loses_values_file(removed.root) {
            let cluster = removed.root.shown_cluster();
            return Some(Whereabouts {
                description: format!("in the cluster {cluster}, whose values leave Git"),
                is_unseen: false,
            });
        }

        let part = self
            .unseen_parts
            .iter()
            .find(|part| self.may_hold(part, removed))?;
        let description = match part.missing_input {
            Some(input) => format!("in {input}"),
            None => format!("in {}, which was not rendered", part.root),
        };
        // A file that could not be read does at least mention the object's name.
        let is_unseen = !matches!(part.missing_input, Some(MissingInput::File(path)) if self.mentions(path, removed));
        Some(Whereabouts {
            description,
            is_unseen,
        })
    }

    fn mentions(&self, path: &Path, removed: SyncedObject<'a>) -> bool {
        let file = self.context.change.after.read(path);
        file.is_ok_and(|file| file.mentions(removed.name()))
    }

    /// Whether `new` may be the removed object. A name that contains a variable may turn out to be the old name.
    fn may_have_become(&self, removed: SyncedObject<'a>, new: SyncedObject<'a>) -> bool {
        may_be_equal(removed.name(), new.name()) && self.context.is_possibly_same(removed, new)
    }

    /// Whether `other` may be a remaining copy of the removed object. If Git names no GitOps tool for either copy, it
    /// is unknown which of them was applied.
    fn may_be_copy(&self, removed: SyncedObject<'a>, other: SyncedObject<'a>) -> bool {
        !removed.root.is_managed()
            && other.root.is_plain_file()
            && removed
                .root
                .cluster()
                .is_same_as(other.root.target_cluster())
            && self.context.may_share_namespace(removed, other)
    }

    /// Whether the root is gone only because its chart has lost one cluster's values file. A GitOps tool that cannot
    /// find that file fails, and prunes nothing.
    fn loses_values_file(&self, root: Root<'a>) -> bool {
        let Some(files) = root.environment_files() else {
            return false;
        };
        let later_tree = &self.context.change.after;
        let is_gone = root.lineage().all(|ancestor| ancestor.partner().is_none());
        is_gone && later_tree.is_file(files.root_file) && !later_tree.is_file(files.values_file)
    }

    fn may_hold(&self, part: &UnseenPart<'a>, removed: SyncedObject<'a>) -> bool {
        if removed.root.partner() == Some(part.root) {
            return true;
        }
        // A GitOps tool prunes an object that moves to another root, so such a move would be no better than a removal.
        // Only a root above this one can still hold it, by declaring the same root as before.
        let mut lineage = removed.root.lineage();
        if removed.root.is_managed() && !lineage.any(|root| root.partner() == Some(part.root)) {
            return false;
        }
        let rendering = self.context.rendering;
        if !rendering.is_same_cluster(removed.root.cluster(), part.root.target_cluster()) {
            return false;
        }
        if let Some(MissingInput::File(path)) = part.missing_input {
            return self.mentions(path, removed);
        }
        let own_namespace = if removed.kind() == Kind::NAMESPACE {
            removed.name()
        } else {
            removed.namespace()
        };
        let root_namespace = &part.root.plan().namespace;
        own_namespace == root_namespace || may_be_any(own_namespace) || may_be_any(root_namespace)
    }
}

fn may_be_any(namespace: &str) -> bool {
    namespace.is_empty() || is_unknown(namespace)
}

fn newly_unseen_parts(root: Root<'_>) -> Vec<UnseenPart<'_>> {
    let mut parts = Vec::new();
    if !root.is_changed() || root.is_unused() {
        return parts;
    }
    let earlier = root.partner();

    let failed_before = earlier.is_some_and(|earlier| earlier.failure().is_some());
    if root.failure().is_some() && !failed_before {
        parts.push(UnseenPart {
            root,
            missing_input: None,
        });
    }

    for input in root.missing_inputs() {
        let may_hold_objects = matches!(
            input,
            MissingInput::Objects(_) | MissingInput::Clusters | MissingInput::File(_)
        );
        let was_missing_before =
            earlier.is_some_and(|earlier| earlier.missing_inputs().contains(input));
        if may_hold_objects && !was_missing_before {
            parts.push(UnseenPart {
                root,
                missing_input: Some(input),
            });
        }
    }
    parts
}
