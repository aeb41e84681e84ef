//! Kubernetes' own kinds, by whether deleting one can lose data.

use crate::object::Kind;

/// These kinds can hold data by themselves.
pub const HOLDING_DATA: [Kind<'static>; 4] =
    [Kind::CLAIM, Kind::VOLUME, Kind::CRD, Kind::STATEFUL_SET];

/// The kinds that controllers delete all the time. The chart sends the guard such a delete only if the object is marked
/// as protected. These kinds never count as the owner of a claim: a Pod's claims are those of its ephemeral volumes,
/// which are meant to be deleted with it.
pub const SHORT_LIVED: [Kind<'static>; 8] = [
    Kind::POD,
    Kind::LEASE,
    Kind::new("", "Event"),
    Kind::new("events.k8s.io", "Event"),
    Kind::new("", "Endpoints"),
    Kind::new("discovery.k8s.io", "EndpointSlice"),
    Kind::new("storage.k8s.io", "CSIStorageCapacity"),
    Kind::new("storage.k8s.io", "VolumeAttachment"),
];
