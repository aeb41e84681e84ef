//! Crossplane's kinds. Providers and users define them, so no table can list their names.

use super::operators::CLOUD_RESOURCE;
use crate::object::Json;

const COMPOSED_RESOURCES: &str = "the resources that it composes";

/// What a kind is to Crossplane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossplane {
    Managed,
    Composite,
    Claim,
}

/// What a delete does to the objects that the deleted object owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependents {
    Deleted,
    Orphaned,
}

/// The fields of `spec` that identify each of these kinds. The first field that is present decides.
pub const SPEC_FIELDS: [(&str, Crossplane); 6] = [
    ("forProvider", Crossplane::Managed),
    ("compositeDeletePolicy", Crossplane::Claim),
    ("crossplane", Crossplane::Composite),
    ("compositionRef", Crossplane::Composite),
    ("compositionSelector", Crossplane::Composite),
    ("compositionUpdatePolicy", Crossplane::Composite),
];

impl Crossplane {
    /// Recognises a kind by the categories in its CRD.
    pub fn of_categories(categories: &[impl AsRef<str>]) -> Option<Self> {
        let has = |wanted: &str| categories.iter().any(|name| name.as_ref() == wanted);
        if has("crossplane") && has("managed") {
            Some(Self::Managed)
        } else if has("composite") {
            Some(Self::Composite)
        } else if has("claim") {
            Some(Self::Claim)
        } else {
            None
        }
    }

    /// Recognises an object by its fields, for when its CRD is not known.
    pub fn of_object(object: Json<'_>) -> Option<Self> {
        let spec = object.get("spec");
        for (field, kind) in SPEC_FIELDS {
            if spec.get(field).is_present() {
                return Some(kind);
            }
        }
        None
    }

    /// What deleting the object destroys, as a noun phrase such as "the resources that it composes".
    pub fn destroys(self, object: Json<'_>, dependents: Dependents) -> Option<&'static str> {
        match self {
            Self::Managed if deletes_external_resource(object) => Some(CLOUD_RESOURCE),
            // The garbage collector deletes what a composite owns, so orphaning spares it.
            Self::Composite if dependents == Dependents::Deleted => Some(COMPOSED_RESOURCES),
            // Crossplane itself deletes the composite of a claim, so orphaning does not spare it.
            Self::Claim => Some(COMPOSED_RESOURCES),
            Self::Managed | Self::Composite => None,
        }
    }
}

/// Whether deleting a managed resource deletes its cloud resource. An explicit `Delete` in `managementPolicies`
/// overrides `deletionPolicy: Orphan`.
fn deletes_external_resource(managed_resource: Json<'_>) -> bool {
    let policies = managed_resource.at("spec.managementPolicies");
    let lists = |action: &str| policies.items().any(|policy| policy.is(action));
    let has_default_policies = policies.is_absent() || lists("*");
    let is_orphaned = managed_resource.at("spec.deletionPolicy").is("Orphan");
    lists("Delete") || (has_default_policies && !is_orphaned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn a_managed_resource_is_deleted_by_both_of_its_policies() {
        for (spec, deletes) in [
            (json!({}), true),
            (
                json!({"deletionPolicy": "Delete", "managementPolicies": ["*"]}),
                true,
            ),
            (
                json!({"deletionPolicy": "Orphan", "managementPolicies": ["*"]}),
                false,
            ),
            (
                json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Create", "Delete"]}),
                true,
            ),
            (
                json!({"deletionPolicy": "Delete", "managementPolicies": ["Observe"]}),
                false,
            ),
            (json!({"managementPolicies": []}), false),
        ] {
            assert_eq!(
                Crossplane::Managed
                    .destroys(parse(json!({"spec": spec})), Dependents::Orphaned)
                    .is_some(),
                deletes,
                "{spec}"
            );
        }
    }

    #[test]
    fn a_kind_is_known_by_its_categories_or_else_by_its_fields() {
        let of = |categories: &[&str]| Crossplane::of_categories(categories);
        assert_eq!(
            of(&["crossplane", "managed", "aws"]),
            Some(Crossplane::Managed)
        );
        assert_eq!(
            [of(&["composite"]), of(&["claim"])],
            [Crossplane::Composite, Crossplane::Claim].map(Some)
        );
        assert_eq!(of(&["crossplane", "provider"]), None);
        let of = |spec| Crossplane::of_object(parse(json!({"spec": spec})));
        assert_eq!(of(json!({"forProvider": {}})), Some(Crossplane::Managed));
        assert_eq!(
            of(json!({"compositionRef": {}, "compositeDeletePolicy": "Background"})),
            Some(Crossplane::Claim)
        );
        assert_eq!(of(json!({"replicas": 1})), None);
    }
}
