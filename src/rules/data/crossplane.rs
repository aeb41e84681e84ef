//! Crossplane's kinds, whose names no table can list.

use crate::object::Json;

/// What a kind is to Crossplane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crossplane {
    Managed,
    Composite,
    Claim,
}

impl Crossplane {
    /// From the categories of a CRD.
    pub fn of_categories(categories: &[impl AsRef<str>]) -> Option<Self> {
        let has = |wanted| {
            categories
                .iter()
                .any(|category| category.as_ref() == wanted)
        };
        let kinds = [
            (has("crossplane") && has("managed"), Self::Managed),
            (has("composite"), Self::Composite),
            (has("claim"), Self::Claim),
        ];
        kinds.into_iter().find_map(|(is, kind)| is.then_some(kind))
    }

    /// From the fields that Crossplane gives each such object, for when its CRD is not at hand. The chart's conditions
    /// go by the same fields.
    pub fn of_object(object: Json<'_>) -> Option<Self> {
        let fields = object.get("spec").pick(SPEC_FIELDS.map(|(field, _)| field));
        fields
            .into_iter()
            .zip(SPEC_FIELDS)
            .find_map(|(value, (_, kind))| value.is_present().then_some(kind))
    }

    /// What the object's deletion destroys. An explicit `Delete` among the management policies outranks
    /// `deletionPolicy: Orphan`.
    pub(super) fn destroys(self, object: Json<'_>, orphans: bool) -> Option<&'static str> {
        const COMPOSED: &str = "the resources that it composes";
        let [policies, deletion] = object
            .get("spec")
            .pick(["managementPolicies", "deletionPolicy"]);
        let has = |action| policies.items().any(|policy| policy.is(action));
        match self {
            Self::Managed => (has("Delete")
                || ((policies.is_absent() || has("*")) && !deletion.is("Orphan")))
            .then_some(super::operators::CLOUD_RESOURCE),
            // The garbage collector deletes what a composite owns, and a claim's own controller its composite.
            Self::Composite => (!orphans).then_some(COMPOSED),
            Self::Claim => Some(COMPOSED),
        }
    }
}

pub(super) const SPEC_FIELDS: [(&str, Crossplane); 6] = [
    ("forProvider", Crossplane::Managed),
    ("compositeDeletePolicy", Crossplane::Claim),
    ("crossplane", Crossplane::Composite),
    ("compositionRef", Crossplane::Composite),
    ("compositionSelector", Crossplane::Composite),
    ("compositionUpdatePolicy", Crossplane::Composite),
];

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
                    .destroys(parse(json!({"spec": spec})), true)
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
