//! What `doctor` asks of a cluster to see whether the guard works. Every call is a read or a dry run.

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use kube::api::ListParams;
use serde_json::json;

use super::ca_secret::{CaSecret, SecretName};
use super::connect::Cluster;
use super::error::{ApiError, ApiErrorKind, GuardDenial, OWN_MESSAGE_PREFIX};
use super::request::with_timeout;
use super::resource::{Address, Resource};
use super::untyped::WriteMode;
use super::writes::{Verb, WriteOptions, write_request};
use crate::policy::Tool;
use crate::rules::identity::stamps::SET_ON_CREATE;

/// The Service that a webhook calls.
pub struct ServiceBackend {
    /// Its cluster IP, or its external name.
    pub host: Option<String>,
    /// It is `None` if nothing keeps endpoints for the Service.
    pub ready_endpoints: Option<usize>,
}

/// What became of a write that a working guard speaks up about.
pub enum ProbeOutcome {
    SeenByGuard,
    /// The write passed without a word from the guard.
    Unseen,
    /// Something other than the guard refused the write.
    Refused(ApiError),
}

impl Cluster {
    /// Gives `None` if the Service does not exist.
    pub async fn service_backend(
        &self,
        reference: &ServiceReference,
    ) -> Result<Option<ServiceBackend>> {
        let services = Api::<Service>::namespaced(self.client.clone(), &reference.namespace);
        let Some(service) = with_timeout(services.get_opt(&reference.name)).await? else {
            return Ok(None);
        };
        let spec = service.spec.unwrap_or_default();
        Ok(Some(ServiceBackend {
            host: spec.external_name.or(spec.cluster_ip),
            ready_endpoints: self.count_ready_endpoints(reference).await?,
        }))
    }

    async fn count_ready_endpoints(&self, service: &ServiceReference) -> Result<Option<usize>> {
        let api = Api::<EndpointSlice>::namespaced(self.client.clone(), &service.namespace);
        let params =
            ListParams::default().labels(&format!("kubernetes.io/service-name={}", service.name));
        let slices = with_timeout(api.list(&params)).await?.items;
        if slices.is_empty() {
            return Ok(None);
        }
        let endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
        Ok(Some(
            endpoints.filter(|endpoint| is_ready(endpoint)).count(),
        ))
    }

    /// The certificates in the Secret that the guard serves from: the serving certificate if the Secret has one, or else
    /// the CA's.
    pub async fn stored_certificates(&self, name: &SecretName) -> Result<Option<String>> {
        let secret = CaSecret::read(self, name).await?;
        Ok(secret.value("tls.crt").or_else(|| secret.value("ca.crt")))
    }

    /// Dry-runs the create of a `ConfigMap` that has a resourceVersion, which the mutating webhook repairs or denies.
    pub async fn probe_mutating_webhook(&self, namespace: &str) -> Result<ProbeOutcome> {
        let address = Address {
            resource: &Resource::of::<ConfigMap>(),
            namespace,
            name: "gitops-guard-doctor",
        };
        let body = json!({"metadata": {"name": address.name, "resourceVersion": "1"}});
        let options = WriteOptions {
            verb: Verb::Create,
            field_manager: Tool::OWN_FIELD_MANAGER,
            user: None,
        };
        let request = write_request(address, &body, options, WriteMode::DryRun)?;
        let response = self.call_with_warnings(request).await?;

        // The validating webhook warns too, in other words. Its warning is no sign that the mutating one works.
        let is_about_the_version = |warning: &String| {
            warning.contains(OWN_MESSAGE_PREFIX) && warning.contains(SET_ON_CREATE)
        };
        if response.warnings.iter().any(is_about_the_version) {
            return Ok(ProbeOutcome::SeenByGuard);
        }
        let Err(refusal) = response.body else {
            return Ok(ProbeOutcome::Unseen);
        };
        if refusal.kind == ApiErrorKind::DeniedByGuard(GuardDenial::VersionSetOnCreate) {
            Ok(ProbeOutcome::SeenByGuard)
        } else {
            Ok(ProbeOutcome::Refused(refusal))
        }
    }
}

/// Kubernetes says to take an endpoint with no `ready` condition as ready.
fn is_ready(endpoint: &Endpoint) -> bool {
    let ready = endpoint
        .conditions
        .as_ref()
        .and_then(|conditions| conditions.ready);
    ready.unwrap_or(true)
}
