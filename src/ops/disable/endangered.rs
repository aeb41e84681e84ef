//! Which volumes would be destroyed once the guard's webhooks are gone. `disable` retains those.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;

use super::refused::{ObjectId, Refusal};
use crate::cluster::Cluster;
use crate::gitops::synced_by;
use crate::object::{Json, Kind};
use crate::ops::storage::{Claim, Volume};

pub struct Storage {
    pub volumes: Vec<Volume>,
    claims_by_uid: HashMap<String, Claim>,
    terminating_namespaces: HashSet<String>,
}

pub struct EndangeredVolume<'a> {
    pub volume: &'a Volume,
    pub danger: Danger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Danger {
    /// The claim is gone, but the volume is not yet in the trash. Only the guard's webhook stops the binder from moving
    /// it to the Released phase.
    ClaimIsGone,
    ClaimIsTerminating,
    NamespaceIsTerminating,
    RefusedDelete,
}

impl Storage {
    /// Reads the volumes, the claims and the terminating namespaces. The claims are read after the volumes, so that the
    /// claim of a newly bound volume is included.
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let is_terminating =
            |object: Json<'_>| object.at("metadata.deletionTimestamp").is_present();
        let namespaces = cluster
            .select_objects::<Namespace>(None, is_terminating)
            .await?;
        let volumes = cluster.select_objects(None, |_| true).await?;
        let claims = cluster.select_objects(None, |_| true).await?;
        let names = namespaces
            .iter()
            .map(|namespace| namespace.name().to_owned());
        Ok(Self::new(volumes, claims, names.collect()))
    }

    fn new(
        volumes: Vec<Volume>,
        claims: Vec<Claim>,
        terminating_namespaces: HashSet<String>,
    ) -> Self {
        let mut claims_by_uid = HashMap::new();
        for claim in claims {
            claims_by_uid.insert(claim.uid().to_owned(), claim);
        }
        Self {
            volumes,
            claims_by_uid,
            terminating_namespaces,
        }
    }

    pub fn claim_of(&self, volume: &Volume) -> Option<&Claim> {
        self.claims_by_uid.get(volume.claim_uid()?)
    }

    pub fn endangered_volumes(&self, refusals: &[Refusal]) -> Vec<EndangeredVolume<'_>> {
        let mut endangered = Vec::new();
        for volume in &self.volumes {
            if let Some(danger) = self.danger_to(volume, refusals) {
                endangered.push(EndangeredVolume { volume, danger });
            }
        }
        endangered
    }

    fn danger_to(&self, volume: &Volume, refusals: &[Refusal]) -> Option<Danger> {
        // A released volume that is not retained is already being destroyed, with or without the guard.
        if volume.is_retained() || volume.is_released() || volume.claim_uid().is_none() {
            return None;
        }
        let Some(claim) = self.claim_of(volume) else {
            return Some(Danger::ClaimIsGone);
        };
        if claim.is_terminating() {
            return Some(Danger::ClaimIsTerminating);
        }
        if self.terminating_namespaces.contains(claim.namespace()) {
            return Some(Danger::NamespaceIsTerminating);
        }
        if refusals
            .iter()
            .any(|refusal| self.may_take(refusal, volume, claim))
        {
            return Some(Danger::RefusedDelete);
        }
        None
    }

    /// Whether the claim or its volume may be deleted once the refused write is allowed.
    fn may_take(&self, refusal: &Refusal, volume: &Volume, claim: &Claim) -> bool {
        match refusal {
            Refusal::Delete(object) | Refusal::ChangeToClaim(object) => {
                self.may_go_with(object, volume, claim)
            }
            Refusal::SyncIsTerminating(sync) => {
                let manager = claim.view(|claim| synced_by(claim.get("metadata")));
                match manager {
                    Some(manager) if sync.is_called(&manager) => true,
                    _ => sync
                        .objects
                        .iter()
                        .any(|object| goes_with(object, volume, claim)),
                }
            }
        }
    }

    /// Whether deleting `object` may delete the claim or its volume. An operator can delete claims that its object does
    /// not own. So if `object` owns no claim and may have an operator, every claim in its namespace is at risk.
    fn may_go_with(&self, object: &ObjectId, volume: &Volume, claim: &Claim) -> bool {
        if goes_with(object, volume, claim) {
            return true;
        }
        let has_no_operator =
            [Kind::CLAIM.name, "Secret", "ConfigMap"].contains(&object.kind.as_str());
        if has_no_operator || object.namespace != claim.namespace() {
            return false;
        }
        let mut claims = self.claims_by_uid.values();
        !claims.any(|claim| is_owner_of(object, claim))
    }
}

