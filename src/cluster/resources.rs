//! Objects of any kind, as JSON text.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::Request;
use serde_json::Value;

use super::connect::{Cluster, plain, unless_conflict};
use crate::object::text::percent_encoded;
use crate::object::{Document, Json, Kind};

/// The API server gives up on a request after a minute.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// How long an aggregated API may take over one page.
const PAGE_PATIENCE: Duration = Duration::from_secs(10);
/// The name under which the commands write.
pub const FIELD_MANAGER: &str = crate::policy::Tool::COMMANDS_FIELD_MANAGER;

#[derive(Clone, Debug)]
pub struct Resource {
    pub api_version: String,
    pub kind_name: String,
    pub plural: String,
    pub namespaced: bool,
}

/// An object's place. The namespace is ignored for a cluster-scoped kind.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub resource: &'a Resource,
    pub namespace: &'a str,
    pub name: &'a str,
}

#[derive(Clone, Copy)]
pub enum Detail {
    Metadata,
    Whole,
}

#[derive(Clone, Copy, Default)]
pub struct PatchOptions {
    pub dry_run: bool,
    pub status: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Patched {
    Done,
    Conflict,
    Gone,
}

/// An API version whose server does not answer.
#[derive(Debug, thiserror::Error)]
pub struct Unavailable(pub(super) String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Kind { group, .. }, version) = Kind::with_version(&self.0, "");
        write!(
            f,
            "its API does not answer; `kubectl describe apiservice {version}.{group}` may show why"
        )
    }
}

impl Resource {
    pub fn new(api_version: &str, kind_name: &str, plural: &str, namespaced: bool) -> Self {
        Self {
            api_version: api_version.into(),
            kind_name: kind_name.into(),
            plural: plural.into(),
            namespaced,
        }
    }

    pub fn crds() -> Self {
        Self::new(
            "apiextensions.k8s.io/v1",
            Kind::CRD.name,
            "customresourcedefinitions",
            false,
        )
    }

    pub fn claims() -> Self {
        Self::new("v1", Kind::CLAIM.name, "persistentvolumeclaims", true)
    }

    pub fn volumes() -> Self {
        Self::new("v1", Kind::VOLUME.name, "persistentvolumes", false)
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::with_version(&self.api_version, &self.kind_name).0
    }

    pub(super) fn request(&self, namespace: Option<&str>) -> Request {
        let root = root(&self.api_version);
        let scope = namespace
            .filter(|_| self.namespaced)
            .map(|name| format!("/namespaces/{}", percent_encoded(name)));
        Request::new(format!(
            "/{root}/{}{}/{}",
            self.api_version,
            scope.unwrap_or_default(),
            self.plural
        ))
    }
}

pub(super) fn root(api_version: &str) -> &'static str {
    if api_version.contains('/') {
        "apis"
    } else {
        "api"
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Kind::new(self.kind().group, &self.plural).fmt(f)
    }
}

impl Cluster {
    pub async fn get(&self, object: Address<'_>) -> Result<Option<String>> {
        self.text_unless_gone(
            object
                .resource
                .request(Some(object.namespace))
                .get(&percent_encoded(object.name), &GetParams::default())?,
        )
        .await
    }

    /// Hands each object to `visit`, with one page in memory at a time.
    pub async fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        detail: Detail,
        mut visit: impl FnMut(Json<'_>),
    ) -> Result<()> {
        // A CRD can be over a megabyte.
        let mut params =
            ListParams::default().limit(if resource.kind() == Kind::CRD { 5 } else { 100 });
        loop {
            let request = match detail {
                Detail::Metadata => resource.request(namespace).list_metadata(&params)?,
                Detail::Whole => resource.request(namespace).list(&params)?,
            };
            let call = async { self.text(request).await?.map_err(plain) };
            let text = self
                .unless_down(&resource.api_version, PAGE_PATIENCE, call)
                .await;
            let text = text.with_context(|| format!("cannot list {resource}"))?;
            let page = Document::parse(&text)?;
            let [metadata, items] = page.root().pick(["metadata", "items"]);
            items.items().for_each(&mut visit);
            match metadata
                .get("continue")
                .as_str()
                .filter(|token| !token.is_empty())
            {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(()),
            }
        }
    }

    /// A merge patch. A resourceVersion in it is a lock.
    pub async fn patch(
        &self,
        object: Address<'_>,
        patch: &Value,
        options: PatchOptions,
    ) -> Result<Patched> {
        Ok(self.patch_and_read(object, patch, options).await?.0)
    }

