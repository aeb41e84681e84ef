//! Pod fields that hang on a feature gate.
//!
//! With its gate off, such a field is dropped after admission. A manifest that has it then looks like a change on
//! every sync, and passes. So the guard stays silent until the release in which the gate is locked on.

use std::cell::OnceCell;

use crate::model::Write;
use crate::model::constraint::PreparedExemption;
use crate::object::{Json, Kind, Pair};

pub const EXEMPTION: &str = "fields that a feature gate may drop";

const STILL_GATED: u16 = u16::MAX;
/// No gated field lies deeper in a pod.
const MAX_DEPTH: usize = 12;

struct Gated {
    /// The keys that it occurs under, with list items passed over.
    parents: &'static [&'static str],
    key: &'static str,
    /// A value that needs no gate.
    apart_from: Option<&'static str>,
    locked_from: u16,
}

const fn gated(parents: &'static [&'static str], key: &'static str, locked_from: u16) -> Gated {
    Gated {
        parents,
        key,
        apart_from: None,
        locked_from,
    }
}

const AFFINITY_TERMS: &[&str] = &[
    "requiredDuringSchedulingIgnoredDuringExecution",
    "podAffinityTerm",
];
const CONTAINERS: &[&str] = &["containers", "initContainers"];
const SPREAD: &[&str] = &["topologySpreadConstraints"];

/// Its place in [`FIELDS`].
const IMAGE_VOLUME: u64 = 1;
const FIELDS: &[Gated] = &[
    gated(&["volumes"], "image", 36),
    gated(SPREAD, "minDomains", 30),
    gated(&["spec"], "schedulingGates", 30),
    gated(&["securityContext"], "appArmorProfile", 31),
    gated(SPREAD, "nodeAffinityPolicy", 33),
    gated(SPREAD, "nodeTaintsPolicy", 33),
    gated(AFFINITY_TERMS, "matchLabelKeys", 33),
    gated(AFFINITY_TERMS, "mismatchLabelKeys", 33),
    gated(&["volumeMounts"], "recursiveReadOnly", 33),
    gated(&["initContainers"], "restartPolicy", 33),
    gated(&["preStop", "postStart"], "sleep", 34),
    gated(&["securityContext"], "supplementalGroupsPolicy", 35),
    gated(&["spec"], "resourceClaims", 35),
    gated(&["resources"], "claims", 35),
    gated(CONTAINERS, "resizePolicy", 35),
    gated(&["spec"], "hostUsers", 36),
    Gated {
        apart_from: Some("Default"),
        ..gated(&["securityContext"], "procMount", 36)
    },
    gated(&["securityContext"], "seLinuxChangePolicy", 36),
    gated(&["spec"], "volumeAttributesClassName", 36),
    gated(&["spec"], "hostnameOverride", 37),
    gated(SPREAD, "matchLabelKeys", STILL_GATED),
    gated(&["spec"], "resources", STILL_GATED),
    gated(&["containers"], "restartPolicy", STILL_GATED),
    Gated {
        apart_from: Some("Always"),
        ..gated(&["initContainers"], "restartPolicy", STILL_GATED)
    },
    gated(CONTAINERS, "restartPolicyRules", STILL_GATED),
    gated(&["sources"], "clusterTrustBundle", STILL_GATED),
    gated(&["sources"], "podCertificate", STILL_GATED),
    gated(&["lifecycle"], "stopSignal", STILL_GATED),
    gated(&["valueFrom"], "fileKeyRef", STILL_GATED),
    gated(&["spec"], "workloadRef", STILL_GATED),
    gated(&["spec"], "schedulingGroup", STILL_GATED),
    gated(&["spec"], "evictionResponders", STILL_GATED),
    gated(&["emptyDir"], "mode", STILL_GATED),
    gated(&["grpc"], "mode", STILL_GATED),
    gated(&["httpGet"], "protocol", STILL_GATED),
    gated(&["volumeMounts"], "bindMountOptions", STILL_GATED),
    gated(
        &["secret", "configMap", "projected", "downwardAPI"],
        "defaultUser",
        STILL_GATED,
    ),
    gated(
        &[
            "items",
            "serviceAccountToken",
            "clusterTrustBundle",
            "podCertificate",
        ],
        "user",
        STILL_GATED,
    ),
];
const _: () = assert!(FIELDS.len() <= u64::BITS as usize);

