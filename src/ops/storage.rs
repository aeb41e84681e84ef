//! Volumes and claims, as `restore`, `move`, `resize`, `trash` and `disable` read them.

use std::fmt;

use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use serde::{Deserialize, Serialize};

use crate::cluster::objects::Object;
use crate::rules::storage::record::Record;

pub const RETAIN: &str = "Retain";

pub type Volume = Object<PersistentVolume>;
pub type Claim = Object<PersistentVolumeClaim>;

/// A claim's namespace and name, without a uid. It is part of the stored journal of a `restore` or `move`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClaimName {
    pub namespace: String,
    pub name: String,
}

impl ClaimName {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl fmt::Display for ClaimName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl Volume {
    pub fn reclaim_policy(&self) -> &str {
        let spec = self.spec.as_ref();
        let policy = spec.and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        policy.unwrap_or(RETAIN)
    }

    pub fn is_retained(&self) -> bool {
        self.reclaim_policy() == RETAIN
    }

    pub fn size(&self) -> &str {
        let capacity = self.spec.as_ref().and_then(|spec| spec.capacity.as_ref());
        let storage = capacity.and_then(|capacity| capacity.get("storage"));
        storage.map_or("", |quantity| &quantity.0)
    }

    pub fn phase(&self) -> &str {
        let status = self.status.as_ref();
        let phase = status.and_then(|status| status.phase.as_deref());
        phase.unwrap_or_default()
    }

    pub fn is_released(&self) -> bool {
        self.view(crate::rules::storage::is_released)
    }

    /// Whether the volume has lost its claim, and its reclaim policy has the storage driver delete it.
    pub fn is_being_destroyed(&self) -> bool {
        self.is_released() && !self.is_retained()
    }

    /// The volume's trash record, if it can be parsed and still matches the volume's state.
    pub fn trash_record(&self) -> Option<Record> {
        self.view(Record::in_force)
    }

    fn claim_ref(&self) -> Option<&ObjectReference> {
        self.spec.as_ref()?.claim_ref.as_ref()
    }

    /// The claim that the volume has, had, or is reserved for. Both parts are empty for a free volume.
    pub fn claim_name(&self) -> ClaimName {
        let reference = self.claim_ref().cloned().unwrap_or_default();
        ClaimName {
            namespace: reference.namespace.unwrap_or_default(),
            name: reference.name.unwrap_or_default(),
        }
    }

    /// `None` for a volume that is free, or only reserved.
    pub fn claim_uid(&self) -> Option<&str> {
        let uid = self.claim_ref()?.uid.as_deref();
        uid.filter(|uid| !uid.is_empty())
    }

    /// The claim that the volume is reserved for, if it is not yet bound to one.
    pub fn reservation(&self) -> Option<ClaimName> {
        let claim = self.claim_name();
        if claim.name.is_empty() || self.claim_uid().is_some() {
            return None;
        }
        Some(claim)
    }

    pub fn is_reserved_for(&self, claim: &ClaimName) -> bool {
        self.reservation().as_ref() == Some(claim)
    }

    /// Whether the binder will give the volume to the next claim of this name. The phase must be Available too: until
    /// the binder has seen the reservation, a provisioner may still treat the volume as Released.
    pub fn is_available_to(&self, claim: &ClaimName) -> bool {
        self.is_reserved_for(claim) && self.phase() == "Available"
    }

    /// Whether the volume's `claimRef` has this claim's uid. The claim may not name the volume yet.
    pub fn belongs_to(&self, claim: &Claim) -> bool {
        self.claim_uid() == Some(claim.uid())
    }

    /// Whether the volume and the claim name each other, and both are in the Bound phase.
    pub fn is_bound_to(&self, claim: &Claim) -> bool {
        self.belongs_to(claim)
            && claim.volume_name() == Some(self.name())
            && self.phase() == "Bound"
            && claim.phase() == "Bound"
    }
}

impl Claim {
    pub fn full_name(&self) -> ClaimName {
        ClaimName::new(self.namespace(), self.name())
    }

    pub fn phase(&self) -> &str {
        let status = self.status.as_ref();
        let phase = status.and_then(|status| status.phase.as_deref());
        phase.unwrap_or_default()
    }

    /// `None` for a claim that has yet to get a volume.
    pub fn volume_name(&self) -> Option<&str> {
        let name = self.spec.as_ref()?.volume_name.as_deref();
        name.filter(|name| !name.is_empty())
    }
}

/// The size that a claim or a claim template asks for.
pub fn requested_size(claim: &PersistentVolumeClaim) -> Option<&str> {
    let resources = claim.spec.as_ref()?.resources.as_ref()?;
    let quantity = resources.requests.as_ref()?.get("storage")?;
    Some(&quantity.0)
}
