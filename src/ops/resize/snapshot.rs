//! What the cluster holds of a resize. It is read afresh before each step.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;

use super::saved::SavedSet;
use super::size::{Size, Sizes};
use super::stateful_set::{StatefulSet, template_name};
use crate::cluster::Cluster;
use crate::cluster::objects::Object;
use crate::ops::procedure::steps::refuse_foreign_finalizers;
use crate::ops::workload::{Dependents, Listings};

pub struct SetSnapshot {
    pub live: Option<StatefulSet>,
    pub saved: Option<StoredCopy>,
    pub dependents: Dependents,
}

/// A saved `StatefulSet`, with the `ConfigMap` that holds it.
pub struct StoredCopy {
    pub config_map: Object<ConfigMap>,
    pub copy: SavedSet,
}

impl SetSnapshot {
    pub async fn read(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        let live: Option<StatefulSet> = cluster.read_object(namespace, name).await?;
        let saved = read_copy(cluster, namespace, name).await?;
        let set = live_or_saved(live.as_ref(), saved.as_ref())?.to_any()?;
        let snapshot = Self {
            dependents: Dependents::read(&Listings::new(cluster), &set, None).await?,
            live,
            saved,
        };
        if let Some(live) = &snapshot.live
            && live.is_terminating()
        {
            ensure!(snapshot.has_copy_of(live), "someone else is deleting it");
            refuse_foreign_finalizers(live, "the StatefulSet")?;
        }
        Ok(snapshot)
    }

    /// The `StatefulSet`, or its copy while it is gone.
    pub fn live_or_saved(&self) -> Result<&StatefulSet> {
        live_or_saved(self.live.as_ref(), self.saved.as_ref())
    }

    pub fn has_copy_of(&self, live: &StatefulSet) -> bool {
        let saved = self.saved.as_ref();
        saved.is_some_and(|saved| saved.copy.set.uid() == live.uid())
    }

    /// The live `StatefulSet`, if it has yet to be deleted and created again. One that a run has saved is replaced
    /// whatever the sizes are, since that run may have held its claims.
    pub fn set_to_replace(&self, sizes: &Sizes) -> Option<&StatefulSet> {
        let live = self.live.as_ref().filter(|live| !live.is_terminating())?;
        if has_small_template(live, sizes) || self.has_copy_of(live) {
            return Some(live);
        }
        None
    }

    /// The copy that has to be in the `ConfigMap` before `live` may be deleted.
    pub fn copy_of(&self, live: &StatefulSet) -> Result<SavedSet> {
        let claims = self.dependents.claims.iter().map(|entry| &entry.claim);
        let earlier = self.saved.as_ref().map(|saved| &saved.copy);
        SavedSet::new(live, claims, earlier)
    }
}

fn live_or_saved<'a>(
    live: Option<&'a StatefulSet>,
    saved: Option<&'a StoredCopy>,
) -> Result<&'a StatefulSet> {
    let set = live.or(saved.map(|saved| &saved.copy.set));
    set.context("it does not exist. `kubectl get statefulsets -A` lists the StatefulSets of every namespace")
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
        .with_context(|| format!("ConfigMap {name} does not hold a saved StatefulSet"))?;
    Ok(Some(StoredCopy { config_map, copy }))
}
