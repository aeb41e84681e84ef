//! The pod fields that depend on a feature gate, which the table's rows for Pods and Jobs exempt.
//!
//! With its feature gate off, such a field is dropped after admission. A manifest that has it looks like a change on
//! every sync, and yet the API server accepts it. So the guard ignores the field until the Kubernetes version in which
//! the gate is locked on.

use std::cell::OnceCell;
use std::collections::HashSet;

use crate::model::Write;
use crate::model::constraint::PreparedExemption;
use crate::object::{Json, Kind, Pair};

/// How the generated `docs/fields.md` describes [`may_be_dropped`].
pub const EXEMPTION: &str = "fields that a feature gate may drop";

/// How deep to search a pod. No gated field lies deeper.
const MAX_DEPTH: usize = 12;
/// The `locked_since` of a feature gate that no known Kubernetes version has locked.
const STILL_GATED: u16 = u16::MAX;

#[derive(PartialEq, Eq, Hash)]
struct GatedField {
    /// The keys of the objects or lists in which the field can occur. List indexes are ignored.
    parent_keys: &'static [&'static str],
    key: &'static str,
    ungated_value: Option<&'static str>,
    /// The Kubernetes minor version from which the feature gate cannot be turned off.
    locked_since: u16,
}

type GatedFields = HashSet<&'static GatedField>;

const AFFINITY_TERMS: &[&str] = &[
    "requiredDuringSchedulingIgnoredDuringExecution",
    "podAffinityTerm",
];
const CONTAINERS: &[&str] = &["containers", "initContainers"];
const SPREAD_CONSTRAINTS: &[&str] = &["topologySpreadConstraints"];
const FILE_VOLUMES: &[&str] = &["secret", "configMap", "projected", "downwardAPI"];
const PROJECTED_FILES: &[&str] = &[
    "items",
    "serviceAccountToken",
    "clusterTrustBundle",
    "podCertificate",
];

const IMAGE_VOLUME: GatedField = gated(&["volumes"], "image", 36);
const GATED_FIELDS: &[GatedField] = &[
    IMAGE_VOLUME,
    gated(SPREAD_CONSTRAINTS, "minDomains", 30),
    gated(&["spec"], "schedulingGates", 30),
    gated(&["securityContext"], "appArmorProfile", 31),
    gated(SPREAD_CONSTRAINTS, "nodeAffinityPolicy", 33),
    gated(SPREAD_CONSTRAINTS, "nodeTaintsPolicy", 33),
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
    gated(&["securityContext"], "procMount", 36).unless_it_is("Default"),
    gated(&["securityContext"], "seLinuxChangePolicy", 36),
    gated(&["spec"], "volumeAttributesClassName", 36),
    gated(&["spec"], "hostnameOverride", 37),
    gated(SPREAD_CONSTRAINTS, "matchLabelKeys", STILL_GATED),
    gated(&["spec"], "resources", STILL_GATED),
    gated(&["containers"], "restartPolicy", STILL_GATED),
    gated(&["initContainers"], "restartPolicy", STILL_GATED).unless_it_is("Always"),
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
    gated(FILE_VOLUMES, "defaultUser", STILL_GATED),
    gated(PROJECTED_FILES, "user", STILL_GATED),
];

const fn gated(
    parent_keys: &'static [&'static str],
    key: &'static str,
    locked_since: u16,
) -> GatedField {
    GatedField {
        parent_keys,
        key,
        ungated_value: None,
        locked_since,
    }
}

impl GatedField {
    const fn unless_it_is(self, ungated_value: &'static str) -> Self {
        Self {
            ungated_value: Some(ungated_value),
            ..self
        }
    }

    fn matches(&self, parent_key: &str, key: &str, value: Json<'_>) -> bool {
        self.key == key
            && self.parent_keys.contains(&parent_key)
            && !self.ungated_value.is_some_and(|ungated| value.is(ungated))
    }
}

