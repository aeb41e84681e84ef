//! What the chart's registration for DELETE costs the deletes that cannot matter.

use serde_json::{Value, json};

use crate::measure::{header, in_parallel, median, seconds};
use crate::support::{Actor, Cluster, FLUX, Guard, Verb, eventually, yaml};
use crate::write::{chart_webhooks, put_behind_service};

const ROUNDS: usize = 7;
const OBJECTS: usize = 1_000;

fn config_map(namespace: &str, number: usize) -> Value {
    let metadata = json!({"name": format!("c{number}"), "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "x".repeat(2_000)}})
}

fn fill(cluster: &Cluster, namespace: &str) {
    let api = &cluster.api;
    api.namespace(namespace);
    in_parallel(OBJECTS, |number| {
        drop(
            api.write(Verb::Apply.by(FLUX), &config_map(namespace, number))
                .ok(),
        )
    });
}

fn protect(cluster: &Cluster) -> Guard {
    let guard = Guard::start(
        "deletions: {mode: protect, appliesTo: synced}",
        &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
    );
    put_behind_service(cluster, &guard);
    let crd = cluster.apply(&yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.a.test},
          spec: {group: a.test, scope: Cluster, names: {plural: things, kind: Thing},
                 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    ));
    for webhooks in chart_webhooks(&guard, "profile=protect") {
        cluster.apply(&webhooks);
    }
    eventually("the registration holds", || {
        cluster.write(Verb::Delete.by(FLUX).dry(), &crd).code == 403
    });
    guard
}

/// Two control planes take turns, since the machine's speed drifts by more than the cost that is looked for.
pub fn run() {
    let clusters = [(); 2].map(|()| Cluster::start());
    let _controllers = clusters.each_ref().map(Cluster::controllers);
    let _guard = protect(&clusters[1]);
    let namespace_controller = Actor {
        user: "system:serviceaccount:kube-system:namespace-controller",
        ..FLUX
    };

    let mut samples: [[Vec<f64>; 2]; 3] = Default::default();
    for round in 0..ROUNDS {
        let [pruned, deleted, emptied] =
            ["pruned", "deleted", "emptied"].map(|name| format!("{name}-{round}"));
        for cluster in &clusters {
            [&pruned, &deleted, &emptied]
                .into_iter()
                .for_each(|namespace| fill(cluster, namespace));
        }
        let turns = [round % 2, 1 - round % 2];
        let mut pruning = [0.0; 2];
        for (number, side) in (0..OBJECTS).flat_map(|number| turns.map(|side| (number, side))) {
            let object = config_map(&pruned, number);
            pruning[side] +=
                seconds(|| drop(clusters[side].write(Verb::Delete.by(FLUX), &object).ok()));
        }
        for side in turns {
            let cluster = &clusters[side];
            samples[0][side].push(pruning[side]);
            let namespace =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": deleted}});
            samples[1][side].push(seconds(|| {
                cluster.write(Verb::Delete.by(FLUX), &namespace).ok();
                eventually("the namespace is gone", || {
                    cluster.read(&namespace).code == 404
                });
            }));
        }
        for side in turns {
            let all = clusters[side].collection(&config_map(&emptied, 0));
            let empty = || {
                drop(
                    clusters[side]
                        .call(namespace_controller, "DELETE", &all, "", &Value::Null)
                        .ok(),
                )
            };
            samples[2][side].push(seconds(empty));
        }
    }
    header(&["median time", "no guard", "under `protect`", "ratio"]);
    for (title, row) in [
        "Flux prunes 1,000 ConfigMaps",
        "Flux deletes a namespace with 1,000 ConfigMaps",
        "of that, the deletecollection call alone",
    ]
    .iter()
    .zip(samples)
    {
        let [bare, guarded] = row.map(median);
        println!(
            "| {title} | {bare:.2} s | {guarded:.2} s | {:.2} |",
            guarded / bare
        );
    }
}
