//! Tells which of an object's field managers are still at work, and which of them Git has replaced.
//! The rules ask this before they drop a field, or put one back.
//!
//! managedFields keeps a manager's entry long after the manager has gone. So a manager counts as
//! active unless something shows that the sender has taken the object over from it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use crate::object::Json;
use crate::object::lookup::Members;
use crate::object::managed::{Entry, EntryIdentity, Operation};
use crate::rules::{Context, data};

/// A manager whose name has one of these parts keeps running. Kubebuilder calls every operator
/// `manager`.
const RUNNING_NAME_PARTS: [&str; 4] = ["manager", "operator", "controller", "provisioner"];
/// The names of Terraform's and Pulumi's field managers start with one of these.
const INSTALLER_PREFIXES: [&str; 4] = ["Terraform", "terraform-provider", "HashiCorp", "pulumi"];
const MAX_DEPTH: usize = 16;

/// As much of the sender's manifest as a write shows.
#[derive(Clone, Copy)]
pub enum Manifest<'m> {
    /// A server-side apply shows the manifest's keys, as the `fieldsV1` of its entry.
    AppliedFields(Json<'m>),
    /// A replace shows the manifest itself, and a client-side apply records it.
    Whole(Json<'m>),
    /// Any other patch, such as Helm 3's, does not show it.
    NotShown,
}

pub struct FieldManagers<'c, 'a> {
    context: &'c Context<'a>,
    manifest: Manifest<'c>,
    sent_entries: OnceCell<HashMap<EntryIdentity<'a>, &'c Entry<'a>>>,
    last_sync_time: OnceCell<Option<Cow<'a, str>>>,
}

impl<'c, 'a> FieldManagers<'c, 'a> {
    pub fn new(context: &'c Context<'a>, manifest: Manifest<'c>) -> Self {
        Self {
            context,
            manifest,
            sent_entries: OnceCell::new(),
            last_sync_time: OnceCell::new(),
        }
    }

    /// What the write leaves of a live entry. The API server drops an entry that has no field left.
    pub fn entry_after_write(&self, live_entry: &Entry<'a>) -> Option<&'c Entry<'a>> {
        let sent_entries = self.sent_entries.get_or_init(|| {
            let entries = self.context.sent_entries().iter();
            entries.map(|entry| (entry.identity(), entry)).collect()
        });
        sent_entries.get(&live_entry.identity()).copied()
    }

    pub fn is_sender(&self, entry: &Entry<'_>) -> bool {
        let sender = self.context.write.sender;
        entry.manager == sender.field_manager || sender.service_account() == Some(&entry.manager)
    }

    /// Whether the entry is of a program that writes beside Git, and not of one that Git has
    /// replaced.
    pub fn is_controller(&self, entry: &Entry<'a>) -> bool {
        let managers = &self.context.settings.policy.managers;
        if !managers.is_controller(&entry.manager, self.context.write.sender) {
            return false;
        }
        if !self.is_superseded(entry) {
            return true;
        }
        if is_installer(entry) {
            return false;
        }
        // Whoever created a volume or a database may have left there what it needs to find the data.
        !self.is_creator(entry) || data::holds_data(self.context)
    }

    /// Whether another manager than the sender may still want what it has set.
    pub fn is_active(&self, entry: &Entry<'a>) -> bool {
        // Git outranks a person, as it does in any sync.
        if self.is_sender(entry) || is_person(entry) || is_unknown(entry) {
            return false;
        }
        let declares_its_fields =
            entry.operation() == Operation::Apply || self.context.is_author(entry);
        declares_its_fields || !self.is_superseded(entry)
    }

    /// Whether the sender has taken the object over: the entry's manager has not written since the
    /// last sync, and the manifest describes the same object.
    pub fn is_superseded(&self, entry: &Entry<'a>) -> bool {
        if keeps_running(entry) || self.has_written_since_last_sync(entry) {
            return false;
        }
        let remaining_fields = self
            .entry_after_write(entry)
            .map(Entry::fields)
            .unwrap_or_default();
        match self.manifest {
            Manifest::NotShown => self.is_sole_creator(entry),
            shown => shown.repeats_any_of(remaining_fields, MAX_DEPTH),
        }
    }

    fn has_written_since_last_sync(&self, entry: &Entry<'a>) -> bool {
        let last_sync_time = self.last_sync_time.get_or_init(|| {
            let entries = self.context.live_entries().iter();
            let senders_entries = entries.filter(|entry| self.is_sender(entry));
            senders_entries.map(Entry::time).max()
        });
        last_sync_time
            .as_ref()
            .is_some_and(|last_sync| entry.time() > *last_sync)
    }

    /// An entry lists the spec itself, under the key `.`, if its manager brought the spec into being.
    fn is_creator(&self, entry: &Entry<'a>) -> bool {
        self.dates_from_creation(entry) || entry.fields().get("f:spec").get(".").is_present()
    }

    /// Times are in whole seconds, so a controller that wrote right after the create looks like the
    /// creator too.
    fn is_sole_creator(&self, entry: &Entry<'a>) -> bool {
        if !self.dates_from_creation(entry) {
            return false;
        }
        let entries_from_creation = self.context.live_entries().iter().filter(|other| {
            self.dates_from_creation(other) && other.whole.get("subresource").is_absent()
        });
        entries_from_creation.take(2).count() < 2
    }

    fn dates_from_creation(&self, entry: &Entry<'_>) -> bool {
        let created = self.context.live_metadata.get("creationTimestamp");
        created.is(&entry.time())
    }
}

pub fn is_person(entry: &Entry<'_>) -> bool {
    entry.manager.starts_with("kubectl")
}

/// The API server gives this manager whatever it found in an object that had no managedFields.
pub fn is_unknown(entry: &Entry<'_>) -> bool {
    entry.manager == "before-first-apply"
}

fn is_installer(entry: &Entry<'_>) -> bool {
    INSTALLER_PREFIXES
        .iter()
        .any(|prefix| entry.manager.starts_with(prefix))
}

/// Only a controller sets an owner reference.
fn keeps_running(entry: &Entry<'_>) -> bool {
    let has_such_a_name = RUNNING_NAME_PARTS
        .iter()
        .any(|part| entry.manager.contains(part));
    let owner_references = entry.fields().get("f:metadata").get("f:ownerReferences");
    has_such_a_name || owner_references.is_present()
}

impl Manifest<'_> {
    /// Whether the manifest sets a value that `fields`, a part of some entry's `fieldsV1`, lists.
    /// Metadata and the items of lists do not count, since a partial manifest repeats those too.
    fn repeats_any_of(self, fields: Json<'_>, depth_left: usize) -> bool {
        let (Self::AppliedFields(object) | Self::Whole(object)) = self else {
            return false;
        };
        if depth_left == 0 {
            return false;
        }
        let mut members = Members::of(object);
        for (field, inner_fields) in fields.members() {
            let key = match field.strip_prefix("f:") {
                None | Some("metadata") => continue,
                Some(key) => key,
            };
            let part = match self {
                Self::AppliedFields(_) => Self::AppliedFields(members.get(&field)),
                _ => Self::Whole(members.get(key)),
            };
            let is_repeated = if inner_fields.is_blank() {
                part.sets_a_value()
            } else {
                part.repeats_any_of(inner_fields, depth_left - 1)
            };
            if is_repeated {
                return true;
            }
        }
        false
    }

    fn sets_a_value(self) -> bool {
        match self {
            // `fieldsV1` lists a single value as `{}`.
            Self::AppliedFields(fields) => fields.is_present() && fields.is_blank(),
            Self::Whole(value) => !value.is_blank(),
            Self::NotShown => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Phase;
    use crate::object::Kind;
    use crate::rules::test_write::TestWrite;
    use crate::testing::parse;

    #[derive(Debug, PartialEq)]
    enum CountsAs {
        Gone,
        Active,
        Controller,
        ActiveController,
    }

    /// Judges a manager that wrote the selector at `time`. The object was created at time 0, and
    /// last synced at time 2.
    fn judge(manager: &str, operation: &str, time: &str, manifest: &Value) -> CountsAs {
        let fields = json!({"f:metadata": {"f:labels": {"f:a": {}}}, "f:spec": {"f:selector": {}}});
        let entries = json!([
            {"manager": manager, "operation": operation, "time": time, "fieldsV1": fields},
            {"manager": "kustomize-controller", "operation": "Apply", "time": "2"},
        ]);
        let live = json!({"metadata": {"creationTimestamp": "0", "managedFields": entries}});
        let context = TestWrite::new(Kind::SERVICE, &live, &json!({})).context(Phase::Mutate);
        let managers = FieldManagers::new(&context, Manifest::Whole(parse(manifest)));
        let entry = &context.live_entries()[0];
        match (managers.is_active(entry), managers.is_controller(entry)) {
            (false, false) => CountsAs::Gone,
            (true, false) => CountsAs::Active,
            (false, true) => CountsAs::Controller,
            (true, true) => CountsAs::ActiveController,
        }
    }

    #[test]
    fn a_manager_is_active_unless_a_whole_manifest_has_taken_over_from_it() {
        use CountsAs::{Active, ActiveController, Controller, Gone};

        let whole = json!({"spec": {"selector": {"a": "b"}}});
        let partial = json!({"metadata": {"labels": {"a": "b"}}});
        assert_eq!(judge("Terraform", "Update", "1", &whole), Gone);
        assert_eq!(
            judge("Terraform", "Update", "1", &partial),
            ActiveController
        );
        assert_eq!(judge("Terraform", "Update", "3", &whole), ActiveController);
        assert_eq!(judge("Terraform", "Apply", "1", &whole), Active);
        assert_eq!(judge("script", "Update", "0", &whole), Gone);
        assert_eq!(judge("script", "Update", "1", &whole), Controller);
        assert_eq!(
            judge("db-operator", "Update", "0", &whole),
            ActiveController
        );
        assert_eq!(judge("fleetagent", "Update", "0", &whole), Active);
        assert_eq!(judge("kubectl-edit", "Update", "3", &partial), Gone);
    }
}
