//! The index of volumes. It keeps only the few fields that the rules and the trash read.

use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;
use jiff::Timestamp;

use super::binding::Binding;
use super::claims::ClaimName;
use super::location::Locations;
use super::persistent_volume::{ClaimRef, is_retained, scalar_text};
use super::record::{self, Record};
use crate::object::{Json, Quantity};

#[derive(Clone, Debug)]
pub struct Volume {
    pub retention: Retention,
    pub class: CompactString,
    pub created: Option<Timestamp>,
    pub locations: Locations,
    /// Whether the volume is not bound to a claim's uid. That includes a volume that is reserved for a claim by name.
    pub is_available: bool,
    pub bindings: Box<[Binding]>,
    /// The volume's claim, under which [`Volumes::of_claim`] finds it. It is set only if the volume is in the trash, or
    /// is bound and could enter the trash when that claim is deleted.
    claim: Option<ClaimName>,
}

/// What becomes of a volume when it has no claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// Its reclaim policy is `Retain`, so it stays.
    Retained,
    /// It is deleted or recycled, unless the trash takes it.
    Reclaimed,
    /// It is itself being deleted, so not even the trash can take it.
    Terminating,
    /// It is in the trash.
    InTrash { until: Timestamp, bytes: u64 },
    /// Its time in the trash is over, but its data must survive, and only the `PersistentVolume` is left to delete.
    /// This happens when a storage class names each volume's folder, on a node or a file server, after its claim: a
    /// recreated claim gets a new volume with the same folder, which destroying the old volume would wipe.
    Superseded,
}

impl Retention {
    fn of(volume: Json<'_>) -> Self {
        if let Some(record) = Record::in_force(volume) {
            let capacity = Quantity::of(volume.at("spec.capacity.storage"));
            Self::InTrash {
                until: record.until,
                bytes: capacity.map_or(0, Quantity::whole),
            }
        } else if record::is_superseded(volume) {
            Self::Superseded
        } else if is_retained(volume) {
            Self::Retained
        } else if volume.at("metadata.deletionTimestamp").is_present() {
            Self::Terminating
        } else {
            Self::Reclaimed
        }
    }
}

impl Volume {
    pub fn of(volume: Json<'_>) -> Self {
        let retention = Retention::of(volume);
        let may_be_kept =
            retention == Retention::Reclaimed && volume.at("status.phase").is("Bound");
        let claim = match ClaimRef::of(volume) {
            Some(claim) if may_be_kept || record::is_kept(volume) => {
                Some(ClaimName::new(&claim.namespace, &claim.name))
            }
            _ => None,
        };
        let created = volume.at("metadata.creationTimestamp").string();
        Self {
            retention,
            class: scalar_text(volume.at("spec.storageClassName")),
            created: created.parse().ok(),
            locations: Locations::of(volume),
            is_available: ClaimRef::of(volume).is_none(),
            bindings: Binding::all_of(volume).into(),
            claim,
        }
    }
}

#[derive(Debug, Default)]
pub struct Volumes {
    by_name: BTreeMap<CompactString, Volume>,
    names_by_claim: BTreeMap<ClaimName, BTreeSet<CompactString>>,
    /// By the namespaces of their bindings.
    names_by_namespace: BTreeMap<CompactString, BTreeSet<CompactString>>,
    /// The claims whose volumes Git declares with the reclaim policy `Retain`. `check` has no live volumes to look at.
    retained_in_git: BTreeSet<ClaimName>,
}

impl Volumes {
    pub(super) const fn new() -> Self {
        Self {
            by_name: BTreeMap::new(),
            names_by_claim: BTreeMap::new(),
            names_by_namespace: BTreeMap::new(),
            retained_in_git: BTreeSet::new(),
        }
    }

    /// Stores a volume. Pass `None` for a volume that is gone.
    pub fn set(&mut self, name: CompactString, volume: Option<Volume>) {
        self.forget(&name);
        let Some(volume) = volume else { return };
        if let Some(claim) = &volume.claim {
            let names = self.names_by_claim.entry(claim.clone()).or_default();
            names.insert(name.clone());
        }
        for binding in &volume.bindings {
            let namespace = binding.namespace.clone();
            let names = self.names_by_namespace.entry(namespace).or_default();
            names.insert(name.clone());
        }
        self.by_name.insert(name, volume);
    }

    fn forget(&mut self, name: &str) {
        let Some(volume) = self.by_name.remove(name) else {
            return;
        };
        if let Some(claim) = &volume.claim {
            remove_name(&mut self.names_by_claim, claim, name);
        }
        for binding in &volume.bindings {
            remove_name(&mut self.names_by_namespace, &binding.namespace, name);
        }
    }

    pub fn set_retained_in_git(&mut self, claim: ClaimName) {
        self.retained_in_git.insert(claim);
    }

    pub(super) fn is_retained_in_git(&self, claim: &ClaimName) -> bool {
        self.retained_in_git.contains(claim)
    }

    pub fn get(&self, name: &str) -> Option<&Volume> {
        self.by_name.get(name)
    }

    /// Every volume with its name.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Volume)> {
        self.by_name
            .iter()
            .map(|(name, volume)| (name.as_str(), volume))
    }

    /// The volumes of every claim that has had this name, if they are in the trash or could enter it.
    pub fn of_claim(&self, claim: &ClaimName) -> impl Iterator<Item = (&str, &Volume)> + use<'_> {
        let names = self.names_by_claim.get(claim).into_iter().flatten();
        names.filter_map(|name| Some((name.as_str(), self.get(name)?)))
    }

    /// The volumes that have a binding in this namespace.
    pub fn of_namespace(&self, namespace: &str) -> impl Iterator<Item = &Volume> + use<'_> {
        let names = self.names_by_namespace.get(namespace).into_iter().flatten();
        names.filter_map(|name| self.get(name))
    }

    /// The other volumes whose data would be lost if the driver deleted the volume `name`, which is at `locations`.
    pub fn sharing<'a>(
        &'a self,
        name: &'a str,
        locations: &'a Locations,
    ) -> impl Iterator<Item = (&'a str, &'a Volume)> {
        self.all().filter(move |(other_name, other)| {
            *other_name != name
                && other.retention != Retention::Superseded
                && locations.may_contain(&other.locations)
        })
    }
}

/// Takes a volume's name out of an index, along with its key if no other name is left under that.
fn remove_name<K: Ord>(index: &mut BTreeMap<K, BTreeSet<CompactString>>, key: &K, name: &str) {
    let Some(names) = index.get_mut(key) else {
        return;
    };
    names.remove(name);
    if names.is_empty() {
        index.remove(key);
    }
}
