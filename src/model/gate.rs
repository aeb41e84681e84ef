//! The API server's feature gates that make an immutable field mutable. The `cluster` module reads their state, and the
//! rule for immutable fields uses it.

use std::collections::HashMap;

use super::Release;

/// Whether each of an API server's gates is on, by name.
pub type FeatureGates = HashMap<String, bool>;

/// A feature gate that is off by default.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub name: &'static str,
    /// The first Kubernetes version that has the gate.
    pub since: Release,
}

impl Gate {
    pub const VOLUME_AFFINITY: Self = Self {
        name: "MutablePVNodeAffinity",
        since: Release(35),
    };
    /// The first Kubernetes version with any of these gates. An older API server need not be asked for its gates.
    pub const OLDEST: Release = Self::VOLUME_AFFINITY.since;

    /// Whether the gate is on, or `None` if that is not known.
    pub fn is_on(self, release: Option<Release>, gates: Option<&FeatureGates>) -> Option<bool> {
        let predates_gate = release.is_some_and(|release| release < self.since);
        if predates_gate {
            return Some(false);
        }
        gates?.get(self.name).copied()
    }
}
