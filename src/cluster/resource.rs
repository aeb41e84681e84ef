//! Names an API resource, and one object of it, for the calls that work on any kind.

use std::fmt;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::{ClusterResourceScope, NamespaceResourceScope};

use crate::object::Kind;
use crate::object::text::percent_encoded;

/// One kind in one API version, such as `apps/v1` `deployments`.
#[derive(Clone, Debug)]
pub struct Resource {
    pub api_version: String,
    pub kind_name: String,
    pub plural: String,
    pub namespaced: bool,
}

/// Identifies one object. The namespace is ignored for a cluster-scoped kind.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub resource: &'a Resource,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// `k8s-openapi` gives a kind's scope as a type. This makes it a value.
pub trait Scope {
    const IS_NAMESPACED: bool;
}

impl Scope for NamespaceResourceScope {
    const IS_NAMESPACED: bool = true;
}

impl Scope for ClusterResourceScope {
    const IS_NAMESPACED: bool = false;
}

impl Resource {
    /// The resource of a built-in kind.
    pub fn of<K: k8s_openapi::Resource<Scope: Scope>>() -> Self {
        Self {
            namespaced: K::Scope::IS_NAMESPACED,
            ..Self::cluster_scoped(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT)
        }
    }

    pub fn cluster_scoped(api_version: &str, kind_name: &str, plural: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind_name: kind_name.to_owned(),
            plural: plural.to_owned(),
            namespaced: false,
        }
    }

    pub fn crds() -> Self {
        Self::of::<CustomResourceDefinition>()
    }

    pub fn claims() -> Self {
        Self::of::<PersistentVolumeClaim>()
    }

    pub fn volumes() -> Self {
        Self::of::<PersistentVolume>()
    }

    pub fn kind(&self) -> Kind<'_> {
        let (kind, _version) = Kind::with_version(&self.api_version, &self.kind_name);
        kind
    }

    /// A builder of requests for the objects of one namespace, or of all.
    pub(super) fn request(&self, namespace: Option<&str>) -> kube::core::Request {
        let root = api_root(&self.api_version);
        let scope = match namespace {
            Some(name) if self.namespaced => format!("/namespaces/{}", percent_encoded(name)),
            _ => String::new(),
        };
        kube::core::Request::new(format!(
            "{root}/{}{scope}/{}",
            self.api_version, self.plural
        ))
    }
}

/// A resource displays as kubectl and CRDs name it, such as `deployments.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Kind::new(self.kind().group, &self.plural).fmt(f)
    }
}

impl Address<'_> {
    /// A builder of requests for the collection that the object is in.
    pub(super) fn collection(&self) -> kube::core::Request {
        self.resource.request(Some(self.namespace))
    }
}

/// The core group is served under `/api`, and every other group under `/apis`.
pub(super) fn api_root(api_version: &str) -> &'static str {
    if api_version.contains('/') {
        "/apis"
    } else {
        "/api"
    }
}