/// Returns a predicate for whether a difference in a Pod, or in a Job's template, may come from a field that the API
/// server will drop because its feature gate is off.
pub fn may_be_dropped<'a>(write: &Write<'a>) -> PreparedExemption<'a> {
    let write = *write;
    let pod_spec = if write.kind == Kind::POD {
        write.pair("spec")
    } else {
        write.pair("spec.template.spec")
    };
    let mut sent_volumes = pod_spec.sent.get("volumes").items();
    let has_image_volume = sent_volumes.any(|volume| volume.get("image").is_present());
    let used_by_live_pod = OnceCell::new();

    Box::new(move |difference: &Pair<'_>| {
        let mut involved = gated_fields_of(difference);
        // An image volume that is dropped takes its mounts with it.
        let concerns_volumes = difference
            .path
            .keys()
            .any(|key| key == "volumes" || key == "volumeMounts");
        if has_image_volume && concerns_volumes {
            involved.insert(&IMAGE_VOLUME);
        }
        involved.retain(|field| !write.is_at_least(field.locked_since));
        if involved.is_empty() {
            return false;
        }
        // The API server never drops a field that the live pod uses somewhere.
        let used = used_by_live_pod.get_or_init(|| gated_fields_inside("spec", pod_spec.live));
        !involved.is_subset(used)
    })
}

/// The gated fields on the path to a difference, and inside its sent value.
fn gated_fields_of(difference: &Pair<'_>) -> GatedFields {
    let mut found = GatedFields::new();
    let mut parent_key = "";
    for key in difference.path.keys() {
        add_matches(&mut found, parent_key, key, difference.sent);
        parent_key = key;
    }
    found.extend(gated_fields_inside(parent_key, difference.sent));
    found
}

/// The gated fields inside `value`, which is under `key`.
fn gated_fields_inside(key: &str, value: Json<'_>) -> GatedFields {
    let mut found = GatedFields::new();
    search(&mut found, key, value, 0);
    found
}

fn search(found: &mut GatedFields, parent_key: &str, value: Json<'_>, depth: usize) {
    if depth > MAX_DEPTH {
        return;
    }
    for (key, member) in value.members() {
        add_matches(found, parent_key, &key, member);
        search(found, &key, member, depth + 1);
    }
    for item in value.items() {
        search(found, parent_key, item, depth + 1);
    }
}

fn add_matches(found: &mut GatedFields, parent_key: &str, key: &str, value: Json<'_>) {
    for field in GATED_FIELDS {
        if field.matches(parent_key, key, value) {
            found.insert(field);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Whether the table refuses a merge of `edit` into the pod spec of a Job.
    fn is_refused(release: u16, live: &Value, edit: &Value) -> bool {
        let job = |spec| json!({"spec": {"template": {"spec": spec}}});
        super::super::tests::is_refused(Kind::JOB, Some(release), &job(live), &job(edit))
    }

    #[test]
    fn a_new_field_is_refused_from_the_release_that_locks_its_gate() {
        let live = json!({"containers": [{"name": "c"}]});
        let groups_policy = json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}});
        let mounted_image = json!({
            "volumes": [{"name": "v", "image": {}}],
            "containers": [{"name": "c", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}],
        });
        for (edit, locked_since) in [
            (groups_policy, 35),
            (json!({"hostUsers": false}), 36),
            (mounted_image, 36),
            (json!({"hostnameOverride": "a"}), 37),
        ] {
            assert!(!is_refused(locked_since - 1, &live, &edit), "{edit}");
            assert!(is_refused(locked_since, &live, &edit), "{edit}");
        }
    }

    #[test]
    fn a_gated_name_counts_only_in_its_own_place() {
        let empty_dir = |source| json!({"volumes": [{"name": "v", "emptyDir": source}]});
        let with_mode = empty_dir(json!({"mode": 448}));
        assert!(!is_refused(37, &empty_dir(json!({})), &with_mode));

        let secret_file = |item| json!({"volumes": [{"name": "v", "secret": {"items": [item]}}]});
        let plain = secret_file(json!({"key": "a"}));
        let with_user = secret_file(json!({"key": "a", "user": 1}));
        let with_mode = secret_file(json!({"key": "a", "mode": 448}));
        assert!(!is_refused(37, &plain, &with_user));
        assert!(is_refused(37, &plain, &with_mode));

        let label_of_that_name = json!({"nodeSelector": {"hostUsers": "a"}});
        assert!(!is_refused(
            34,
            &label_of_that_name,
            &json!({"hostUsers": false})
        ));
    }

    #[test]
    fn a_field_that_the_live_pod_uses_is_not_dropped() {
        let hostname = |name| json!({"hostnameOverride": name});
        assert!(is_refused(34, &hostname("a"), &hostname("b")));

        let restarting =
            |policy| json!({"initContainers": [{"name": "i", "restartPolicy": policy}]});
        let plain = json!({"initContainers": [{"name": "i"}]});
        assert!(is_refused(34, &plain, &restarting("Always")));
        assert!(!is_refused(34, &plain, &restarting("Never")));
    }
}
