//! Objects of the built-in kinds, as `k8s-openapi`'s types. The commands in `ops` read the cluster through these.

use std::ops::Deref;

use anyhow::{Context, Result};
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    ManagedFieldsEntry, ObjectMeta, OwnerReference,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connect::Cluster;
use super::resource::{Address, Resource, Scope};
use super::untyped::Detail;
use crate::object::{Document, Json};

/// Any kind that `k8s-openapi` has a type for.
pub trait BuiltIn: Metadata<Ty = ObjectMeta, Scope: Scope> + DeserializeOwned {}

impl<K: Metadata<Ty = ObjectMeta, Scope: Scope> + DeserializeOwned> BuiltIn for K {}

/// Where an object is, or will be. Unlike an [`Address`], it owns its parts.
#[derive(Clone, Debug)]
pub struct ObjectPath {
    pub resource: Resource,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectPath {
    pub fn new<K: BuiltIn>(namespace: &str, name: &str) -> Self {
        Self {
            resource: Resource::of::<K>(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn address(&self) -> Address<'_> {
        Address {
            resource: &self.resource,
            namespace: &self.namespace,
            name: &self.name,
        }
    }
}

/// An object as it was read. It dereferences to its typed form.
///
/// The type lacks the fields that later Kubernetes versions have added, so the API server's JSON is stored as well.
#[derive(Clone, Debug)]
pub struct Object<K> {
    /// Boxed, since some of the types take kilobytes, which would enlarge every future that holds an object.
    typed: Box<K>,
    text: String,
}

impl<K> Deref for Object<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.typed
    }
}

impl<K: BuiltIn> Object<K> {
    pub fn parse(text: String) -> Result<Self> {
        let typed: K = serde_json::from_str(&text)
            .with_context(|| format!("cannot understand a {}", K::KIND))?;
        Ok(Self {
            typed: Box::new(typed),
            text,
        })
    }

    pub fn from_value(value: &Value) -> Result<Self> {
        Self::parse(value.to_string())
    }

    /// The object with all of its fields, for a copy that is saved and created again.
    pub fn to_value(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.text)?)
    }

    /// Hands the object to `read` in the form that the rules take.
    pub fn view<T>(&self, read: impl FnOnce(Json<'_>) -> T) -> T {
        match Document::parse(&self.text) {
            Ok(document) => read(document.root()),
            Err(_) => read(Json::default()),
        }
    }

    pub fn path(&self) -> ObjectPath {
        ObjectPath::new::<K>(self.namespace(), self.name())
    }

    pub fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata().uid.as_deref().unwrap_or_default()
    }

    pub fn resource_version(&self) -> &str {
        let version = &self.metadata().resource_version;
        version.as_deref().unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata().deletion_timestamp.is_some()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        let annotations = self.metadata().annotations.as_ref()?;
        annotations.get(key).map(String::as_str)
    }

    pub fn owners(&self) -> &[OwnerReference] {
        let owners = &self.metadata().owner_references;
        owners.as_deref().unwrap_or_default()
    }

    pub fn finalizers(&self) -> &[String] {
        self.metadata().finalizers.as_deref().unwrap_or_default()
    }

    pub fn managed_fields(&self) -> &[ManagedFieldsEntry] {
        let entries = &self.metadata().managed_fields;
        entries.as_deref().unwrap_or_default()
    }
}

impl Cluster {
    /// `None` if there is no such object. The namespace is ignored for a cluster-scoped kind.
    pub async fn read_object<K: BuiltIn>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object<K>>> {
        let path = ObjectPath::new::<K>(namespace, name);
        let text = self.get(path.address()).await?;
        text.map(Object::parse).transpose()
    }

    /// Lists a kind in one namespace or in all. Only the objects that are wanted get parsed and stay in memory.
    pub async fn select_objects<K: BuiltIn>(
        &self,
        namespace: Option<&str>,
        mut is_wanted: impl FnMut(Json<'_>) -> bool,
    ) -> Result<Vec<Object<K>>> {
        let mut texts = Vec::new();
        let keep_if_wanted = |object: Json<'_>| {
            if is_wanted(object) {
                texts.push(object.text().to_owned());
            }
        };
        self.list(
            &Resource::of::<K>(),
            namespace,
            Detail::Whole,
            keep_if_wanted,
        )
        .await?;
        texts.into_iter().map(Object::parse).collect()
    }

    /// The resource that serves a kind, built-in or not. `None` if the cluster does not serve it.
    pub async fn resource_of_kind(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<Option<Resource>> {
        let mut resources = self.resources_of(api_version).await?.into_iter();
        Ok(resources.find(|resource| resource.kind_name == kind))
    }

    /// The metadata of an object of any kind. `None` if there is no such object.
    pub async fn read_metadata(&self, object: Address<'_>) -> Result<Option<ObjectMeta>> {
        #[derive(Deserialize)]
        struct AnyObject {
            metadata: ObjectMeta,
        }
        let Some(text) = self.get(object).await? else {
            return Ok(None);
        };
        let object: AnyObject = serde_json::from_str(&text)?;
        Ok(Some(object.metadata))
    }
}
