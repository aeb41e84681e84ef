//! An `ApplicationSet`'s cluster generator, with stand-ins for the clusters that only Argo CD knows.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::context::Context;
use super::registered::Registered;
use crate::gitops::Metadata;
use crate::gitops::argo::{self, normalized};
use crate::render::cluster::IN_CLUSTER;
use crate::render::failure::MissingInput;

const OWN_SERVER: &str = "https://kubernetes.default.svc";
/// Marks the parameters of a stand-in, through any matrix or merge.
const STAND_IN: &str = "gitops-guard.io/stand-in";

/// `listed` has the names for which a merge around the generator has values.
pub fn parameters(
    context: &mut Context,
    spec: &argo::ClusterGenerator,
    listed: &BTreeSet<String>,
) -> Vec<Value> {
    let ([in_git, on_other_side], selector) = (context.sources.registered(), &spec.selector);
    context
        .plan
        .consulted
        .extend(in_git.iter().map(|it| it.file.clone()));
    // It goes by both sides, so that a change which takes a label away still takes the application away.
    let is_given = |key: &str| {
        in_git
            .iter()
            .chain(on_other_side)
            .any(|it| it.metadata.labels.contains_key(key))
    };
    let are_elsewhere = in_git.is_empty() || !selector.required_keys().all(is_given);

    let is_own = |it: &Registered| it.server == OWN_SERVER;
    let is_known = |name: &str| {
        name == IN_CLUSTER
            || in_git
                .iter()
                .any(|it| normalized(&it.name) == normalized(name))
    };
    let unknown = listed
        .iter()
        .filter(|name| (are_elsewhere || in_git.iter().all(is_own)) && !is_known(name));
    let mut stand_ins: Vec<_> = unknown.map(|name| [&**name; 2]).collect();
    if are_elsewhere || !stand_ins.is_empty() {
        context.job.omissions.insert(MissingInput::Clusters);
    }
    if are_elsewhere || (*selector == argo::Selector::default() && !in_git.iter().any(is_own)) {
        stand_ins.push([IN_CLUSTER, OWN_SERVER]);
    }
    let stand_in = |[name, server]: [&str; 2]| {
        let metadata = Metadata {
            labels: selector.match_labels.clone(),
            ..Metadata::default()
        };
        let mut parameters = Registered {
            name: name.into(),
            server: server.into(),
            metadata,
            ..Registered::default()
        }
        .parameters();
        parameters[STAND_IN] = true.into();
        parameters
    };
    let selected = in_git
        .iter()
        .filter(|it| selector.selects(&it.metadata.labels))
        .map(Registered::parameters);
    let all = selected.chain(stand_ins.into_iter().map(stand_in));
    if spec.flat_list {
        vec![json!({"clusters": Value::from_iter(all.map(|own| unmarked(own).0))})]
    } else {
        all.collect()
    }
}

/// The parameters as a template gets them, and whether they are a stand-in's.
pub fn unmarked(mut parameters: Value) -> (Value, bool) {
    let mark = parameters
        .as_object_mut()
        .and_then(|members| members.remove(STAND_IN));
    (parameters, mark.is_some())
}