/// Whether Kubernetes itself deletes the claim, or the volume, along with the object.
fn goes_with(object: &ObjectId, volume: &Volume, claim: &Claim) -> bool {
    if object.kind == Kind::CLAIM.name {
        object.namespace == claim.namespace() && object.name == claim.name()
    } else if object.kind == Kind::VOLUME.name {
        object.name == volume.name()
    } else if object.kind == Kind::NAMESPACE.name {
        object.name == claim.namespace()
    } else {
        is_owner_of(object, claim)
    }
}

/// Whether `object` owns the claim. Deleting a CRD deletes its objects, so a CRD counts as the owner of any claim that
/// has an owner in the CRD's API group.
fn is_owner_of(object: &ObjectId, claim: &Claim) -> bool {
    claim.owners().iter().any(|owner| {
        if object.kind == Kind::CRD.name {
            let (owner_kind, _version) = Kind::with_version(&owner.api_version, &owner.kind);
            let crd_group = object.name.split_once('.').map(|(_plural, group)| group);
            return crd_group == Some(owner_kind.group);
        }
        let may_own_here = object.namespace.is_empty() || object.namespace == claim.namespace();
        may_own_here && owner.kind == object.kind && owner.name == object.name
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::refused::TerminatingSync;
    use super::*;

    /// A claim in the namespace `shop` and its volume, which have the same name.
    fn bound_pair(name: &str, more_metadata: &Value) -> (Volume, Claim) {
        let reference = json!({"namespace": "shop", "name": name, "uid": name});
        let volume = json!({
            "metadata": {"name": name},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": reference},
        });
        let mut claim = json!({"metadata": reference});
        json_patch::merge(&mut claim["metadata"], more_metadata);
        (
            Volume::from_value(&volume).unwrap(),
            Claim::from_value(&claim).unwrap(),
        )
    }

    fn shop() -> Storage {
        let owner =
            json!({"apiVersion": "db.example.com/v1", "kind": "Cluster", "name": "db", "uid": "1"});
        let labels = json!({
            "helm.toolkit.fluxcd.io/namespace": "ops",
            "helm.toolkit.fluxcd.io/name": "web",
        });
        let pairs = [
            bound_pair("plain", &json!({})),
            bound_pair("owned", &json!({"ownerReferences": [owner]})),
            bound_pair("synced", &json!({"labels": labels})),
        ];
        let (volumes, claims) = pairs.into_iter().unzip();
        Storage::new(volumes, claims, HashSet::new())
    }

    fn endangered_by(refusal: Refusal) -> Vec<String> {
        let storage = shop();
        let endangered = storage.endangered_volumes(&[refusal]);
        endangered
            .iter()
            .map(|entry| entry.volume.name().to_owned())
            .collect()
    }

    #[test]
    fn a_refused_delete_endangers_the_volumes_that_may_go_with_its_object() {
        let all = &["plain", "owned", "synced"][..];
        for (kind, namespace, name, expected) in [
            ("PersistentVolumeClaim", "shop", "plain", &["plain"][..]),
            ("PersistentVolumeClaim", "other", "plain", &[]),
            ("PersistentVolume", "", "synced", &["synced"]),
            ("Namespace", "", "shop", all),
            ("Cluster", "shop", "db", &["owned"]),
            (
                "CustomResourceDefinition",
                "",
                "clusters.db.example.com",
                &["owned"],
            ),
            ("Kafka", "shop", "events", all),
            ("Kafka", "other", "events", &[]),
            ("Secret", "shop", "password", &[]),
        ] {
            let refusal = Refusal::Delete(ObjectId::new(kind, namespace, name));
            assert_eq!(
                endangered_by(refusal),
                expected,
                "{kind} {namespace}/{name}"
            );
        }
    }

    #[test]
    fn a_sync_that_is_being_deleted_endangers_what_it_manages() {
        let sync = TerminatingSync {
            sync: ObjectId::new("HelmRelease", "ops", "web"),
            objects: vec![
                ObjectId::new("Cluster", "shop", "db"),
                ObjectId::new("Service", "shop", "web"),
            ],
        };
        assert_eq!(
            endangered_by(Refusal::SyncIsTerminating(sync)),
            ["owned", "synced"]
        );
    }
}
