//! An object that shrinks to what the guard needs of it while it is read, so that no list is ever whole in memory.

use kube::api::ObjectMeta;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::object::{Document, Json};

pub trait Extract {
    type Source: k8s_openapi::Resource;

    fn extract(object: Json<'_>) -> Self;
}

#[derive(Clone, Debug)]
pub struct Slim<T> {
    /// Only what a watch goes by.
    metadata: ObjectMeta,
    pub kept: T,
}

impl<'de, T: Extract> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let document = Document::parse(text.get()).map_err(D::Error::custom)?;
        let identity =
            document
                .root()
                .get("metadata")
                .pick(["namespace", "name", "resourceVersion"]);
        let [namespace, name, resource_version] =
            identity.map(|value| value.as_str().map(Into::into));
        let metadata = ObjectMeta {
            name,
            namespace,
            resource_version,
            ..ObjectMeta::default()
        };
        Ok(Self {
            metadata,
            kept: T::extract(document.root()),
        })
    }
}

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
