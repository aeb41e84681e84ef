//! What the binder reads in a volume and in a claim.

use serde_json::Value;

use super::place::Place;
use crate::ops::procedure::objects::{name_of, text, uid_of};

pub const RETAIN: &str = "Retain";

pub fn policy_of(volume: &Value) -> &str {
    volume["spec"]["persistentVolumeReclaimPolicy"]
        .as_str()
        .unwrap_or(RETAIN)
}

pub fn size_of(volume: &Value) -> &str {
    text(&volume["spec"]["capacity"]["storage"])
}

pub fn phase_of(object: &Value) -> &str {
    text(&object["status"]["phase"])
}

pub fn claim_of(volume: &Value) -> Place {
    Place::of(&volume["spec"]["claimRef"])
}

/// Empty for a volume that is free, or only reserved.
pub fn claim_uid_of(volume: &Value) -> &str {
    text(&volume["spec"]["claimRef"]["uid"])
}

/// Empty for a claim that has yet to get one.
pub fn volume_of(claim: &Value) -> &str {
    text(&claim["spec"]["volumeName"])
}

/// Whether the binder has finished with both.
pub fn are_bound(volume: &Value, claim: &Value) -> bool {
    *uid_of(claim) == claim_uid_of(volume)
        && volume_of(claim) == name_of(volume)
        && [volume, claim].map(phase_of) == ["Bound"; 2]
}

/// Whether the binder gives the volume to the next claim at `place`. Until the phase shows that it has seen the
/// reservation, a provisioner may still take the volume for a released one.
pub fn awaits(volume: &Value, place: &Place) -> bool {
    claim_of(volume) == *place && claim_uid_of(volume).is_empty() && phase_of(volume) == "Available"
}
