//! The other mutators of a cluster that may change an object after the guard has seen it.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::ResourceExt;

use super::connect::Cluster;
use super::mirror::Index;
use super::registration::OWN_WEBHOOKS;
use super::resources::{Detail, Resource};
use super::slim::{Extract, Slim};
use crate::object::Json;

#[derive(Clone, Debug)]
pub struct Mutator {
    pub name: String,
    /// Whether it runs again when a later mutator has changed the object.
    pub is_reinvoked: bool,
    /// The API groups and resources whose updates it gets. Its selectors are not weighed, which errs towards it running.
    updates: Vec<[Vec<String>; 2]>,
}

impl Mutator {
    fn new(name: Json<'_>, reinvocation_policy: Json<'_>, rules: Json<'_>) -> Self {
        let names = |list: Json<'_>| {
            list.items()
                .map(|name| name.string().into_owned())
                .collect()
        };
        let updates = rules.items().filter(|rule| {
            rule.get("operations")
                .items()
                .any(|it| it.is("UPDATE") || it.is("*"))
        });
        let updates = updates
            .map(|rule| rule.pick(["apiGroups", "resources"]).map(names))
            .collect();
        Self {
            name: name.string().into_owned(),
            is_reinvoked: reinvocation_policy.is("IfNeeded"),
            updates,
        }
    }

    pub fn gets_updates(&self) -> bool {
        !self.updates.is_empty()
    }

    pub fn gets_updates_of(&self, group: &str, resource: &str) -> bool {
        let has = |names: &[String], wanted| {
            names
                .iter()
                .any(|name| [wanted, "*", "*/*"].contains(&&**name))
        };
        self.updates
            .iter()
            .any(|[groups, resources]| has(groups, group) && has(resources, resource))
    }
}

/// The webhooks of one configuration.
impl Extract for Vec<Mutator> {
    type Source = MutatingWebhookConfiguration;

    fn extract(configuration: Json<'_>) -> Self {
        let mutator = |webhook: Json<'_>| {
            let [name, policy, rules] = webhook.pick(["name", "reinvocationPolicy", "rules"]);
            Mutator::new(name, policy, rules)
        };
        configuration.get("webhooks").items().map(mutator).collect()
    }
}

/// By the names of their configurations, which is the order in which they run.
#[derive(Default)]
pub struct Webhooks(BTreeMap<String, Vec<Mutator>>);

impl Webhooks {
    /// Those that come after the guard, or that run again.
    pub fn later(&self) -> impl Iterator<Item = &Mutator> {
        let is_own = |mutator: &Mutator| mutator.name.ends_with(OWN_WEBHOOKS);
        let own = self
            .0
            .iter()
            .rev()
            .find(|(_, mutators)| mutators.iter().any(is_own))
            .map(|(name, _)| name);
        self.0.iter().flat_map(move |(name, mutators)| {
            let comes_after = own.is_some_and(|own| name > own);
            mutators
                .iter()
                .filter(move |mutator| !is_own(mutator) && (comes_after || mutator.is_reinvoked))
        })
    }
}

impl Index for Webhooks {
    type Object = Slim<Vec<Mutator>>;
    const SOURCE: &str = "mutating webhooks";

    fn put(&mut self, configuration: Self::Object) {
        self.0.insert(configuration.name_any(), configuration.kept);
    }

    fn remove(&mut self, configuration: &Self::Object) {
        self.0.remove(&configuration.name_any());
    }
}

impl Cluster {
    pub async fn mutating_webhooks(&self) -> Result<Webhooks> {
        let resource = admission_resource(
            "v1",
            "MutatingWebhookConfiguration",
            "mutatingwebhookconfigurations",
        );
        let mut all = Webhooks::default();
        let note = |it: Json<'_>| {
            _ = all
                .0
                .insert(it.at("metadata.name").string().into(), Extract::extract(it))
        };
        self.list(&resource, None, Detail::Whole, note).await?;
        Ok(all)
    }

    /// The admission policies that run again after the webhooks. None, where the cluster does not serve that kind.
    pub async fn reinvoked_policies(&self) -> Vec<Mutator> {
        let mut found = Vec::new();
        for version in ["v1", "v1beta1", "v1alpha1"] {
            let note = |policy: Json<'_>| {
                let [reinvocation, matching] = policy
                    .get("spec")
                    .pick(["reinvocationPolicy", "matchConstraints"]);
                found.push(Mutator::new(
                    policy.at("metadata.name"),
                    reinvocation,
                    matching.get("resourceRules"),
                ));
            };
            let resource = admission_resource(
                version,
                "MutatingAdmissionPolicy",
                "mutatingadmissionpolicies",
            );
            if self
                .list(&resource, None, Detail::Whole, note)
                .await
                .is_ok()
            {
                break;
            }
        }
        found.retain(|policy| policy.is_reinvoked);
        found
    }
}

fn admission_resource(version: &str, kind_name: &str, plural: &str) -> Resource {
    let api_version = format!("admissionregistration.k8s.io/{version}");
    Resource {
        api_version,
        kind_name: kind_name.into(),
        plural: plural.into(),
        namespaced: false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn a_mutator_may_follow_if_it_sorts_later_or_is_reinvoked_and_gets_the_update() {
        let configuration = |(name, webhook, policy, operation): (&str, &str, &str, &str)| {
            let rules =
                json!([{"operations": [operation], "apiGroups": ["batch"], "resources": ["*"]}]);
            let webhooks = json!({"webhooks": [{"name": webhook, "reinvocationPolicy": policy, "rules": rules}]});
            (name.to_owned(), Extract::extract(parse(webhooks)))
        };
        let all = [
            ("a", "once", "Never", "*"),
            ("b", "again", "IfNeeded", "UPDATE"),
            ("c", "creates", "IfNeeded", "CREATE"),
            ("m", "mutate.gitops-guard.io", "IfNeeded", "*"),
            ("z", "later", "Never", "*"),
        ];
        let all = Webhooks(all.map(configuration).into());
        let following = |group| {
            Vec::from_iter(
                all.later()
                    .filter(|it| it.gets_updates_of(group, "jobs"))
                    .map(|it| &*it.name),
            )
        };
        assert_eq!(
            (following("batch"), following("apps")),
            (vec!["again", "later"], vec![])
        );
    }
}
