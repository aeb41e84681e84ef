//! The fields of a `PersistentVolume` from which the binder, Kubernetes' volume controller, decides what becomes of it.

use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Serialize};

use crate::object::Json;

pub const RECLAIM_POLICY: &str = "spec.persistentVolumeReclaimPolicy";

/// A volume's `claimRef`. The uid tells the claim from a later claim of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl ClaimRef {
    /// Reads the `claimRef`. Returns `None` for a volume that is free, or only reserved for a claim's name with no uid.
    pub fn of(volume: Json<'_>) -> Option<Self> {
        let reference = volume.at("spec.claimRef");
        let uid = reference.get("uid").string();
        if uid.is_empty() {
            return None;
        }
        Some(Self {
            namespace: reference.get("namespace").string().into_owned(),
            name: reference.get("name").string().into_owned(),
            uid: uid.into_owned(),
        })
    }
}

impl fmt::Display for ClaimRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Whether the reclaim policy is `Retain`. That is also the API server's default if a manifest has none.
pub fn is_retained(volume: Json<'_>) -> bool {
    let policy = volume.at(RECLAIM_POLICY);
    policy.is_absent() || policy.is("Retain")
}

/// Whether the phase is `Released` or `Failed`. The binder keeps trying to reclaim a `Failed` volume too.
pub fn is_released(volume: Json<'_>) -> bool {
    let phase = volume.at("status.phase");
    phase.is("Released") || phase.is("Failed")
}

/// Reads a string or an integer as text, because a manifest may give a size as a number.
pub fn scalar_text(value: Json<'_>) -> CompactString {
    if let Some(text) = value.as_str() {
        return text.into();
    }
    match value.as_integer() {
        Some(number) => number.to_compact_string(),
        None => CompactString::default(),
    }
}
