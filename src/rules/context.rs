//! What a rule gets to see.

use std::cell::OnceCell;

use super::data::{self, Loss, Storage, Subject};
use crate::model::{Constraint, FeatureGates, Operation, Phase, Write, last_applied};
use crate::object::managed::{self, Entry};
use crate::object::patch::Edit;
use crate::object::{Json, Objects, Path, Side, Step};
use crate::policy::{NamespaceLabels, Policy, Settings, Tool};

/// What is known of the cluster, without asking it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    /// The value of the namespace's mode label.
    pub namespace_mode: Option<&'a str>,
    /// The value of the namespace's deletions label.
    pub namespace_deletions: Option<&'a str>,
    /// The cluster's claims and volumes, for a delete or a custom resource.
    pub storage: Option<&'a Storage<'a>>,
    /// Whether the object's CRD is one of Crossplane's managed resources.
    pub crossplane_managed: bool,
    /// The transition rules of the object's CRD.
    pub learned: &'a [Constraint],
    /// Whether the watch of CRDs is broken.
    pub learned_is_stale: bool,
    /// Whether another mutator of this resource may run after the guard.
    pub mutator_may_follow: bool,
    pub feature_gates: Option<&'a FeatureGates>,
}

/// A write, with the policy that holds for it and the parts that most rules open.
pub struct Context<'a> {
    pub write: Write<'a>,
    pub facts: Facts<'a>,
    pub phase: Phase,
    pub settings: Settings<'a>,
    pub tool: Option<Tool>,
    pub objects: Objects<'a>,
    pub live_metadata: Json<'a>,
    pub sent_metadata: Json<'a>,
    live_entries: OnceCell<Vec<Entry<'a>>>,
    sent_entries: OnceCell<Vec<Entry<'a>>>,
    loss: OnceCell<Option<Loss<'a>>>,
}

impl<'a> Context<'a> {
    pub fn new(policy: &'a Policy, write: Write<'a>, facts: Facts<'a>, phase: Phase, tool: Option<Tool>) -> Self {
        let objects = Objects::new(write.live, write.sent);
        let [live_metadata, sent_metadata] = objects.metadata;
        let labels = NamespaceLabels { mode: facts.namespace_mode, deletions: facts.namespace_deletions };
        let marked = if write.operation == Operation::Delete { live_metadata } else { sent_metadata };
        let settings = Settings::new(policy, write.kind, write.namespace, labels, marked);
        Self {
            write,
            facts,
            phase,
            settings,
            tool,
            objects,
            live_metadata,
            sent_metadata,
            live_entries: OnceCell::new(),
            sent_entries: OnceCell::new(),
            loss: OnceCell::new(),
        }
    }

    pub fn live_entries(&self) -> &[Entry<'a>] {
        self.live_entries.get_or_init(|| managed::entries(self.live_metadata))
    }

    /// What goes with the live object: in this delete, or in the one with which a forced sync answers a refusal.
    pub fn loss(&self) -> Option<&Loss<'a>> {
        let Self { write, facts, .. } = self;
        let find = || {
            let is_delete = write.operation == Operation::Delete;
            let subject = Subject {
                crossplane_managed: facts.crossplane_managed,
                orphans: is_delete && write.orphans(),
                ..Subject::new(write.kind, write.live)
            };
            let is_done = is_delete && write.is_repeated_delete();
            data::loss(self.settings.policy, facts.storage, subject).filter(|_| !is_done)
        };
        self.loss.get_or_init(find).as_ref()
    }

    pub fn sent_entries(&self) -> &[Entry<'a>] {
        self.sent_entries.get_or_init(|| managed::entries(self.sent_metadata))
    }

    /// The edits after which no entry that `is_meant` lists the sent value at `path`.
    pub fn releases(&self, path: &Path, is_meant: impl Fn(&Entry<'a>) -> bool) -> impl Iterator<Item = Edit<'a>> {
        let entries = self.sent_entries().iter().filter(move |entry| is_meant(entry));
        entries.filter_map(|entry| entry.release_path(self.write.sent, Side::Sent, path)).map(Edit::Remove)
    }

    /// Whether the write brings a last-applied annotation of its own, and did not just inherit the live one.
    pub fn rewrites_last_applied(&self) -> bool {
        last_applied::annotation(self.sent_metadata).text() != last_applied::annotation(self.live_metadata).text()
    }

    pub fn is_author(&self, entry: &Entry<'_>) -> bool {
        self.settings.policy.managers.is_author(&entry.manager, self.write.sender)
    }

    /// Whether managedFields shows that a GitOps manager set the live value at `path`.
    fn author_set(&self, path: &Path) -> bool {
        self.live_entries().iter().any(|entry| self.is_author(entry) && entry.owns(self.write.live, Side::Live, path))
    }

    /// Whether the live object shows that no GitOps manager set the value at `path`.
    pub fn cluster_set(&self, path: &Path) -> bool {
        if !self.live_entries().is_empty() {
            return !self.author_set(path);
        }
        // An object that was created empty has no entries until someone applies it on the server.
        let keys = path.0.iter().map_while(Step::as_key);
        let in_manifest =
            last_applied::with_manifest(self.live_metadata, |manifest| keys.fold(manifest, Json::get).is_present());
        self.write.shows_all_entries() && !in_manifest
    }
}
