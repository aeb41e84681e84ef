//! Works out what one write would destroy, from the object and the facts about the cluster.

use jiff::Timestamp;

use super::lost::{DataKind, Loss, LostClaim, OwnData};
use crate::model::{Operation, Write};
use crate::object::{Json, Kind};
use crate::policy::{DeletionMode, Policy, Settings};
use crate::rules::facts::Facts;
use crate::rules::kinds::operators::{self, OperatorData};
use crate::rules::kinds::{Dependents, built_in};
use crate::rules::storage::{
    Claim, ClaimRef, Retention, Storage, Visibility, is_released, is_retained, record, scalar_text,
};
use crate::rules::trash::keeping;

/// Whether an object of this kind can hold data, apart from owning claims, being marked as
/// protected, or being Crossplane's.
pub fn may_hold_data(policy: &Policy, kind: Kind<'_>) -> bool {
    built_in::HOLDING_DATA.contains(&kind)
        || kind == Kind::NAMESPACE
        || operators::find(kind).is_some()
        || policy.names_data_kind(kind)
}

/// Returns the data at stake in a write. For a delete, that is what is destroyed with the object. For an update of a
/// volume, it is what the update destroys. For any other write, it is what a forced sync would destroy by deleting the
/// object.
pub fn find_loss<'s>(
    settings: &Settings<'_>,
    facts: &Facts<'s>,
    write: &Write<'_>,
) -> Option<Loss<'s>> {
    let is_delete = write.operation == Operation::Delete;
    if write.kind == Kind::VOLUME && !is_delete {
        return loss_by_volume_update(facts.storage, write);
    }
    if is_delete && write.is_repeated_delete() {
        return None;
    }
    if write.kind == Kind::VOLUME && record::is_superseded(write.live) {
        return None;
    }
    let dependents = if is_delete && write.orphans_dependents() {
        Dependents::Orphaned
    } else {
        Dependents::Deleted
    };
    let deletion = Deletion {
        settings,
        facts,
        write,
        dependents,
    };
    deletion.loss()
}

fn loss_by_volume_update<'s>(storage: Storage<'_>, write: &Write<'_>) -> Option<Loss<'s>> {
    if !update_destroys_volume(storage, write) {
        return None;
    }
    let description = describe_volume_and_claim(write.live);
    Some(Loss {
        own: Some(OwnData::new(DataKind::Storage, description)),
        claims: Vec::new(),
        has_own_protect_annotation: false,
    })
}

/// Whether this update gets the volume destroyed. Kubernetes reclaims a volume as soon as the claim in its `claimRef`
/// does not exist and its reclaim policy is not `Retain`.
fn update_destroys_volume(storage: Storage<'_>, write: &Write<'_>) -> bool {
    let Some(claim_before) = ClaimRef::of(write.live) else {
        return false;
    };
    let Some(claim_after) = ClaimRef::of(write.sent) else {
        return false;
    };
    if is_retained(write.sent) {
        return false;
    }
    let ends_retain = is_retained(write.live);
    if is_released(write.live) {
        return ends_retain;
    }
    let claim_is_going = match storage.claims_visibility {
        Visibility::Complete => {
            let is_bound = write.live.at("status.phase").is("Bound");
            is_bound && storage.claims.get(&claim_before).is_none()
        }
        Visibility::Partial | Visibility::Stale => false,
        Visibility::Lost => true,
    };
    claim_before != claim_after || (ends_retain && claim_is_going)
}

/// The deletion of `write.live`.
struct Deletion<'a, 's> {
    settings: &'a Settings<'a>,
    facts: &'a Facts<'s>,
    write: &'a Write<'a>,
    dependents: Dependents,
}

