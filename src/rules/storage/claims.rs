//! The index of bound claims. It keeps only the few fields that the rules read, so that a large
//! cluster fits in little memory.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use compact_str::CompactString;
use jiff::Timestamp;

use super::persistent_volume::{ClaimRef, scalar_text};
use crate::object::{Json, Kind};
use crate::policy::{DELETIONS_KEY, DeletionMode};

/// How many deleted temporary claims to remember. Their volumes become `Released` within moments, so only the latest
/// matter.
const REMEMBERED_TEMPORARY_CLAIMS: usize = 4_096;

/// VolSync and Velero's data mover clone a claim for each backup, and these kinds own the clone.
const BACKUP_OWNERS: [Kind<'static>; 2] = [
    Kind::new("volsync.backube", "ReplicationSource"),
    Kind::new("velero.io", "DataUpload"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClaimName {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl ClaimName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(claim: Json<'_>) -> Self {
        let metadata = claim.get("metadata");
        Self {
            namespace: scalar_text(metadata.get("namespace")),
            name: scalar_text(metadata.get("name")),
        }
    }
}

impl fmt::Display for ClaimName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A claim that is bound, and is not being deleted.
#[derive(Clone, Debug)]
pub struct Claim {
    pub name: ClaimName,
    pub uid: CompactString,
    pub volume: CompactString,
    pub size: CompactString,
    pub class: CompactString,
    pub created: Option<Timestamp>,
    pub owners: Box<[OwnerReference]>,
    /// The value of the claim's annotation `gitops-guard.io/deletions`.
    pub deletions: Option<DeletionMode>,
    purpose: Purpose,
}

#[derive(Clone, Debug)]
pub struct OwnerReference {
    pub api_version: CompactString,
    pub kind: CompactString,
    pub uid: CompactString,
    pub is_controller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Data,
    /// A Pod's generic ephemeral volume, which is meant to go with the Pod.
    Ephemeral,
    /// A copy of another claim, which lasts for one backup.
    BackupClone,
}

impl Claim {
    /// Reads a claim, or returns `None` if it is unbound or being deleted. A claim with no phase is a manifest from
    /// Git, and counts as bound, as it will be once synced.
    pub fn if_bound(claim: Json<'_>) -> Option<Self> {
        let metadata = claim.get("metadata");
        let spec = claim.get("spec");
        let phase = claim.at("status.phase");
        let is_bound = phase.is("Bound") || phase.is_absent();
        if !is_bound || metadata.get("deletionTimestamp").is_present() {
            return None;
        }

        let mut size = claim.at("status.capacity.storage");
        if size.is_absent() {
            size = spec.at("resources.requests.storage");
        }
        let deletions = metadata.get("annotations").get(DELETIONS_KEY).string();
        let owners = metadata.get("ownerReferences").items();
        Some(Self {
            name: ClaimName::of(claim),
            uid: scalar_text(metadata.get("uid")),
            volume: scalar_text(spec.get("volumeName")),
            size: scalar_text(size),
            class: scalar_text(spec.get("storageClassName")),
            created: metadata.get("creationTimestamp").string().parse().ok(),
            owners: owners.map(OwnerReference::read).collect(),
            deletions: deletions.trim().parse().ok(),
            purpose: Purpose::of(claim),
        })
    }

    /// Whether the claim is to be filled from a snapshot, another claim or a volume populator.
    pub fn has_data_source(claim: Json<'_>) -> bool {
        claim.at("spec.dataSource").is_present() || claim.at("spec.dataSourceRef").is_present()
    }

    pub fn is_backup_clone(&self) -> bool {
        self.purpose == Purpose::BackupClone
    }

    pub fn is_owned_by(&self, owner_uid: &str) -> bool {
        !owner_uid.is_empty() && self.owners.iter().any(|owner| owner.uid == owner_uid)
    }

    pub fn has_controller(&self) -> bool {
        self.owners.iter().any(|owner| owner.is_controller)
    }
}

impl OwnerReference {
    fn read(reference: Json<'_>) -> Self {
        Self {
            api_version: scalar_text(reference.get("apiVersion")),
            kind: scalar_text(reference.get("kind")),
            uid: scalar_text(reference.get("uid")),
            is_controller: reference.get("controller").is_true(),
        }
    }
}

impl Purpose {
    fn of(claim: Json<'_>) -> Self {
        let claim_name = claim.at("metadata.name").string();
        for owner in claim.at("metadata.ownerReferences").items() {
            let api_version = owner.get("apiVersion").string();
            let kind_name = owner.get("kind").string();
            let (kind, _version) = Kind::with_version(&api_version, &kind_name);
            if kind == Kind::POD && is_ephemeral_name(&claim_name, &owner.get("name").string()) {
                return Self::Ephemeral;
            }
            // Only a claim with a data source is a clone. A ReplicationSource also owns others, as for Syncthing's
            // keys.
            if BACKUP_OWNERS.contains(&kind) && Claim::has_data_source(claim) {
                return Self::BackupClone;
            }
        }
        Self::Data
    }
}

/// Whether the claim is named POD-VOLUME, as an ephemeral claim is. A `StatefulSet` that scales down also makes a Pod
/// the owner of a claim, but that claim is named TEMPLATE-POD and holds data.
fn is_ephemeral_name(claim_name: &str, pod_name: &str) -> bool {
    claim_name.starts_with(&format!("{pod_name}-")) && !claim_name.ends_with(pod_name)
}

#[derive(Debug, Default)]
pub struct Claims {
    bound: BTreeMap<ClaimName, Claim>,
    /// The uids of the ephemeral claims and backup clones that were deleted, the latest first.
    gone_temporary: VecDeque<CompactString>,
}

impl Claims {
    pub(super) const fn new() -> Self {
        Self {
            bound: BTreeMap::new(),
            gone_temporary: VecDeque::new(),
        }
    }

    /// Stores a claim. Pass `None` for a claim that is gone, is being deleted, or is not bound.
    pub fn set(&mut self, name: ClaimName, claim: Option<Claim>) {
        if let Some(claim) = claim {
            self.bound.insert(name, claim);
            return;
        }
        if let Some(gone) = self.bound.remove(&name)
            && gone.purpose != Purpose::Data
        {
            self.gone_temporary
                .truncate(REMEMBERED_TEMPORARY_CLAIMS - 1);
            self.gone_temporary.push_front(gone.uid);
        }
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<&Claim> {
        self.bound.get(&ClaimName::new(namespace, name))
    }

    /// The claim with this name and uid. A recreated claim of the same name does not match.
    pub fn get(&self, reference: &ClaimRef) -> Option<&Claim> {
        let claim = self.named(&reference.namespace, &reference.name)?;
        (claim.uid == reference.uid).then_some(claim)
    }

    /// Whether the claim is a Pod's ephemeral claim or a backup's clone, or was one until its recent deletion.
    pub fn is_temporary(&self, reference: &ClaimRef) -> bool {
        match self.get(reference) {
            Some(claim) => claim.purpose != Purpose::Data,
            None => self.gone_temporary.iter().any(|uid| *uid == reference.uid),
        }
    }

    /// The claims in `namespace`, or in all namespaces if it is empty.
    pub fn within<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Claim> {
        let first = ClaimName::new(namespace, "");
        self.bound
            .range(first..)
            .take_while(move |(name, _)| namespace.is_empty() || name.namespace == namespace)
            .map(|(_, claim)| claim)
    }

    /// The `apiVersion` and `kind` of every owner of a claim, each once.
    pub fn owners(&self) -> BTreeSet<(&str, &str)> {
        let owners = self.bound.values().flat_map(|claim| &claim.owners);
        owners
            .map(|owner| (owner.api_version.as_str(), owner.kind.as_str()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    /// Checks the answer while the claim exists, and again after it has gone.
    fn assert_temporary(name: &str, owner: &Value, spec: &Value, expected: bool) {
        let claim = json!({
            "metadata": {"name": name, "uid": "u", "ownerReferences": [owner]},
            "spec": spec,
            "status": {"phase": "Bound"},
        });
        let mut reference = ClaimRef {
            namespace: "a".into(),
            name: name.into(),
            uid: "u".into(),
        };
        let mut claims = Claims::default();

        claims.set(ClaimName::new("a", name), Claim::if_bound(parse(&claim)));
        assert_eq!(claims.is_temporary(&reference), expected, "{claim}");

        claims.set(ClaimName::new("a", name), None);
        assert_eq!(claims.is_temporary(&reference), expected, "{claim}");

        reference.uid = "other".into();
        assert!(!claims.is_temporary(&reference));
    }

    #[test]
    fn only_a_pods_own_claim_is_ephemeral() {
        for (name, kind, expected) in [
            ("db-1-scratch", "Pod", true),
            ("data-db-1", "Pod", false),
            ("db-1-db-1", "Pod", false),
            ("db-10", "Pod", false),
            ("db-1-scratch", "Widget", false),
        ] {
            let owner = json!({"apiVersion": "v1", "kind": kind, "name": "db-1"});
            assert_temporary(name, &owner, &json!({}), expected);
        }
    }

    #[test]
    fn a_clone_is_temporary_only_if_a_backup_owns_it() {
        let volsync =
            json!({"apiVersion": "volsync.backube/v1alpha1", "kind": "ReplicationSource"});
        let velero = json!({"apiVersion": "velero.io/v2alpha1", "kind": "DataUpload"});
        let restore = json!({"apiVersion": "velero.io/v2alpha1", "kind": "DataDownload"});
        let clone = json!({"dataSource": {"kind": "VolumeSnapshot", "name": "a"}});

        assert_temporary("a", &volsync, &clone, true);
        assert_temporary("a", &velero, &clone, true);
        assert_temporary("a", &restore, &clone, false);
        assert_temporary("a", &volsync, &json!({}), false);
    }
}
