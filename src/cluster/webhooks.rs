//! Mutating and validating webhook configurations, as one type. `serve` keeps the caBundle in the guard's own, and
//! `doctor`, `scan` and `disable` read them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhookConfiguration, RuleWithOperations,
    ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::Cluster;
use super::discovery::ServedKind;
use super::error::OWN_WEBHOOK_SUFFIX;
use super::mutators::selects;
use super::request::{unless_conflict, with_timeout};
use super::resource::Resource;
use crate::model::Phase;
use crate::object::Kind;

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
    #[serde(default)]
    object_selector: LabelSelector,
    #[serde(default)]
    match_conditions: Vec<MatchCondition>,
}

/// The entry that is sent the deletes of Secrets, so that the trash can copy them. It judges nothing.
const ENTRY_FOR_SECRETS: &str = "secrets.gitops-guard.io";

/// The API server gives each namespace this label, with its name as the value.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub type Labels = BTreeMap<String, String>;

/// The labels that a webhook's selectors are matched against, for a request about one object.
#[derive(Clone, Default)]
pub struct SelectorLabels {
    pub of_object: Labels,
    /// The labels of the object's namespace, or a Namespace's own labels. `None` for any other cluster-scoped object,
    /// which passes every namespace selector.
    pub of_namespace: Option<Labels>,
}

impl Webhook {
    pub fn is_ours(&self) -> bool {
        self.name.ends_with(OWN_WEBHOOK_SUFFIX)
    }

    /// Whether the API server refuses a request when this webhook does not answer.
    pub fn fails_closed(&self) -> bool {
        self.failure_policy.as_deref() != Some("Ignore")
    }

    /// Whether one of its rules matches a delete of this kind, for the guard to judge.
    pub fn gets_deletes_of(&self, kind: &ServedKind) -> bool {
        self.name != ENTRY_FOR_SECRETS && self.rules.iter().any(|rule| matches_delete(rule, kind))
    }

    /// Whether both of its selectors match.
    pub fn selects(&self, labels: &SelectorLabels) -> bool {
        let selects_namespace = match &labels.of_namespace {
            Some(labels) => matches_labels(&self.namespace_selector, labels),
            None => true,
        };
        selects_namespace && matches_labels(&self.object_selector, &labels.of_object)
    }

    /// Whether the webhook receives the status update that moves a `PersistentVolume` to the Released phase.
    pub fn gets_releases(&self) -> bool {
        self.rules
            .iter()
            .flat_map(|rule| rule.resources.iter().flatten())
            .any(|resource| resource == "persistentvolumes/status")
    }

    /// Whether its selector leaves this namespace out by name.
    pub fn skips_namespace(&self, name: &str) -> bool {
        let requirements = self.namespace_selector.match_expressions.iter().flatten();
        requirements
            .filter(|requirement| {
                requirement.key == NAMESPACE_NAME_LABEL && requirement.operator == "NotIn"
            })
            .flat_map(|requirement| requirement.values.iter().flatten())
            .any(|skipped| skipped == name)
    }

    /// The CEL of its matchConditions.
    pub fn match_expressions(&self) -> impl Iterator<Item = &str> {
        self.match_conditions
            .iter()
            .map(|condition| condition.expression.as_str())
    }

    pub fn ca_bundle(&self) -> &[u8] {
        match &self.client_config.ca_bundle {
            Some(ByteString(bundle)) => bundle,
            None => &[],
        }
    }
}

fn matches_delete(rule: &RuleWithOperations, kind: &ServedKind) -> bool {
    let lists =
        |list: &Option<Vec<String>>, name: &str| selects(list.as_deref().unwrap_or_default(), name);
    let resource = &kind.resource;
    // Under the default matchPolicy, a rule for one version of a kind gets the requests for all.
    let has_version = kind.api_versions.iter().any(|api_version| {
        let (_kind, version) = Kind::with_version(api_version, "");
        lists(&rule.api_versions, version)
    });
    let scope = if resource.namespaced {
        "Namespaced"
    } else {
        "Cluster"
    };
    let has_scope = rule
        .scope
        .as_deref()
        .is_none_or(|wanted| wanted == "*" || wanted == scope);
    lists(&rule.operations, "DELETE")
        && lists(&rule.api_groups, resource.kind().group)
        && lists(&rule.resources, &resource.plural)
        && has_version
        && has_scope
}

