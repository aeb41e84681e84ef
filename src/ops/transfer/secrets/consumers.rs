//! Which pods use which claims and Secrets. `restore` replaces a Secret only if the pods of the restored claim use it,
//! and names the Secrets that those pods lack.
//!
//! The pod templates of Deployments and `StatefulSet`s count too, since people often scale down before they restore.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;

use crate::cluster::{Cluster, Detail, Resource};
use crate::object::Json;
use crate::ops::kept_secrets::unless_forbidden;

/// A consumer of claims and Secrets: one pod, or the pods of one workload.
pub struct Consumer {
    /// The name of the pod, if this is a pod that runs.
    pub running_pod: Option<String>,
    claims: Vec<String>,
    /// A `StatefulSet`'s claims have one of these prefixes, followed by an ordinal.
    claim_prefixes: Vec<String>,
    pub secrets: Vec<SecretReference>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct SecretReference {
    pub name: String,
    /// Whether the pod starts without the Secret.
    pub is_optional: bool,
}

/// Reads the consumers in a namespace. A kind that may not be listed is left out, which only makes `restore` replace less.
pub async fn read_all(cluster: &Cluster, namespace: &str) -> Result<Vec<Consumer>> {
    let mut consumers = Vec::new();
    let pods = Resource::of::<Pod>();
    let add_pod = |pod: Json<'_>| consumers.push(Consumer::of_pod(pod));
    let listed = cluster.list(&pods, Some(namespace), Detail::Whole, add_pod);
    unless_forbidden(listed.await)?;

    for workloads in [Resource::of::<Deployment>(), Resource::of::<StatefulSet>()] {
        let add_workload = |workload: Json<'_>| consumers.push(Consumer::of_workload(workload));
        let listed = cluster.list(&workloads, Some(namespace), Detail::Whole, add_workload);
        unless_forbidden(listed.await)?;
    }
    Ok(consumers)
}

impl Consumer {
    fn of_pod(pod: Json<'_>) -> Self {
        let mut consumer = Self::of_pod_spec(pod.get("spec"));
        if pod.at("status.phase").is("Running") {
            consumer.running_pod = Some(pod.at("metadata.name").string().into_owned());
        }
        consumer
    }

    fn of_workload(workload: Json<'_>) -> Self {
        let mut consumer = Self::of_pod_spec(workload.at("spec.template.spec"));
        let name = workload.at("metadata.name").string();
        for template in workload.at("spec.volumeClaimTemplates").items() {
            let template_name = template.at("metadata.name").string();
            consumer
                .claim_prefixes
                .push(format!("{template_name}-{name}-"));
        }
        consumer
    }

    /// `imagePullSecrets` are left out. They have nothing to do with a volume's data, and an old one may have expired.
    fn of_pod_spec(spec: Json<'_>) -> Self {
        let mut consumer = Self {
            running_pod: None,
            claims: Vec::new(),
            claim_prefixes: Vec::new(),
            secrets: Vec::new(),
        };
        for volume in spec.get("volumes").items() {
            if let Some(claim) = volume.at("persistentVolumeClaim.claimName").as_str() {
                consumer.claims.push(claim.into_owned());
            }
            consumer.add_secret(volume.get("secret"), "secretName");
            consumer.add_secret(volume.at("csi.nodePublishSecretRef"), "name");
            for source in volume.at("projected.sources").items() {
                consumer.add_secret(source.get("secret"), "name");
            }
        }
        let init_containers = spec.get("initContainers").items();
        for container in init_containers.chain(spec.get("containers").items()) {
            for variable in container.get("env").items() {
                consumer.add_secret(variable.at("valueFrom.secretKeyRef"), "name");
            }
            for source in container.get("envFrom").items() {
                consumer.add_secret(source.get("secretRef"), "name");
            }
        }
        consumer
    }

    fn add_secret(&mut self, reference: Json<'_>, key_of_name: &str) {
        if let Some(name) = reference.get(key_of_name).as_str() {
            self.secrets.push(SecretReference {
                name: name.into_owned(),
                is_optional: reference.get("optional").is_true(),
            });
        }
    }

    pub fn uses_claim(&self, claim: &str) -> bool {
        let is_from_template = |prefix: &String| {
            let ordinal = claim.strip_prefix(prefix);
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        self.claims.iter().any(|name| name == claim)
            || self.claim_prefixes.iter().any(is_from_template)
    }

    pub fn uses_secret(&self, name: &str) -> bool {
        self.secrets.iter().any(|secret| secret.name == name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn every_way_to_use_a_secret_counts_but_a_pull_secret() {
        let pod = json!({"spec": {
            "imagePullSecrets": [{"name": "pull"}],
            "volumes": [
                {"secret": {"secretName": "a"}},
                {"csi": {"nodePublishSecretRef": {"name": "b"}}},
                {"projected": {"sources": [{"configMap": {"name": "x"}}, {"secret": {"name": "c"}}]}},
                {"persistentVolumeClaim": {"claimName": "data"}},
            ],
            "initContainers": [{"env": [{"value": "1"}, {"valueFrom": {"secretKeyRef": {"name": "d"}}}]}],
            "containers": [{"envFrom": [{"secretRef": {"name": "e", "optional": true}}]}],
        }});
        let consumer = Consumer::of_pod(parse(pod));
        let references: Vec<_> = consumer
            .secrets
            .iter()
            .map(|secret| (secret.name.as_str(), secret.is_optional))
            .collect();
        assert_eq!(
            references,
            [
                ("a", false),
                ("b", false),
                ("c", false),
                ("d", false),
                ("e", true)
            ]
        );
        assert!(consumer.uses_claim("data") && !consumer.uses_claim("logs"));
    }

    #[test]
    fn a_stateful_set_uses_the_claims_of_its_templates() {
        let templates = json!([{"metadata": {"name": "data"}}]);
        let set = json!({"metadata": {"name": "db"}, "spec": {"volumeClaimTemplates": templates}});
        let consumer = Consumer::of_workload(parse(set));
        assert!(consumer.uses_claim("data-db-0") && consumer.uses_claim("data-db-12"));
        assert!(!consumer.uses_claim("data-db-replica-0") && !consumer.uses_claim("data-db"));
    }
}