/// Tells the differences in a Pod or a Job's template that may come from a gated field. One that the live pod uses
/// somewhere is never dropped.
pub fn may_be_dropped<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let spec = if write.kind == Kind::POD {
        "spec"
    } else {
        "spec.template.spec"
    };
    let (live, sent) = (write.live.at(spec), write.sent.at(spec));
    let unlocked = bits(|field| !write.is_at_least(field.locked_from));
    let adds_image_volume = used_in("volumes", sent.get("volumes"), MAX_DEPTH - 1) & IMAGE_VOLUME;
    let droppable = OnceCell::new();
    Box::new(move |pair: &Pair<'_>| {
        let (mut involved, mut parent) = (0, "");
        for key in pair.path.keys() {
            involved |= named(parent, key, pair.sent);
            // An image volume takes its mounts with it.
            involved |= if matches!(key, "volumes" | "volumeMounts") {
                adds_image_volume
            } else {
                0
            };
            parent = key;
        }
        involved = (involved | used_in(parent, pair.sent, 0)) & unlocked;
        involved != 0 && involved & droppable.get_or_init(|| !used_in("spec", live, 0)) != 0
    })
}

/// One bit for each of [`FIELDS`].
fn bits(test: impl Fn(&Gated) -> bool) -> u64 {
    FIELDS.iter().enumerate().fold(0, |bits, (place, field)| {
        bits | u64::from(test(field)) << place
    })
}

fn named(parent: &str, key: &str, value: Json<'_>) -> u64 {
    bits(|field| {
        field.key == key
            && field.parents.contains(&parent)
            && !field.apart_from.is_some_and(|plain| value.is(plain))
    })
}

/// The gated fields inside `value`, which is under the key `parent`.
fn used_in(parent: &str, value: Json<'_>, depth: usize) -> u64 {
    if depth > MAX_DEPTH {
        return 0;
    }
    let in_members = value
        .members()
        .map(|(key, member)| named(parent, &key, member) | used_in(&key, member, depth + 1));
    in_members
        .chain(value.items().map(|item| used_in(parent, item, depth + 1)))
        .fold(0, |all, bits| all | bits)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn is_refused(release: u16, live: &Value, edit: &Value) -> bool {
        let job = |spec| json!({"spec": {"template": {"spec": spec}}});
        super::super::tests::is_refused(Kind::JOB, Some(release), &job(live), &job(edit))
    }

    #[test]
    fn a_new_field_is_refused_from_the_release_that_locks_its_gate() {
        let live = json!({"containers": [{"name": "c"}]});
        let mounted = json!([{"name": "c", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}]);
        for (edit, locked_from) in [
            (
                json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}}),
                35,
            ),
            (json!({"hostUsers": false}), 36),
            (
                json!({"volumes": [{"name": "v", "image": {}}], "containers": mounted}),
                36,
            ),
            (json!({"hostnameOverride": "a"}), 37),
        ] {
            assert!(
                !is_refused(locked_from - 1, &live, &edit) && is_refused(locked_from, &live, &edit),
                "{edit}"
            );
        }
    }

    #[test]
    fn a_gated_name_counts_only_in_its_own_place() {
        let volume = |kind: &str, source| json!({"volumes": [{"name": "v", kind: source}]});
        assert!(!is_refused(
            37,
            &volume("emptyDir", json!({})),
            &volume("emptyDir", json!({"mode": 448}))
        ));
        let file = |item| volume("secret", json!({"items": [item]}));
        assert!(!is_refused(
            37,
            &file(json!({"key": "a"})),
            &file(json!({"key": "a", "user": 1}))
        ));
        assert!(is_refused(
            37,
            &file(json!({"key": "a"})),
            &file(json!({"key": "a", "mode": 448}))
        ));
        assert!(!is_refused(
            34,
            &json!({"nodeSelector": {"hostUsers": "a"}}),
            &json!({"hostUsers": false})
        ));
    }

    #[test]
    fn a_field_that_the_live_pod_uses_is_not_dropped() {
        assert!(is_refused(
            34,
            &json!({"hostnameOverride": "a"}),
            &json!({"hostnameOverride": "b"})
        ));
        let init = |policy| json!({"initContainers": [{"name": "i", "restartPolicy": policy}]});
        let plain = json!({"initContainers": [{"name": "i"}]});
        assert!(is_refused(34, &plain, &init("Always")));
        assert!(!is_refused(34, &plain, &init("Never")));
    }
}
