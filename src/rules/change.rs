//! What a rule gets to see.

use std::cell::OnceCell;

use super::row::Row;
use super::{Release, last_applied};
use crate::object::managed::{self, Entry};
use crate::object::{Json, Kind, Objects, Pair, Path, Side, Step};
use crate::policy::{Sender, Settings, Tool};

/// What is known of the cluster, without asking it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    pub release: Option<Release>,
    /// The value of the namespace's mode label.
    pub namespace_mode: Option<&'a str>,
    /// The transition rules of the object's CRD.
    pub learned: &'a [Row],
}

/// One create or update of a whole object.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub kind: Kind<'a>,
    pub namespace: &'a str,
    pub sender: &'a Sender<'a>,
    /// Absent on a create.
    pub live: Json<'a>,
    pub sent: Json<'a>,
    pub facts: Facts<'a>,
}

impl<'a> Change<'a> {
    /// The two values at keys that are joined by dots.
    pub fn pair(&self, keys: &str) -> Pair<'a> {
        Pair { path: Path::of(keys), live: self.live.at(keys), sent: self.sent.at(keys) }
    }

    pub fn differs(&self, keys: &str) -> bool {
        self.live.at(keys).text() != self.sent.at(keys).text()
    }

    pub fn is_at_least(&self, minor: u16) -> bool {
        self.facts.release.unwrap_or(Release::OLDEST_SUPPORTED) >= Release(minor)
    }

    /// Kubernetes 1.21 can send the old object without its managedFields.
    pub fn shows_all_entries(&self) -> bool {
        self.facts.release >= Some(Release(22))
    }
}

/// A change, with the policy that holds for it and the parts that most rules open.
pub struct Case<'a> {
    pub change: Change<'a>,
    pub settings: Settings<'a>,
    pub tool: Option<Tool>,
    pub objects: Objects<'a>,
    pub live_metadata: Json<'a>,
    pub sent_metadata: Json<'a>,
    live_entries: OnceCell<Vec<Entry<'a>>>,
}

impl<'a> Case<'a> {
    pub fn new(change: Change<'a>, policy: &'a crate::policy::Policy, tool: Option<Tool>) -> Self {
        let objects = Objects::new(change.live, change.sent);
        let [live_metadata, sent_metadata] = objects.metadata;
        let settings = Settings::new(policy, change.kind, change.namespace, change.facts.namespace_mode, sent_metadata);
        Self { change, settings, tool, objects, live_metadata, sent_metadata, live_entries: OnceCell::new() }
    }

    pub fn live_entries(&self) -> &[Entry<'a>] {
        self.live_entries.get_or_init(|| managed::entries(self.live_metadata))
    }

    pub fn is_author(&self, entry: &Entry<'_>) -> bool {
        self.settings.policy.managers.is_author(&entry.manager, self.change.sender)
    }

    /// Whether managedFields shows that a GitOps manager set the live value at `path`.
    fn author_set(&self, path: &Path) -> bool {
        self.live_entries().iter().any(|entry| self.is_author(entry) && entry.owns(self.change.live, Side::Live, path))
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
        self.change.shows_all_entries() && !in_manifest
    }
}
