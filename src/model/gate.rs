//! Feature gates that lift a constraint.

use std::collections::HashMap;

use super::Release;

/// Whether each of an API server's gates is on, by name.
pub type FeatureGates = HashMap<String, bool>;

/// A gate that is off by default.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub name: &'static str,
    pub since: Release,
}

impl Gate {
    pub const VOLUME_AFFINITY: Self = Self {
        name: "MutablePVNodeAffinity",
        since: Release(35),
    };
    /// An older API server need not be asked for its gates.
    pub const OLDEST: Release = Self::VOLUME_AFFINITY.since;

    /// `None` if that is not known.
    pub fn is_on(self, release: Option<Release>, gates: Option<&FeatureGates>) -> Option<bool> {
        if release.is_some_and(|release| release < self.since) {
            Some(false)
        } else {
            gates?.get(self.name).copied()
        }
    }
}
