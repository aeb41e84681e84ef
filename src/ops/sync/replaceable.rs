//! The kinds that `mend` takes away for their tool to create anew, and the reasons not to.
//!
//! Each reason is a few sentences for the user: why, and what to do instead.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::{apps, batch, core, rbac, storage};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::{AnyObject, Fields, Resource};
use crate::gitops::{OTHER_STORAGE, OTHER_TEMPLATES, claim_template_advice};
use crate::object::text::shell_word;
use crate::object::{Kind, Quantity};
use crate::ops::procedure::steps::is_foreign_finalizer;
use crate::ops::workload;

/// The field managers of Flux, Argo CD and Helm, and kubectl's, start with one of these.
const MANIFEST_WRITERS: [&str; 5] = ["kustomize-", "helm", "argocd", "kubectl", "gitops-guard"];
/// These field managers are kubectl's too, but what they write is in no manifest.
const HAND_EDITORS: [&str; 2] = ["kubectl-edit", "kubectl-patch"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplaceableKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    RoleBinding,
    ClusterRoleBinding,
    ConfigMap,
    Secret,
    StorageClass,
    Service,
}

impl ReplaceableKind {
    const ALL: [Self; 10] = [
        Self::Deployment,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::RoleBinding,
        Self::ClusterRoleBinding,
        Self::ConfigMap,
        Self::Secret,
        Self::StorageClass,
        Self::Service,
    ];

    pub fn of(kind: Kind<'_>) -> Option<Self> {
        let mut all = Self::ALL.into_iter();
        all.find(|candidate| candidate.resource().kind() == kind)
    }

    pub fn resource(self) -> Resource {
        match self {
            Self::Deployment => Resource::of::<apps::v1::Deployment>(),
            Self::StatefulSet => Resource::of::<apps::v1::StatefulSet>(),
            Self::DaemonSet => Resource::of::<apps::v1::DaemonSet>(),
            Self::Job => Resource::of::<batch::v1::Job>(),
            Self::RoleBinding => Resource::of::<rbac::v1::RoleBinding>(),
            Self::ClusterRoleBinding => Resource::of::<rbac::v1::ClusterRoleBinding>(),
            Self::ConfigMap => Resource::of::<core::v1::ConfigMap>(),
            Self::Secret => Resource::of::<core::v1::Secret>(),
            Self::StorageClass => Resource::of::<storage::v1::StorageClass>(),
            Self::Service => Resource::of::<core::v1::Service>(),
        }
    }

    pub fn is_workload(self) -> bool {
        matches!(self, Self::Deployment | Self::StatefulSet | Self::DaemonSet)
    }

    pub fn is_binding(self) -> bool {
        matches!(self, Self::RoleBinding | Self::ClusterRoleBinding)
    }
}

/// Why the live object must stay, whatever the new one is like. `fields` are those that the error has named.
pub fn reason_to_keep(
    kind: ReplaceableKind,
    live: &AnyObject,
    fields: &[String],
) -> Option<String> {
    if live.is_terminating() {
        return Some(
            "Someone else is deleting it. Wait until it has gone, and sync again".to_owned(),
        );
    }
    if let Some(owner) = live.controller() {
        return Some(format!(
            "It belongs to a {}, which would create it again. Take it out of Git, or revert the change",
            owner.text("kind")
        ));
    }
    if let Some(finalizer) = live
        .finalizers()
        .into_iter()
        .find(|f| is_foreign_finalizer(f))
    {
        return Some(format!(
            "It has the finalizer {finalizer}, whose controller would clean up as if the object were gone for good. Revert \
             the change in Git, or give the object a new name there"
        ));
    }
    if fields.iter().any(|field| field.starts_with("metadata.")) {
        return Some("Take this field out of the manifest in Git".to_owned());
    }
    match kind {
        ReplaceableKind::Job => reason_to_keep_job(live),
        ReplaceableKind::ConfigMap | ReplaceableKind::Secret => reason_to_keep_contents(live),
        ReplaceableKind::StatefulSet => workload::held_rollout(live).or_else(|| {
            fields
                .iter()
                .find_map(|field| claim_template_advice(field).map(str::to_owned))
        }),
        _ => None,
    }
}

