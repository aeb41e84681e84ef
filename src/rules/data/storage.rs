//! The little that is kept of a cluster's claims and volumes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use compact_str::CompactString;
use jiff::Timestamp;

use super::trash::record::{self, Record};
use super::volume::{ClaimRef, is_retained, text};
use crate::object::{Json, Quantity};
use crate::policy::{DELETIONS_KEY, DeletionMode};

/// A volume is released within moments of its claim's end, so only the latest of these matter.
const REMEMBERED_EPHEMERAL_CLAIMS: usize = 4_096;

/// A namespace and a name.
pub type ClaimKey = (CompactString, CompactString);

/// How much is known of the objects of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    /// All of them, as they are.
    Whole,
    /// Some of them, as they are: those in Git, or in the files of a command.
    Partial,
    /// All of them, as they were a moment ago. The watch has just broken.
    Lapsed,
    /// Nothing to rely on. The watch has never worked, or not for some time.
    Blind,
}

#[derive(Clone, Copy, Debug)]
pub struct Storage<'a> {
    pub claims: &'a Claims,
    pub volumes: &'a Volumes,
    pub claims_sight: Sight,
    pub volumes_sight: Sight,
}

#[derive(Debug, Default)]
pub struct Claims {
    bound: BTreeMap<ClaimKey, Claim>,
    /// The uids of Pods' ephemeral claims that have gone.
    ephemeral: VecDeque<CompactString>,
}

/// A claim that is bound, and not yet being deleted.
#[derive(Clone, Debug)]
pub struct Claim {
    pub uid: CompactString,
    pub volume: CompactString,
    pub size: CompactString,
    pub class: CompactString,
    pub created: Option<Timestamp>,
    pub owners: Box<[OwnerReference]>,
    /// What its own annotation says.
    pub deletions: Option<DeletionMode>,
    is_ephemeral: bool,
}

#[derive(Clone, Debug)]
pub struct OwnerReference {
    pub api_version: CompactString,
    pub kind: CompactString,
    pub uid: CompactString,
}

#[derive(Debug, Default)]
pub struct Volumes {
    by_name: BTreeMap<CompactString, Volume>,
    by_claim: BTreeSet<(ClaimKey, CompactString)>,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub fate: Fate,
    pub class: CompactString,
    /// The claim whose data it has, unless that data is beyond the trash's help.
    claim: Option<ClaimKey>,
}

/// What becomes of a volume without its claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Retained,
    /// It is deleted or recycled, unless the trash takes it.
    Reclaimed,
    /// It is itself being deleted, so not even the trash takes it.
    Deleted,
    Kept {
        until: Timestamp,
        bytes: u64,
    },
}

impl Claim {
    pub fn if_bound(claim: Json<'_>) -> Option<Self> {
        let [metadata, spec, status] = claim.pick(["metadata", "spec", "status"]);
        let [name, uid, created, owners, annotations, terminating] = metadata.pick([
            "name",
            "uid",
            "creationTimestamp",
            "ownerReferences",
            "annotations",
            "deletionTimestamp",
        ]);
        let owner = |reference: Json<'_>| {
            let [api_version, kind, uid] = reference.pick(["apiVersion", "kind", "uid"]).map(text);
            OwnerReference {
                api_version,
                kind,
                uid,
            }
        };
        let size = [
            status.at("capacity.storage"),
            spec.at("resources.requests.storage"),
        ];
        (status.get("phase").is("Bound") && terminating.is_absent()).then(|| Self {
            uid: text(uid),
            volume: text(spec.get("volumeName")),
            size: size
                .into_iter()
                .find(|size| size.is_present())
                .map(text)
                .unwrap_or_default(),
            class: text(spec.get("storageClassName")),
            created: created.string().parse().ok(),
            owners: owners.items().map(owner).collect(),
            deletions: annotations.get(DELETIONS_KEY).string().trim().parse().ok(),
            is_ephemeral: owners
                .items()
                .any(|owner| is_ephemeral(&name.string(), owner)),
        })
    }
}

/// An ephemeral claim is called POD-VOLUME. A `StatefulSet` that scales down also hands a claim to its Pod, but that
/// one is called TEMPLATE-POD.
fn is_ephemeral(claim: &str, owner: Json<'_>) -> bool {
    let [api_version, kind, pod] = owner.pick(["apiVersion", "kind", "name"]);
    let pod = pod.string();
    api_version.is("v1")
        && kind.is("Pod")
        && claim
            .strip_prefix(&*pod)
            .is_some_and(|volume| volume.starts_with('-'))
        && !claim.ends_with(&*pod)
}

impl Claims {
    /// `None` stands for a claim that is gone, going or not bound.
    pub fn set(&mut self, key: ClaimKey, claim: Option<Claim>) {
        if let Some(claim) = claim {
            self.bound.insert(key, claim);
        } else if let Some(gone) = self.bound.remove(&key).filter(|gone| gone.is_ephemeral) {
            self.ephemeral.truncate(REMEMBERED_EPHEMERAL_CLAIMS - 1);
            self.ephemeral.push_front(gone.uid);
        }
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.bound.get(&(namespace.into(), name.into()))
    }

    pub fn get(&self, reference: &ClaimRef) -> Option<&Claim> {
        self.named(&reference.namespace, &reference.name)
            .filter(|claim| claim.uid == reference.uid)
    }

