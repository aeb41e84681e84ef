//! What the other managers of an object are to the sender of a write.
//!
//! managedFields keeps a manager's entry long after it has gone, and does not say which are still at work. So a manager
//! counts as live unless something shows that the sender has taken the object over from it.

use std::borrow::Cow;
use std::cell::OnceCell;

use foldhash::HashMap;

use crate::object::Json;
use crate::object::lookup::Members;
use crate::object::managed::{Entry, Operation};
use crate::rules::{Context, data};

/// Parts of the names of programs that keep running. Kubebuilder calls every operator `manager`.
const RUNNING: [&str; 4] = ["manager", "operator", "controller", "provisioner"];
/// How the names of Terraform's and Pulumi's field managers start.
const INSTALLERS: [&str; 4] = ["Terraform", "terraform-provider", "HashiCorp", "pulumi"];
/// Up to this many are cheaper to search than to hash.
const FEW_ENTRIES: usize = 16;
const MAX_DEPTH: usize = 16;

/// As much of the sender's manifest as a write shows.
#[derive(Clone, Copy)]
pub enum Manifest<'m> {
    /// The fields of a server-side apply.
    Applied(Json<'m>),
    Whole(Json<'m>),
    Unseen,
}

pub struct Standings<'c, 'a> {
    context: &'c Context<'a>,
    manifest: Manifest<'c>,
    twins: OnceCell<HashMap<[&'a str; 4], &'c Entry<'a>>>,
    last_sync: OnceCell<Option<Cow<'a, str>>>,
}

impl<'c, 'a> Standings<'c, 'a> {
    pub fn new(context: &'c Context<'a>, manifest: Manifest<'c>) -> Self {
        Self {
            context,
            manifest,
            twins: OnceCell::new(),
            last_sync: OnceCell::new(),
        }
    }

    /// A live entry, as the write leaves it.
    pub fn twin(&self, live: &Entry<'a>) -> Option<&'c Entry<'a>> {
        let (sent, writer) = (self.context.sent_entries(), live.writer());
        if sent.len() <= FEW_ENTRIES {
            return sent
                .iter()
                .rfind(|sent| sent.manager == live.manager && sent.writer() == writer);
        }
        self.twins
            .get_or_init(|| sent.iter().map(|sent| (sent.writer(), sent)).collect())
            .get(&writer)
            .copied()
    }

    pub fn is_sender(&self, entry: &Entry<'_>) -> bool {
        let sender = self.context.write.sender;
        entry.manager == sender.field_manager || sender.service_account() == Some(&entry.manager)
    }

    /// Whether the entry is of a program that writes beside Git, and not of one that Git has replaced.
    pub fn is_controller(&self, entry: &Entry<'a>) -> bool {
        let Context {
            settings,
            write,
            live_metadata,
            ..
        } = self.context;
        let is_installer = || {
            INSTALLERS
                .iter()
                .any(|name| entry.manager.starts_with(name))
        };
        let is_creator = || {
            live_metadata.get("creationTimestamp").is(&entry.time())
                || entry.fields().get("f:spec").get(".").is_present()
        };
        // Whoever made a volume or a database may have left there what it needs to find the data.
        let made_it = || is_installer() || (is_creator() && !data::holds_data(self.context));
        settings
            .policy
            .managers
            .is_controller(&entry.manager, write.sender)
            && !(self.is_superseded(entry) && made_it())
    }

    /// Whether the entry's manager may still want what it has set. Git outranks a person, as it does in any sync.
    pub fn is_live(&self, entry: &Entry<'a>) -> bool {
        let is_person =
            entry.manager.starts_with("kubectl") || entry.manager == "before-first-apply";
        let states_its_wishes =
            entry.operation() == Operation::Apply || self.context.is_author(entry);
        !self.is_sender(entry) && !is_person && (states_its_wishes || !self.is_superseded(entry))
    }

    /// Whether the manifest describes the same object as the entry, whose manager has been quiet since the last sync.
    pub fn is_superseded(&self, entry: &Entry<'a>) -> bool {
        let is_running = RUNNING.iter().any(|part| entry.manager.contains(part))
            || entry
                .fields()
                .get("f:metadata")
                .get("f:ownerReferences")
                .is_present();
        if is_running
            || self
                .last_sync()
                .is_some_and(|synced| *entry.time() > *synced)
        {
            return false;
        }
        let lasting = self.twin(entry).map(Entry::fields).unwrap_or_default();
        match self.manifest {
            Manifest::Applied(fields) => repeats(fields, "f:", lasting, MAX_DEPTH),
            Manifest::Whole(manifest) => repeats(manifest, "", lasting, MAX_DEPTH),
            Manifest::Unseen => self.is_sole_creator(entry),
        }
    }

    fn last_sync(&self) -> Option<&str> {
        let own = self
            .context
            .live_entries()
            .iter()
            .filter(|entry| self.is_sender(entry));
        self.last_sync
            .get_or_init(|| own.map(Entry::time).max())
            .as_deref()
    }

    fn is_sole_creator(&self, entry: &Entry<'a>) -> bool {
        let created = self.context.live_metadata.get("creationTimestamp");
        let is_as_old = |other: &&Entry<'_>| {
            created.is(&other.time()) && other.whole.get("subresource").is_absent()
        };
        created.is(&entry.time())
            && self
                .context
                .live_entries()
                .iter()
                .filter(is_as_old)
                .nth(1)
                .is_none()
    }
}

/// Whether `manifest`, whose keys have `prefix`, sets a value that `fields` lists. Labels, annotations and the keys of a
/// list's items do not count, since a partial manifest repeats those too.
fn repeats(manifest: Json<'_>, prefix: &str, fields: Json<'_>, depth: usize) -> bool {
    let mut members = Members::of(manifest);
    let is_repeated = |(field, inner): (Cow<'_, str>, Json<'_>)| {
        let Some(key) = field.strip_prefix("f:").filter(|key| *key != "metadata") else {
            return false;
        };
        let value = members.get(&[prefix, key].concat());
        match (inner.is_blank(), prefix) {
            (true, "") => !value.is_blank(),
            (true, _) => value.is_present() && value.is_blank(),
            (false, _) => value.is_object() && repeats(value, prefix, inner, depth - 1),
        }
    };
    depth > 0 && fields.members().any(is_repeated)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::Phase;
    use crate::object::Kind;
    use crate::rules::trial::Trial;
    use crate::testing::parse;

    /// Whether a manager that wrote the selector at this time is live, and a controller, after a sync at time 2.
    fn standing(manager: &str, operation: &str, time: &str, manifest: &Value) -> [bool; 2] {
        let fields = json!({"f:metadata": {"f:labels": {"f:a": {}}}, "f:spec": {"f:selector": {}}});
        let entries = json!([
            {"manager": manager, "operation": operation, "time": time, "fieldsV1": fields},
            {"manager": "kustomize-controller", "operation": "Apply", "time": "2"},
        ]);
        let live = json!({"metadata": {"creationTimestamp": "0", "managedFields": entries}});
        let context = Trial::new(Kind::SERVICE, &live, &json!({})).context(Phase::Mutate);
        let (standings, entry) = (
            Standings::new(&context, Manifest::Whole(parse(manifest))),
            &context.live_entries()[0],
        );
        [standings.is_live(entry), standings.is_controller(entry)]
    }

    #[test]
    fn a_manager_is_live_unless_a_whole_manifest_has_taken_over_from_it() {
        let (whole, partial) = (
            json!({"spec": {"selector": {"a": "b"}}}),
            json!({"metadata": {"labels": {"a": "b"}}}),
        );
        for (manager, operation, time, manifest, expected) in [
            ("Terraform", "Update", "1", &whole, [false, false]),
            ("Terraform", "Update", "1", &partial, [true, true]),
            ("Terraform", "Update", "3", &whole, [true, true]),
            ("Terraform", "Apply", "1", &whole, [true, false]),
            ("script", "Update", "0", &whole, [false, false]),
            ("script", "Update", "1", &whole, [false, true]),
            ("db-operator", "Update", "0", &whole, [true, true]),
            ("fleetagent", "Update", "0", &whole, [true, false]),
            ("kubectl-edit", "Update", "3", &partial, [false, false]),
        ] {
            assert_eq!(
                standing(manager, operation, time, manifest),
                expected,
                "{manager} {operation} {time} {manifest}"
            );
        }
    }
}
