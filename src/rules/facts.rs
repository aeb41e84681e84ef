//! What a rule knows of the cluster, without asking it. The engine's `Sources` is the one builder.

use jiff::Timestamp;

use super::data::{Crossplane, Sight, Storage};
use crate::model::{Constraint, FeatureGates};
use crate::object::Json;

#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// The value of the namespace's mode label.
    pub namespace_mode: Option<&'a str>,
    /// The value of the namespace's deletions label.
    pub namespace_deletions: Option<&'a str>,
    pub labels_sight: Sight,
    pub storage: Storage<'a>,
    pub category: Category,
    /// The transition rules of the object's CRD.
    pub learned: &'a [Constraint],
    /// Whether the watch of CRDs is broken.
    pub learned_is_stale: bool,
    /// Whether another mutator of this resource may run after the guard.
    pub mutator_may_follow: bool,
    pub feature_gates: Option<&'a FeatureGates>,
    /// `None` for a write that is only foreseen.
    pub now: Option<Timestamp>,
}

/// What the categories of its CRD make of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Ordinary,
    Crossplane(Crossplane),
    /// The CRD has not been seen.
    Unknown,
}

impl Category {
    pub fn crossplane(self, object: Json<'_>) -> Option<Crossplane> {
        match self {
            Self::Ordinary => None,
            Self::Crossplane(kind) => Some(kind),
            Self::Unknown => Crossplane::of_object(object),
        }
    }
}