pub fn has_finished(job: &Value) -> bool {
    job.condition("Complete")["status"] == "True" || job.condition("Failed")["status"] == "True"
}

fn reason_to_keep_job(job: &AnyObject) -> Option<String> {
    if has_finished(job) {
        return None;
    }
    Some(format!(
        "The Job has not finished. Wait until it has, or stop it yourself with `kubectl delete job {} -n {}`, and sync again",
        shell_word(&job.path.name),
        shell_word(&job.path.namespace)
    ))
}

/// Objects to a `ConfigMap` or Secret whose data a controller or a person has written, since Git cannot give that data back.
fn reason_to_keep_contents(object: &Value) -> Option<String> {
    for entry in object.items("metadata.managedFields") {
        let manager = entry.text("manager");
        let contents = entry.at("fieldsV1.f:data").is_object()
            || entry.at("fieldsV1.f:binaryData").is_object();
        let mut writers = MANIFEST_WRITERS.iter();
        let writes_manifests =
            writers.any(|start| manager.starts_with(start)) && !HAND_EDITORS.contains(&manager);
        if contents && !writes_manifests {
            return Some(format!(
                "{manager} has written some of its data, which a new object would lack. Revert the change in Git, or give the \
                 object a new name there"
            ));
        }
    }
    None
}

/// Why a new `StatefulSet` must not get the pods and claims of the old one. It can be a manifest, with no defaults.
pub fn objection_to_stateful_set(old: &Value, new: &Value) -> Option<String> {
    let old_templates = old.items("spec.volumeClaimTemplates");
    let new_templates = new.items("spec.volumeClaimTemplates");
    if old_templates.len() != new_templates.len() {
        return Some(OTHER_TEMPLATES.to_owned());
    }
    for before in old_templates {
        let name = before.text("metadata.name");
        let Some(after) = new_templates
            .iter()
            .find(|t| t.text("metadata.name") == name)
        else {
            return Some(OTHER_TEMPLATES.to_owned());
        };
        if has_other_storage(before, after) {
            return Some(OTHER_STORAGE.to_owned());
        }
        if size_of(after) < size_of(before) {
            return Some(format!(
                "A volume cannot shrink. Put the earlier size of the volumeClaimTemplate {name} back in Git"
            ));
        }
    }
    if workload::would_delete_claims(old, new) {
        return Some(
            "The same change scales it down under `whenScaled: Delete`, which deletes PVCs. Put the earlier replicas \
             and ordinals back in Git, and change them in a commit of their own"
                .to_owned(),
        );
    }
    None
}

fn has_other_storage(before: &Value, after: &Value) -> bool {
    let is_block = |template: &Value| template.text("spec.volumeMode") == "Block";
    before.text("spec.storageClassName") != after.text("spec.storageClassName")
        || before.at("spec.accessModes") != after.at("spec.accessModes")
        || is_block(before) != is_block(after)
}

fn size_of(template: &Value) -> Option<Quantity> {
    match template.at("spec.resources.requests.storage") {
        Value::String(text) => Quantity::parse(text),
        number => Quantity::parse(&number.to_string()),
    }
}

/// Objects to a new Secret that replaces an old value with one that the manifest of the failed upgrade does not have.
/// Such a value has been generated: either at every rendering, or because the chart's `lookup` of its own Secret found
/// nothing while that was deleted.
pub fn objection_to_secret(old: &Value, new: &Value, manifest: &Value) -> Option<String> {
    for (key, old_value) in old["data"].as_object()? {
        let new_value = &new["data"][key];
        if new_value != old_value && *new_value != value_in_manifest(manifest, key) {
            return Some(format!(
                "Without the old Secret, the chart generates a new value for {key}. Pass the current value to the \
                 chart, or revert the change"
            ));
        }
    }
    None
}

