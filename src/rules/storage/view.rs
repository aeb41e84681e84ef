//! The claims and volumes as one review sees them, and how far it may rely on them.

use super::claims::{Claim, Claims};
use super::volumes::{Retention, Volumes};

/// How much is known of the objects of one kind, from the best case to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    /// Every object is known as it is now.
    Complete,
    /// Only some objects are known: those in Git, or in the files given to a command.
    Partial,
    /// Every object is known as it was a moment ago, because the watch has just broken.
    Stale,
    /// Nothing can be relied on, because the watch has never worked, or not for some time.
    Lost,
}

#[derive(Clone, Copy, Debug)]
pub struct Storage<'a> {
    pub claims: &'a Claims,
    pub volumes: &'a Volumes,
    pub claims_visibility: Visibility,
    pub volumes_visibility: Visibility,
}

impl Storage<'_> {
    /// Storage of which nothing is known, for a write whose rules do not ask about it.
    pub fn unconsulted() -> Storage<'static> {
        static NO_CLAIMS: Claims = Claims::new();
        static NO_VOLUMES: Volumes = Volumes::new();
        Storage {
            claims: &NO_CLAIMS,
            volumes: &NO_VOLUMES,
            claims_visibility: Visibility::Partial,
            volumes_visibility: Visibility::Partial,
        }
    }

    /// What becomes of the volume once its claim is deleted. Without current knowledge of it, assume that it is
    /// destroyed.
    pub fn retention(&self, volume_name: &str) -> Retention {
        let Some(volume) = self.volumes.get(volume_name) else {
            return Retention::Reclaimed;
        };
        let is_current = self.volumes_visibility <= Visibility::Partial;
        // A volume that is Terminating stays so, however old that knowledge is.
        if is_current || volume.retention == Retention::Terminating {
            volume.retention
        } else {
            Retention::Reclaimed
        }
    }

    /// Whether deleting this claim would lose data if there were no trash.
    pub fn would_lose(&self, claim: &Claim) -> bool {
        if claim.is_backup_clone() || self.volumes.is_retained_in_git(&claim.name) {
            return false;
        }
        matches!(
            self.retention(&claim.volume),
            Retention::Reclaimed | Retention::Terminating
        )
    }
}