impl<'s> Deletion<'_, 's> {
    fn loss(&self) -> Option<Loss<'s>> {
        let claims = self.lost_claims();
        let own = self
            .data_of_kind(&claims)
            .or_else(|| self.declared_data())
            .or_else(|| self.unseen_owned_claims());
        if own.is_none() && claims.is_empty() {
            return None;
        }
        let mut owners = self.write.live.at("metadata.ownerReferences").items();
        let has_controller = owners.any(|owner| owner.get("controller").is_true());
        Some(Loss {
            own,
            claims,
            has_own_protect_annotation: self.is_marked() && !has_controller,
        })
    }

    fn is_marked(&self) -> bool {
        self.settings.own_deletions == Some(DeletionMode::Protect)
    }

    fn data_of_kind(&self, lost_claims: &[LostClaim<'_>]) -> Option<OwnData> {
        match self.write.kind {
            Kind::CLAIM => self.data_of_claim(),
            Kind::VOLUME => self.data_of_volume(),
            Kind::CRD => {
                let defined_kind = self.write.live.at("spec.names.kind").string();
                let description = format!("every {defined_kind} in the cluster");
                Some(OwnData::new(DataKind::Storage, description))
            }
            Kind::NAMESPACE if self.facts.storage.claims_visibility == Visibility::Complete => None,
            Kind::NAMESPACE => {
                let description = "any PVCs in it that the guard cannot see";
                Some(OwnData::new(DataKind::Unseen, description))
            }
            Kind::STATEFUL_SET if lost_claims.is_empty() => self.expected_claims_of_stateful_set(),
            Kind::STATEFUL_SET => None,
            _ => self.data_of_custom_resource(),
        }
    }

    fn data_of_claim(&self) -> Option<OwnData> {
        let mut claim = Claim::if_bound(self.write.live)?;
        // A manifest may leave its namespace to the tool that applies it.
        claim.name.namespace = self.write.namespace.into();
        if !self.facts.storage.would_lose(&claim) {
            return None;
        }
        let kind = if self.is_new(&claim) {
            DataKind::NewVolume
        } else {
            DataKind::Storage
        };
        Some(OwnData::new(
            kind,
            describe_volume(&claim.volume, &claim.size),
        ))
    }

    fn data_of_volume(&self) -> Option<OwnData> {
        let policy = self.settings.policy;
        let volume = self.write.live;
        let description = describe_volume_and_claim(volume);

        if record::is_kept(volume) {
            let kind = if keeping::is_covered(policy, volume) {
                DataKind::TrashVolume
            } else {
                DataKind::Storage
            };
            // The driver no longer watches a retained volume, so it would never free the disk.
            let description = format!(
                "the trash's record of {description}. Its disk would stay behind, and nothing would ever free it"
            );
            return Some(OwnData::new(kind, description));
        }

        // A volume with no phase is a manifest from Git, which is bound once it is synced.
        let phase = volume.at("status.phase");
        let is_used = phase.is("Bound") || phase.is("Released") || phase.is_absent();
        if !is_used || is_retained(volume) {
            return None;
        }
        let trash_would_take = keeping::would_take(policy, self.facts.storage.claims, volume);
        let kind = if phase.is("Bound") && trash_would_take {
            DataKind::TrashVolume
        } else {
            DataKind::Storage
        };
        Some(OwnData::new(kind, description))
    }

    fn data_of_custom_resource(&self) -> Option<OwnData> {
        let object = self.write.live;
        if let Some(crossplane) = self.facts.category.crossplane(object) {
            let description = crossplane.destroys(object, self.dependents)?;
            return Some(OwnData::new(DataKind::Irreplaceable, description));
        }
        let operator = operators::find(self.write.kind)?;
        if !operator.destroys(object) {
            return None;
        }
        Some(match operator.data {
            OperatorData::Irreplaceable(text) => OwnData::new(DataKind::Irreplaceable, text),
            OperatorData::Claims => OwnData::new(DataKind::Storage, "its volumes"),
        })
    }

    /// The data of an object whose kind is listed in `dataKinds`, or that has the `protect` annotation.
    fn declared_data(&self) -> Option<OwnData> {
        let description = if self.settings.policy.names_data_kind(self.write.kind) {
            "the data that it holds"
        } else if self.is_marked() {
            "an object that has the annotation gitops-guard.io/deletions=protect"
        } else {
            return None;
        };
        Some(OwnData::new(DataKind::Irreplaceable, description))
    }

    /// Assumes that a custom resource owns claims while the watch of claims is down. Built-in kinds seldom own any, and
    /// refusing those too would block every prune in the cluster.
    fn unseen_owned_claims(&self) -> Option<OwnData> {
        let may_own_claims = self.write.operation == Operation::Delete
            && self.dependents == Dependents::Deleted
            && self.facts.storage.claims_visibility == Visibility::Lost
            && !self.write.kind.is_built_in();
        let description = "any PVCs that it owns, which the guard cannot see just now";
        may_own_claims.then(|| OwnData::new(DataKind::Unseen, description))
    }

    fn stateful_set_deletes_claims(&self) -> bool {
        let spec = self.write.live.get("spec");
        let when_deleted = spec.at("persistentVolumeClaimRetentionPolicy.whenDeleted");
        self.write.kind == Kind::STATEFUL_SET
            && when_deleted.is("Delete")
            && !spec.get("volumeClaimTemplates").is_blank()
            && self.dependents == Dependents::Deleted
    }

    /// The data of a `StatefulSet` that deletes its claims, when none of them is known to be lost. It may have claims
    /// that the guard cannot see, or it may want pods and be about to get its first bound claim.
    fn expected_claims_of_stateful_set(&self) -> Option<OwnData> {
        const DESCRIPTION: &str = "its pods' volumes";
        if !self.stateful_set_deletes_claims() {
            return None;
        }
        let storage = self.facts.storage;
        if storage.claims_visibility != Visibility::Complete {
            return Some(OwnData::new(DataKind::Storage, DESCRIPTION));
        }

        let set = self.write.live;
        let wants_pods = set.at("spec.replicas").as_integer() != Some(0);
        if !wants_pods || !claims_of_stateful_set(storage, set).is_empty() {
            return None;
        }
        let created = set.at("metadata.creationTimestamp").string().parse().ok();
        let kind = if self.is_recent(created) {
            DataKind::NewVolume
        } else {
            DataKind::Storage
        };
        Some(OwnData::new(kind, DESCRIPTION))
    }

    fn lost_claims(&self) -> Vec<LostClaim<'s>> {
        let mut lost = Vec::new();
        for claim in self.deleted_claims() {
            if self.facts.storage.would_lose(claim) {
                let is_new = self.is_new(claim);
                lost.push(LostClaim { claim, is_new });
            }
        }
        lost
    }

    /// The claims that the namespace controller or the garbage collector deletes after this object.
    fn deleted_claims(&self) -> Vec<&'s Claim> {
        let claims = self.facts.storage.claims;
        let object = self.write.live;
        let name = object.at("metadata.name").string();
        if self.write.kind == Kind::NAMESPACE && !name.is_empty() {
            return claims.within(&name).collect();
        }
        let is_short_lived = built_in::SHORT_LIVED.contains(&self.write.kind);
        if is_short_lived || self.dependents == Dependents::Orphaned {
            return Vec::new();
        }

        let namespace = object.at("metadata.namespace").string();
        let uid = object.at("metadata.uid").string();
        // Match a StatefulSet's claims by name too, since its controller adds the owner reference only after a delay.
        let matches_by_name = self.stateful_set_deletes_claims();
        let is_deleted = |claim: &&Claim| {
            claim.is_owned_by(&uid)
                || (matches_by_name && is_from_template(object, &claim.name.name))
        };
        claims.within(&namespace).filter(is_deleted).collect()
    }

    /// Whether the claim and its volume are both younger than `trash.atLeast` and the trash would take the volume,
    /// which is then protection enough. The volume's age counts too, because `restore` gives an old volume to a new
    /// claim.
    fn is_new(&self, claim: &Claim) -> bool {
        let Some(volume) = self.facts.storage.volumes.get(&claim.volume) else {
            return false;
        };
        let policy = self.settings.policy;
        self.is_recent(claim.created)
            && self.is_recent(volume.created)
            && policy.keeps_in_trash(&claim.class, &claim.name.namespace)
            && volume.retention != Retention::Terminating
    }

    /// Whether the trash is on, and less than `trash.atLeast` has passed since `created`.
    fn is_recent(&self, created: Option<Timestamp>) -> bool {
        let trash = &self.settings.policy.trash;
        let (Some(created), Some(now)) = (created, self.facts.now) else {
            return false;
        };
        let recent_until = created.checked_add(trash.at_least());
        trash.enabled && recent_until.is_ok_and(|until| now < until)
    }
}