/// The value of a Secret's key as the API server would store it, or null if the manifest lacks the key.
fn value_in_manifest(manifest: &Value, key: &str) -> Value {
    if let Some(plain) = manifest["stringData"][key].as_str() {
        return Value::from(BASE64_STANDARD.encode(plain));
    }
    let encoded = manifest["data"][key].as_str();
    Value::from(encoded.map(|text| text.replace(['\r', '\n'], "")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set_with(patch: &Value, template_patch: &Value) -> Value {
        let mut template = json!({"metadata": {"name": "data"}, "spec": {
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2Gi"}},
        }});
        json_patch::merge(&mut template, template_patch);
        let mut spec = json!({"replicas": 3, "volumeClaimTemplates": [template]});
        json_patch::merge(&mut spec, patch);
        json!({"spec": spec})
    }

    #[test]
    fn an_old_value_gives_way_only_to_the_one_in_the_failed_manifest() {
        let old = json!({"data": {"key": "YQ=="}});
        let changed = json!({"data": {"key": "Yg=="}});
        for (new, manifest, is_accepted) in [
            (&changed, json!({"data": {"key": "Yg\n=="}}), true),
            (&changed, json!({"stringData": {"key": "b"}}), true),
            (&changed, old.clone(), false),
            (&changed, json!({"data": {"key": "Yw=="}}), false),
            (&changed, Value::Null, false),
            (&old, Value::Null, true),
            (&json!({}), old.clone(), false),
            (&json!({}), json!({}), true),
        ] {
            let objection = objection_to_secret(&old, new, &manifest);
            assert_eq!(objection.is_none(), is_accepted, "{new} {manifest}");
        }
    }

    #[test]
    fn data_that_is_in_no_manifest_keeps_its_object() {
        for (manager, is_kept) in [
            ("argocd-controller", false),
            ("kubectl-client-side-apply", false),
            ("kubectl-edit", true),
            ("kubectl-patch", true),
            ("cert-manager", true),
        ] {
            let entry = json!({"manager": manager, "fieldsV1": {"f:data": {"f:key": {}}}});
            let secret = json!({"metadata": {"managedFields": [entry]}});
            assert_eq!(
                reason_to_keep_contents(&secret).is_some(),
                is_kept,
                "{manager}"
            );
        }
    }

    #[test]
    fn a_new_stateful_set_gets_the_claims_only_if_it_keeps_and_fits_them() {
        let none = json!({});
        let old = set_with(&none, &json!({"spec": {"volumeMode": "Filesystem"}}));
        let size = |size| json!({"spec": {"resources": {"requests": {"storage": size}}}});
        let deleting = |mut spec: Value| {
            spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
            set_with(&spec, &none)
        };
        for (new, objection) in [
            (set_with(&json!({"replicas": 2}), &size("3Gi")), None),
            (deleting(json!({"replicas": null})), None),
            (set_with(&none, &size("1Gi")), Some("cannot shrink")),
            (
                set_with(&none, &json!({"metadata": {"name": "db"}})),
                Some("starts empty"),
            ),
            (
                set_with(&none, &json!({"spec": {"storageClassName": "a"}})),
                Some("never follow"),
            ),
            (deleting(json!({"replicas": 2})), Some("deletes PVCs")),
            (deleting(json!({"replicas": 1})), Some("deletes PVCs")),
            (
                deleting(json!({"ordinals": {"start": 1}})),
                Some("deletes PVCs"),
            ),
        ] {
            let found = objection_to_stateful_set(&old, &new);
            match objection {
                Some(part) => assert!(found.unwrap().contains(part), "{new}"),
                None => assert_eq!(found, None, "{new}"),
            }
        }
    }
}
