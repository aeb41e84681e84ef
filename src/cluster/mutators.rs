//! The other mutating webhooks and admission policies, which may change an object after the guard has seen it.
//!
//! Such a mutator may correct what the guard would deny, so the guard only warns about the kinds that it matches.
//! `doctor` lists these mutators.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::ResourceExt;

use super::connect::Cluster;
use super::error::ApiError;
use super::error::OWN_WEBHOOK_SUFFIX;
use super::mirror::Index;
use super::resource::Resource;
use super::slim::{Extract, Slim};
use super::untyped::Detail;
use crate::object::Json;

/// A resource as an admission request names it, such as `apps` and `deployments`.
#[derive(Clone, Copy)]
pub struct GroupResource<'a> {
    pub group: &'a str,
    pub resource: &'a str,
}

/// A mutating webhook or a `MutatingAdmissionPolicy`.
#[derive(Clone, Debug)]
pub struct Mutator {
    pub name: String,
    /// Whether it runs again when a later mutator has changed the object.
    pub is_reinvoked: bool,
    /// The rules that match updates. Selectors are ignored, so in doubt the mutator is assumed to run.
    update_rules: Vec<UpdateRule>,
}

/// One of a mutator's rules that matches updates.
#[derive(Clone, Debug)]
struct UpdateRule {
    groups: Vec<String>,
    resources: Vec<String>,
}

impl UpdateRule {
    /// Gives `None` for a rule that is for other operations only.
    fn read(rule: Json<'_>) -> Option<Self> {
        let operations = strings(rule.get("operations"));
        if !selects(&operations, "UPDATE") {
            return None;
        }
        Some(Self {
            groups: strings(rule.get("apiGroups")),
            resources: strings(rule.get("resources")),
        })
    }

    fn matches(&self, target: GroupResource<'_>) -> bool {
        selects(&self.groups, target.group) && selects(&self.resources, target.resource)
    }
}

fn strings(list: Json<'_>) -> Vec<String> {
    list.items()
        .map(|item| item.string().into_owned())
        .collect()
}

/// Whether one of the lists of an admission rule has this name, or a wildcard.
pub(super) fn selects(list: &[String], name: &str) -> bool {
    list.iter()
        .any(|listed| listed == name || listed == "*" || listed == "*/*")
}

impl Mutator {
    fn from_webhook(webhook: Json<'_>) -> Self {
        Self {
            name: webhook.get("name").string().into_owned(),
            is_reinvoked: webhook.get("reinvocationPolicy").is("IfNeeded"),
            update_rules: webhook
                .get("rules")
                .items()
                .filter_map(UpdateRule::read)
                .collect(),
        }
    }

    fn from_policy(policy: Json<'_>) -> Self {
        let rules = policy.at("spec.matchConstraints.resourceRules");
        Self {
            name: policy.at("metadata.name").string().into_owned(),
            is_reinvoked: policy.at("spec.reinvocationPolicy").is("IfNeeded"),
            update_rules: rules.items().filter_map(UpdateRule::read).collect(),
        }
    }

    fn is_ours(&self) -> bool {
        self.name.ends_with(OWN_WEBHOOK_SUFFIX)
    }

    pub fn gets_updates(&self) -> bool {
        !self.update_rules.is_empty()
    }

    pub fn gets_updates_of(&self, resource: GroupResource<'_>) -> bool {
        self.update_rules.iter().any(|rule| rule.matches(resource))
    }
}

/// Of a configuration, only its webhooks are kept.
impl Extract for Vec<Mutator> {
    type Source = MutatingWebhookConfiguration;

    fn extract(configuration: Json<'_>) -> Self {
        configuration
            .get("webhooks")
            .items()
            .map(Mutator::from_webhook)
            .collect()
    }
}

#[derive(Default)]
pub struct MutatingWebhooks {
    /// Sorted by the name of the configuration, which is the order in which the API server calls them.
    by_configuration: BTreeMap<String, Vec<Mutator>>,
}

