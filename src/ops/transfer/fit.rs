//! Whether a volume can serve a claim. The binder compares nothing once the two name each other.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::storage::size_of;
use crate::object::Quantity;
use crate::ops::procedure::objects::{items, name_of, text};

pub fn check(volume: &Value, claim: &Value) -> Result<()> {
    let (has, asks) = (&volume["spec"], &claim["spec"]);
    let (size, request) = (
        size_of(volume),
        text(&asks["resources"]["requests"]["storage"]),
    );
    ensure!(
        Quantity::parse(size) >= Quantity::parse(request),
        "it has {size}, and the claim asks for {request}"
    );
    for mode in items(&asks["accessModes"]) {
        ensure!(
            items(&has["accessModes"]).contains(mode),
            "it lacks the access mode {}",
            text(mode)
        );
    }
    for ((property, own), (_, wanted)) in properties(volume).into_iter().zip(properties(claim)) {
        ensure!(
            own == wanted,
            "its {property} is {own:?}, and the claim's is {wanted:?}"
        );
    }
    Ok(())
}

/// What must be the same in both. The old annotation of the class outranks the field.
fn properties(object: &Value) -> [(&str, &str); 3] {
    let (spec, annotations) = (&object["spec"], &object["metadata"]["annotations"]);
    let class = annotations
        .get("volume.beta.kubernetes.io/storage-class")
        .unwrap_or(&spec["storageClassName"]);
    [
        (
            "volume mode",
            spec["volumeMode"].as_str().unwrap_or("Filesystem"),
        ),
        ("storage class", text(class)),
        ("attributes class", text(&spec["volumeAttributesClassName"])),
    ]
}

/// The selector of the nodes that can reach the volume, if not all can.
pub fn reach(volume: &Value) -> Option<&Value> {
    volume["spec"]["nodeAffinity"].get("required")
}

/// Each pod must have some node that both it and the volume allow.
pub fn check_nodes(reach: &Value, nodes: &[Value], pods: &[Value]) -> Result<()> {
    let near = Vec::from_iter(nodes.iter().filter(|node| selects(reach, node)));
    ensure!(
        !near.is_empty(),
        "no node matches its node affinity, {}",
        reach["nodeSelectorTerms"]
    );
    for pod in pods {
        let (name, example) = (name_of(pod), name_of(near[0]));
        ensure!(
            near.iter().any(|node| allows(&pod["spec"], node)),
            "the pod {name} may run on no node that reaches it, such as {example}"
        );
    }
    Ok(())
}

fn allows(pod: &Value, node: &Value) -> bool {
    let required =
        pod["affinity"]["nodeAffinity"].get("requiredDuringSchedulingIgnoredDuringExecution");
    let mut labels = pod["nodeSelector"].as_object().into_iter().flatten();
    labels.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && required.is_none_or(|it| selects(it, node))
}

fn selects(selector: &Value, node: &Value) -> bool {
    items(&selector["nodeSelectorTerms"]).iter().any(|term| {
        let [labels, fields] = ["matchExpressions", "matchFields"].map(|key| items(&term[key]));
        // A term with nothing in it selects no node, and the name is the only field that one can test.
        !(labels.is_empty() && fields.is_empty())
            && labels
                .iter()
                .all(|it| holds(it, node["metadata"]["labels"][text(&it["key"])].as_str()))
            && fields.iter().all(|it| holds(it, Some(name_of(node))))
    })
}

fn holds(requirement: &Value, value: Option<&str>) -> bool {
    let is_listed = || {
        items(&requirement["values"])
            .iter()
            .any(|listed| listed.as_str() == value)
    };
    let numbers = || {
        Some((
            value?.parse::<i64>().ok()?,
            text(&requirement["values"][0]).parse::<i64>().ok()?,
        ))
    };
    match text(&requirement["operator"]) {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, limit)| value > limit),
        "Lt" => numbers().is_some_and(|(value, limit)| value < limit),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misfit_names_its_cause() {
        let volume = json!({"spec": {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "a"}});
        let said = |edit: Value| {
            let mut claim = json!({"spec": {"resources": {"requests": {"storage": "1024Mi"}}, "storageClassName": "a"}});
            json_patch::merge(&mut claim["spec"], &edit);
            check(&volume, &claim)
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default()
        };
        for (edit, expected) in [
            (
                json!({"accessModes": ["ReadWriteOnce"], "volumeMode": "Filesystem"}),
                "",
            ),
            (
                json!({"resources": {"requests": {"storage": "1100M"}}}),
                "it has 1Gi, and the claim asks for 1100M",
            ),
            (
                json!({"accessModes": ["ReadWriteMany"]}),
                "it lacks the access mode ReadWriteMany",
            ),
            (
                json!({"volumeMode": "Block"}),
                r#"its volume mode is "Filesystem", and the claim's is "Block""#,
            ),
            (
                json!({"storageClassName": null}),
                r#"its storage class is "a", and the claim's is """#,
            ),
            (
                json!({"volumeAttributesClassName": "b"}),
                r#"its attributes class is "", and the claim's is "b""#,
            ),
        ] {
            assert_eq!(said(edit), expected);
        }
    }

    #[test]
    fn a_node_must_suit_both_the_volume_and_each_pod() {
        let nodes = ["1", "2"].map(
            |zone| json!({"metadata": {"name": format!("n{zone}"), "labels": {"zone": zone}}}),
        );
        let zone = |operator: &str, value: &str| json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": operator, "values": [value]}]}]});
        let pod = json!({"metadata": {"name": "db"}, "spec": {"nodeSelector": {"zone": "2"}}});
        let said = |reach: Value| {
            check_nodes(&reach, &nodes, std::slice::from_ref(&pod)).map_err(|it| it.to_string())
        };
        for reach in [
            zone("In", "2"),
            zone("NotIn", "1"),
            zone("Gt", "1"),
            zone("Exists", ""),
        ] {
            assert_eq!(said(reach), Ok(()));
        }
        assert_eq!(
            said(zone("Lt", "2")).unwrap_err(),
            "the pod db may run on no node that reaches it, such as n1"
        );
        for reach in [
            zone("In", "3"),
            zone("DoesNotExist", ""),
            json!({"nodeSelectorTerms": [{}]}),
        ] {
            assert!(said(reach).unwrap_err().starts_with("no node matches"));
        }
    }
}
