//! Whether a volume can serve a claim and its pods. A transfer has to check that itself, since the binder compares
//! nothing once the two name each other.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{
    Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolume, Pod, PodSpec,
};
use serde_json::json;

use crate::cluster::objects::Object;
use crate::object::Quantity;
use crate::ops::storage::{Claim, ClaimName, Volume, requested_size};

/// This annotation is older than `storageClassName`, and outranks it.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const DEFAULT_VOLUME_MODE: &str = "Filesystem";

/// The text that begins an error from `check_claim` or `check_nodes`.
pub fn misfit(volume: &Volume, claim: &ClaimName) -> String {
    format!("the volume {} does not fit {claim}", volume.name())
}

pub fn check_claim(volume: &Volume, claim: &Claim) -> Result<()> {
    let size = volume.size();
    let request = requested_size(claim).unwrap_or_default();
    ensure!(
        Quantity::parse(size) >= Quantity::parse(request),
        "it has {size}, and the PVC asks for {request}"
    );

    let offered = volume.spec.clone().unwrap_or_default();
    let wanted = claim.spec.clone().unwrap_or_default();
    let offered_modes = offered.access_modes.unwrap_or_default();
    for mode in wanted.access_modes.unwrap_or_default() {
        ensure!(
            offered_modes.contains(&mode),
            "it lacks the access mode {mode}"
        );
    }

    check_equal(
        "volume mode",
        offered.volume_mode.as_deref().or(Some(DEFAULT_VOLUME_MODE)),
        wanted.volume_mode.as_deref().or(Some(DEFAULT_VOLUME_MODE)),
    )?;
    check_equal(
        "storage class",
        volume
            .annotation(CLASS_ANNOTATION)
            .or(offered.storage_class_name.as_deref()),
        claim
            .annotation(CLASS_ANNOTATION)
            .or(wanted.storage_class_name.as_deref()),
    )?;
    check_equal(
        "attributes class",
        offered.volume_attributes_class_name.as_deref(),
        wanted.volume_attributes_class_name.as_deref(),
    )
}

fn check_equal(property: &str, of_volume: Option<&str>, of_claim: Option<&str>) -> Result<()> {
    let of_volume = of_volume.unwrap_or_default();
    let of_claim = of_claim.unwrap_or_default();
    ensure!(
        of_volume == of_claim,
        "its {property} is {of_volume:?}, and the PVC's is {of_claim:?}"
    );
    Ok(())
}

/// The selector of the nodes that can reach the volume, if not all can.
pub fn node_affinity(volume: &PersistentVolume) -> Option<&NodeSelector> {
    let affinity = volume.spec.as_ref()?.node_affinity.as_ref()?;
    affinity.required.as_ref()
}

/// Each pod must have some node that both it and the volume's affinity allow.
pub fn check_nodes(
    affinity: &NodeSelector,
    nodes: &[Object<Node>],
    pods: &[Object<Pod>],
) -> Result<()> {
    let reaching_nodes: Vec<_> = nodes
        .iter()
        .filter(|node| selects(affinity, node))
        .collect();
    let Some(example) = reaching_nodes.first() else {
        let terms = json!(affinity.node_selector_terms);
        bail!("no node matches its node affinity, {terms}");
    };
    for pod in pods {
        let Some(spec) = &pod.spec else { continue };
        ensure!(
            reaching_nodes.iter().any(|node| may_run_on(spec, node)),
            "the pod {} may run on no node that reaches it, such as {}",
            pod.name(),
            example.name()
        );
    }
    Ok(())
}

fn may_run_on(pod: &PodSpec, node: &Object<Node>) -> bool {
    let mut wanted_labels = pod.node_selector.iter().flatten();
    let has_labels = wanted_labels.all(|(key, value)| label_of(node, key) == Some(value));
    has_labels && required_affinity(pod).is_none_or(|affinity| selects(affinity, node))
}

fn required_affinity(pod: &PodSpec) -> Option<&NodeSelector> {
    let affinity = pod.affinity.as_ref()?.node_affinity.as_ref()?;
    affinity
        .required_during_scheduling_ignored_during_execution
        .as_ref()
}

fn label_of<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    let labels = node.metadata.labels.as_ref()?;
    labels.get(key).map(String::as_str)
}

fn selects(selector: &NodeSelector, node: &Object<Node>) -> bool {
    let mut terms = selector.node_selector_terms.iter();
    terms.any(|term| term_selects(term, node))
}

