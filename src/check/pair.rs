//! What a change does to one object. The `pairing` module makes these pairs, and `judge`, `rehearsal` and `diff` read
//! them.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::path::Path;

use serde_json::Value;

use crate::gitops::{SyncPolicy, UpdateStrategy};
use crate::manifest::unknown::assume_unchanged;
use crate::object::{Kind, Path as FieldPath, PathStep};
use crate::render::{HelmReinstall, Object, Root};
use crate::rules::manifests::DeclaredObject;

/// An object together with the root that syncs it, which gives its cluster, its GitOps tool and its files.
#[derive(Clone, Copy)]
pub struct SyncedObject<'a> {
    pub root: Root<'a>,
    pub object: &'a Object,
}

pub enum Pair<'a> {
    Created(SyncedObject<'a>),
    /// The object exists before and after the change. Its two versions may be equal.
    Updated {
        before: SyncedObject<'a>,
        after: SyncedObject<'a>,
    },
    /// The object leaves its root.
    Removed {
        before: SyncedObject<'a>,
        how: Removal<'a>,
        /// Whether the GitOps tool then deletes it from the cluster.
        is_pruned: bool,
    },
    /// The object leaves its root and would be pruned, but it may still be declared somewhere else.
    PossiblyRemoved {
        before: SyncedObject<'a>,
        whereabouts: Whereabouts,
    },
    /// A later object is either new or one of several earlier objects with its identity.
    Ambiguous,
}

impl<'a> Pair<'a> {
    /// The version of the object that a finding is about: the later one, if there is one.
    pub fn subject(&self) -> Option<SyncedObject<'a>> {
        match *self {
            Self::Created(after) | Self::Updated { after, .. } => Some(after),
            Self::Removed { before, .. } | Self::PossiblyRemoved { before, .. } => Some(before),
            Self::Ambiguous => None,
        }
    }

    /// The write that a sync sends for this pair, if the object is in Git after the change.
    pub fn write(&self) -> Option<ObjectChange<'a>> {
        match *self {
            Self::Created(after) => Some(ObjectChange::without_before(after)),
            Self::Updated { before, after } => Some(ObjectChange::between(before, after)),
            _ => None,
        }
    }
}

/// Where an object that has left its root may still be declared.
pub struct Whereabouts {
    /// The words that follow "may live on" in a message.
    pub description: String,
    /// Whether that place was not rendered, so that nothing at all speaks for the object being there.
    pub is_unseen: bool,
}

/// How an object leaves its root.
pub enum Removal<'a> {
    /// Nothing takes its place.
    Gone,
    /// Another object of its kind is new in the same root, so it has probably been renamed.
    ReplacedBy(SyncedObject<'a>),
    /// Another root has it now, or its own root has another parent.
    MovedTo(SyncedObject<'a>),
    /// helm-controller uninstalls the object's Helm release, and installs another release that also has the object.
    Reinstalled(HelmReinstall),
}

impl<'a> SyncedObject<'a> {
    pub fn all_in(root: Root<'a>) -> impl Iterator<Item = Self> {
        root.objects()
            .iter()
            .map(move |object| Self { root, object })
    }

    pub fn kind(self) -> Kind<'a> {
        self.object.identity.kind()
    }

    pub fn name(self) -> &'a str {
        &self.object.identity.name
    }

    /// This is empty if the object is cluster-scoped, or if Git does not say.
    pub fn namespace(self) -> &'a str {
        &self.object.identity.namespace
    }

    pub fn manifest(self) -> &'a Value {
        &self.object.value
    }

    /// The file that has the object as it is applied. There is none if kustomize or Helm has produced it.
    pub fn source_file(self) -> Option<&'a Path> {
        Some(&self.object.source.as_ref()?.file)
    }

    pub fn sync_policy(self) -> &'a SyncPolicy {
        &self.root.plan().sync
    }

    pub fn update_strategy(self) -> UpdateStrategy {
        self.sync_policy().update_strategy(self.manifest())
    }

    /// Returns the manifest as the GitOps tool would apply it over `earlier`. The result has the earlier value wherever
    /// the tool is told to ignore a difference, and wherever a value that Git does not show may be the same as before.
    pub fn manifest_applied_over(self, earlier: &Value) -> Value {
        let mut manifest = self.manifest().clone();
        self.sync_policy()
            .respect_ignored(self.kind(), earlier, &mut manifest);
        assume_unchanged(self.kind(), earlier, &mut manifest);
        manifest
    }

    pub fn as_declared(self) -> DeclaredObject<'a> {
        declared(self.object)
    }
}

pub fn declared(object: &Object) -> DeclaredObject<'_> {
    DeclaredObject {
        kind: object.identity.kind(),
        namespace: &object.identity.namespace,
        name: &object.identity.name,
        manifest: &object.value,
    }
}

/// The write that a sync would send for one object.
#[derive(Clone, Copy)]
pub struct ObjectChange<'a> {
    /// This is `None` if the object is new, or if the base is a live cluster.
    pub before: Option<SyncedObject<'a>>,
    pub after: SyncedObject<'a>,
}

impl<'a> ObjectChange<'a> {
    pub fn between(before: SyncedObject<'a>, after: SyncedObject<'a>) -> Self {
        let before = Some(before);
        Self { before, after }
    }

    pub fn without_before(after: SyncedObject<'a>) -> Self {
        Self {
            before: None,
            after,
        }
    }

    /// Whether the object is new, or its manifest has changed.
    pub fn is_edit(self) -> bool {
        self.before
            .is_none_or(|before| before.manifest() != self.after.manifest())
    }

    /// Whether a Secret's value went into either version, in which case none of their values may be shown.
    pub fn is_fed_by_secret(self) -> bool {
        self.versions().any(Object::is_fed_by_secret)
    }

    /// Returns `field` up to the first key that would reveal a Secret's value.
    pub fn showable_part(self, field: &FieldPath) -> FieldPath {
        let mut showable = FieldPath::default();
        for step in field.steps() {
            if let Some(key) = step.as_key()
                && self.versions().any(|object| object.reveals_secret(key))
            {
                break;
            }
            showable.push(step.clone());
        }
        showable
    }

    fn versions(self) -> impl Iterator<Item = &'a Object> {
        let versions = [self.before, Some(self.after)];
        versions.into_iter().flatten().map(|version| version.object)
    }
}

/// Returns the value at `field`, or null if the manifest has none.
pub fn value_at<'v>(manifest: &'v Value, field: &FieldPath) -> &'v Value {
    let mut value = manifest;
    for step in field.steps() {
        value = match step {
            PathStep::Key(key) => &value[key.as_str()],
            PathStep::Item { sent, .. } => &value[*sent],
        };
    }
    value
}
