//! What a rule gets to see.

use std::cell::OnceCell;

use super::data::{Loss, Sight, loss, may_hold_data};
use super::facts::Facts;
use crate::model::{Operation, Phase, Write, last_applied};
use crate::object::managed::{self, Entry};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Objects, Path, Side, Step};
use crate::policy::{DeletionMode, NamespaceLabels, Policy, Settings, Tool};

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
    pub fn new(
        policy: &'a Policy,
        write: Write<'a>,
        facts: Facts<'a>,
        phase: Phase,
        tool: Option<Tool>,
    ) -> Self {
        let objects = Objects::new(write.live, write.sent);
        let [live_metadata, sent_metadata] = objects.metadata;
        let mut labels = NamespaceLabels {
            mode: facts.namespace_mode,
            deletions: facts.namespace_deletions,
        };
        if write.operation == Operation::Delete && facts.labels_sight == Sight::Blind {
            // A label that lets data go may have been taken back since.
            labels = NamespaceLabels {
                mode: None,
                deletions: labels.deletions.filter(|mode| *mode == "protect"),
            };
        }
        let marked = if write.operation == Operation::Delete {
            live_metadata
        } else {
            sent_metadata
        };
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
        self.live_entries
            .get_or_init(|| managed::entries(self.live_metadata))
    }

    pub fn loss(&self) -> Option<&Loss<'a>> {
        self.loss
            .get_or_init(|| loss(&self.settings, &self.facts, &self.write))
            .as_ref()
    }

    /// What is to become of the loss, if there is one.
    pub fn deletion_mode(&self) -> Option<DeletionMode> {
        let mode = if self.may_be_protected_unseen() {
            DeletionMode::Protect
        } else {
            self.settings.deletions
        };
        Some(self.loss()?.mode(&self.settings, mode))
    }

    /// Whether data would go, and the namespace may have a label against that. Where the guard has seen no data either,
    /// a refusal would hold up every prune in a cluster that has asked for nothing.
    pub fn may_be_protected_unseen(&self) -> bool {
        self.facts.labels_sight == Sight::Blind
            && self.settings.policy.heeds_labels()
            && self.settings.own_deletions.is_none()
            && !self.write.namespace.is_empty()
            && self.write.kind != Kind::NAMESPACE
            && self.loss().is_some_and(|loss| !loss.is_conjecture())
    }

    /// Whether the sent object is of a kind that can hold data.
    pub fn may_hold_data(&self) -> bool {
        self.facts.category.crossplane(self.write.sent).is_some()
            || may_hold_data(self.settings.policy, self.write.kind)
    }

    pub fn sent_entries(&self) -> &[Entry<'a>] {
        self.sent_entries
            .get_or_init(|| managed::entries(self.sent_metadata))
    }

    /// The edits after which no entry that `is_meant` lists the sent value at `path`.
    pub fn releases(
        &self,
        path: &Path,
        is_meant: impl Fn(&Entry<'a>) -> bool,
    ) -> impl Iterator<Item = Edit<'a>> {
        let entries = self
            .sent_entries()
            .iter()
            .filter(move |entry| is_meant(entry));
        entries
            .filter_map(|entry| entry.release_path(self.write.sent, Side::Sent, path))
            .map(Edit::Remove)
    }

    /// Whether the write brings a last-applied annotation of its own, and did not just inherit the live one.
    pub fn rewrites_last_applied(&self) -> bool {
        last_applied::annotation(self.sent_metadata).text()
            != last_applied::annotation(self.live_metadata).text()
    }

    pub fn is_author(&self, entry: &Entry<'_>) -> bool {
        self.settings
            .policy
            .managers
            .is_author(&entry.manager, self.write.sender)
    }

    /// Whether managedFields shows that a GitOps manager set the live value at `path`.
    fn author_set(&self, path: &Path) -> bool {
        self.live_entries()
            .iter()
            .any(|entry| self.is_author(entry) && entry.owns(self.write.live, Side::Live, path))
    }

    /// Whether the live object shows that no GitOps manager set the value at `path`.
    pub fn cluster_set(&self, path: &Path) -> bool {
        if !self.live_entries().is_empty() {
            return !self.author_set(path);
        }
        // An object that was created empty has no entries until someone applies it on the server.
        let keys = path.0.iter().map_while(Step::as_key);
        let in_manifest = last_applied::with_manifest(self.live_metadata, |manifest| {
            keys.fold(manifest, Json::get).is_present()
        });
        self.write.shows_all_entries() && !in_manifest
    }
}