fn matches_labels(selector: &LabelSelector, labels: &Labels) -> bool {
    Selector::try_from(selector.clone()).is_ok_and(|selector| selector.matches(labels))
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

    pub fn entry_for_secrets(&self) -> Option<&Webhook> {
        let mut webhooks = self.webhooks.iter();
        webhooks.find(|webhook| webhook.name == ENTRY_FOR_SECRETS)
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

    /// The mutating and the validating configuration with this name. One that does not exist is omitted.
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

    /// Gives every webhook of the configuration this caBundle.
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
        self.patch_entries(configuration, &webhooks, "the caBundle")
            .await
    }

    /// Merges each of `webhooks` into the entry of its name, and updates `configuration` to match. Does nothing if the
    /// configuration has changed since it was read. `what` names the field for messages.
    pub(super) async fn patch_entries(
        &self,
        configuration: &mut WebhookConfiguration,
        webhooks: &[Value],
        what: &str,
    ) -> Result<()> {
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
            .with_context(|| format!("cannot set {what} of {configuration}"))?;
        if let Some(object) = patched {
            *configuration = WebhookConfiguration::from_object(configuration.phase, object)?;
            tracing::info!("set {what} of {configuration}");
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

#[cfg(test)]
mod tests {
    use super::*;

    fn webhook(mut fields: Value) -> Webhook {
        json_patch::merge(&mut fields, &json!({"name": "a", "clientConfig": {}}));
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_rule_must_match_a_delete_in_each_of_its_parts() {
        let clusters = ServedKind {
            resource: Resource {
                api_version: "db.io/v2".into(),
                kind_name: "Cluster".into(),
                plural: "clusters".into(),
                namespaced: true,
            },
            api_versions: vec!["db.io/v2".into(), "db.io/v1".into()],
            categories: Vec::new(),
        };
        for (change, expected) in [
            (json!({}), true),
            (
                json!({"apiGroups": ["db.io"], "resources": ["clusters"]}),
                true,
            ),
            (json!({"apiVersions": ["v1"], "scope": "Namespaced"}), true),
            (json!({"operations": ["UPDATE"]}), false),
            (json!({"apiGroups": [""]}), false),
            (json!({"apiVersions": ["v3"]}), false),
            (json!({"resources": ["clusters/status"]}), false),
            (json!({"scope": "Cluster"}), false),
        ] {
            let mut rule = json!({"operations": ["DELETE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]});
            json_patch::merge(&mut rule, &change);
            let webhook = webhook(json!({"rules": [rule]}));
            assert_eq!(webhook.gets_deletes_of(&clusters), expected, "{change}");
        }
    }

    #[test]
    fn a_cluster_scoped_object_passes_only_the_namespace_selector_unseen() {
        let wants_team = json!({"matchLabels": {"team": "a"}});
        let by_namespace = webhook(json!({"namespaceSelector": wants_team}));
        let by_object = webhook(json!({"objectSelector": wants_team}));
        let cluster_scoped = SelectorLabels::default();
        let in_team = |team: &str| SelectorLabels {
            of_object: Labels::new(),
            of_namespace: Some(Labels::from([("team".into(), team.into())])),
        };
        assert!(by_namespace.selects(&cluster_scoped));
        assert!(by_namespace.selects(&in_team("a")));
        assert!(!by_namespace.selects(&in_team("b")));
        assert!(!by_object.selects(&cluster_scoped));
        assert!(!by_object.selects(&in_team("a")));
    }
}
