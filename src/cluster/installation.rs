//! The policy that the chart has put in a cluster.

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::connect::Cluster;
use super::request::with_timeout;
use super::webhooks::{Webhook, WebhookConfiguration};
use crate::engine::read_policy;
use crate::model::Phase;
use crate::policy::{ConfigError, Policy};

pub struct Installation {
    /// The guard's validating webhooks.
    pub webhooks: Vec<Webhook>,
    pub service: ServiceReference,
    /// Where the policy is, as in `ConfigMap a/b`.
    pub source: String,
    /// What the replicas are meant to enforce. Only they know whether they do.
    pub policy: Result<Policy, ConfigError>,
}

impl Cluster {
    /// `None` if no guard is registered. It fails if one is, and its policy cannot be read.
    pub async fn installation(&self) -> Result<Option<Installation>> {
        let all = self.registrations(Phase::Validate).await?.into_iter();
        let webhooks = Vec::from_iter(
            all.flat_map(|WebhookConfiguration { webhooks, .. }| webhooks)
                .filter(Webhook::is_ours),
        );
        let Some(first) = webhooks.first() else {
            return Ok(None);
        };
        // The chart gives the ConfigMap the name of the Service.
        let service = first.client_config.service.clone();
        let service =
            service.context("the webhook is called by URL, so its policy cannot be found")?;
        let ServiceReference {
            namespace, name, ..
        } = &service;
        let source = format!("ConfigMap {namespace}/{name}");
        let found =
            with_timeout(Api::<ConfigMap>::namespaced(self.client.clone(), namespace).get(name))
                .await;
        let found = found.with_context(|| format!("cannot read {source}"))?;
        let text = found.data.and_then(|mut data| data.remove("config.yaml"));
        let policy = read_policy(&text.with_context(|| format!("{source} has no config.yaml"))?);
        Ok(Some(Installation {
            webhooks,
            service,
            source,
            policy,
        }))
    }
}
