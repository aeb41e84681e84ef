//! The little that is kept of a cluster's claims and volumes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use compact_str::CompactString;

use crate::object::{Json, Kind};
use crate::policy::{DELETIONS_KEY, DeletionMode};

/// A namespace and a name.
pub type ClaimKey = (CompactString, CompactString);
pub type Claims = BTreeMap<ClaimKey, Claim>;
pub type Volumes = BTreeSet<CompactString>;

#[derive(Clone, Debug, Default)]
pub struct Storage<'a> {
    pub claims: Cow<'a, Claims>,
    /// The volumes that outlive their claims. One that is not here may be unseen, and counts as deleted with its claim.
    pub retained: Cow<'a, Volumes>,
    /// Whether the cluster may have bound claims that are not here.
    pub may_lack_claims: bool,
}

/// A claim that is bound, and not yet being deleted.
#[derive(Clone, Debug)]
pub struct Claim {
    pub volume: CompactString,
    pub size: CompactString,
    pub owners: Box<[OwnerReference]>,
    /// What its own annotation says.
    pub deletions: Option<DeletionMode>,
}

#[derive(Clone, Debug)]
pub struct OwnerReference {
    pub api_version: CompactString,
    pub kind: CompactString,
    pub uid: CompactString,
}

impl Claim {
    pub fn if_bound(claim: Json<'_>) -> Option<Self> {
        let [metadata, spec, status] = claim.pick(["metadata", "spec", "status"]);
        let [owners, annotations, terminating] = metadata.pick(["ownerReferences", "annotations", "deletionTimestamp"]);
        let owner = |reference: Json<'_>| {
            let [api_version, kind, uid] = reference.pick(["apiVersion", "kind", "uid"]).map(text);
            OwnerReference { api_version, kind, uid }
        };
        let size = [status.at("capacity.storage"), spec.at("resources.requests.storage")];
        (status.get("phase").is("Bound") && terminating.is_absent()).then(|| Self {
            volume: text(spec.get("volumeName")),
            size: size.into_iter().find(|size| size.is_present()).map(text).unwrap_or_default(),
            owners: owners.items().map(owner).collect(),
            deletions: annotations.get(DELETIONS_KEY).string().trim().parse().ok(),
        })
    }
}

pub fn is_retained(volume: Json<'_>) -> bool {
    // The default, which a manifest may leave out, is Retain.
    let policy = volume.at("spec.persistentVolumeReclaimPolicy");
    policy.is_absent() || policy.is("Retain")
}

impl Storage<'_> {
    /// Takes note of a claim or a volume, and ignores any other kind.
    pub fn add(&mut self, kind: Kind<'_>, object: Json<'_>) {
        let [namespace, name] = object.get("metadata").pick(["namespace", "name"]).map(text);
        if kind == Kind::CLAIM {
            self.claims.to_mut().extend(Claim::if_bound(object).map(|claim| ((namespace, name), claim)));
        } else if kind == Kind::VOLUME && is_retained(object) {
            self.retained.to_mut().insert(name);
        }
    }

    /// The `apiVersion` and `kind` of each owner of a claim.
    pub fn owners(&self) -> BTreeSet<(&str, &str)> {
        self.claims.values().flat_map(|claim| &claim.owners).map(|owner| (&*owner.api_version, &*owner.kind)).collect()
    }

    /// The claims whose volumes go with them. An empty namespace stands for all.
    pub(super) fn at_risk<'a>(&'a self, namespace: &str) -> impl Iterator<Item = (&'a ClaimKey, &'a Claim)> {
        self.claims
            .range((CompactString::from(namespace), CompactString::default())..)
            .take_while(move |(key, _)| namespace.is_empty() || key.0 == namespace)
            .filter(|(_, claim)| !self.retained.contains(&claim.volume))
    }
}

/// A manifest may give a size as a number.
pub(super) fn text(value: Json<'_>) -> CompactString {
    value.as_str().map_or_else(|| value.as_integer().map(|n| n.to_string().into()).unwrap_or_default(), Into::into)
}
