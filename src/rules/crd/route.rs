//! Through which version to write a custom resource so that it loses nothing, and what may be lost all the same.
//!
//! The API server prunes an object three times: by the schema of the version that it is stored in, of the version in
//! the request, and of the storage version.

use std::fmt;

use super::definition::{Definition, Version};
use crate::object::Pattern;
use crate::schema::pruning::dropped_property;

pub struct Route<'a> {
    pub through: Version<'a>,
    /// Served versions in which objects may be stored with more than a write keeps. Reading through them tells.
    pub witnesses: Vec<Version<'a>>,
    pub blind_spot: Option<BlindSpot<'a>>,
}

/// A field that a write drops, and that no client can look for.
pub struct BlindSpot<'a> {
    stored_as: Version<'a>,
    property: Pattern,
    pruned_by: Version<'a>,
}

impl<'a> Route<'a> {
    /// Nothing, if the CRD serves no version.
    pub fn of(crd: Definition<'a>) -> Option<Self> {
        let storage = crd.storage();
        let served = || crd.versions().filter(|version| version.is_served());
        let holds_all =
            |version: &Version<'_>| dropped_property(storage.schema(), version.schema()).is_none();
        let through = if storage.is_served() {
            storage
        } else {
            served().find(holds_all).or_else(|| served().next())?
        };

        let mut route = Self {
            through,
            witnesses: Vec::new(),
            blind_spot: None,
        };
        if crd.converts_by_webhook() {
            // A webhook moves fields about, so the schemas do not tell what it keeps.
            route
                .witnesses
                .extend(served().filter(|version| version.name() != through.name()));
        } else if crd.prunes() {
            for stored_as in crd.versions().filter(|version| crd.has_stored(*version)) {
                let pruned_by = if stored_as.is_storage() {
                    through
                } else {
                    storage
                };
                let Some(property) = dropped_property(stored_as.schema(), pruned_by.schema())
                else {
                    continue;
                };
                if stored_as.is_served() {
                    route.witnesses.push(stored_as);
                } else {
                    route.blind_spot.get_or_insert(BlindSpot {
                        stored_as,
                        property,
                        pruned_by,
                    });
                }
            }
        }
        Some(route)
    }
}

impl fmt::Display for BlindSpot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stored_as, property, pruned_by) =
            (self.stored_as.name(), &self.property, self.pruned_by.name());
        write!(
            f,
            "objects stored as {stored_as}, which is not served, may have {property}, which {pruned_by} lacks"
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    /// Each version is a name, whether it is served, and one letter for each field. The last is the storage version.
    fn route(
        strategy: &str,
        versions: &[(&str, bool, &str)],
    ) -> Option<(String, Vec<String>, Option<String>)> {
        let version = |(name, served, fields): &(&str, bool, &str)| {
            let properties = Value::from_iter(
                fields
                    .chars()
                    .map(|field| (field, json!({"type": "string"}))),
            );
            let storage = *name == versions.last().unwrap().0;
            json!({"name": name, "served": served, "storage": storage, "schema": {"openAPIV3Schema": {"properties": properties}}})
        };
        let crd = json!({
            "spec": {"versions": Value::from_iter(versions.iter().map(version)), "conversion": {"strategy": strategy}},
            "status": {"storedVersions": ["v1", versions.last().unwrap().0]},
        });
        let Route {
            through,
            witnesses,
            blind_spot,
        } = Route::of(Definition(parse(crd)))?;
        let witnesses = witnesses
            .iter()
            .map(|version| version.name().into())
            .collect();
        Some((
            through.name().into(),
            witnesses,
            blind_spot.map(|spot| spot.to_string()),
        ))
    }

    #[test]
    fn an_old_version_with_more_fields_is_a_witness_if_it_is_served() {
        assert_eq!(
            route("None", &[("v1", true, "a"), ("v2", true, "ab")]),
            Some(("v2".into(), vec![], None))
        );
        assert_eq!(
            route("None", &[("v1", true, "ab"), ("v2", true, "a")])
                .unwrap()
                .1,
            ["v1"]
        );
        assert_eq!(
            route("None", &[("v1", false, "ab"), ("v2", true, "a")])
                .unwrap()
                .2
                .unwrap(),
            "objects stored as v1, which is not served, may have b, which v2 lacks"
        );
    }

    #[test]
    fn an_unserved_storage_version_is_reached_through_one_that_has_all_its_fields() {
        let versions = [("v1", true, "a"), ("v2", true, "ab"), ("v3", false, "ab")];
        assert_eq!(route("None", &versions), Some(("v2".into(), vec![], None)));
        assert_eq!(
            route("None", &[versions[0], versions[2]])
                .unwrap()
                .2
                .unwrap(),
            "objects stored as v3, which is not served, may have b, which v1 lacks"
        );
        assert_eq!(route("None", &[("v1", false, "a")]), None);
    }

    #[test]
    fn behind_a_webhook_every_other_version_that_is_served_is_a_witness() {
        assert_eq!(
            route("Webhook", &[("v1", true, "a"), ("v2", true, "a")])
                .unwrap()
                .1,
            ["v1"]
        );
        assert_eq!(
            route("Webhook", &[("v1", false, "a"), ("v2", true, "b")]),
            Some(("v2".into(), vec![], None))
        );
    }
}
