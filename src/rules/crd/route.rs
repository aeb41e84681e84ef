//! Chooses the API version through which `migrate` and `scan --fix` write a custom resource so that it loses no field,
//! and reports the fields that it may lose anyway.
//!
//! The API server prunes an object three times: by the schema of the version that it is stored in, of the version in
//! the request, and of the storage version.

use std::fmt;

use super::definition::{Definition, Version};
use super::kept_version::noted_lost_field;
use crate::schema::pruning::dropped_property;

pub struct Route<'a> {
    /// The version to write through.
    pub through: Version<'a>,
    /// The served versions in which stored objects may have fields that a write would drop. Reading an object through
    /// them shows whether it has any.
    pub versions_to_read: Vec<Version<'a>>,
    pub unreadable_field: Option<UnreadableField<'a>>,
}

/// A field that a write drops, and that no client can look for since its version is not served.
#[derive(Clone)]
pub struct UnreadableField<'a> {
    stored_as: Version<'a>,
    property: String,
    pruned_by: Version<'a>,
}

impl<'a> Route<'a> {
    /// Returns `None` if the CRD serves no version.
    pub fn of(crd: Definition<'a>) -> Option<Self> {
        let through = version_to_write_through(crd)?;
        let mut route = Self {
            through,
            versions_to_read: Vec::new(),
            unreadable_field: None,
        };
        if crd.converts_by_webhook() {
            // A conversion webhook can move fields, so the schemas do not show which survive. Read every other version.
            route.versions_to_read = crd
                .served_versions()
                .filter(|version| version.name() != through.name())
                .collect();
        } else if crd.prunes() {
            for version in crd.versions() {
                if crd.has_stored(version) {
                    route.note_what_is_pruned_from(version, crd.storage());
                }
            }
        }
        Some(route)
    }

    fn note_what_is_pruned_from(&mut self, stored_as: Version<'a>, storage: Version<'a>) {
        let pruned_by = if stored_as.is_storage() {
            self.through
        } else {
            storage
        };
        let by_schema = dropped_property(stored_as.schema(), pruned_by.schema());
        let property = match by_schema {
            Some(property) => Some(property.to_string()),
            None => noted_lost_field(stored_as),
        };
        let Some(property) = property else {
            return;
        };
        if stored_as.is_served() {
            self.versions_to_read.push(stored_as);
        } else if self.unreadable_field.is_none() {
            self.unreadable_field = Some(UnreadableField {
                stored_as,
                property,
                pruned_by,
            });
        }
    }
}

/// Picks the storage version if it is served, or else a served version with all its fields, or else any served version.
fn version_to_write_through(crd: Definition<'_>) -> Option<Version<'_>> {
    let storage = crd.storage();
    if storage.is_served() {
        return Some(storage);
    }
    let with_all_fields = crd
        .served_versions()
        .find(|version| dropped_property(storage.schema(), version.schema()).is_none());
    with_all_fields.or_else(|| crd.served_versions().next())
}

impl fmt::Display for UnreadableField<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "objects stored as {}, which is not served, may have {}, which {} lacks",
            self.stored_as.name(),
            self.property,
            self.pruned_by.name()
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    /// Each letter of `fields` is a field of the version's schema.
    fn served(name: &str, fields: &str) -> Value {
        let properties: Value = fields
            .chars()
            .map(|field| (field, json!({"type": "string"})))
            .collect();
        json!({"name": name, "served": true, "schema": {"openAPIV3Schema": {"properties": properties}}})
    }

    fn unserved(name: &str, fields: &str) -> Value {
        let mut version = served(name, fields);
        version["served"] = json!(false);
        version
    }

    /// The last version is the storage version. Objects are stored in that one and in v1.
    fn route(conversion_strategy: &str, mut versions: Vec<Value>) -> Option<Route<'static>> {
        let storage = versions.last_mut().unwrap();
        storage["storage"] = json!(true);
        let stored_versions = json!(["v1", storage["name"]]);
        let crd = json!({
            "spec": {"versions": versions, "conversion": {"strategy": conversion_strategy}},
            "status": {"storedVersions": stored_versions},
        });
        Route::of(Definition(parse(crd)))
    }

    fn names_to_read(route: &Route<'_>) -> Vec<String> {
        let versions = route.versions_to_read.iter();
        versions.map(|version| version.name().into()).collect()
    }

    #[track_caller]
    fn assert_loses_nothing_through(route: &Route<'_>, version: &str) {
        assert_eq!(route.through.name(), version);
        assert!(route.versions_to_read.is_empty() && route.unreadable_field.is_none());
    }

    #[test]
    fn an_old_version_with_more_fields_is_read_if_it_is_served() {
        let growing = route("None", vec![served("v1", "a"), served("v2", "ab")]).unwrap();
        assert_loses_nothing_through(&growing, "v2");

        let shrinking = route("None", vec![served("v1", "ab"), served("v2", "a")]).unwrap();
        assert_eq!(names_to_read(&shrinking), ["v1"]);

        let hidden = route("None", vec![unserved("v1", "ab"), served("v2", "a")]).unwrap();
        assert_eq!(
            hidden.unreadable_field.unwrap().to_string(),
            "objects stored as v1, which is not served, may have b, which v2 lacks"
        );
    }

    #[test]
    fn an_unserved_storage_version_is_reached_through_one_that_has_all_its_fields() {
        let versions = vec![served("v1", "a"), served("v2", "ab"), unserved("v3", "ab")];
        assert_loses_nothing_through(&route("None", versions).unwrap(), "v2");

        let lossy = route("None", vec![served("v1", "a"), unserved("v3", "ab")]).unwrap();
        assert_eq!(
            lossy.unreadable_field.unwrap().to_string(),
            "objects stored as v3, which is not served, may have b, which v1 lacks"
        );
        assert!(route("None", vec![unserved("v1", "a")]).is_none());
    }

    #[test]
    fn behind_a_webhook_every_other_version_that_is_served_is_read() {
        let both_served = route("Webhook", vec![served("v1", "a"), served("v2", "a")]).unwrap();
        assert_eq!(names_to_read(&both_served), ["v1"]);

        let one_served = route("Webhook", vec![unserved("v1", "a"), served("v2", "b")]).unwrap();
        assert_loses_nothing_through(&one_served, "v2");
    }
}
