//! Label selectors: whether one matches an object, and which labels would make it.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::cluster::Fields;

pub type Labels = BTreeMap<String, String>;

/// Whether `labels` has every key and value of `wanted`. Both are JSON objects.
pub fn has_labels(labels: &Value, wanted: &Value) -> bool {
    let mut pairs = wanted.as_object().into_iter().flatten();
    pairs.all(|(key, value)| labels[key] == *value)
}

pub fn selects(workload: &Value, object: &Value) -> bool {
    let labels = object.at("metadata.labels");
    let mut expressions = workload.items("spec.selector.matchExpressions").iter();
    has_labels(labels, workload.at("spec.selector.matchLabels"))
        && expressions.all(|expression| holds(expression, labels))
}

fn holds(expression: &Value, labels: &Value) -> bool {
    let value = &labels[expression.text("key")];
    let is_listed = expression.items("values").contains(value);
    match expression.text("operator") {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => !value.is_null(),
        _ => value.is_null(),
    }
}

/// A merge patch of labels after which the workload's selector matches, whatever the object had. The selector matches
/// the workload's own pod template, so each key that it reads gets the template's value, or goes.
pub fn labels_to_match(workload: &Value) -> Map<String, Value> {
    let mut keys = Vec::new();
    let match_labels = workload.at("spec.selector.matchLabels").as_object();
    for (key, _) in match_labels.into_iter().flatten() {
        keys.push(key.as_str());
    }
    for expression in workload.items("spec.selector.matchExpressions") {
        keys.push(expression.text("key"));
    }
    let template = workload.at("spec.template.metadata.labels");
    keys.into_iter()
        .map(|key| (key.to_owned(), template[key].clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_labels_to_match_satisfy_expressions_too() {
        let workload = json!({"spec": {
            "selector": {"matchLabels": {"app": "shop"}, "matchExpressions": [
                {"key": "tier", "operator": "In", "values": ["front"]},
                {"key": "canary", "operator": "DoesNotExist"},
            ]},
            "template": {"metadata": {"labels": {"app": "shop", "tier": "front", "version": "2"}}},
        }});
        let mut pod =
            json!({"metadata": {"labels": {"app": "web", "canary": "1", "version": "1"}}});
        assert!(!selects(&workload, &pod));
        json_patch::merge(
            &mut pod["metadata"]["labels"],
            &labels_to_match(&workload).into(),
        );
        assert!(selects(&workload, &pod));
        assert_eq!(pod.label("version"), Some("1"));
    }
}
