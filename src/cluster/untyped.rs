//! Reads and writes objects of any kind as JSON text, so that fields unknown to this program survive. The commands and
//! `check --cluster` use it.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
    PropagationPolicy,
};
use serde_json::Value;

use super::connect::Cluster;
use super::error::ApiError;
use super::resource::{Address, Resource};
use crate::object::text::percent_encoded;
use crate::object::{Document, Json, Kind};
use crate::policy::Tool;

/// How long an aggregated API may take over one page of a list.
const AGGREGATED_PAGE_TIMEOUT: Duration = Duration::from_secs(10);
const PAGE_SIZE: u32 = 100;
/// A CRD can be over a megabyte.
const CRD_PAGE_SIZE: u32 = 5;
/// So can each of Helm's records.
const SECRET_PAGE_SIZE: u32 = 40;

/// The field manager of the commands' writes.
pub const FIELD_MANAGER: &str = Tool::COMMANDS_FIELD_MANAGER;

/// How much of each object a list fetches.
#[derive(Clone, Copy)]
pub enum Detail {
    Metadata,
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    Real,
    /// The API server runs validation and admission, and stores nothing.
    DryRun,
}

impl WriteMode {
    pub fn is_dry_run(self) -> bool {
        self == Self::DryRun
    }
}

#[derive(Clone, Copy, Default)]
pub struct PatchOptions {
    pub dry_run: bool,
    /// Whether the patch goes to the `status` subresource.
    pub status: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Patched {
    Done,
    Conflict,
    Gone,
}

/// The server of an aggregated API does not answer.
#[derive(Debug, thiserror::Error)]
#[error("its API does not answer; `kubectl describe apiservice {api_service}` may show why")]
pub struct ApiUnavailable {
    api_service: String,
}

impl ApiUnavailable {
    pub(super) fn new(api_version: &str) -> Self {
        Self {
            api_service: api_service_name(api_version),
        }
    }
}

/// The name of the `APIService` that registers an API version, such as `v1beta1.metrics.k8s.io`.
fn api_service_name(api_version: &str) -> String {
    let (kind, version) = Kind::with_version(api_version, "");
    format!("{version}.{}", kind.group)
}

/// The options of a delete that applies only to the object with this uid and resourceVersion, where they are given.
fn delete_params(uid: Option<&str>, version: Option<&str>, mode: WriteMode) -> DeleteParams {
    DeleteParams {
        dry_run: mode.is_dry_run(),
        preconditions: Some(Preconditions {
            uid: uid.map(str::to_owned),
            resource_version: version.map(str::to_owned),
        }),
        ..DeleteParams::default()
    }
}

impl Cluster {
    /// Gives `None` if the object does not exist.
    pub async fn get(&self, object: Address<'_>) -> Result<Option<String>> {
        let name = percent_encoded(object.name);
        let request = object.collection().get(&name, &GetParams::default())?;
        self.call_unless_not_found(request).await
    }

    /// Hands each object to `visit`, with one page in memory at a time.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        detail: Detail,
        visit: impl FnMut(Json<'_>),
    ) -> Result<()> {
        self.list_selected(resource, namespace, "", detail, visit)
            .await
    }

