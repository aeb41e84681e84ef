//! An object that shrinks to what the guard needs of it while it is parsed, so that no list is ever whole in memory.
//! The indexes of the watches use it in place of the types of `k8s-openapi`.

use kube::api::ObjectMeta;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::object::{Document, Json};

/// The part of an object that is worth keeping.
pub trait Extract {
    /// The kind that it is taken from.
    type Source: k8s_openapi::Resource;

    fn extract(object: Json<'_>) -> Self;
}

#[derive(Clone, Debug)]
pub struct Slim<T> {
    /// Only the namespace, the name and the resourceVersion are set, since a watch needs no more.
    metadata: ObjectMeta,
    pub kept: T,
}

impl<'de, T: Extract> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let document = Document::parse(text.get()).map_err(D::Error::custom)?;
        let object = document.root();
        let metadata = object.get("metadata");
        let string_at = |key: &str| metadata.get(key).as_str().map(String::from);
        Ok(Self {
            metadata: ObjectMeta {
                namespace: string_at("namespace"),
                name: string_at("name"),
                resource_version: string_at("resourceVersion"),
                ..ObjectMeta::default()
            },
            kept: T::extract(object),
        })
    }
}

/// This impl and that of `Metadata` make the kube client treat a `Slim` as the kind that it is extracted from.
impl<T: Extract> k8s_openapi::Resource for Slim<T> {
    const API_VERSION: &str = T::Source::API_VERSION;
    const GROUP: &str = T::Source::GROUP;
    const KIND: &str = T::Source::KIND;
    const VERSION: &str = T::Source::VERSION;
    const URL_PATH_SEGMENT: &str = T::Source::URL_PATH_SEGMENT;
    type Scope = <T::Source as k8s_openapi::Resource>::Scope;
}

impl<T: Extract> k8s_openapi::Metadata for Slim<T> {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
