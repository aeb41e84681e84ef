//! Objects of any kind, as JSON text.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::{GetParams, ListParams, Patch, PatchParams};
use kube::core::Request;
use serde_json::Value;

use super::Cluster;
use super::connect::{bounded, plain};
use crate::object::text::percent_encoded;
use crate::object::{Document, Json, Kind};

/// The API server gives up on a request after a minute.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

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

impl Resource {
    pub fn crds() -> Self {
        let (api_version, plural) = ("apiextensions.k8s.io/v1".into(), "customresourcedefinitions".into());
        Self { api_version, kind_name: Kind::CRD.name.into(), plural, namespaced: false }
    }

    pub fn kind(&self) -> Kind<'_> {
        Kind::with_version(&self.api_version, &self.kind_name).0
    }

    fn request(&self, namespace: Option<&str>) -> Request {
        let root = root(&self.api_version);
        let scope = namespace.filter(|_| self.namespaced).map(|name| format!("/namespaces/{}", percent_encoded(name)));
        Request::new(format!("/{root}/{}{}/{}", self.api_version, scope.unwrap_or_default(), self.plural))
    }
}

fn root(api_version: &str) -> &'static str {
    if api_version.contains('/') { "apis" } else { "api" }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Kind::new(self.kind().group, &self.plural).fmt(f)
    }
}

impl Cluster {
    /// Every kind that can be listed, in its preferred version, and an error for each version that cannot be read.
    pub async fn discover(&self) -> Result<(Vec<Resource>, Vec<anyhow::Error>)> {
        let groups = bounded(self.client.list_api_groups()).await.context("cannot list the API groups")?.groups;
        let versions = groups.into_iter().flat_map(|group| group.preferred_version.into_iter().chain(group.versions));
        let (mut resources, mut errors, mut asked, mut known) =
            (Vec::new(), Vec::new(), HashSet::new(), HashSet::new());
        for api_version in ["v1".to_owned()].into_iter().chain(versions.map(|version| version.group_version)) {
            if asked.insert(api_version.clone()) {
                match self.resources_of(&api_version).await {
                    Ok(found) => {
                        resources.extend(found.into_iter().filter(|resource| known.insert(resource.to_string())));
                    }
                    Err(error) => errors.push(error),
                }
            }
        }
        Ok((resources, errors))
    }

    /// The kinds of one API version that can be listed. None, if the cluster does not serve it.
    pub async fn resources_of(&self, api_version: &str) -> Result<Vec<Resource>> {
        let path = api_version.split('/').map(percent_encoded).collect::<Vec<_>>().join("/");
        let request = hyper::Request::get(format!("/{}/{path}", root(api_version))).body(Vec::new())?;
        let text = self.text_unless_gone(request).await.with_context(|| format!("cannot discover {api_version}"))?;
        let list: APIResourceList =
            text.map_or_else(|| Ok(APIResourceList::default()), |text| serde_json::from_str(&text))?;
        let listable = list
            .resources
            .into_iter()
            .filter(|found| !found.name.contains('/') && found.verbs.iter().any(|verb| verb == "list"));
        Ok(listable
            .map(|found| Resource {
                api_version: api_version.to_owned(),
                kind_name: found.kind,
                plural: found.name,
                namespaced: found.namespaced,
            })
            .collect())
    }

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
        let mut params = ListParams::default().limit(if resource.kind() == Kind::CRD { 5 } else { 100 });
        loop {
            let request = match detail {
                Detail::Metadata => resource.request(namespace).list_metadata(&params)?,
                Detail::Whole => resource.request(namespace).list(&params)?,
            };
            let text = self
                .text(request)
                .await
                .and_then(|text| text.map_err(plain))
                .with_context(|| format!("cannot list {resource}"))?;
            let page = Document::parse(&text)?;
            let [metadata, items] = page.root().pick(["metadata", "items"]);
            items.items().for_each(&mut visit);
            match metadata.get("continue").as_str().filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(()),
            }
        }
    }

    /// A merge patch. A resourceVersion in it is a lock.
    pub async fn patch(&self, object: Address<'_>, patch: &Value, options: PatchOptions) -> Result<Patched> {
        let params = PatchParams {
            dry_run: options.dry_run,
            field_manager: Some("gitops-guard".into()),
            ..PatchParams::default()
        };
        let (collection, name) = (object.resource.request(Some(object.namespace)), percent_encoded(object.name));
        let request = if options.status {
            collection.patch_subresource("status", &name, &params, &Patch::Merge(patch))?
        } else {
            collection.patch(&name, &params, &Patch::Merge(patch))?
        };
        match self.text(request).await? {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(Patched::Conflict),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Patched::Gone),
            other => other.map(|_| Patched::Done).map_err(plain),
        }
    }

    async fn text_unless_gone(&self, request: hyper::Request<Vec<u8>>) -> Result<Option<String>> {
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
