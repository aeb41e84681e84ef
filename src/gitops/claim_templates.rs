//! The changes to a `StatefulSet`'s claim templates that recreating the set does not carry out, with the advice for
//! each. The guard's refusal and `mend` give the same advice.

pub const OTHER_STORAGE: &str = "Existing PVCs never follow their template. Revert this in Git, or add a StatefulSet \
                                 with a new name and copy the data to it";
pub const OTHER_TEMPLATES: &str = "A new or renamed volumeClaimTemplate starts empty. Revert this in Git, or add a \
                                   StatefulSet with a new name and give it the volumes with `gitops-guard move`";
/// The fields of a claim's spec that say what storage it has, and that can never change.
const STORAGE_KEYS: [&str; 3] = ["storageClassName", "accessModes", "volumeMode"];

/// The advice for a change of this field, such as `spec.volumeClaimTemplates[0].metadata.name`, if it is such a change.
pub fn claim_template_advice(field: &str) -> Option<&'static str> {
    let in_template = field.strip_prefix("spec.volumeClaimTemplates")?;
    if STORAGE_KEYS.iter().any(|key| in_template.contains(key)) {
        return Some(OTHER_STORAGE);
    }
    let is_whole_template = in_template.starts_with('[') && !in_template.contains('.');
    if is_whole_template || in_template.ends_with("].metadata.name") {
        return Some(OTHER_TEMPLATES);
    }
    None
}
