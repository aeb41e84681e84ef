//! The manifests that the tests of `mend` sync. None names its namespace. Arguments are YAML.

use serde_json::{Value, json};

use crate::support::yaml;

/// A value that is only ever in a Secret, and that no command may print.
pub const PASSWORD: &str = "hunter2";

/// A Deployment, `StatefulSet` or `DaemonSet` called `web`, with no replicas in its manifest.
pub fn workload(kind: &str, labels: &str) -> Value {
    let labels = yaml(labels);
    let pod = json!({"containers": [{"name": "web", "image": "web:1"}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

/// A `StatefulSet` that deletes the claims of the pods that it scales away, and all its claims when it is deleted.
pub fn stateful_set(labels: &str, template_name: &str, size: &str) -> Value {
    let mut set = workload("StatefulSet", labels);
    let mut template = claim("elastic");
    template["metadata"]["name"] = json!(template_name);
    template["spec"]["resources"]["requests"]["storage"] = json!(size);
    let spec = json!({
        "serviceName": "web",
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete", "whenDeleted": "Delete"},
        "volumeClaimTemplates": [template],
    });
    json_patch::merge(&mut set["spec"], &spec);
    set
}

pub fn claim(class: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": "1Gi"}}},
    })
}

pub fn service(labels: &str) -> Value {
    let spec = json!({"selector": yaml(labels), "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec})
}

pub fn job(image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "setup", "image": image}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "setup"}, "spec": {"template": {"spec": pod}}})
}

pub fn frozen_config_map(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "conf"}, "immutable": true, "data": {"key": value}})
}

pub fn binding(role: &str) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "team"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "team"}],
    })
}

/// A template of a Secret called `db`, which keeps its generated password by looking itself up.
pub const GENERATED_SECRET: &str = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "db" }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data:
  password: {{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
"#;
