//! Pod fields that hang on a feature gate.
//!
//! With its gate off, such a field is dropped after admission. A manifest that has it then looks like a change on
//! every sync, and passes. A webhook cannot see gates, so it has to stay silent.

use std::sync::LazyLock;

use crate::object::{Json, Pattern};
use crate::rules::Change;
use crate::rules::row::table_pattern;

pub const CONDITION: &str = "no field is added that a feature gate may drop";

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

/// Gated fields whose names also have an ordinary use.
static PLACES: LazyLock<[(Pattern, u16); 3]> = LazyLock::new(|| {
    let places = [
        ("spec.initContainers[*].restartPolicy", 33),
        ("spec.containers[*].restartPolicy", STILL_GATED),
        ("spec.resources", STILL_GATED),
    ];
    places.map(|(path, stable)| (table_pattern(path), stable))
});

pub fn template_is_ungated(change: &Change<'_>) -> bool {
    is_ungated(change, change.live.at("spec.template"), change.sent.at("spec.template"))
}

pub fn pod_is_ungated(change: &Change<'_>) -> bool {
    is_ungated(change, change.live, change.sent)
}

/// A gated field that the live pod uses somewhere is never dropped.
fn is_ungated(change: &Change<'_>, live: Json<'_>, sent: Json<'_>) -> bool {
    let adds_name = |name| sent.get("spec").text().contains(name) && !live.get("spec").text().contains(name);
    let adds_place = |place: &Pattern| {
        let mut added = false;
        place.visit_changed(live, sent, &mut |pair| added |= pair.live.is_absent());
        added
    };
    let has_image_volume =
        |pod: Json<'_>| pod.at("spec.volumes").items().any(|volume| volume.get("image").is_present());
    let adds_gated = NAMES.iter().any(|(name, stable)| !change.is_at_least(*stable) && adds_name(name))
        || PLACES.iter().any(|(place, stable)| !change.is_at_least(*stable) && adds_place(place))
        || (has_image_volume(sent) && !has_image_volume(live));
    !adds_gated
}
