//! The data that one write would destroy, how strictly it is protected, and its description.

use crate::object::text::printable;
use crate::policy::{DeletionMode, Policy, Settings};
use crate::rules::storage::Claim;

const NAMED_CLAIMS: usize = 3;
const SHOWN_BYTES: usize = 600;

#[derive(Debug)]
pub struct Loss<'s> {
    /// What the object itself holds.
    pub(super) own: Option<OwnData>,
    /// The claims in a Namespace, or of an owner.
    pub(super) claims: Vec<LostClaim<'s>>,
    /// Whether the object has the annotation `protect`, and no controller that may have copied it.
    pub(super) is_marked_on_purpose: bool,
}

#[derive(Debug)]
pub(super) struct OwnData {
    pub kind: DataKind,
    /// The end of a sentence that has "would destroy".
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataKind {
    /// A volume, or the objects of a CRD.
    Storage,
    /// A volume that is so new that the trash is protection enough.
    NewVolume,
    /// A `PersistentVolume` that the trash keeps or would keep. Deleting it gets past the trash.
    TrashVolume,
    /// What an operator keeps elsewhere, or what someone has marked. No trash brings it back.
    Irreplaceable,
    /// Perhaps nothing, but the guard cannot see enough of the cluster to tell.
    Unseen,
}

#[derive(Debug)]
pub(super) struct LostClaim<'s> {
    pub claim: &'s Claim,
    /// Whether its volume is so new that the trash is protection enough.
    pub is_new: bool,
}

impl OwnData {
    pub fn new(kind: DataKind, description: impl Into<String>) -> Self {
        Self {
            kind,
            description: description.into(),
        }
    }
}

impl<'s> Loss<'s> {
    /// The kind of data that the object itself holds.
    pub fn own_kind(&self) -> Option<DataKind> {
        self.own.as_ref().map(|own| own.kind)
    }

    /// Whether the guard has seen no data, and only cannot rule it out.
    pub fn is_conjecture(&self) -> bool {
        self.claims.is_empty() && self.own_kind() == Some(DataKind::Unseen)
    }

    /// Whether all of it is new volumes, which the trash keeps.
    pub fn is_all_new(&self) -> bool {
        let own_is_new = matches!(self.own_kind(), None | Some(DataKind::NewVolume));
        own_is_new && self.claims.iter().all(|lost| lost.is_new)
    }

    /// The lost claims that have the annotation `protect` themselves.
    pub fn protected_claims(&self, policy: &Policy) -> impl Iterator<Item = &'s Claim> {
        let claims = self.claims.iter().map(|lost| lost.claim);
        claims.filter(move |claim| annotated_mode(claim, policy) == Some(DeletionMode::Protect))
    }

    /// Whether the delete is refused to everyone, whatever `deletions.appliesTo` says.
    pub(super) fn binds_everyone(&self, policy: &Policy) -> bool {
        self.is_marked_on_purpose
            || self.own_kind() == Some(DataKind::TrashVolume)
            || self
                .protected_claims(policy)
                .any(|claim| !claim.has_controller())
    }

    /// The strictest mode of all that is lost, given the mode that holds for the deleted object.
    pub fn mode(&self, settings: &Settings<'_>, object_mode: DeletionMode) -> DeletionMode {
        // A failed install must be able to clean up, unless the object's own annotation forbids it.
        let mode_if_new = match settings.own_deletions {
            Some(_) => object_mode,
            None => object_mode.min(DeletionMode::Warn),
        };
        let own_mode = self.own_kind().map(|kind| match kind {
            DataKind::NewVolume => mode_if_new,
            // `warn` relies on the trash, so it does not let a delete get past the trash.
            DataKind::TrashVolume if object_mode == DeletionMode::Warn => DeletionMode::Protect,
            _ => object_mode,
        });
        let claim_modes = self.claims.iter().map(|lost| {
            let inherited = if lost.is_new {
                mode_if_new
            } else {
                object_mode
            };
            annotated_mode(lost.claim, settings.policy).unwrap_or(inherited)
        });
        claim_modes.chain(own_mode).max().unwrap_or(object_mode)
    }

    /// The end of a sentence that has "would destroy".
    pub fn text(&self) -> String {
        let text = match &self.own {
            Some(own) if self.claims.is_empty() => own.description.clone(),
            Some(own) => format!("{}, with {}", own.description, self.claims_text()),
            None => self.claims_text(),
        };
        printable(&text, SHOWN_BYTES).into_owned()
    }

    fn claims_text(&self) -> String {
        let first_claims = self.claims.iter().take(NAMED_CLAIMS);
        let named: Vec<String> = first_claims.map(|lost| describe(lost.claim)).collect();
        let named = named.join(", ");
        match self.claims.len() {
            1 => format!("the claim {named}"),
            count if count <= NAMED_CLAIMS => format!("the claims {named}"),
            count => format!("the claims {named} and {} more", count - NAMED_CLAIMS),
        }
    }
}

fn annotated_mode(claim: &Claim, policy: &Policy) -> Option<DeletionMode> {
    claim.deletions.filter(|_| policy.heeds_annotations())
}

fn describe(claim: &Claim) -> String {
    if claim.volume.is_empty() {
        format!("{} ({})", claim.name, claim.size)
    } else {
        format!("{} (volume {}, {})", claim.name, claim.volume, claim.size)
    }
}
