//! Pod fields that hang on a feature gate.
//!
//! With its gate off, such a field is dropped after admission. A manifest that has it then looks like a change on
//! every sync, and passes. A webhook cannot see gates, so it has to stay silent.

use crate::model::Write;
use crate::object::{Json, Kind, Pair};

pub const EXEMPTION: &str = "fields that a feature gate may drop";

const STILL_GATED: u16 = u16::MAX;

/// Names that occur nowhere else in a pod, each with the release from which its gate is locked on.
const NAMES: [(&str, u16); 24] = [
    ("\"minDomains\"", 30),
    ("\"schedulingGates\"", 30),
    ("\"appArmorProfile\"", 31),
    ("\"nodeAffinityPolicy\"", 33),
    ("\"nodeTaintsPolicy\"", 33),
    ("\"mismatchLabelKeys\"", 33),
    ("\"recursiveReadOnly\"", 33),
    ("\"sleep\":", 34),
    ("\"matchLabelKeys\"", STILL_GATED),
    ("\"hostUsers\"", STILL_GATED),
    ("\"Unmasked\"", STILL_GATED),
    ("\"supplementalGroupsPolicy\"", STILL_GATED),
    ("\"seLinuxChangePolicy\"", STILL_GATED),
    ("\"resourceClaims\"", STILL_GATED),
    ("\"claims\"", STILL_GATED),
    ("\"resizePolicy\"", STILL_GATED),
    ("\"restartPolicyRules\"", STILL_GATED),
    ("\"clusterTrustBundle\"", STILL_GATED),
    ("\"podCertificate\"", STILL_GATED),
    ("\"stopSignal\"", STILL_GATED),
    ("\"fileKeyRef\"", STILL_GATED),
    ("\"hostnameOverride\"", STILL_GATED),
    ("\"volumeAttributesClassName\"", STILL_GATED),
    ("\"workloadRef\"", STILL_GATED),
];

/// Whether a difference in a Pod or a Job's template may come from a gated field. One that the live pod uses somewhere
/// is never dropped.
pub fn may_be_dropped(write: &Write<'_>, pair: &Pair<'_>) -> bool {
    let spec = if write.kind == Kind::POD { "spec" } else { "spec.template.spec" };
    let (live, sent) = (write.live.at(spec), write.sent.at(spec));
    let keys: Vec<_> = pair.path.keys().collect();
    let involves = |name: &str| pair.sent.text().contains(name) || keys.contains(&name.trim_matches(['"', ':']));
    let by_name =
        NAMES.iter().any(|(name, locked)| !write.is_at_least(*locked) && involves(name) && !live.text().contains(name));

    // These gated fields have names with an ordinary use as well. An image volume takes its mounts with it.
    let has_image_volume = |spec: Json<'_>| spec.get("volumes").items().any(|volume| volume.get("image").is_present());
    let by_place = match keys[..] {
        [.., "initContainers", "restartPolicy"] => pair.live.is_absent() && !write.is_at_least(33),
        [.., "containers", "restartPolicy"] | ["spec", "resources"] | ["spec", "template", "spec", "resources"] => {
            pair.live.is_absent()
        }
        _ => {
            (keys.contains(&"volumes") || keys.contains(&"volumeMounts"))
                && has_image_volume(sent)
                && !has_image_volume(live)
        }
    };
    by_name || by_place
}
