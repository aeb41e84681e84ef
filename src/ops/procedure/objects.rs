//! The objects that a command works on. They stay untyped, so that a copy keeps the fields of any release.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::cluster::{Address, Cluster, Detail, Resource};
use crate::object::{Document, Json};

pub async fn read(cluster: &Cluster, address: Address<'_>) -> Result<Option<Value>> {
    Ok(cluster
        .get(address)
        .await?
        .as_deref()
        .map(serde_json::from_str)
        .transpose()?)
}

/// Holds no others in memory than those that are wanted.
pub async fn select(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    is_wanted: impl Fn(Json<'_>) -> bool,
) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    let note = |object: Json<'_>| {
        found.extend(is_wanted(object).then(|| serde_json::from_str(object.text())))
    };
    cluster
        .list(resource, namespace, Detail::Whole, note)
        .await?;
    Ok(found.into_iter().collect::<Result<_, _>>()?)
}

/// Hands `look` the object as the rules read it.
pub fn view<T>(object: &Value, look: impl FnOnce(Json<'_>) -> T) -> T {
    let text = object.to_string();
    look(
        Document::parse(&text)
            .as_ref()
            .map(Document::root)
            .unwrap_or_default(),
    )
}

/// `patch`, for as long as `object` stays as it was read.
pub fn locked(object: &Value, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
    patch
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid_of(object: &Value) -> &Value {
    &object["metadata"]["uid"]
}

pub fn owners(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// A command that deletes an object cannot answer for someone else's finalizer.
pub fn refuse_finalizers(object: &Value, title: &str) -> Result<()> {
    const KUBERNETES: [&str; 3] = [
        "orphan",
        "foregroundDeletion",
        "kubernetes.io/pvc-protection",
    ];
    let mut names = items(&object["metadata"]["finalizers"]).iter().map(text);
    let Some(name) = names.find(|name| !KUBERNETES.contains(name)) else {
        return Ok(());
    };
    bail!(
        "{title} has the finalizer {name}, whose controller would hold up the delete or take it for a real one; \
         remove the finalizer, and put it back afterwards"
    )
}