fn term_selects(term: &NodeSelectorTerm, node: &Object<Node>) -> bool {
    let on_labels = term.match_expressions.as_deref().unwrap_or_default();
    let on_fields = term.match_fields.as_deref().unwrap_or_default();
    // To Kubernetes, a term with nothing in it selects no node.
    if on_labels.is_empty() && on_fields.is_empty() {
        return false;
    }
    let labels_match = on_labels
        .iter()
        .all(|requirement| is_met(requirement, label_of(node, &requirement.key)));
    // The name is the only field of a node that a term can test.
    let fields_match = on_fields
        .iter()
        .all(|requirement| is_met(requirement, Some(node.name())));
    labels_match && fields_match
}

fn is_met(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let listed = requirement.values.as_deref().unwrap_or_default();
    let is_listed = listed.iter().any(|listed| Some(listed.as_str()) == value);
    let number = value.and_then(|value| value.parse::<i64>().ok());
    let limit = listed.first().and_then(|limit| limit.parse::<i64>().ok());
    match (requirement.operator.as_str(), number, limit) {
        ("In", ..) => is_listed,
        ("NotIn", ..) => !is_listed,
        ("Exists", ..) => value.is_some(),
        ("DoesNotExist", ..) => value.is_none(),
        ("Gt", Some(number), Some(limit)) => number > limit,
        ("Lt", Some(number), Some(limit)) => number < limit,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Why a volume of 1Gi does not fit a claim with this change to its spec. Empty if it fits.
    fn cause_of_misfit(change: &Value) -> String {
        let volume = json!({"spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": "a",
        }});
        let mut claim = json!({"spec": {
            "resources": {"requests": {"storage": "1024Mi"}},
            "storageClassName": "a",
        }});
        json_patch::merge(&mut claim["spec"], change);
        let volume = Volume::from_value(&volume).unwrap();
        let claim = Claim::from_value(&claim).unwrap();
        match check_claim(&volume, &claim) {
            Ok(()) => String::new(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_misfit_names_its_cause() {
        for (change, expected) in [
            (
                json!({"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem"}),
                "",
            ),
            (
                json!({"resources": {"requests": {"storage": "1100M"}}}),
                "it has 1Gi, and the PVC asks for 1100M",
            ),
            (
                json!({"accessModes": ["ReadWriteMany"]}),
                "it lacks the access mode ReadWriteMany",
            ),
            (
                json!({"volumeMode": "Block"}),
                r#"its volume mode is "Filesystem", and the PVC's is "Block""#,
            ),
            (
                json!({"storageClassName": null}),
                r#"its storage class is "a", and the PVC's is """#,
            ),
            (
                json!({"volumeAttributesClassName": "b"}),
                r#"its attributes class is "", and the PVC's is "b""#,
            ),
        ] {
            assert_eq!(cause_of_misfit(&change), expected);
        }
    }

    fn node_in_zone(zone: &str) -> Object<Node> {
        let metadata = json!({"name": format!("n{zone}"), "labels": {"zone": zone}});
        Object::from_value(&json!({"metadata": metadata})).unwrap()
    }

    fn zone_term(operator: &str, value: &str) -> Value {
        json!({"matchExpressions": [{"key": "zone", "operator": operator, "values": [value]}]})
    }

    /// Checks a volume with this term against nodes in the zones 1 and 2, and a pod that must run in zone 2.
    fn check_term(term: &Value) -> Result<(), String> {
        let affinity = json!({"nodeSelectorTerms": [term]}).to_string();
        let affinity = serde_json::from_str(&affinity).unwrap();
        let nodes = [node_in_zone("1"), node_in_zone("2")];
        let pod = json!({"metadata": {"name": "db"}, "spec": {"nodeSelector": {"zone": "2"}}});
        let pods = [Object::from_value(&pod).unwrap()];
        check_nodes(&affinity, &nodes, &pods).map_err(|error| error.to_string())
    }

    #[test]
    fn a_node_must_suit_both_the_volume_and_each_pod() {
        for term in [
            zone_term("In", "2"),
            zone_term("NotIn", "1"),
            zone_term("Gt", "1"),
            zone_term("Exists", ""),
        ] {
            assert_eq!(check_term(&term), Ok(()));
        }
        assert_eq!(
            check_term(&zone_term("Lt", "2")).unwrap_err(),
            "the pod db may run on no node that reaches it, such as n1"
        );
        for term in [
            zone_term("In", "3"),
            zone_term("DoesNotExist", ""),
            json!({}),
        ] {
            assert!(
                check_term(&term)
                    .unwrap_err()
                    .starts_with("no node matches")
            );
        }
    }
}
