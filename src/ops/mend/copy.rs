//! The saved copy of an object that `mend` deletes. The object is restored from it if the tool creates no new one.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};

use crate::cluster::objects::ObjectPath;
use crate::cluster::{AnyObject, Cluster, Fields};
use crate::gitops::{SyncName, non_empty_or};
use crate::object::Kind;
use crate::ops::procedure::Write;
use crate::ops::sync::journal::OldObject;
use crate::ops::sync::replaceable::ReplaceableKind;
use crate::ops::workload::forget_removal;
use crate::rules::trash::secrets::MENDS_OWN_PREFIX;

const KEY: &str = "object.json";
/// The label that a restored object has until its original managedFields have been put back.
const RETURNING: &str = "gitops-guard.io/returning";

pub struct SavedCopy {
    /// The `ConfigMap` or Secret that holds the copy.
    pub holder: AnyObject,
    pub object: AnyObject,
}

/// Where the copy is stored. A Secret is saved only in a Secret of its own namespace, so it gets no new readers.
pub fn holder_path(sync: &SyncName, old: &OldObject) -> ObjectPath {
    let name = format!("{MENDS_OWN_PREFIX}{}", old.uid);
    let namespace = non_empty_or(&old.namespace, &sync.namespace);
    match old.kind {
        ReplaceableKind::Secret => ObjectPath::new::<Secret>(namespace, &name),
        _ => ObjectPath::new::<ConfigMap>(namespace, &name),
    }
}

fn is_secret(path: &ObjectPath) -> bool {
    path.resource.kind() == Kind::SECRET
}

impl SavedCopy {
    pub async fn read(
        cluster: &Cluster,
        path: &ObjectPath,
        old: &OldObject,
    ) -> Result<Option<Self>> {
        let Some(holder) = cluster.read_any(path).await? else {
            return Ok(None);
        };
        let text = holder["data"][KEY].as_str().unwrap_or_default();
        let bytes = if is_secret(path) {
            BASE64_STANDARD.decode(text).unwrap_or_default()
        } else {
            text.as_bytes().to_vec()
        };
        let value: Option<Value> = serde_json::from_slice(&bytes).ok();
        let is_whole =
            |value: &Value| value["metadata"].is_object() && value.at("metadata.uid") == &old.uid;
        let value = value.filter(is_whole).with_context(|| {
            format!(
                "{} does not hold a copy of {}",
                path.title(),
                old.path().title()
            )
        })?;
        let object = AnyObject {
            path: old.path(),
            value,
        };
        Ok(Some(Self { holder, object }))
    }

    /// The write that creates the object again.
    pub fn create_again(&self) -> Write {
        let mut manifest = as_new_object(&self.object);
        json_patch::merge(
            &mut manifest,
            &json!({"metadata": {"labels": {RETURNING: "true"}}}),
        );
        // A Deployment is created paused, or it would start a second set of pods before its old ones are handed back.
        if self.object.path.resource.kind() == Kind::DEPLOYMENT {
            json_patch::merge(&mut manifest, &json!({"spec": {"paused": true}}));
        }
        Write::Create {
            object: self.object.path.clone(),
            manifest,
        }
    }

    /// The write that puts back the restored object's managedFields and `spec.paused`. A create makes its sender the
    /// manager of every field, so the tool's next server-side apply would otherwise conflict.
    pub fn finish_return(&self, live: &AnyObject) -> Write {
        let mut managers = self.object.items("metadata.managedFields").to_vec();
        if managers.is_empty() {
            // To the API server an empty list means "unchanged", and one empty entry means "none".
            managers.push(json!({}));
        }
        let mut patch =
            json!({"metadata": {"labels": {RETURNING: null}, "managedFields": managers}});
        if live.path.resource.kind() == Kind::DEPLOYMENT {
            patch["spec"] = json!({"paused": self.object.at("spec.paused")});
        }
        Write::patch_any(live, patch)
    }
}

pub fn is_returning(live: &AnyObject) -> bool {
    live.label(RETURNING).is_some()
}

/// The write that saves `live` at `path`, or `None` if the copy is up to date.
pub fn save(path: &ObjectPath, live: &AnyObject, saved: Option<&SavedCopy>) -> Option<Write> {
    let copy = without_what_the_server_adds(live);
    let mut text = copy.to_string();
    if is_secret(path) {
        text = BASE64_STANDARD.encode(text);
    }
    match saved {
        Some(saved) if saved.object.value == copy => None,
        Some(saved) => Some(Write::patch_any(
            &saved.holder,
            json!({"data": {KEY: text}}),
        )),
        None => Some(Write::Create {
            object: path.clone(),
            manifest: json!({"metadata": {"name": path.name}, "data": {KEY: text}}),
        }),
    }
}

fn without_what_the_server_adds(object: &Value) -> Value {
    let mut copy = object.clone();
    let mut managers = object.items("metadata.managedFields").to_vec();
    managers.retain(|entry| entry["subresource"] != "status");
    let patch = json!({"status": null, "metadata": {
        "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": managers,
    }});
    json_patch::merge(&mut copy, &patch);
    forget_removal(&mut copy["metadata"]);
    copy
}

/// The body that creates an object like this one.
pub fn as_new_object(object: &Value) -> Value {
    let mut manifest = without_what_the_server_adds(object);
    json_patch::merge(
        &mut manifest,
        &json!({"metadata": {"uid": null, "managedFields": null}}),
    );
    manifest
}
