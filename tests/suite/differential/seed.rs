//! The live objects that the differential test updates, from `tests/data/seeds.yaml`.

use serde::Deserialize;
use serde_json::{Value, json};

use super::UNGUARDED;
use crate::support::{
    ADMIN, CONTROLLER, Cluster, Verb, Write, eventually, repository, yaml_documents,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seed {
    #[serde(default)]
    needs: Vec<Value>,
    admitted: Option<Probe>,
    manifest: Value,
    #[serde(default)]
    extras: Vec<Value>,
    states: Option<Vec<State>>,
    weight: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Probe {
    with: Value,
    gains: Vec<String>,
}

/// One object made from the manifest, and what the cluster then does to it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct State {
    since: u32,
    with: Option<Value>,
    node: Option<String>,
    patch: Option<Value>,
    status: Option<Value>,
    deleted: bool,
}

pub struct Planted {
    pub name: String,
    pub manifest: Value,
    /// The live object, less what only the server may send.
    pub export: Value,
    pub version: Value,
    pub extras: Vec<Value>,
    pub weight: usize,
}

/// Makes each state twice, by create and by apply, since the two leave different owners behind.
pub fn plant(cluster: &Cluster) -> Vec<Planted> {
    let mut planted = Vec::new();
    for mut seed in yaml_documents::<Seed>(
        &std::fs::read_to_string(repository("tests/data/seeds.yaml")).unwrap(),
    ) {
        for needed in &seed.needs {
            cluster.apply(needed);
            cluster.settle(needed);
        }
        await_admission(cluster, &seed);
        if seed.needs.is_empty() && !serve_in_some_version(cluster, &mut seed.manifest) {
            continue;
        }
        let plain = [State::default()];
        for (index, state) in seed.states.as_deref().unwrap_or(&plain).iter().enumerate() {
            for verb in [Verb::Create, Verb::Apply]
                .into_iter()
                .filter(|_| state.since <= cluster.minor)
            {
                let mut manifest = seed.manifest.clone();
                json_patch::merge(&mut manifest, state.with.as_ref().unwrap_or(&json!({})));
                let numbered = |value: &Value| {
                    serde_json::from_str(
                        &value
                            .to_string()
                            .replace("$N", &(planted.len() + 1).to_string()),
                    )
                    .unwrap()
                };
                let manifest: Value = numbered(&manifest);
                let made = cluster.write(verb.by(UNGUARDED), &manifest);
                // An older API server drops a field that it does not know from a create, and refuses it in an apply.
                if made.message().contains("field not declared in schema") {
                    continue;
                }
                made.ok();
                let mut export = grow(cluster, &manifest, state);
                let version = export["metadata"]["resourceVersion"].clone();
                export["metadata"]
                    .as_object_mut()
                    .unwrap()
                    .retain(|key, _| {
                        !["resourceVersion", "uid", "managedFields"].contains(&&**key)
                    });
                let name = format!("{} {index} by {verb:?}", manifest["kind"].as_str().unwrap());
                let extras = seed.extras.iter().map(numbered).collect();
                planted.push(Planted {
                    name,
                    manifest,
                    export,
                    version,
                    extras,
                    weight: seed.weight.unwrap_or(1),
                });
            }
        }
    }
    planted
}

/// A kind moves from an alpha or beta version to a stable one, and each API server serves only some of those.
fn serve_in_some_version(cluster: &Cluster, manifest: &mut Value) -> bool {
    let written = manifest["apiVersion"].as_str().unwrap().to_owned();
    let Some((group, _)) = written
        .split_once('/')
        .filter(|(_, version)| *version != "v1")
    else {
        return cluster.serves(manifest);
    };
    ["v1", "v1beta1", "v1alpha1"].iter().any(|version| {
        manifest["apiVersion"] = json!(format!("{group}/{version}"));
        cluster.serves(manifest)
    })
}

/// The admission plugins learn of what a seed needs by watch.
fn await_admission(cluster: &Cluster, seed: &Seed) {
    let Some(probe) = &seed.admitted else { return };
    let mut sent = seed.manifest.clone();
    json_patch::merge(&mut sent, &probe.with);
    sent["metadata"]["name"] = json!("probe");
    eventually("the admission plugins fill in their fields", || {
        let admitted = cluster.write(Verb::Create.by(UNGUARDED).dry(), &sent).body;
        probe
            .gains
            .iter()
            .all(|pointer| admitted.pointer(pointer).is_some())
    });
}

fn grow(cluster: &Cluster, manifest: &Value, state: &State) -> Value {
    if manifest["kind"] == "CustomResourceDefinition" {
        eventually("the CRD is established", || {
            cluster.read(manifest).body["status"]
                .to_string()
                .contains("InitialNamesAccepted")
        });
    }
    if let Some(node) = &state.node {
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": manifest["metadata"], "target": {"name": node}});
        cluster.write(Verb::Create.by(CONTROLLER), &binding).ok();
    }
    if let Some(patch) = &state.patch {
        cluster
            .write(
                Write {
                    body: Some(patch),
                    ..Verb::Patch.by(CONTROLLER)
                },
                manifest,
            )
            .ok();
    }
    if let Some(status) = &state.status {
        cluster
            .write(
                Write {
                    body: Some(&json!({"status": status})),
                    ..Verb::Patch.by(CONTROLLER).status()
                },
                manifest,
            )
            .ok();
    }
    if state.deleted {
        cluster.write(Verb::Delete.by(ADMIN), manifest).ok();
    }
    cluster.read(manifest).ok()
}
