//! Finds the guard that the chart has installed in a cluster, and its policy, which the commands then use.

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use super::connect::Cluster;
use super::discovery::ServedKind;
use super::request::with_timeout;
use super::webhooks::{SelectorLabels, Webhook};
use crate::engine::read_policy;
use crate::model::Phase;
use crate::policy::{ConfigError, Policy};

pub struct Installation {
    /// The guard's validating webhooks.
    pub webhooks: Vec<Webhook>,
    pub service: ServiceReference,
    /// Where the policy is stored, as in `ConfigMap a/b`.
    pub source: String,
    /// The policy as it is stored.
    pub policy_text: String,
    /// The policy that the replicas should enforce. Only the replicas can confirm that they do.
    pub policy: Result<Policy, ConfigError>,
}

impl Installation {
    /// Whether the rules and selectors of any webhook match the delete of an object. The webhooks' matchConditions are
    /// ignored.
    pub fn is_sent_delete(&self, kind: &ServedKind, labels: &SelectorLabels) -> bool {
        self.webhooks
            .iter()
            .any(|webhook| webhook.gets_deletes_of(kind) && webhook.selects(labels))
    }
}

impl Cluster {
    /// Gives `None` if no guard is registered. Fails if one is, and its policy cannot be fetched.
    pub async fn installation(&self) -> Result<Option<Installation>> {
        let configurations = self.webhook_configurations(Phase::Validate).await?;
        let webhooks: Vec<Webhook> = configurations
            .into_iter()
            .flat_map(|configuration| configuration.webhooks)
            .filter(Webhook::is_ours)
            .collect();
        let Some(first) = webhooks.first() else {
            return Ok(None);
        };
        let service = first
            .client_config
            .service
            .clone()
            .context("the webhook is registered by URL and not by Service, so the guard's configuration cannot be \
                      found")?;

        // The chart gives the ConfigMap the name of the Service.
        let source = format!("ConfigMap {}/{}", service.namespace, service.name);
        let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), &service.namespace);
        let config_map = with_timeout(config_maps.get(&service.name))
            .await
            .with_context(|| format!("cannot read {source}"))?;
        let mut files = config_map.data.unwrap_or_default();
        let policy_text = files
            .remove("config.yaml")
            .with_context(|| format!("{source} has no config.yaml"))?;

        Ok(Some(Installation {
            webhooks,
            service,
            source,
            policy: read_policy(&policy_text),
            policy_text,
        }))
    }
}
