//! What the chart's registration for DELETE costs the deletes that cannot matter.

use serde_json::{Value, json};

use crate::measure::{header, in_parallel, median, seconds};
use crate::support::{ADMIN, Cluster, FLUX, Guard, Verb, eventually, yaml};
use crate::write::{chart_webhooks, put_behind_service};

const ROUNDS: usize = 5;
const OBJECTS: usize = 1_000;

fn config_map(namespace: &str, number: usize) -> Value {
    let metadata = json!({"name": format!("c{number}"), "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "x".repeat(2_000)}})
}

fn fill(cluster: &Cluster, namespace: &str) {
    let api = &cluster.api;
    api.namespace(namespace);
    in_parallel(OBJECTS, |number| drop(api.write(Verb::Apply.by(FLUX), &config_map(namespace, number)).ok()));
}

pub fn run() {
    let cluster = Cluster::start();
    let _controllers = cluster.controllers();
    let guard = Guard::start("deletions: {mode: protect}", &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()]);
    put_behind_service(&cluster, &guard);
    let setups = [Vec::new(), chart_webhooks(&guard, "config.deletions.mode=protect")];
    let crd = cluster.apply(&yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.a.test},
          spec: {group: a.test, scope: Cluster, names: {plural: things, kind: Thing},
                 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    ));

    let mut samples: [[Vec<f64>; 2]; 3] = Default::default();
    for (round, column) in (0..ROUNDS).flat_map(|round| [(round, round % 2), (round, 1 - round % 2)]) {
        let [pruned, deleted, emptied] =
            ["pruned", "deleted", "emptied"].map(|name| format!("{name}-{round}-{column}"));
        [&pruned, &deleted, &emptied].into_iter().for_each(|namespace| fill(&cluster, namespace));
        setups[column].iter().for_each(|object| drop(cluster.apply(object)));
        let expected = [200, 403][column];
        eventually("the registration holds", || cluster.write(Verb::Delete.by(FLUX).dry(), &crd).code == expected);

        let prune = |number| drop(cluster.write(Verb::Delete.by(FLUX), &config_map(&pruned, number)).ok());
        samples[0][column].push(seconds(|| (0..OBJECTS).for_each(prune)));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": deleted}});
        samples[1][column].push(seconds(|| {
            cluster.write(Verb::Delete.by(FLUX), &namespace).ok();
            eventually("the namespace is gone", || cluster.read(&namespace).code == 404);
        }));
        // The one call in which the namespace controller deletes them.
        let controller =
            crate::support::Actor { user: "system:serviceaccount:kube-system:namespace-controller", ..FLUX };
        let all = cluster.collection(&config_map(&emptied, 0));
        samples[2][column].push(seconds(|| drop(cluster.call(controller, "DELETE", &all, "", &Value::Null).ok())));
        setups[column].iter().for_each(|object| drop(cluster.write(Verb::Delete.by(ADMIN), object).ok()));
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
        println!("| {title} | {bare:.2} s | {guarded:.2} s | {:.2} |", guarded / bare);
    }
}
