//! Whether a stuck sync has already taken its application down.
//!
//! Helm and Argo CD go on after an object has failed. So a Service can have its new selector, while the workload that
//! was to get the same one has been refused.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Service};

use crate::cluster::{AnyObject, Detail, Fields, Resource};
use crate::gitops::synced_by;
use crate::ops::sync::replaceable::ReplaceableKind;
use crate::ops::sync::{Fault, Survey, SyncStatus};
use crate::ops::workload::has_labels;

/// One sentence for each Service that is synced together with a refused workload, and selects no pod.
pub async fn services_without_pods(survey: &Survey, sync: &SyncStatus) -> Result<BTreeSet<String>> {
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
            sentences.extend(beside_workload(survey, &live).await?);
        }
    }
    Ok(sentences)
}

async fn beside_workload(survey: &Survey, workload: &AnyObject) -> Result<Vec<String>> {
    let cluster = &survey.cluster;
    let namespace = &workload.path.namespace;
    let owner = workload.view_metadata(synced_by);
    let mut services = cluster
        .list_any(&Resource::of::<Service>(), namespace, "", Detail::Whole)
        .await?;
    // A Service that still selects the workload's pod template is skipped, even if there are no pods just now. The
    // failed sync has not pointed it away from the workload.
    let template_labels = workload.at("spec.template.metadata.labels");
    services.retain(|service| {
        service.view_metadata(synced_by) == owner
            && !has_labels(template_labels, service.at("spec.selector"))
    });
    if services.is_empty() {
        return Ok(Vec::new());
    }

    let pods = cluster
        .list_any(&Resource::of::<Pod>(), namespace, "", Detail::Metadata)
        .await?;
    let mut sentences = Vec::new();
    for service in &services {
        let selector = service.at("spec.selector");
        if !pods
            .iter()
            .any(|pod| has_labels(pod.at("metadata.labels"), selector))
        {
            sentences.push(format!(
                "{} has a selector that no pod has",
                service.path.title()
            ));
        }
    }
    Ok(sentences)
}
