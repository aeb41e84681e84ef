//! What a rule knows of the cluster. A review makes no API call, so the engine's `Sources` builds
//! these facts from what the watches, or a command, have already read.

use jiff::Timestamp;

use super::kinds::Crossplane;
use super::storage::{Storage, Visibility};
use crate::model::{Constraint, FeatureGates};
use crate::object::Json;

#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// The value of the label `gitops-guard.io/mode` on the object's namespace.
    pub namespace_mode: Option<&'a str>,
    /// The value of the label `gitops-guard.io/deletions` on the object's namespace.
    pub namespace_deletions: Option<&'a str>,
    pub labels_visibility: Visibility,
    pub storage: Storage<'a>,
    pub category: Category,
    /// The transition rules of the object's CRD.
    pub transition_rules: &'a [Constraint],
    /// Whether the CRD may have changed since the guard last read it, because the watch of CRDs is broken.
    pub transition_rules_are_stale: bool,
    /// Whether another mutating webhook or mutating admission policy for this resource may run after the guard.
    pub mutator_may_follow: bool,
    pub feature_gates: Option<&'a FeatureGates>,
    /// The current time, or `None` for a write that `check` only predicts.
    pub now: Option<Timestamp>,
}

/// What the categories in its CRD say of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Ordinary,
    Crossplane(Crossplane),
    /// The guard has not seen the CRD.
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
