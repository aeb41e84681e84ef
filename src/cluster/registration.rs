//! The webhook configurations that point at the guard.

use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{RuleWithOperations, WebhookClientConfig};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use super::Cluster;
use super::connect::{bounded, unless_conflict};
use crate::model::Phase;

/// How the names of the guard's webhooks end.
pub(super) const OWN_WEBHOOKS: &str = ".gitops-guard.io";

#[derive(Clone, Debug)]
pub struct Registration {
    pub phase: Phase,
    pub metadata: ObjectMeta,
    pub webhooks: Vec<Webhook>,
}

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
        self.name.ends_with(OWN_WEBHOOKS)
    }

    pub fn fails_closed(&self) -> bool {
        self.failure_policy.as_deref() != Some("Ignore")
    }

    pub fn gets_deletes(&self) -> bool {
        let mut operations = self
            .rules
            .iter()
            .flat_map(|rule| rule.operations.iter().flatten());
        operations.any(|operation| operation == "DELETE" || operation == "*")
    }

    pub fn gets_releases(&self) -> bool {
        self.rules
            .iter()
            .flat_map(|rule| rule.resources.iter().flatten())
            .any(|it| it == "persistentvolumes/status")
    }

    /// The namespaces that its selector leaves out by name.
    pub fn skipped_namespaces(&self) -> impl Iterator<Item = &String> {
        let requirements = self.namespace_selector.match_expressions.iter().flatten();
        let by_name = requirements
            .filter(|it| it.key == "kubernetes.io/metadata.name" && it.operator == "NotIn");
        by_name.flat_map(|requirement| requirement.values.iter().flatten())
    }

    pub fn ca_bundle(&self) -> &[u8] {
        self.client_config
            .ca_bundle
            .as_ref()
            .map_or(&[], |bundle| &bundle.0)
    }
}

impl Registration {
    pub fn kind(phase: Phase) -> &'static str {
        match phase {
            Phase::Mutate => "MutatingWebhookConfiguration",
            Phase::Validate => "ValidatingWebhookConfiguration",
        }
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata
            .annotations
            .as_ref()?
            .get(key)
            .map(String::as_str)
    }

    /// The Secret that the chart's current values take the certificates from.
    pub fn ca_secret(&self) -> Option<&str> {
        self.annotation("gitops-guard.io/ca-secret")
    }

    pub(super) fn read(phase: Phase, mut object: DynamicObject) -> Result<Self> {
        let webhooks: Option<_> = serde_json::from_value(object.data["webhooks"].take())?;
        Ok(Self {
            phase,
            metadata: object.metadata,
            webhooks: webhooks.unwrap_or_default(),
        })
    }
}

impl fmt::Display for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", Self::kind(self.phase), self.name())
    }
}

impl Cluster {
    pub(super) fn registration_api(&self, phase: Phase) -> Api<DynamicObject> {
        let kind = GroupVersionKind::gvk(
            "admissionregistration.k8s.io",
            "v1",
            Registration::kind(phase),
        );
        Api::all_with(self.client.clone(), &ApiResource::from_gvk(&kind))
    }

    /// The configurations of either kind that have this name.
    pub(super) async fn registrations_named(&self, name: &str) -> Result<Vec<Registration>> {
        let mut found = Vec::new();
        for phase in [Phase::Mutate, Phase::Validate] {
            let object = bounded(self.registration_api(phase).get_opt(name)).await;
            let object = object
                .with_context(|| format!("cannot read {} {name}", Registration::kind(phase)))?;
            found.extend(
                object
                    .map(|object| Registration::read(phase, object))
                    .transpose()?,
            );
        }
        Ok(found)
    }

    /// Gives every webhook the bundle, unless the configuration has changed since it was read.
    pub(super) async fn inject(
        &self,
        registration: &mut Registration,
        bundle: &[u8],
    ) -> Result<()> {
        let bundle = ByteString(bundle.to_vec());
        let entry =
            |webhook: &Webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}});
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": registration.metadata.resource_version},
            "webhooks": registration.webhooks.iter().map(entry).collect::<Vec<_>>(),
        }));
        let (api, params) = (
            self.registration_api(registration.phase),
            PatchParams::apply("gitops-guard"),
        );
        let patched = bounded(async {
            unless_conflict(api.patch(registration.name(), &params, &patch).await)
        })
        .await;
        if let Some(object) =
            patched.with_context(|| format!("cannot set the caBundle of {registration}"))?
        {
            *registration = Registration::read(registration.phase, object)?;
            tracing::info!("set the caBundle of {registration}");
        }
        Ok(())
    }
}