impl MutatingWebhooks {
    /// The other webhooks that sort after the guard, or that may run a second time.
    pub fn after_the_guard(&self) -> impl Iterator<Item = &Mutator> {
        let ours = self.last_configuration_of_the_guard();
        self.by_configuration
            .iter()
            .flat_map(move |(name, webhooks)| {
                let sorts_later = ours.is_some_and(|ours| name.as_str() > ours);
                webhooks
                    .iter()
                    .filter(|webhook| !webhook.is_ours())
                    .filter(move |webhook| sorts_later || webhook.is_reinvoked)
            })
    }

    fn last_configuration_of_the_guard(&self) -> Option<&str> {
        let mut configurations = self.by_configuration.iter();
        let (name, _) =
            configurations.rfind(|(_, webhooks)| webhooks.iter().any(Mutator::is_ours))?;
        Some(name)
    }
}

impl Index for MutatingWebhooks {
    type Object = Slim<Vec<Mutator>>;
    const SOURCE: &str = "mutating webhooks";

    fn put(&mut self, configuration: Self::Object) {
        self.by_configuration
            .insert(configuration.name_any(), configuration.kept);
    }

    fn remove(&mut self, configuration: &Self::Object) {
        self.by_configuration.remove(&configuration.name_any());
    }
}

impl Cluster {
    pub async fn mutating_webhooks(&self) -> Result<MutatingWebhooks> {
        let resource = Resource::of::<MutatingWebhookConfiguration>();
        let mut by_configuration = BTreeMap::new();
        self.list(&resource, None, Detail::Whole, |configuration| {
            let name = configuration.at("metadata.name").string().into_owned();
            by_configuration.insert(name, Extract::extract(configuration));
        })
        .await?;
        Ok(MutatingWebhooks { by_configuration })
    }

    /// The admission policies that run again after the webhooks. The list is empty if the cluster lacks that kind.
    pub async fn read_reinvoked_policies(&self) -> Result<Vec<Mutator>> {
        let mut policies = Vec::new();
        for version in ["v1", "v1beta1", "v1alpha1"] {
            let resource = Resource::cluster_scoped(
                &format!("admissionregistration.k8s.io/{version}"),
                "MutatingAdmissionPolicy",
                "mutatingadmissionpolicies",
            );
            let listed = self
                .list(&resource, None, Detail::Whole, |policy| {
                    policies.push(Mutator::from_policy(policy));
                })
                .await;
            match listed {
                Ok(()) => break,
                Err(error) if ApiError::of(&error).is_some_and(ApiError::is_not_found) => {}
                Err(error) => return Err(error),
            }
        }
        policies.retain(|policy| policy.is_reinvoked);
        Ok(policies)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn a_mutator_may_follow_if_it_sorts_later_or_is_reinvoked_and_gets_the_update() {
        let mut all = MutatingWebhooks::default();
        for (configuration, name, policy, operation) in [
            ("a", "once", "Never", "*"),
            ("b", "again", "IfNeeded", "UPDATE"),
            ("c", "creates", "IfNeeded", "CREATE"),
            ("m", "mutate.gitops-guard.io", "IfNeeded", "*"),
            ("z", "later", "Never", "*"),
        ] {
            let rule =
                json!({"operations": [operation], "apiGroups": ["batch"], "resources": ["*"]});
            let webhook = json!({"name": name, "reinvocationPolicy": policy, "rules": [rule]});
            let webhooks = Extract::extract(parse(json!({"webhooks": [webhook]})));
            all.by_configuration
                .insert(configuration.to_owned(), webhooks);
        }
        let following = |group| -> Vec<&str> {
            let jobs = GroupResource {
                group,
                resource: "jobs",
            };
            all.after_the_guard()
                .filter(|mutator| mutator.gets_updates_of(jobs))
                .map(|mutator| mutator.name.as_str())
                .collect()
        };
        assert_eq!(following("batch"), ["again", "later"]);
        assert!(following("apps").is_empty());
    }
}
