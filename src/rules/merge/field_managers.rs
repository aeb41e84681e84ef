//! Classifies the other field managers of an object, for the rules that drop a field or put one back.
//!
//! managedFields keeps a manager's entry long after that manager has stopped writing. An entry is called superseded if
//! there is evidence that the sender has taken the object over from its manager. Two questions build on that:
//!
//! [`FieldManagers::is_controller`] asks whether a manager's values should be put back when the write removes them. It
//! is never true of a GitOps tool, whose values belong in Git.
//!
//! [`FieldManagers::is_active`] asks whether the guard must refrain from dropping a manager's values. It is true of
//! another GitOps tool, which would set them again.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashMap;

use crate::object::Json;
use crate::object::lookup::Members;
use crate::object::managed::{Entry, EntryIdentity, Operation};
use crate::rules::{Context, data};

/// A field manager whose name contains one of these words is assumed to be a running controller. Kubebuilder calls
/// every operator `manager`.
const CONTROLLER_NAME_PARTS: [&str; 4] = ["manager", "operator", "controller", "provisioner"];
/// The names of Terraform's and Pulumi's field managers start with one of these.
const INSTALLER_PREFIXES: [&str; 4] = ["Terraform", "terraform-provider", "HashiCorp", "pulumi"];
const MAX_DEPTH: usize = 16;

/// What a write reveals of the sender's manifest.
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

    /// The entry in the sent managedFields that corresponds to `live_entry`. It is `None` if the entry has no field
    /// left, since the API server then drops it.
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

    /// Whether the entry belongs to a program that adds values of its own to the object, beside those from Git.
    ///
    /// GitOps tools, kubectl and the sender never do. Any other manager does, even if it is superseded, with two
    /// exceptions that Git has replaced: a superseded Terraform or Pulumi, and the superseded creator of an object that
    /// holds no data.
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
        // The creator of a volume or a database still counts, because its values may be needed to find the data.
        !self.is_creator(entry) || data::holds_data(self.context)
    }

    /// Whether the entry's manager may still want the values that it set, so that the guard must not drop them.
    ///
    /// The sender, kubectl and `before-first-apply` are never active. Other GitOps tools and all users of server-side
    /// apply always are, since they declare their fields. Any other manager is active unless it is superseded.
    pub fn is_active(&self, entry: &Entry<'a>) -> bool {
        // Git overrides a manual kubectl edit, as it does in any sync.
        if self.is_sender(entry) || is_kubectl(entry) || is_unknown(entry) {
            return false;
        }
        let declares_its_fields =
            entry.operation() == Operation::Apply || self.context.is_author(entry);
        declares_its_fields || !self.is_superseded(entry)
    }

    /// Whether the sender has taken the object over from the entry's manager.
    ///
    /// That manager must not look like a running controller, nor have written since the sender last did. And the
    /// sender's manifest must set a field that the entry still owns, which shows that it defines the same object rather
    /// than adding to it. If the write does not reveal the manifest, the manager must be the object's sole creator
    /// instead.
    pub fn is_superseded(&self, entry: &Entry<'a>) -> bool {
        if looks_like_controller(entry) || self.has_written_since_last_sync(entry) {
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

    /// Whether the entry's manager created the object or its spec. An entry has the key `.` in a block that it created.
    fn is_creator(&self, entry: &Entry<'a>) -> bool {
        self.dates_from_creation(entry) || entry.fields().get("f:spec").get(".").is_present()
    }

    /// Whether this is the only entry that dates from the object's creation. Times are in whole seconds, so a
    /// controller that wrote right after the create also dates from it, and the creator is then unknown.
    fn is_sole_creator(&self, entry: &Entry<'a>) -> bool {
        if !self.dates_from_creation(entry) {
            return false;
        }
        // An entry for a subresource, such as status, cannot be the creator's.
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

/// Whether the entry's manager is kubectl, which the rules treat as a person's manual edit.
pub fn is_kubectl(entry: &Entry<'_>) -> bool {
    entry.manager.starts_with("kubectl")
}

/// Whether this is the entry to which the API server assigns the existing fields of an object without managedFields.
pub fn is_unknown(entry: &Entry<'_>) -> bool {
    entry.manager == "before-first-apply"
}

fn is_installer(entry: &Entry<'_>) -> bool {
    INSTALLER_PREFIXES
        .iter()
        .any(|prefix| entry.manager.starts_with(prefix))
}

/// Whether the entry's manager looks like a running controller: it has a controller's name, or it owns
/// `metadata.ownerReferences`, which only controllers set.
fn looks_like_controller(entry: &Entry<'_>) -> bool {
    let has_controller_name = CONTROLLER_NAME_PARTS
        .iter()
        .any(|part| entry.manager.contains(part));
    let owner_references = entry.fields().get("f:metadata").get("f:ownerReferences");
    has_controller_name || owner_references.is_present()
}

impl Manifest<'_> {
    /// Whether the manifest sets a value that `fields`, a part of some entry's `fieldsV1`, lists. Metadata and list
    /// items do not count, because even a manifest that only adds a few fields to someone else's object repeats those.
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
