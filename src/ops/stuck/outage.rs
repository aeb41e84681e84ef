//! Whether a stuck sync has already taken its application down.
//!
//! Helm and Argo CD go on after an object has failed. So a Service can have its new selector, while the workload that
//! was to get the same one has been refused.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Service};
use serde_json::Value;

use crate::cluster::{AnyObject, Cluster, Detail, Fields, Resource};
use crate::gitops::synced_by;
use crate::object::Json;
use crate::ops::procedure::Memo;
use crate::ops::sync::replaceable::ReplaceableKind;
use crate::ops::sync::{Fault, Survey, SyncStatus};
use crate::ops::workload::has_labels;

/// The Services of one namespace that select no pod, by the name of what syncs them.
type IdleServices = BTreeMap<Option<String>, Vec<AnyObject>>;

/// Reads each namespace once, however many of its syncs are stuck.
#[derive(Default)]
pub struct Outages(Memo<IdleServices>);

impl Outages {
    /// One sentence for each Service that is synced together with a refused workload, and has lost its pods.
    pub async fn of(&self, survey: &Survey, sync: &SyncStatus) -> Result<BTreeSet<String>> {
        let mut sentences = BTreeSet::new();
        if sync.is_remote {
            return Ok(sentences);
        }
        for cause in &sync.causes {
            if let Fault::Immutable(_) = cause.fault
                && let Some(object) = &cause.object
                && let Some(live) = survey.read(object).await?
                && ReplaceableKind::of(live.path.resource.kind())
                    .is_some_and(ReplaceableKind::is_workload)
            {
                sentences.extend(self.beside_workload(&survey.cluster, &live).await?);
            }
        }
        Ok(sentences)
    }

    async fn beside_workload(
        &self,
        cluster: &Cluster,
        workload: &AnyObject,
    ) -> Result<Vec<String>> {
        let namespace = &workload.path.namespace;
        let reading = read_idle_services(cluster, namespace);
        let idle = self.0.get(namespace, reading).await?;
        let owner = workload.view_metadata(synced_by);
        let mut sentences = Vec::new();
        for service in idle.get(&owner).into_iter().flatten() {
            if has_been_pointed_away(service, workload) {
                let title = service.path.title();
                sentences.push(format!("{title} has a selector that no pod has"));
            }
        }
        Ok(sentences)
    }
}

/// A Service that still selects the workload's pod template only lacks pods for the moment. One that the failed sync
/// has added has never had any.
fn has_been_pointed_away(service: &AnyObject, workload: &AnyObject) -> bool {
    let created = service.time("metadata.creationTimestamp");
    let mut writes = service.items("metadata.managedFields").iter();
    let is_new = created > workload.time("metadata.creationTimestamp")
        && writes.all(|entry| entry.time("time") <= created);
    let template_labels = workload.at("spec.template.metadata.labels");
    !is_new && !has_labels(template_labels, service.at("spec.selector"))
}

async fn read_idle_services(cluster: &Cluster, namespace: &str) -> Result<IdleServices> {
    // The pods of a workload mostly have the same labels, so each set of labels is kept once.
    let mut label_texts = BTreeSet::new();
    let visit = |pod: Json<'_>| {
        label_texts.insert(pod.at("metadata.labels").text().to_owned());
    };
    let pods = Resource::of::<Pod>();
    cluster
        .list(&pods, Some(namespace), Detail::Metadata, visit)
        .await?;
    let label_sets: Vec<Value> = label_texts
        .iter()
        .map(|text| serde_json::from_str(text).unwrap_or_default())
        .collect();

    let services = Resource::of::<Service>();
    let listing = cluster.list_any(&services, namespace, "", Detail::Whole);
    let mut idle = IdleServices::new();
    for service in listing.await? {
        let selector = service.at("spec.selector");
        if !label_sets.iter().any(|labels| has_labels(labels, selector)) {
            let owner = service.view_metadata(synced_by);
            idle.entry(owner).or_default().push(service);
        }
    }
    Ok(idle)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_service_that_had_pods_is_down() {
        let at = |minute: u8| format!("2026-01-01T00:0{minute}:00Z");
        let object = |value| AnyObject::new(&Resource::of::<Service>(), value);
        let workload = object(json!({
            "metadata": {"creationTimestamp": at(1)},
            "spec": {"template": {"metadata": {"labels": {"app": "old"}}}},
        }));
        for (created, written, selected, is_down) in [
            (1, 5, "new", true),
            (3, 5, "new", true),
            (5, 5, "new", false),
            (1, 5, "old", false),
        ] {
            let service = object(json!({
                "metadata": {"creationTimestamp": at(created), "managedFields": [{"time": at(written)}]},
                "spec": {"selector": {"app": selected}},
            }));
            let found = has_been_pointed_away(&service, &workload);
            assert_eq!(found, is_down, "{}", service.value);
        }
    }
}
