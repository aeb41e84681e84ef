//! What the guard costs the deletes that lose no data. The chart's default webhooks send it each of them.
//!
//! A control plane with the guard and one without take turns, since the machine's speed drifts by more than the cost
//! that is looked for.

use serde_json::{Value, json};

use crate::chart;
use crate::measure::{in_parallel, median, print_aim, print_header, seconds};
use crate::support::{Actor, Cluster, FLUX, Guard, Verb, eventually, yaml};

const ROUNDS: usize = 7;
const CONFIG_MAPS: usize = 1_000;

const NAMESPACE_CONTROLLER: Actor = Actor {
    user: "system:serviceaccount:kube-system:namespace-controller",
    ..FLUX
};

/// One control plane, with its time in seconds for each round.
struct ControlPlane {
    cluster: Cluster,
    prunes: Vec<f64>,
    namespace_deletes: Vec<f64>,
    collection_deletes: Vec<f64>,
}

impl ControlPlane {
    fn start() -> Self {
        Self {
            cluster: Cluster::start(),
            prunes: Vec::new(),
            namespace_deletes: Vec::new(),
            collection_deletes: Vec::new(),
        }
    }
}

pub fn run() {
    let mut bare = ControlPlane::start();
    let mut guarded = ControlPlane::start();
    let _bare_controllers = bare.cluster.controllers();
    let _guarded_controllers = guarded.cluster.controllers();
    let guard = install_with_defaults(&guarded.cluster);

    for round in 0..ROUNDS {
        if round % 2 == 0 {
            measure_round(round, &mut [&mut bare, &mut guarded]);
        } else {
            measure_round(round, &mut [&mut guarded, &mut bare]);
        }
    }
    let judged = r#"gitops_guard_reviews_total{dry_run="false",manager="flux",operation="DELETE""#;
    let pruned = u64::try_from(ROUNDS * CONFIG_MAPS).unwrap();
    assert!(
        guard.count(judged) >= pruned,
        "the prunes went past the guard"
    );

    print_header(&["median time", "no guard", "the chart's defaults", "ratio"]);
    let prune_ratio = print_row("Flux prunes 1,000 ConfigMaps", bare.prunes, guarded.prunes);
    print_row(
        "Flux deletes a namespace with 1,000 ConfigMaps",
        bare.namespace_deletes,
        guarded.namespace_deletes,
    );
    print_row(
        "of that, the deletecollection call alone",
        bare.collection_deletes,
        guarded.collection_deletes,
    );
    print_aim(
        "a prune that loses no data at most a third slower",
        prune_ratio <= 4.0 / 3.0,
    );
}

/// Returns the ratio of the two medians.
fn print_row(title: &str, bare_samples: Vec<f64>, guarded_samples: Vec<f64>) -> f64 {
    let bare = median(bare_samples);
    let guarded = median(guarded_samples);
    let ratio = guarded / bare;
    println!("| {title} | {bare:.2} s | {guarded:.2} s | {ratio:.2} |");
    ratio
}

/// Starts a guard and registers it, both with no setting at all.
fn install_with_defaults(cluster: &Cluster) -> Guard {
    let guard = chart::start_guard_behind_service(cluster, "");
    let crd = cluster.apply(&yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.a.test},
          spec: {group: a.test, scope: Cluster, names: {plural: things, kind: Thing},
                 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    ));
    for configuration in chart::webhook_configurations(&guard, &[]) {
        cluster.apply(&configuration);
    }
    eventually("the guard refuses the delete of a CRD", || {
        cluster.write(Verb::Delete.by(FLUX).dry(), &crd).code == 403
    });
    guard
}

/// The control planes take their turns in the order given.
fn measure_round(round: usize, planes: &mut [&mut ControlPlane]) {
    let to_prune = format!("pruned-{round}");
    let to_delete = format!("deleted-{round}");
    let to_empty = format!("emptied-{round}");
    for plane in planes.iter_mut() {
        for namespace in [&to_prune, &to_delete, &to_empty] {
            fill_namespace(&plane.cluster, namespace);
        }
        plane.prunes.push(0.0);
    }

    for number in 0..CONFIG_MAPS {
        let object = config_map(&to_prune, number);
        for plane in planes.iter_mut() {
            let time = seconds(|| plane.cluster.write(Verb::Delete.by(FLUX), &object).ok());
            plane.prunes[round] += time;
        }
    }
    for plane in planes.iter_mut() {
        let time = seconds(|| delete_namespace(&plane.cluster, &to_delete));
        plane.namespace_deletes.push(time);
    }
    for plane in planes.iter_mut() {
        let time = seconds(|| delete_collection(&plane.cluster, &to_empty));
        plane.collection_deletes.push(time);
    }
}

fn config_map(namespace: &str, number: usize) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": format!("c{number}"), "namespace": namespace},
        "data": {"a": "x".repeat(2_000)},
    })
}

fn fill_namespace(cluster: &Cluster, namespace: &str) {
    let api = &cluster.api;
    api.namespace(namespace);
    in_parallel(CONFIG_MAPS, |number| {
        api.write(Verb::Apply.by(FLUX), &config_map(namespace, number))
            .ok();
    });
}

fn delete_namespace(cluster: &Cluster, name: &str) {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    cluster.write(Verb::Delete.by(FLUX), &namespace).ok();
    eventually("the namespace is gone", || {
        cluster.read(&namespace).code == 404
    });
}

fn delete_collection(cluster: &Cluster, namespace: &str) {
    let path = cluster.collection(&config_map(namespace, 0));
    cluster
        .call(NAMESPACE_CONTROLLER, "DELETE", &path, "", &Value::Null)
        .ok();
}