    /// Also gives the object as the API server stored it, or would have, if the patch was done.
    pub async fn patch_and_read(
        &self,
        object: Address<'_>,
        patch: &Value,
        options: PatchOptions,
    ) -> Result<(Patched, Option<String>)> {
        let params = PatchParams {
            dry_run: options.dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let (collection, name) = (
            object.resource.request(Some(object.namespace)),
            percent_encoded(object.name),
        );
        let request = if options.status {
            collection.patch_subresource("status", &name, &params, &Patch::Merge(patch))?
        } else {
            collection.patch(&name, &params, &Patch::Merge(patch))?
        };
        match self.text(request).await? {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok((Patched::Conflict, None)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok((Patched::Gone, None)),
            other => other
                .map(|stored| (Patched::Done, Some(stored)))
                .map_err(plain),
        }
    }

    /// Gives the object as it was stored, or nothing if its name is taken.
    pub async fn create(
        &self,
        object: Address<'_>,
        body: &Value,
        dry_run: bool,
    ) -> Result<Option<String>> {
        let params = PostParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
        };
        let request = object
            .resource
            .request(Some(object.namespace))
            .create(&params, serde_json::to_vec(body)?)?;
        unless_conflict(self.text(request).await?).map_err(plain)
    }

    pub async fn delete(&self, object: Address<'_>) -> Result<()> {
        self.delete_with(object, &DeleteParams::default()).await
    }

    /// Leaves what the object owns. It does nothing if the object no longer has this resourceVersion.
    pub async fn delete_as_orphan(
        &self,
        object: Address<'_>,
        version: Option<&str>,
        dry_run: bool,
    ) -> Result<()> {
        let lock = Preconditions {
            resource_version: version.map(str::to_owned),
            uid: None,
        };
        self.delete_with(
            object,
            &DeleteParams {
                dry_run,
                ..DeleteParams::orphan().preconditions(lock)
            },
        )
        .await
    }

    /// It does nothing if the object no longer has this uid, or this resourceVersion.
    pub async fn delete_exactly(
        &self,
        object: Address<'_>,
        uid: &str,
        version: Option<&str>,
        dry_run: bool,
    ) -> Result<()> {
        let lock = Preconditions {
            resource_version: version.map(str::to_owned),
            uid: Some(uid.to_owned()),
        };
        self.delete_with(
            object,
            &DeleteParams {
                dry_run,
                ..DeleteParams::default().preconditions(lock)
            },
        )
        .await
    }

    async fn delete_with(&self, object: Address<'_>, params: &DeleteParams) -> Result<()> {
        let request = object
            .resource
            .request(Some(object.namespace))
            .delete(&percent_encoded(object.name), params)?;
        match self.text(request).await? {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
            other => other.map(drop).map_err(plain),
        }
    }

    /// An aggregated API that is down hangs, or answers 503, which the client retries for minutes. So a call that is
    /// slow goes on only if kube-apiserver itself serves the API.
    pub(super) async fn unless_down<T>(
        &self,
        api_version: &str,
        patience: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let is_down = async {
            tokio::time::sleep(patience).await;
            !self.serves_itself(api_version).await
        };
        tokio::select! {
            result = call => result,
            true = is_down => Err(Unavailable(api_version.to_owned()).into()),
        }
    }

    async fn serves_itself(&self, api_version: &str) -> bool {
        let (kind, version) = Kind::with_version(api_version, "");
        let is_local = |text: String| {
            Document::parse(&text).is_ok_and(|api| api.root().at("spec.service").is_absent())
        };
        let resource = Resource::new(
            "apiregistration.k8s.io/v1",
            "APIService",
            "apiservices",
            false,
        );
        let service = Address {
            resource: &resource,
            namespace: "",
            name: &format!("{version}.{}", kind.group),
        };
        kind.is_built_in() || self.get(service).await.ok().flatten().is_some_and(is_local)
    }

    pub(super) async fn text_unless_gone(
        &self,
        request: hyper::Request<Vec<u8>>,
    ) -> Result<Option<String>> {
        match self.text(request).await? {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            other => other.map(Some).map_err(plain),
        }
    }

    async fn text(&self, request: hyper::Request<Vec<u8>>) -> Result<kube::Result<String>> {
        tokio::time::timeout(REQUEST_TIMEOUT, self.client.request_text(request))
            .await
            .context("the API server did not answer in time")
    }
}
