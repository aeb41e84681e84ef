//! The manifests between which the test switches, from `tests/data/unions.yaml`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{repository, yaml, yaml_documents};

const TEMPLATE_KINDS: [&str; 7] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "PodTemplate",
    "CronJob",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Union {
    r#in: String,
    pub at: Vec<String>,
    around: Option<Value>,
    states: Vec<Value>,
    #[serde(default)]
    pub since: u32,
    #[serde(default)]
    pub removable: bool,
    pub leftovers: Option<Never>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Never {
    Never,
}

#[derive(Clone, Debug)]
pub struct State {
    pub value: Value,
    pub gated_until: u32,
}

/// One place in one kind at which a union lies.
#[derive(Clone)]
pub struct Host {
    pub kind: String,
    pub at: String,
    pointer: String,
    /// With nothing at that place.
    pub manifest: Value,
}

pub fn load() -> Vec<Union> {
    yaml_documents(&std::fs::read_to_string(repository("tests/data/unions.yaml")).unwrap())
}

impl Union {
    /// From each state to the next, and back.
    pub fn switches(&self) -> Vec<(State, State)> {
        let state = |index: usize| {
            let mut value = self.states[index % self.states.len()].clone();
            let gate = value
                .as_object_mut()
                .and_then(|members| members.remove("gatedUntil"));
            State {
                value,
                gated_until: gate.map_or(0, |minor| serde_json::from_value(minor).unwrap()),
            }
        };
        let steps = if self.states.len() == 2 {
            1
        } else {
            self.states.len()
        };
        (0..steps)
            .flat_map(|index| {
                [
                    (state(index), state(index + 1)),
                    (state(index + 1), state(index)),
                ]
            })
            .collect()
    }

    pub fn hosts(&self) -> Vec<Host> {
        let in_pods = |parts: &[&str]| {
            let places = |kind| {
                Vec::from_iter(
                    parts
                        .iter()
                        .map(|part| (kind, format!("{}/spec{part}", template(kind)))),
                )
            };
            TEMPLATE_KINDS.into_iter().flat_map(places).collect()
        };
        let places: Vec<_> = match &*self.r#in {
            "container" => in_pods(&["/containers/0", "/initContainers/0"]),
            "pod" => in_pods(&[""]),
            kind => vec![(kind, String::new())],
        };
        let mut hosts = Vec::new();
        for (kind, base) in places {
            let mut manifest = plain(kind);
            place(
                &mut manifest,
                &base,
                self.around.as_ref().unwrap_or(&json!({})),
            );
            hosts.extend(self.at.iter().map(|at| Host {
                kind: kind.to_owned(),
                at: at.clone(),
                pointer: format!("{base}{at}"),
                manifest: manifest.clone(),
            }));
        }
        hosts
    }
}

impl Host {
    pub fn named(&self, name: &str) -> Self {
        Self {
            manifest: serde_json::from_str(&self.manifest.to_string().replace("$NAME", name))
                .unwrap(),
            ..self.clone()
        }
    }

    pub fn with(&self, states: &[&State]) -> Value {
        let mut manifest = self.manifest.clone();
        states
            .iter()
            .for_each(|state| place(&mut manifest, &self.pointer, &state.value));
        manifest
    }

    pub fn value_in<'a>(&self, object: &'a Value) -> &'a Value {
        object.pointer(&self.pointer).unwrap_or(&Value::Null)
    }
}

/// Merges `value` in at the pointer, whose lists have one item. Unlike a merge patch, it keeps a null.
fn place(object: &mut Value, pointer: &str, value: &Value) {
    let target = pointer.split('/').skip(1).fold(object, |parent, step| {
        if step != "0" {
            return &mut parent[step];
        }
        if parent.is_null() {
            *parent = json!([null]);
        }
        &mut parent[0]
    });
    match value.as_object().filter(|_| target.is_object()) {
        Some(members) => members
            .iter()
            .for_each(|(key, member)| place(&mut target[key], "", member)),
        None => *target = value.clone(),
    }
}

fn template(kind: &str) -> &'static str {
    match kind {
        "PodTemplate" => "/template",
        "CronJob" => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

fn plain(kind: &str) -> Value {
    let (api_version, rest) = match kind {
        "Deployment" | "DaemonSet" | "ReplicaSet" => ("apps/v1", "{spec: {selector: {matchLabels: {app: a}}}}"),
        "StatefulSet" => ("apps/v1", "{spec: {selector: {matchLabels: {app: a}}, serviceName: a}}"),
        "ReplicationController" => ("v1", "{spec: {selector: {app: a}}}"),
        "PodTemplate" => ("v1", "{}"),
        "CronJob" => ("batch/v1", "{spec: {schedule: '@daily'}}"),
        "Service" => ("v1", "{spec: {ports: [{port: 80}]}}"),
        "PodDisruptionBudget" => ("policy/v1", "{spec: {selector: {matchLabels: {app: a}}}}"),
        "Ingress" => ("networking.k8s.io/v1", "{}"),
        "IngressClass" => ("networking.k8s.io/v1", "{spec: {controller: example.com/a}}"),
        "HorizontalPodAutoscaler" => (
            "autoscaling/v2",
            "{spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}",
        ),
        "CustomResourceDefinition" => (
            "apiextensions.k8s.io/v1",
            "{metadata: {name: things.$NAME.example.com},
              spec: {group: $NAME.example.com, scope: Cluster, names: {plural: things, kind: Thing},
                     versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
        ),
        "PriorityLevelConfiguration" => ("flowcontrol.apiserver.k8s.io/v1", "{spec: {type: Limited}}"),
        // Its Service does not exist, so nothing is ever called.
        "APIService" => (
            "apiregistration.k8s.io/v1",
            "{metadata: {name: v1.$NAME.example.com},
              spec: {group: $NAME.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
                     service: {name: absent, namespace: default}}}",
        ),
        other => panic!("there is no plain {other}"),
    };
    let mut manifest =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "$NAME"}});
    place(&mut manifest, "", &yaml(rest));
    if TEMPLATE_KINDS.contains(&kind) {
        let pod = json!({"metadata": {"labels": {"app": "a"}}, "spec": {
            "restartPolicy": if kind == "CronJob" { "Never" } else { "Always" },
            "containers": [{"name": "app", "image": "app:1"}],
            "initContainers": [{"name": "sidecar", "image": "sidecar:1", "restartPolicy": "Always"}],
            "volumes": [{"name": "v"}],
        }});
        place(&mut manifest, template(kind), &pod);
    }
    manifest
}
