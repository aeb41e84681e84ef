//! Objects of any kind as JSON values, for `stuck` and `mend`, which read the tools' own kinds and save objects whole.

use std::ops::Deref;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::{Value, json};

use super::connect::Cluster;
use super::objects::{BuiltIn, Object, ObjectPath};
use super::resource::Resource;
use super::untyped::{Detail, WriteMode};
use crate::object::text::object_name;
use crate::object::{Document, Json};

/// Reads the parts of a JSON value by keys that are joined with dots, as in `spec.replicas`. What is missing, or is of
/// another type, reads as null or as empty.
pub trait Fields {
    fn at(&self, keys: &str) -> &Value;

    fn text(&self, keys: &str) -> &str {
        self.at(keys).as_str().unwrap_or_default()
    }

    fn items(&self, keys: &str) -> &[Value] {
        self.at(keys).as_array().map_or(&[], Vec::as_slice)
    }

    fn time(&self, keys: &str) -> Option<Timestamp> {
        self.text(keys).parse().ok()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.at("metadata.labels")[key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata.annotations")[key].as_str()
    }

    /// The entry of `status.conditions` that has this type.
    fn condition(&self, wanted: &str) -> &Value {
        let mut conditions = self.items("status.conditions").iter();
        let found = conditions.find(|condition| condition["type"] == wanted);
        found.unwrap_or(&Value::Null)
    }
}

impl Fields for Value {
    fn at(&self, keys: &str) -> &Value {
        keys.split('.').fold(self, |value, key| &value[key])
    }
}

/// An object as it was read. It dereferences to its JSON.
#[derive(Clone)]
pub struct AnyObject {
    pub path: ObjectPath,
    pub value: Value,
}

impl Deref for AnyObject {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl AnyObject {
    pub fn new(resource: &Resource, value: Value) -> Self {
        let path = ObjectPath {
            resource: resource.clone(),
            namespace: value.text("metadata.namespace").to_owned(),
            name: value.text("metadata.name").to_owned(),
        };
        Self { path, value }
    }

    pub fn parse(resource: &Resource, text: &str) -> Result<Self> {
        let value: Value = serde_json::from_str(text)
            .with_context(|| format!("cannot understand a {}", resource.kind_name))?;
        Ok(Self::new(resource, value))
    }

    pub fn uid(&self) -> &str {
        self.text("metadata.uid")
    }

    pub fn resource_version(&self) -> &str {
        self.text("metadata.resourceVersion")
    }

    pub fn is_terminating(&self) -> bool {
        self.at("metadata.deletionTimestamp").is_string()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        let finalizers = self.items("metadata.finalizers").iter();
        finalizers.filter_map(Value::as_str).collect()
    }

    /// The owner reference of the object's controller.
    pub fn controller(&self) -> Option<&Value> {
        let mut owners = self.items("metadata.ownerReferences").iter();
        owners.find(|owner| owner["controller"] == true)
    }

    /// Hands the object's metadata to `read` in the form that the rules take.
    pub fn view_metadata<T>(&self, read: impl FnOnce(Json<'_>) -> T) -> T {
        let text = self.at("metadata").to_string();
        match Document::parse(&text) {
            Ok(document) => read(document.root()),
            Err(_) => read(Json::default()),
        }
    }
}

impl<K: BuiltIn> Object<K> {
    pub fn to_any(&self) -> Result<AnyObject> {
        Ok(AnyObject::new(&Resource::of::<K>(), self.to_value()?))
    }
}

impl ObjectPath {
    /// As in `Deployment shop/web`.
    pub fn title(&self) -> String {
        object_name(&self.resource.kind_name, &self.namespace, &self.name)
    }
}

impl Cluster {
    /// `None` if there is no such object.
    pub async fn read_any(&self, path: &ObjectPath) -> Result<Option<AnyObject>> {
        let answer = self.get(path.address()).await;
        match answer.with_context(|| format!("cannot read {}", path.title()))? {
            Some(text) => AnyObject::parse(&path.resource, &text).map(Some),
            None => Ok(None),
        }
    }

    /// Lists the objects of one namespace that match a label selector, which may be empty.
    pub async fn list_any(
        &self,
        resource: &Resource,
        namespace: &str,
        selector: &str,
        detail: Detail,
    ) -> Result<Vec<AnyObject>> {
        let mut objects = Vec::new();
        let keep = |object: Json<'_>| objects.push(AnyObject::parse(resource, object.text()));
        self.list_selected(resource, Some(namespace), selector, detail, keep)
            .await?;
        objects.into_iter().collect()
    }

    /// Whether the user may do this to the object. An empty name stands for every object of the kind.
    pub async fn may(&self, verb: &str, object: &ObjectPath) -> Result<bool> {
        let attributes = json!({
            "verb": verb,
            "group": object.resource.kind().group,
            "resource": object.resource.plural,
            "namespace": object.namespace,
            "name": object.name,
        });
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let path = ObjectPath::new::<SelfSubjectAccessReview>("", "");
        let answer = self.create(path.address(), &review, WriteMode::Real).await;
        let text = answer.context("cannot ask the API server for your permissions")?;
        let answer: Value = serde_json::from_str(&text.unwrap_or_default())?;
        Ok(answer.at("status.allowed") == true)
    }
}
