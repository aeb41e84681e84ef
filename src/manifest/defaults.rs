//! Brings manifests and live objects of built-in kinds to one form, in which a default and its absence are the same.
//! The `applied` module does this to both sides, since only a live object has the API server's defaults.
//!
//! Only the defaults inside immutable fields matter here.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::object::Kind;

/// The value that the API server gives a field that is left out.
struct FieldDefault {
    /// The key of the object or list that holds the field.
    parent: &'static str,
    key: &'static str,
    json: &'static str,
}

const TOP_LEVEL: &str = "";
const ANY_PARENT: &str = "*";

const fn field(parent: &'static str, key: &'static str, json: &'static str) -> FieldDefault {
    FieldDefault { parent, key, json }
}

const DEFAULTS: &[FieldDefault] = &[
    field(TOP_LEVEL, "type", r#""Opaque""#),
    field(TOP_LEVEL, "reclaimPolicy", r#""Delete""#),
    field(TOP_LEVEL, "volumeBindingMode", r#""Immediate""#),
    field(ANY_PARENT, "preemptionPolicy", r#""PreemptLowerPriority""#),
    field("roleRef", "apiGroup", r#""rbac.authorization.k8s.io""#),
    field("spec", "type", r#""ClusterIP""#),
    field("spec", "volumeMode", r#""Filesystem""#),
    field("spec", "attachRequired", "true"),
    field("spec", "volumeLifecycleModes", r#"["Persistent"]"#),
    field("spec", "fsGroupPolicy", r#""ReadWriteOnceWithFSType""#),
    field("spec", "podManagementPolicy", r#""OrderedReady""#),
    field("spec", "revisionHistoryLimit", "10"),
    field("spec", "completionMode", r#""NonIndexed""#),
    field("spec", "dnsPolicy", r#""ClusterFirst""#),
    field("spec", "restartPolicy", r#""Always""#),
    field("spec", "schedulerName", r#""default-scheduler""#),
    field("spec", "terminationGracePeriodSeconds", "30"),
    field("spec", "enableServiceLinks", "true"),
    field("volumeClaimTemplates", "apiVersion", r#""v1""#),
    field("volumeClaimTemplates", "kind", r#""PersistentVolumeClaim""#),
    field("status", "phase", r#""Pending""#),
    field("onPodConditions", "status", r#""True""#),
    field(
        ANY_PARENT,
        "terminationMessagePath",
        r#""/dev/termination-log""#,
    ),
    field(ANY_PARENT, "terminationMessagePolicy", r#""File""#),
    field("ports", "protocol", r#""TCP""#),
    field("fieldRef", "apiVersion", r#""v1""#),
    field("resourceFieldRef", "divisor", r#""0""#),
    field("httpGet", "path", r#""/""#),
    field("httpGet", "scheme", r#""HTTP""#),
    field(ANY_PARENT, "timeoutSeconds", "1"),
    field(ANY_PARENT, "periodSeconds", "10"),
    field(ANY_PARENT, "successThreshold", "1"),
    field(ANY_PARENT, "failureThreshold", "3"),
    field(ANY_PARENT, "defaultMode", "420"),
    field("serviceAccountToken", "expirationSeconds", "3600"),
    field("iscsi", "iscsiInterface", r#""default""#),
    field("rbd", "pool", r#""rbd""#),
    field("rbd", "user", r#""admin""#),
    field("rbd", "keyring", r#""/etc/ceph/keyring""#),
    field("azureDisk", "cachingMode", r#""ReadWrite""#),
    field("azureDisk", "fsType", r#""ext4""#),
    field("azureDisk", "kind", r#""Shared""#),
    field("exactly", "allocationMode", r#""ExactCount""#),
    field("exactly", "count", "1"),
];

/// The maps whose keys the user chooses. Nothing in them is a default, and an empty value differs from a missing one.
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
    if let Some(pod_spec) = immutable_pod_spec(object, kind) {
        normalise_pod_spec(pod_spec, kind);
    }
    let Value::Object(members) = object else {
        return;
    };
    if kind == Kind::SECRET {
        move_string_data_to_data(members);
    }
    members.retain(|key, value| {
        let is_left_alone = key == "metadata" || key == "status";
        if is_left_alone {
            return true;
        }
        remove_defaults_inside(key, value);
        !is_same_as_absent(TOP_LEVEL, key, value)
    });
}

/// Encodes a Secret's `stringData` and moves it into `data`, as the API server does.
fn move_string_data_to_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(string_data)) = secret.remove("stringData") else {
        return;
    };
    let mut encoded = Map::new();
    for (key, value) in string_data {
        let text = value.as_str().unwrap_or_default();
        encoded.insert(key, Value::String(BASE64_STANDARD.encode(text)));
    }
    let data = secret.entry("data").or_insert(Value::Null);
    json_patch::merge(data, &Value::Object(encoded));
}

/// The pod spec of a Pod or a Job, which is immutable. Other workloads may change their pod spec freely.
fn immutable_pod_spec<'a>(
    object: &'a mut Value,
    kind: Kind<'_>,
) -> Option<&'a mut Map<String, Value>> {
    let pointer = match kind {
        Kind::POD => "/spec",
        Kind::JOB => "/spec/template/spec",
        _ => return None,
    };
    object.pointer_mut(pointer)?.as_object_mut()
}

/// Handles the defaults that depend on another field, and so do not fit in [`DEFAULTS`].
fn normalise_pod_spec(spec: &mut Map<String, Value>, kind: Kind<'_>) {
    if let Some(deprecated_alias) = spec.remove("serviceAccount") {
        spec.entry("serviceAccountName").or_insert(deprecated_alias);
    }
    // The default account and the default requests are set on a Pod, and not on a template.
    let is_pod = kind == Kind::POD;
    let account = spec.get("serviceAccountName");
    if is_pod && account.is_some_and(|name| name == "default") {
        spec.remove("serviceAccountName");
    }
    for list in ["containers", "initContainers"] {
        let Some(Value::Array(containers)) = spec.get_mut(list) else {
            continue;
        };
        for container in containers.iter_mut().filter_map(Value::as_object_mut) {
            remove_default_pull_policy(container);
            if is_pod {
                default_requests_to_limits(container);
            }
        }
    }
}

fn remove_default_pull_policy(container: &mut Map<String, Value>) {
    let image = container.get("image").and_then(Value::as_str);
    let default_policy = default_pull_policy(image.unwrap_or_default());
    let policy = container.get("imagePullPolicy");
    if policy.is_some_and(|policy| policy == default_policy) {
        container.remove("imagePullPolicy");
    }
}

/// The default `imagePullPolicy`. It is `Always` if the tag is `latest`, or if the image has no tag and no digest.
fn default_pull_policy(image: &str) -> &'static str {
    // The registry is cut off first, since its port has a colon too.
    let name = image.rsplit('/').next().unwrap_or_default();
    let without_digest = name.split('@').next().unwrap_or_default();
    if without_digest.ends_with(":latest") || !name.contains(':') {
        "Always"
    } else {
        "IfNotPresent"
    }
}

fn default_requests_to_limits(container: &mut Map<String, Value>) {
    let Some(Value::Object(resources)) = container.get_mut("resources") else {
        return;
    };
    let Some(limits) = resources.get("limits") else {
        return;
    };
    let mut requests = limits.clone();
    let own_requests = resources.get("requests").cloned().unwrap_or(json!({}));
    json_patch::merge(&mut requests, &own_requests);
    resources.insert("requests".to_owned(), requests);
}

/// Removes defaults and zero values at any depth of the value of `key`.
fn remove_defaults_inside(key: &str, value: &mut Value) {
    match value {
        Value::Object(members) if !USER_MAPS.contains(&key) => remove_defaults(key, members),
        Value::Array(items) => {
            for item in items.iter_mut().filter_map(Value::as_object_mut) {
                remove_defaults(key, item);
            }
        }
        _ => {}
    }
}

fn remove_defaults(parent: &str, members: &mut Map<String, Value>) {
    members.retain(|key, value| {
        remove_defaults_inside(key, value);
        !is_same_as_absent(parent, key, value)
    });
}

/// Whether a field has its default, or Go's zero value. Taking every zero value as absent hides a few real changes,
/// such as a `false` where there was nothing. That is the price of raising no false alarm.
fn is_same_as_absent(parent: &str, key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        // An empty storageClassName asks for no class, whereas a claim that omits it gets the default class.
        Value::String(text) if text.is_empty() => key != "storageClassName",
        Value::Array(items) if items.is_empty() => true,
        Value::Object(members) => members.is_empty(),
        _ => match default_of(parent, key) {
            Some(default) => *value == default,
            None => *value == false || *value == 0,
        },
    }
}

fn default_of(parent: &str, key: &str) -> Option<Value> {
    let default = DEFAULTS.iter().find(|default| {
        default.key == key && (default.parent == parent || default.parent == ANY_PARENT)
    })?;
    serde_json::from_str(default.json).ok()
}
