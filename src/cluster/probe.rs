//! What `doctor` asks of a cluster. None of it changes anything.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::ca_secret::{CaSecret, SecretName};
use super::connect::Cluster;
use super::request::with_timeout;
use crate::policy::Tool;

/// The API server's answer to a dry run.
pub struct DryRun {
    pub warnings: Vec<String>,
    pub error: Option<String>,
    pub is_forbidden: bool,
}

pub struct Backend {
    pub cluster_ip: Option<String>,
    /// `None` if nothing keeps endpoints for the Service.
    pub ready_endpoints: Option<usize>,
}

impl Cluster {
    /// `None` if the Service does not exist.
    pub async fn backend(&self, reference: &ServiceReference) -> Result<Option<Backend>> {
        let ServiceReference {
            namespace, name, ..
        } = reference;
        let Some(service) =
            with_timeout(Api::<Service>::namespaced(self.client.clone(), namespace).get_opt(name))
                .await?
        else {
            return Ok(None);
        };
        let of_service =
            ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
        let slices = with_timeout(
            Api::<EndpointSlice>::namespaced(self.client.clone(), namespace).list(&of_service),
        )
        .await?;
        let is_ready = |endpoint: &&Endpoint| {
            endpoint.conditions.as_ref().and_then(|all| all.ready) != Some(false)
        };
        let ready = |slice: &EndpointSlice| slice.endpoints.iter().filter(is_ready).count();
        let ready_endpoints = (!slices.items.is_empty()).then(|| slices.iter().map(ready).sum());
        let cluster_ip = service
            .spec
            .and_then(|spec| spec.external_name.or(spec.cluster_ip));
        Ok(Some(Backend {
            cluster_ip,
            ready_endpoints,
        }))
    }

    /// The certificates in the Secret that the guard serves from: its own if it has one, or else its CA's.
    pub async fn stored_certificates(&self, name: &SecretName) -> Result<Option<String>> {
        let secret = CaSecret::read(self, name).await?;
        Ok(secret.value("tls.crt").or_else(|| secret.value("ca.crt")))
    }

    /// Dry-runs the create of a `ConfigMap` with a resourceVersion, which a working guard must speak up about.
    pub async fn probe(&self, namespace: &str) -> Result<DryRun> {
        let object = json!({"metadata": {"name": "gitops-guard-doctor", "resourceVersion": "1"}});
        let params = PostParams {
            dry_run: true,
            field_manager: Some(Tool::OWN_FIELD_MANAGER.into()),
        };
        let request =
            kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/configmaps"))
                .create(&params, object.to_string().into())?;
        self.send_dry_run(request).await
    }

    /// Dry-runs a merge patch of a volume, perhaps as another user.
    pub async fn try_on_volume(
        &self,
        name: &str,
        subresource: Option<&str>,
        patch: &Value,
        user: Option<&str>,
    ) -> Result<DryRun> {
        let field_manager = Some(Tool::COMMANDS_FIELD_MANAGER.into());
        let params = PatchParams {
            dry_run: true,
            field_manager,
            ..PatchParams::default()
        };
        let (volumes, patch) = (
            kube::core::Request::new("/api/v1/persistentvolumes"),
            Patch::Merge(patch),
        );
        let mut request = match subresource {
            Some(subresource) => volumes.patch_subresource(subresource, name, &params, &patch)?,
            None => volumes.patch(name, &params, &patch)?,
        };
        if let Some(user) = user {
            request
                .headers_mut()
                .insert("Impersonate-User", user.parse()?);
        }
        self.send_dry_run(request).await
    }

    async fn send_dry_run(&self, request: hyper::Request<Vec<u8>>) -> Result<DryRun> {
        const LONGER_THAN_ANY_WEBHOOK: Duration = Duration::from_secs(40);
        let response = tokio::time::timeout(
            LONGER_THAN_ANY_WEBHOOK,
            self.client.send(request.map(Into::into)),
        )
        .await??;
        let (head, body) = response.into_parts();
        let status: Value =
            serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
        Ok(DryRun {
            is_forbidden: head.status == hyper::StatusCode::FORBIDDEN,
            warnings: head
                .headers
                .get_all("Warning")
                .iter()
                .map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned())
                .collect(),
            error: (!head.status.is_success()).then(|| {
                status["message"]
                    .as_str()
                    .map_or_else(|| head.status.to_string(), str::to_owned)
            }),
        })
    }
}