    pub fn was_ephemeral(&self, reference: &ClaimRef) -> bool {
        self.get(reference).is_some_and(|claim| claim.is_ephemeral)
            || self.ephemeral.iter().any(|uid| *uid == reference.uid)
    }

    /// An empty namespace stands for all.
    pub fn within<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a ClaimKey, &'a Claim)> {
        self.bound
            .range((CompactString::from(namespace), CompactString::default())..)
            .take_while(move |(key, _)| namespace.is_empty() || key.0 == namespace)
    }

    /// The `apiVersion` and `kind` of each owner of a claim.
    pub fn owners(&self) -> BTreeSet<(&str, &str)> {
        self.bound
            .values()
            .flat_map(|claim| &claim.owners)
            .map(|owner| (&*owner.api_version, &*owner.kind))
            .collect()
    }
}

impl Volume {
    pub fn of(volume: Json<'_>) -> Self {
        let fate = match Record::in_force(volume) {
            Some(Record { until, .. }) => Fate::Kept {
                until,
                bytes: Quantity::of(volume.at("spec.capacity.storage")).map_or(0, Quantity::whole),
            },
            None if is_retained(volume) => Fate::Retained,
            None if volume.at("metadata.deletionTimestamp").is_present() => Fate::Deleted,
            None => Fate::Reclaimed,
        };
        let has_data = record::is_kept(volume)
            || (fate == Fate::Reclaimed && volume.at("status.phase").is("Bound"));
        let claim = ClaimRef::of(volume).filter(|_| has_data);
        let claim = claim.map(|claim| (claim.namespace.into(), claim.name.into()));
        Self {
            fate,
            class: text(volume.at("spec.storageClassName")),
            claim,
        }
    }
}

impl Volumes {
    /// `None` stands for a volume that is gone.
    pub fn set(&mut self, name: CompactString, volume: Option<Volume>) {
        if let Some(claim) = self.by_name.remove(&name).and_then(|earlier| earlier.claim) {
            self.by_claim.remove(&(claim, name.clone()));
        }
        if let Some(volume) = volume {
            self.by_claim
                .extend(volume.claim.clone().map(|claim| (claim, name.clone())));
            self.by_name.insert(name, volume);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Volume)> {
        self.by_name
            .iter()
            .map(|(name, volume)| (name.as_str(), volume))
    }

    /// Those that have the data of a claim of this name, and are in the trash or may get there.
    pub fn of_claim(&self, namespace: &str, name: &str) -> impl Iterator<Item = (&str, &Volume)> {
        let key: ClaimKey = (namespace.into(), name.into());
        self.by_claim
            .range((key.clone(), CompactString::default())..)
            .take_while(move |(claim, _)| *claim == key)
            .filter_map(|(_, name)| Some((name.as_str(), self.by_name.get(name)?)))
    }
}

impl Storage<'_> {
    /// For a write whose rules ask nothing about storage, or must assume the worst of it.
    pub fn unconsulted() -> Storage<'static> {
        static CLAIMS: Claims = Claims {
            bound: BTreeMap::new(),
            ephemeral: VecDeque::new(),
        };
        static VOLUMES: Volumes = Volumes {
            by_name: BTreeMap::new(),
            by_claim: BTreeSet::new(),
        };
        Storage {
            claims: &CLAIMS,
            volumes: &VOLUMES,
            claims_sight: Sight::Partial,
            volumes_sight: Sight::Partial,
        }
    }

    /// A volume that is not known for certain counts as one that goes with its claim.
    pub fn fate(&self, volume: &str) -> Fate {
        match self.volumes.by_name.get(volume).map(|volume| volume.fate) {
            Some(Fate::Deleted) => Fate::Deleted,
            Some(fate) if self.volumes_sight <= Sight::Partial => fate,
            _ => Fate::Reclaimed,
        }
    }

    pub fn would_lose(&self, claim: &Claim) -> bool {
        matches!(self.fate(&claim.volume), Fate::Reclaimed | Fate::Deleted)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn only_a_pods_own_claim_is_ephemeral_and_it_is_remembered_after_its_end() {
        for (name, kind, expected) in [
            ("db-1-scratch", "Pod", true),
            ("data-db-1", "Pod", false),
            ("db-1-db-1", "Pod", false),
            ("db-10", "Pod", false),
            ("db-1-scratch", "Widget", false),
        ] {
            let owners = json!([{"apiVersion": "v1", "kind": kind, "name": "db-1"}]);
            let claim = json!({"metadata": {"name": name, "uid": "u", "ownerReferences": owners}, "status": {"phase": "Bound"}});
            let reference = ClaimRef {
                namespace: "a".into(),
                name: name.into(),
                uid: "u".into(),
            };
            let (mut claims, key) = (Claims::default(), || ("a".into(), name.into()));
            claims.set(key(), Claim::if_bound(parse(claim)));
            assert_eq!(claims.was_ephemeral(&reference), expected, "{name}");
            claims.set(key(), None);
            assert_eq!(claims.was_ephemeral(&reference), expected, "{name}");
            assert!(!claims.was_ephemeral(&ClaimRef {
                uid: "other".into(),
                ..reference
            }));
        }
    }
}
