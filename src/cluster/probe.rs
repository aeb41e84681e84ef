//! What `doctor` asks of a cluster to see whether the guard works. Every call is a read or a dry run.

use anyhow::{Context, Result, ensure};
use hyper::header::CONTENT_TYPE;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use kube::api::{ListParams, PostParams};
use serde_json::json;

use super::ca_secret::{CaSecret, SecretName};
use super::connect::Cluster;
use super::error::{ApiError, ApiErrorKind, GuardDenial, OWN_MESSAGE_PREFIX};
use super::request::{Request, impersonate, with_timeout};
use super::resource::{Address, Resource};
use super::untyped::WriteMode;
use super::writes::{Verb, WriteOptions, write_request};
use crate::model::Sender;
use crate::object::text::percent_encoded;
use crate::policy::Tool;
use crate::rules::identity::SET_ON_CREATE;

/// The Service that a webhook calls.
pub struct ServiceBackend {
    /// Its cluster IP, or its external name.
    pub host: Option<String>,
    /// `None` if the Service has no `EndpointSlice`.
    pub ready_endpoints: Option<usize>,
}

/// The result of a test write that a working guard warns about or denies.
pub enum ProbeOutcome {
    SeenByGuard,
    /// The write passed with no warning from the guard.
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

    /// The certificates in the Secret that the guard serves from: the serving certificate if the Secret has one, or
    /// else the CA's.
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

        // Only the mutating webhook's warning counts. The validating webhook warns too, with different wording, and
        // that does not show that the mutating webhook works.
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

    /// The user and the groups that the API server authenticates this client as.
    pub async fn own_user(&self) -> Result<Sender<'static>> {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        let review =
            with_timeout(reviews.create(&PostParams::default(), &SelfSubjectReview::default()))
                .await
                .context("cannot ask the API server who you are")?;
        let user = review
            .status
            .and_then(|status| status.user_info)
            .unwrap_or_default();
        Ok(Sender {
            user: user.username.unwrap_or_default().into(),
            groups: user.groups.into_iter().flatten().map(Into::into).collect(),
            ..Sender::default()
        })
    }

    /// Dry-runs the delete of the object with this uid, as `user` if one is given. The inner error is the refusal.
    pub async fn dry_run_delete(
        &self,
        object: Address<'_>,
        uid: &str,
        user: Option<&str>,
    ) -> Result<Result<(), ApiError>> {
        // Aggregated APIs are excluded. Their own servers must implement dry runs, and one that did not would really
        // delete the data.
        ensure!(
            self.is_served_by_kube_apiserver(&object.resource.api_version)
                .await,
            "an aggregated API may serve it, and might not honour a dry run"
        );
        let mut request = dry_run_delete_request(object, uid)?;
        if let Some(user) = user {
            impersonate(&mut request, user)?;
        }
        let answer = self.call(request).await?;
        Ok(answer.map(drop))
    }
}

/// Builds a DELETE that asks for a dry run in both its body and its query. The API server reads the query only if there
/// is no body, and a proxy may drop the body of a DELETE.
fn dry_run_delete_request(object: Address<'_>, uid: &str) -> Result<Request> {
    let collection = object.collection().url_path;
    let options = json!({"dryRun": ["All"], "preconditions": {"uid": uid}});
    let request = hyper::Request::delete(format!(
        "{collection}/{}?dryRun=All",
        percent_encoded(object.name)
    ))
    .header(CONTENT_TYPE, "application/json")
    .body(serde_json::to_vec(&options)?)?;
    Ok(request)
}

/// Kubernetes says to take an endpoint with no `ready` condition as ready.
fn is_ready(endpoint: &Endpoint) -> bool {
    let ready = endpoint
        .conditions
        .as_ref()
        .and_then(|conditions| conditions.ready);
    ready.unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_delete_asks_for_a_dry_run_in_its_query_and_its_body() {
        let address = Address {
            resource: &Resource::claims(),
            namespace: "shop",
            name: "a?b#c",
        };
        let request = dry_run_delete_request(address, "1").unwrap();
        assert_eq!(request.uri().query(), Some("dryRun=All"));
        let options: Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(options["dryRun"], json!(["All"]));
    }
}
