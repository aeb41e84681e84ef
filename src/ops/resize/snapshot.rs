//! What the cluster holds of a resize. It is read afresh before each step.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;

use super::saved::SavedSet;
use super::size::{Size, Sizes};
use super::stateful_set::{StatefulSet, template_name};
use crate::cluster::Cluster;
use crate::cluster::objects::Object;
use crate::object::Json;
use crate::ops::procedure::steps::refuse_foreign_finalizers;
use crate::ops::storage::Claim;

pub struct SetSnapshot {
    pub live: Option<StatefulSet>,
    pub saved: Option<StoredCopy>,
    /// The claims of every template, and of scaled-down replicas too.
    pub claims: Vec<SetClaim>,
}

/// A saved `StatefulSet`, with the `ConfigMap` that holds it.
pub struct StoredCopy {
    pub config_map: Object<ConfigMap>,
    pub copy: SavedSet,
}

/// A claim, with the name of the template that it was made from.
pub struct SetClaim {
    pub template: String,
    pub claim: Claim,
}

impl SetSnapshot {
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        let mut snapshot = Self {
            live: cluster.read_object(namespace, name).await?,
            saved: read_copy(cluster, namespace, name).await?,
            claims: Vec::new(),
        };
        if let Some(live) = &snapshot.live
            && live.is_terminating()
        {
            ensure!(snapshot.has_copy_of(live), "someone else is deleting it");
            refuse_foreign_finalizers(live, "the StatefulSet")?;
        }
        snapshot.claims = read_claims(cluster, namespace, snapshot.live_or_saved()?).await?;
        Ok(snapshot)
    }

    /// The `StatefulSet`, or its copy while it is gone.
    pub fn live_or_saved(&self) -> Result<&StatefulSet> {
        let saved = self.saved.as_ref().map(|saved| &saved.copy.set);
        let set = self.live.as_ref().or(saved);
        set.context("there is none; `kubectl get statefulsets -A` lists them")
    }

    fn has_copy_of(&self, live: &StatefulSet) -> bool {
        let saved = self.saved.as_ref();
        saved.is_some_and(|saved| saved.copy.set.uid() == live.uid())
    }

    /// The live `StatefulSet`, if it has yet to be deleted and created again. One that a run has saved is replaced
    /// whatever the sizes are, since that run may have changed its retention policy.
    pub fn set_to_replace(&self, sizes: &Sizes) -> Option<&StatefulSet> {
        let live = self.live.as_ref().filter(|live| !live.is_terminating())?;
        if has_small_template(live, sizes) || self.has_copy_of(live) {
            return Some(live);
        }
        None
    }

    /// The copy that has to be in the `ConfigMap` before `live` may be deleted.
    pub fn copy_of(&self, live: &StatefulSet) -> Result<SavedSet> {
        let claims = self.claims.iter().map(|entry| &entry.claim);
        let earlier = self.saved.as_ref().map(|saved| &saved.copy);
        SavedSet::new(live, claims, earlier)
    }
}

fn has_small_template(set: &StatefulSet, sizes: &Sizes) -> bool {
    set.claim_templates().iter().any(|template| {
        let wanted = sizes.get(template_name(template));
        wanted.is_some_and(|size| size.exceeds(Size::requested_by(template).as_ref()))
    })
}

async fn read_copy(cluster: &Cluster, namespace: &str, set: &str) -> Result<Option<StoredCopy>> {
    let name = SavedSet::config_map_name(set);
    let Some(config_map) = cluster.read_object(namespace, &name).await? else {
        return Ok(None);
    };
    let copy = SavedSet::from_config_map(&config_map)
        .with_context(|| format!("ConfigMap {name} is no saved copy"))?;
    Ok(Some(StoredCopy { config_map, copy }))
}

async fn read_claims(
    cluster: &Cluster,
    namespace: &str,
    set: &StatefulSet,
) -> Result<Vec<SetClaim>> {
    let is_of_set =
        |claim: Json<'_>| template_of(set, &claim.at("metadata.name").string()).is_some();
    let found: Vec<Claim> = cluster.select_objects(Some(namespace), is_of_set).await?;
    let mut claims = Vec::new();
    for claim in found {
        if let Some(template) = template_of(set, claim.name())
            && !claim.is_terminating()
        {
            let template = template.to_owned();
            claims.push(SetClaim { template, claim });
        }
    }
    Ok(claims)
}

fn template_of<'a>(set: &'a StatefulSet, claim: &str) -> Option<&'a str> {
    let mut templates = set.claim_templates().iter().map(template_name);
    templates.find(|template| is_claim_of(claim, template, set.name()))
}

/// The controller calls a claim TEMPLATE-SET-ORDINAL, and writes the ordinal with no sign and no leading zero.
fn is_claim_of(claim: &str, template: &str, set: &str) -> bool {
    let Some(ordinal) = claim.strip_prefix(&format!("{template}-{set}-")) else {
        return false;
    };
    let number = ordinal.parse::<u32>();
    number.is_ok_and(|number| number.to_string() == ordinal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_named_after_its_template_its_set_and_an_ordinal() {
        for name in ["data-db-0", "data-db-12"] {
            assert!(is_claim_of(name, "data", "db"), "{name}");
        }
        for name in [
            "data-db-1-0",
            "data-db-",
            "data-db-01",
            "data-db-+1",
            "wal-db-0",
        ] {
            assert!(!is_claim_of(name, "data", "db"), "{name}");
        }
    }
}