/// The bound claims that come from the claim templates of a `StatefulSet`.
pub fn claims_of_stateful_set<'s>(storage: Storage<'s>, set: Json<'_>) -> Vec<&'s Claim> {
    let namespace = set.at("metadata.namespace").string();
    let claims = storage.claims.within(&namespace);
    claims
        .filter(|claim| is_from_template(set, &claim.name.name))
        .collect()
}

/// Whether the claim's name is TEMPLATE-SET-ORDINAL for one of the set's claim templates.
fn is_from_template(set: Json<'_>, claim_name: &str) -> bool {
    let Some((template_and_set, ordinal)) = claim_name.rsplit_once('-') else {
        return false;
    };
    let set_suffix = format!("-{}", set.at("metadata.name").string());
    let Some(template_name) = template_and_set.strip_suffix(&set_suffix) else {
        return false;
    };
    let mut templates = set.at("spec.volumeClaimTemplates").items();
    ordinal.parse::<u32>().is_ok()
        && templates.any(|template| template.at("metadata.name").is(template_name))
}

fn describe_volume(name: &str, size: &str) -> String {
    let volume = if name.is_empty() {
        "its volume".to_owned()
    } else {
        format!("the volume {name}")
    };
    if size.is_empty() {
        volume
    } else {
        format!("{volume} ({size})")
    }
}

fn describe_volume_and_claim(volume: Json<'_>) -> String {
    let name = scalar_text(volume.at("metadata.name"));
    let size = scalar_text(volume.at("spec.capacity.storage"));
    let description = describe_volume(&name, &size);

    let claim_namespace = scalar_text(volume.at("spec.claimRef.namespace"));
    let claim_name = scalar_text(volume.at("spec.claimRef.name"));
    if claim_name.is_empty() {
        description
    } else {
        format!("{description} of the PVC {claim_namespace}/{claim_name}")
    }
}
