//! What the binder reads in a `PersistentVolume`.

use std::fmt;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::object::Json;

pub const RECLAIM_POLICY: &str = "spec.persistentVolumeReclaimPolicy";

/// One claim, and no later one of its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl ClaimRef {
    /// `None` for a volume that is free, or only reserved.
    pub fn of(volume: Json<'_>) -> Option<Self> {
        let parts = volume
            .at("spec.claimRef")
            .pick(["namespace", "name", "uid"]);
        let [namespace, name, uid] = parts.map(|part| part.string().into_owned());
        (!uid.is_empty()).then_some(Self {
            namespace,
            name,
            uid,
        })
    }
}

impl fmt::Display for ClaimRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub fn is_retained(volume: Json<'_>) -> bool {
    // The default, which a manifest may leave out, is Retain.
    let policy = volume.at(RECLAIM_POLICY);
    policy.is_absent() || policy.is("Retain")
}

/// `Failed` is a released volume whose reclaim is tried again.
pub fn is_released(volume: Json<'_>) -> bool {
    matches!(&*volume.at("status.phase").string(), "Released" | "Failed")
}

/// A manifest may give a size as a number.
pub(super) fn text(value: Json<'_>) -> CompactString {
    value.as_str().map_or_else(
        || {
            value
                .as_integer()
                .map(|n| n.to_string().into())
                .unwrap_or_default()
        },
        Into::into,
    )
}
