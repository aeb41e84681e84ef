//! All that a rule gets to see: one write, the facts about the cluster, and the settings that apply to the object.

use std::cell::OnceCell;

use super::facts::Facts;
use super::loss::{Loss, find_loss, may_hold_data};
use super::owners;
use super::storage::Visibility;
use crate::model::{Operation, Phase, Write, last_applied};
use crate::object::managed::{self, Entry};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Objects, Path, PathStep, Side};
use crate::policy::{DeletionMode, NamespaceLabels, Policy, Settings, Tool};

pub struct Context<'a> {
    pub write: Write<'a>,
    pub facts: Facts<'a>,
    pub phase: Phase,
    pub settings: Settings<'a>,
    /// The GitOps tool that sends the write, if one does.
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
        let live_metadata = write.live.get("metadata");
        let sent_metadata = write.sent.get("metadata");
        // A delete sends no object, so the settings come from the live object's annotations.
        let annotated_metadata = match write.operation {
            Operation::Delete => live_metadata,
            _ => sent_metadata,
        };
        let labels = trusted_labels(&write, &facts);
        let settings = Settings::new(
            policy,
            write.kind,
            write.namespace,
            labels,
            annotated_metadata,
        );
        Self {
            write,
            facts,
            phase,
            settings,
            tool,
            objects: Objects::new(write.live, write.sent),
            live_metadata,
            sent_metadata,
            live_entries: OnceCell::new(),
            sent_entries: OnceCell::new(),
            loss: OnceCell::new(),
        }
    }

    /// The entries of the live object's managedFields.
    pub fn live_entries(&self) -> &[Entry<'a>] {
        self.live_entries
            .get_or_init(|| managed::entries(self.live_metadata))
    }

    /// The entries of the sent object's managedFields.
    pub fn sent_entries(&self) -> &[Entry<'a>] {
        self.sent_entries
            .get_or_init(|| managed::entries(self.sent_metadata))
    }

    /// Whether the write has the field manager of the trash and of the guard's commands. Any client can choose that
    /// name.
    pub fn is_own_write(&self) -> bool {
        self.write.sender.field_manager == Tool::COMMANDS_FIELD_MANAGER
    }

    /// The data that this write, or a delete of the live object, would destroy. See [`find_loss`].
    pub fn loss(&self) -> Option<&Loss<'a>> {
        self.loss
            .get_or_init(|| find_loss(&self.settings, &self.facts, &self.write))
            .as_ref()
    }

    /// Whether this loss is refused, warned of or allowed.
    pub fn deletion_mode(&self, loss: &Loss<'_>) -> DeletionMode {
        let object_mode = if self.may_be_protected_unseen() {
            DeletionMode::Protect
        } else {
            self.settings.deletions
        };
        loss.mode(&self.settings, object_mode)
    }

    /// Whether data would be lost while the watch of namespaces is down, so that the namespace may have a `protect`
    /// label that the guard has missed. A loss that is only suspected does not count. Otherwise a broken watch would
    /// block every prune in a cluster that has asked for no protection.
    pub fn may_be_protected_unseen(&self) -> bool {
        let is_in_namespace =
            !self.write.namespace.is_empty() && self.write.kind != Kind::NAMESPACE;
        let label_would_count =
            self.settings.policy.heeds_labels() && self.settings.own_deletions.is_none();
        self.facts.labels_visibility == Visibility::Lost
            && is_in_namespace
            && label_would_count
            && self.loss().is_some_and(|loss| !loss.is_conjecture())
    }

    /// Whether the sent object is of a kind that can hold data.
    pub fn may_hold_data(&self) -> bool {
        self.facts.category.crossplane(self.write.sent).is_some()
            || may_hold_data(self.settings.policy, self.write.kind)
    }

    /// The edits that take the field at `path` out of the chosen entries of the sent managedFields.
    pub fn edits_to_disown(
        &self,
        path: &Path,
        is_chosen: impl Fn(&Entry<'a>) -> bool,
    ) -> impl Iterator<Item = Edit<'a>> {
        self.sent_entries()
            .iter()
            .filter(move |entry| is_chosen(entry))
            .filter_map(|entry| entry.release_path(self.write.sent, Side::Sent, path))
            .map(Edit::Remove)
    }

    /// Whether the write changes the last-applied annotation, rather than inheriting the live one.
    pub fn rewrites_last_applied(&self) -> bool {
        let live = last_applied::annotation(self.live_metadata);
        let sent = last_applied::annotation(self.sent_metadata);
        live.text() != sent.text()
    }

    /// Whether this entry of managedFields belongs to an author, which means a GitOps tool or the sender.
    pub fn is_author(&self, entry: &Entry<'_>) -> bool {
        let managers = &self.settings.policy.managers;
        managers.is_author(&entry.manager, self.write.sender)
    }

    /// Whether the live object shows that no GitOps tool set the value at `path`.
    pub fn is_set_by_cluster(&self, path: &Path) -> bool {
        let entries = self.live_entries();
        if entries.is_empty() {
            // An object that was created empty has no managedFields until its first server-side apply.
            return !self.is_in_last_applied(path);
        }
        let owners = owners::of_live_value(entries, self.write.live, path);
        !owners.iter().any(|owner| self.is_author(owner))
    }

    /// Whether the live last-applied annotation has `path`. Only the part of the path before its first list is checked.
    fn is_in_last_applied(&self, path: &Path) -> bool {
        let keys = path.steps().iter().map_while(PathStep::as_key);
        last_applied::with_manifest(self.live_metadata, |manifest| {
            keys.fold(manifest, Json::get).is_present()
        })
    }
}

/// The namespace labels to apply to this write. While the watch of namespaces is down, a label that allows data loss
/// may have been removed unnoticed, so a delete ignores every label but `protect`.
fn trusted_labels<'a>(write: &Write<'_>, facts: &Facts<'a>) -> NamespaceLabels<'a> {
    if write.operation == Operation::Delete && facts.labels_visibility == Visibility::Lost {
        return NamespaceLabels {
            mode: None,
            deletions: facts.namespace_deletions.filter(|mode| *mode == "protect"),
        };
    }
    NamespaceLabels {
        mode: facts.namespace_mode,
        deletions: facts.namespace_deletions,
    }
}