    /// As [`Self::list`], for the objects that match a label selector. An empty one matches all.
    pub async fn list_selected(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        selector: &str,
        detail: Detail,
        mut visit: impl FnMut(Json<'_>),
    ) -> Result<()> {
        let page_size = match (resource.kind(), detail) {
            (Kind::CRD, _) => CRD_PAGE_SIZE,
            (Kind::SECRET, Detail::Whole) => SECRET_PAGE_SIZE,
            _ => PAGE_SIZE,
        };
        let mut params = ListParams::default().limit(page_size);
        if !selector.is_empty() {
            params = params.labels(selector);
        }
        let collection = resource.request(namespace);
        loop {
            let request = match detail {
                Detail::Metadata => collection.list_metadata(&params)?,
                Detail::Whole => collection.list(&params)?,
            };
            let read_page = async { Ok(self.call(request).await??) };
            let text = self
                .unless_api_is_down(&resource.api_version, AGGREGATED_PAGE_TIMEOUT, read_page)
                .await
                .with_context(|| format!("cannot list {resource}"))?;

            let page = Document::parse(&text)?;
            for object in page.root().get("items").items() {
                visit(object);
            }
            let token = page.root().at("metadata.continue").string();
            if token.is_empty() {
                return Ok(());
            }
            params = params.continue_token(&token);
        }
    }

    /// Sends a merge patch. If the patch has a resourceVersion, it applies only to that version of the object.
    pub async fn patch(
        &self,
        object: Address<'_>,
        patch: &Value,
        options: PatchOptions,
    ) -> Result<Patched> {
        match self.send_patch(object, patch, options).await? {
            Ok(_) => Ok(Patched::Done),
            Err(refusal) if refusal.is_conflict() => Ok(Patched::Conflict),
            Err(refusal) if refusal.is_not_found() => Ok(Patched::Gone),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Sends a merge patch, and gives the object as the API server has stored it, or would have in a dry run. Gives
    /// `None` after a conflict, or if the object is gone.
    pub async fn patch_and_get(
        &self,
        object: Address<'_>,
        patch: &Value,
        options: PatchOptions,
    ) -> Result<Option<String>> {
        match self.send_patch(object, patch, options).await? {
            Ok(stored) => Ok(Some(stored)),
            Err(refusal) if refusal.is_conflict() || refusal.is_not_found() => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn send_patch(
        &self,
        object: Address<'_>,
        patch: &Value,
        options: PatchOptions,
    ) -> Result<Result<String, ApiError>> {
        let params = PatchParams {
            dry_run: options.dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let name = percent_encoded(object.name);
        let patch = Patch::Merge(patch);
        let request = if options.status {
            object
                .collection()
                .patch_subresource("status", &name, &params, &patch)?
        } else {
            object.collection().patch(&name, &params, &patch)?
        };
        self.call(request).await
    }

    /// Gives the object as it was stored, or `None` if its name is taken.
    pub async fn create(
        &self,
        object: Address<'_>,
        body: &Value,
        mode: WriteMode,
    ) -> Result<Option<String>> {
        let params = PostParams {
            dry_run: mode.is_dry_run(),
            field_manager: Some(FIELD_MANAGER.into()),
        };
        let request = object
            .collection()
            .create(&params, serde_json::to_vec(body)?)?;
        match self.call(request).await? {
            Ok(stored) => Ok(Some(stored)),
            Err(refusal) if refusal.is_conflict() => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Deletes the object, if it exists.
    pub async fn delete(&self, object: Address<'_>) -> Result<()> {
        self.delete_with(object, &DeleteParams::default()).await
    }

    /// Deletes the object and orphans its dependents. `version` is a resourceVersion precondition, and nothing happens
    /// if it fails.
    pub async fn delete_as_orphan(
        &self,
        object: Address<'_>,
        version: Option<&str>,
        mode: WriteMode,
    ) -> Result<()> {
        let params = DeleteParams {
            propagation_policy: Some(PropagationPolicy::Orphan),
            ..delete_params(None, version, mode)
        };
        self.delete_with(object, &params).await
    }

    /// Deletes the object, with the uid and the resourceVersion as preconditions. Nothing happens if either fails.
    pub async fn delete_exactly(
        &self,
        object: Address<'_>,
        uid: &str,
        version: Option<&str>,
        mode: WriteMode,
    ) -> Result<()> {
        let params = delete_params(Some(uid), version, mode);
        self.delete_with(object, &params).await
    }

    async fn delete_with(&self, object: Address<'_>, params: &DeleteParams) -> Result<()> {
        let request = object
            .collection()
            .delete(&percent_encoded(object.name), params)?;
        match self.call(request).await? {
            Ok(_) => Ok(()),
            Err(refusal) if refusal.is_not_found() || refusal.is_conflict() => Ok(()),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Awaits `call`, but gives up after `timeout` unless kube-apiserver itself serves the API. An aggregated API that
    /// is down hangs, or answers 503, which the client would retry for minutes.
    pub(super) async fn unless_api_is_down<T>(
        &self,
        api_version: &str,
        timeout: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let is_down = async {
            tokio::time::sleep(timeout).await;
            !self.is_served_by_kube_apiserver(api_version).await
        };
        tokio::select! {
            result = call => result,
            true = is_down => Err(ApiUnavailable::new(api_version).into()),
        }
    }

    pub(super) async fn is_served_by_kube_apiserver(&self, api_version: &str) -> bool {
        let (kind, _version) = Kind::with_version(api_version, "");
        if kind.is_built_in() {
            return true;
        }
        let address = Address {
            resource: &Resource::of::<APIService>(),
            namespace: "",
            name: &api_service_name(api_version),
        };
        let Ok(Some(text)) = self.get(address).await else {
            return false;
        };
        // The APIService of an aggregated API names the Service that it forwards to. That of a CRD names none.
        Document::parse(&text)
            .is_ok_and(|api_service| api_service.root().at("spec.service").is_absent())
    }
}
