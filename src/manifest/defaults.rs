//! Brings manifests and live objects to one form, in which a default and its absence are the same.
//!
//! Only defaults inside immutable fields matter here.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::object::Kind;

/// The parent's key (empty at the top, `*` for any), the key, and the default as JSON.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("", "type", r#""Opaque""#),
    ("", "reclaimPolicy", r#""Delete""#),
    ("", "volumeBindingMode", r#""Immediate""#),
    ("*", "preemptionPolicy", r#""PreemptLowerPriority""#),
    ("roleRef", "apiGroup", r#""rbac.authorization.k8s.io""#),
    ("spec", "type", r#""ClusterIP""#),
    ("spec", "volumeMode", r#""Filesystem""#),
    ("spec", "attachRequired", "true"),
    ("spec", "volumeLifecycleModes", r#"["Persistent"]"#),
    ("spec", "fsGroupPolicy", r#""ReadWriteOnceWithFSType""#),
    ("spec", "podManagementPolicy", r#""OrderedReady""#),
    ("spec", "revisionHistoryLimit", "10"),
    ("spec", "completionMode", r#""NonIndexed""#),
    ("spec", "dnsPolicy", r#""ClusterFirst""#),
    ("spec", "restartPolicy", r#""Always""#),
    ("spec", "schedulerName", r#""default-scheduler""#),
    ("spec", "terminationGracePeriodSeconds", "30"),
    ("spec", "enableServiceLinks", "true"),
    ("volumeClaimTemplates", "apiVersion", r#""v1""#),
    ("volumeClaimTemplates", "kind", r#""PersistentVolumeClaim""#),
    ("status", "phase", r#""Pending""#),
    ("onPodConditions", "status", r#""True""#),
    ("*", "terminationMessagePath", r#""/dev/termination-log""#),
    ("*", "terminationMessagePolicy", r#""File""#),
    ("ports", "protocol", r#""TCP""#),
    ("fieldRef", "apiVersion", r#""v1""#),
    ("resourceFieldRef", "divisor", r#""0""#),
    ("httpGet", "path", r#""/""#),
    ("httpGet", "scheme", r#""HTTP""#),
    ("*", "timeoutSeconds", "1"),
    ("*", "periodSeconds", "10"),
    ("*", "successThreshold", "1"),
    ("*", "failureThreshold", "3"),
    ("*", "defaultMode", "420"),
    ("serviceAccountToken", "expirationSeconds", "3600"),
    ("iscsi", "iscsiInterface", r#""default""#),
    ("rbd", "pool", r#""rbd""#),
    ("rbd", "user", r#""admin""#),
    ("rbd", "keyring", r#""/etc/ceph/keyring""#),
    ("azureDisk", "cachingMode", r#""ReadWrite""#),
    ("azureDisk", "fsType", r#""ext4""#),
    ("azureDisk", "kind", r#""Shared""#),
    ("exactly", "allocationMode", r#""ExactCount""#),
    ("exactly", "count", "1"),
];

/// Maps whose keys are the user's, and whose empty values count.
const USER_MAPS: [&str; 8] = [
    "data",
    "binaryData",
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "volumeAttributes",
];

pub fn normalise_built_in(object: &mut Value, kind: Kind<'_>) {
    let Value::Object(members) = object else {
        return;
    };
    if kind == Kind::SECRET {
        fold_string_data(members);
    }
    let untouched = ["metadata", "status"].map(|key| members.remove_entry(key));
    if kind == Kind::POD || kind == Kind::JOB {
        let spec = members.get_mut("spec").and_then(|spec| {
            if kind == Kind::POD {
                Some(spec)
            } else {
                spec.pointer_mut("/template/spec")
            }
        });
        spec.and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|spec| normalise_pod(spec, kind));
    }
    strip(members, "");
    members.extend(untouched.into_iter().flatten());
}

fn fold_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(strings)) = secret.remove("stringData") else {
        return;
    };
    let encoded = strings.into_iter().map(|(key, text)| {
        (
            key,
            json!(BASE64_STANDARD.encode(text.as_str().unwrap_or_default())),
        )
    });
    json_patch::merge(
        secret.entry("data").or_insert(Value::Null),
        &encoded.collect(),
    );
}

fn normalise_pod(spec: &mut Map<String, Value>, kind: Kind<'_>) {
    if let Some(alias) = spec.remove("serviceAccount") {
        spec.entry("serviceAccountName").or_insert(alias);
    }
    if kind == Kind::POD
        && spec
            .get("serviceAccountName")
            .is_some_and(|name| name == "default")
    {
        spec.remove("serviceAccountName");
    }
    let lists = spec
        .iter_mut()
        .filter(|(key, _)| matches!(key.as_str(), "containers" | "initContainers"));
    for container in lists
        .filter_map(|(_, list)| list.as_array_mut())
        .flatten()
        .filter_map(Value::as_object_mut)
    {
        let image = container
            .get("image")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let name = image.rsplit('/').next().unwrap_or_default();
        let is_latest = name
            .split('@')
            .next()
            .is_some_and(|tagged| tagged.ends_with(":latest"))
            || !name.contains(':');
        if container
            .get("imagePullPolicy")
            .is_some_and(|policy| policy == if is_latest { "Always" } else { "IfNotPresent" })
        {
            container.remove("imagePullPolicy");
        }
        if kind == Kind::POD
            && let Some(Value::Object(resources)) = container.get_mut("resources")
            && let Some(mut requests) = resources.get("limits").cloned()
        {
            json_patch::merge(
                &mut requests,
                resources.get("requests").unwrap_or(&json!({})),
            );
            resources.insert("requests".to_owned(), requests);
        }
    }
}

/// Removes defaults and zero values. That also hides a few real changes, such as a `false` where there was nothing,
/// which is the price of raising no false alarm.
fn strip(members: &mut Map<String, Value>, parent: &str) {
    members.retain(|key, value| {
        match value {
            Value::Object(children) if !USER_MAPS.contains(&key.as_str()) => strip(children, key),
            Value::Array(items) => items
                .iter_mut()
                .filter_map(Value::as_object_mut)
                .for_each(|item| strip(item, key)),
            _ => {}
        }
        let default = DEFAULTS
            .iter()
            .find(|(under, name, _)| name == key && (*under == parent || *under == "*"));
        match (&*value, default) {
            (Value::Null, _) | (Value::Bool(false), None) => false,
            (Value::String(text), _) if text.is_empty() => key == "storageClassName",
            (Value::Array(items), _) if items.is_empty() => false,
            (Value::Object(children), _) => !children.is_empty(),
            (_, Some((_, _, default))) => {
                serde_json::from_str::<Value>(default).is_ok_and(|default| default != *value)
            }
            (other, None) => *other != 0,
        }
    });
}
