//! Mutating and validating webhook configurations, as one type. `serve` keeps the caBundle in the guard's own, and
//! `doctor`, `scan` and `disable` read them.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
    WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::Cluster;
use super::error::OWN_WEBHOOK_SUFFIX;
use super::request::{unless_conflict, with_timeout};
use super::resource::Resource;
use crate::model::Phase;

#[derive(Clone, Debug)]
pub struct WebhookConfiguration {
    pub phase: Phase,
    pub metadata: ObjectMeta,
    pub webhooks: Vec<Webhook>,
}

/// One entry of a webhook configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub client_config: WebhookClientConfig,
    failure_policy: Option<String>,
    #[serde(default)]
    rules: Vec<RuleWithOperations>,
    #[serde(default)]
    namespace_selector: LabelSelector,
}

impl Webhook {
    pub fn is_ours(&self) -> bool {
        self.name.ends_with(OWN_WEBHOOK_SUFFIX)
    }

    /// Whether the API server refuses a request when this webhook does not answer.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy.as_deref() != Some("Ignore")
    }

    pub fn gets_deletes(&self) -> bool {
        self.rules
            .iter()
            .flat_map(|rule| rule.operations.iter().flatten())
            .any(|operation| operation == "DELETE" || operation == "*")
    }

    /// Whether it is sent the status update with which the binder releases a volume.
    pub fn gets_releases(&self) -> bool {
        self.rules
            .iter()
            .flat_map(|rule| rule.resources.iter().flatten())
            .any(|resource| resource == "persistentvolumes/status")
    }

    /// The namespaces that its selector leaves out by name.
    pub fn skipped_namespaces(&self) -> impl Iterator<Item = &String> {
        let requirements = self.namespace_selector.match_expressions.iter().flatten();
        requirements
            .filter(|requirement| requirement.key == "kubernetes.io/metadata.name")
            .filter(|requirement| requirement.operator == "NotIn")
            .flat_map(|requirement| requirement.values.iter().flatten())
    }

    pub fn ca_bundle(&self) -> &[u8] {
        match &self.client_config.ca_bundle {
            Some(ByteString(bundle)) => bundle,
            None => &[],
        }
    }
}

impl WebhookConfiguration {
    pub fn resource(phase: Phase) -> Resource {
        match phase {
            Phase::Mutate => Resource::of::<MutatingWebhookConfiguration>(),
            Phase::Validate => Resource::of::<ValidatingWebhookConfiguration>(),
        }
    }

    /// The name of the Kubernetes kind that configures this phase.
    pub fn kind(phase: Phase) -> String {
        Self::resource(phase).kind_name
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Whether any of its webhooks is the guard's.
    pub fn is_ours(&self) -> bool {
        self.webhooks.iter().any(Webhook::is_ours)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        let annotations = self.metadata.annotations.as_ref()?;
        annotations.get(key).map(String::as_str)
    }

    /// The Secret that the chart's current values take the certificates from.
    pub fn ca_secret(&self) -> Option<&str> {
        self.annotation("gitops-guard.io/ca-secret")
    }

    fn from_object(phase: Phase, mut object: DynamicObject) -> Result<Self> {
        let webhooks: Option<Vec<Webhook>> =
            serde_json::from_value(object.data["webhooks"].take())?;
        Ok(Self {
            phase,
            metadata: object.metadata,
            webhooks: webhooks.unwrap_or_default(),
        })
    }
}

impl fmt::Display for WebhookConfiguration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Self::kind(self.phase), self.name())
    }
}

impl Cluster {
    /// All configurations of one phase, the guard's and the others'.
    pub async fn webhook_configurations(&self, phase: Phase) -> Result<Vec<WebhookConfiguration>> {
        let api = self.webhook_configuration_api(phase);
        let list = with_timeout(api.list(&ListParams::default()))
            .await
            .with_context(|| format!("cannot list {}s", WebhookConfiguration::kind(phase)))?;
        list.into_iter()
            .map(|object| WebhookConfiguration::from_object(phase, object))
            .collect()
    }

    // TRANSITION: use webhook_configurations
    pub async fn registrations(&self, phase: Phase) -> Result<Vec<WebhookConfiguration>> {
        self.webhook_configurations(phase).await
    }

    /// The mutating and the validating configuration with this name, as far as they exist.
    pub(super) async fn webhook_configurations_named(
        &self,
        name: &str,
    ) -> Result<Vec<WebhookConfiguration>> {
        let mut configurations = Vec::new();
        for phase in [Phase::Mutate, Phase::Validate] {
            let found = with_timeout(self.webhook_configuration_api(phase).get_opt(name))
                .await
                .with_context(|| {
                    format!("cannot read {} {name}", WebhookConfiguration::kind(phase))
                })?;
            if let Some(object) = found {
                configurations.push(WebhookConfiguration::from_object(phase, object)?);
            }
        }
        Ok(configurations)
    }

    /// Gives every webhook of the configuration this caBundle, and updates `configuration` to match. Does nothing if the
    /// configuration has changed since it was read.
    pub(super) async fn set_ca_bundle(
        &self,
        configuration: &mut WebhookConfiguration,
        bundle: &[u8],
    ) -> Result<()> {
        let bundle = ByteString(bundle.to_vec());
        let webhooks: Vec<Value> = configuration
            .webhooks
            .iter()
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": configuration.metadata.resource_version},
            "webhooks": webhooks,
        }));

        let api = self.webhook_configuration_api(configuration.phase);
        let params = PatchParams::apply("gitops-guard");
        let call =
            async { unless_conflict(api.patch(configuration.name(), &params, &patch).await) };
        let patched = with_timeout(call)
            .await
            .with_context(|| format!("cannot set the caBundle of {configuration}"))?;
        if let Some(object) = patched {
            *configuration = WebhookConfiguration::from_object(configuration.phase, object)?;
            tracing::info!("set the caBundle of {configuration}");
        }
        Ok(())
    }

    fn webhook_configuration_api(&self, phase: Phase) -> Api<DynamicObject> {
        let resource = match phase {
            Phase::Mutate => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            Phase::Validate => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        };
        Api::all_with(self.client.clone(), &resource)
    }
}
