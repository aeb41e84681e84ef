//! The cluster generator of an `ApplicationSet`. Clusters are often registered with Argo CD outside Git. For those it
//! makes up placeholder clusters, so that the set's Applications can still be rendered and compared.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::gitops::Metadata;
use crate::gitops::argo::{self, normalized_name};
use crate::render::cluster::IN_CLUSTER;
use crate::render::missing::MissingInput;
use crate::render::plan::{ArgoCluster, Planner};
use crate::render::side::BySide;

/// The URL by which Argo CD knows the cluster that it runs in.
const LOCAL_SERVER: &str = "https://kubernetes.default.svc";
/// An extra parameter that marks a parameter set as belonging to a placeholder cluster. It is carried through any
/// matrix or merge around the generator.
const PLACEHOLDER_MARK: &str = "gitops-guard.io/stand-in";

/// Returns the parameters of each selected cluster. `overridden_clusters` are the cluster names for which a merge
/// generator around this one has overrides.
pub fn parameter_sets(
    planner: &mut Planner,
    spec: &argo::ClusterGenerator,
    overridden_clusters: &BTreeSet<String>,
) -> Vec<Value> {
    let selector = &spec.selector;
    let both_sides = planner.sources.argo_clusters();
    let in_git = &both_sides[planner.sources.side()];
    let mut parameter_sets = Vec::new();
    for cluster in in_git {
        planner.plan.consulted.insert(cluster.file.clone());
        if selector.selects(&cluster.metadata.labels) {
            parameter_sets.push(parameters_of(cluster));
        }
    }

    let selects_outside_git = in_git.is_empty() || requires_label_not_in_git(selector, both_sides);
    if selects_outside_git {
        planner.note_missing(MissingInput::Clusters);
    }
    // If Git has Secrets for remote clusters, it is assumed to have the Secrets of all of them.
    if selects_outside_git || in_git.iter().all(is_local) {
        for name in overridden_clusters
            .iter()
            .filter(|name| !is_known(name, in_git))
        {
            planner.note_missing(MissingInput::Clusters);
            parameter_sets.push(placeholder(name, name, selector));
        }
    }
    // Argo CD's own cluster needs no Secret. Without one it has no labels, so only an empty selector selects it.
    let selects_local_without_secret =
        *selector == argo::Selector::default() && !in_git.iter().any(is_local);
    if selects_outside_git || selects_local_without_secret {
        parameter_sets.push(placeholder(IN_CLUSTER, LOCAL_SERVER, selector));
    }

    if spec.flat_list {
        for parameters in &mut parameter_sets {
            take_placeholder_mark(parameters);
        }
        return vec![json!({"clusters": parameter_sets})];
    }
    parameter_sets
}

/// Removes the placeholder mark, so that no template sees it, and returns whether it was there.
pub fn take_placeholder_mark(parameters: &mut Value) -> bool {
    let Value::Object(members) = parameters else {
        return false;
    };
    members.remove(PLACEHOLDER_MARK).is_some()
}

/// Whether the selector requires a label that no cluster in Git has. Both sides are searched, so that a change that
/// removes a label still removes the Application.
fn requires_label_not_in_git(
    selector: &argo::Selector,
    clusters: &BySide<Vec<ArgoCluster>>,
) -> bool {
    selector.required_keys().any(|key| {
        let mut all_clusters = clusters.both().flatten();
        !all_clusters.any(|cluster| cluster.metadata.labels.contains_key(key))
    })
}

fn is_local(cluster: &ArgoCluster) -> bool {
    cluster.server == LOCAL_SERVER
}

fn is_known(name: &str, in_git: &[ArgoCluster]) -> bool {
    name == IN_CLUSTER
        || in_git
            .iter()
            .any(|cluster| normalized_name(&cluster.name) == normalized_name(name))
}

/// The parameters of a cluster that has just the labels which the selector asks for.
fn placeholder(name: &str, server: &str, selector: &argo::Selector) -> Value {
    let cluster = ArgoCluster {
        name: name.to_owned(),
        server: server.to_owned(),
        metadata: Metadata {
            labels: selector.match_labels.clone(),
            ..Metadata::default()
        },
        ..ArgoCluster::default()
    };
    let mut parameters = parameters_of(&cluster);
    parameters[PLACEHOLDER_MARK] = Value::Bool(true);
    parameters
}

fn parameters_of(cluster: &ArgoCluster) -> Value {
    json!({
        "name": cluster.name,
        "nameNormalized": normalized_name(&cluster.name),
        "server": cluster.server,
        "project": cluster.project,
        "metadata": {"labels": cluster.metadata.labels, "annotations": cluster.metadata.annotations},
    })
}
