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
    /// The claims that are deleted with the object, because they are in this Namespace or the object owns them.
    pub(super) claims: Vec<LostClaim<'s>>,
    /// Whether the object has the annotation `gitops-guard.io/deletions: protect` and no controller. An object with a
    /// controller does not count, because the controller may have copied the annotation from its owner.
    pub(super) has_own_protect_annotation: bool,
}

#[derive(Debug)]
pub(super) struct OwnData {
    pub kind: DataKind,
    /// A noun phrase, such as "its databases", that follows "would destroy" in a message.
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataKind {
    /// A volume, or the objects of a CRD.
    Storage,
    /// A volume that is younger than `trash.atLeast`, for which the trash is protection enough.
    NewVolume,
    /// A `PersistentVolume` that the trash keeps or would keep. Deleting it bypasses the trash.
    TrashVolume,
    /// Data that an operator stores elsewhere, or an object that a user has declared to hold data. The trash cannot
    /// bring it back.
    Irreplaceable,
    /// Perhaps nothing, but the guard cannot see enough of the cluster to tell.
    Unseen,
}

#[derive(Debug)]
pub(super) struct LostClaim<'s> {
    pub claim: &'s Claim,
    /// Whether the claim and its volume are younger than `trash.atLeast`, so that the trash is protection enough.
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

    /// Whether the loss is only suspected: the guard knows of no data, but cannot see enough claims to rule it out.
    pub fn is_conjecture(&self) -> bool {
        self.claims.is_empty() && self.own_kind() == Some(DataKind::Unseen)
    }

    /// Whether all the lost data is in volumes younger than `trash.atLeast`, which the trash keeps.
    pub fn is_all_new(&self) -> bool {
        let own_is_new = matches!(self.own_kind(), None | Some(DataKind::NewVolume));
        own_is_new && self.claims.iter().all(|lost| lost.is_new)
    }

    /// The lost claims that have the annotation `protect` themselves.
    pub fn protected_claims(&self, policy: &Policy) -> impl Iterator<Item = &'s Claim> {
        let claims = self.claims.iter().map(|lost| lost.claim);
        claims.filter(move |claim| annotated_mode(claim, policy) == Some(DeletionMode::Protect))
    }

    /// Whether this loss is treated as under `appliesTo: everyone`, whatever `deletions.appliesTo` says. Kubernetes'
    /// controllers keep the exemptions that `deleter::is_judged` gives them.
    pub(super) fn applies_to_everyone(&self, policy: &Policy) -> bool {
        self.has_own_protect_annotation
            || self.own_kind() == Some(DataKind::TrashVolume)
            || self
                .protected_claims(policy)
                .any(|claim| !claim.has_controller())
    }

    /// The strictest deletion mode among all that is lost. `object_mode` is the mode of the deleted object.
    pub fn mode(&self, settings: &Settings<'_>, object_mode: DeletionMode) -> DeletionMode {
        // A new volume gets at most a warning, so that a failed install can clean up after itself. The exception is an
        // object that sets its mode with an annotation.
        let mode_if_new = match settings.own_deletions {
            Some(_) => object_mode,
            None => object_mode.min(DeletionMode::Warn),
        };
        let own_mode = self.own_kind().map(|kind| match kind {
            DataKind::NewVolume => mode_if_new,
            // `warn` is safe only because the trash keeps the data, so a delete that bypasses the trash is refused.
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

    /// A noun phrase for all that is lost, such as "the claim shop/db (10Gi)", that follows "would destroy".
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
            1 => format!("the PVC {named}"),
            count if count <= NAMED_CLAIMS => format!("the PVCs {named}"),
            count => format!("the PVCs {named} and {} more", count - NAMED_CLAIMS),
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
