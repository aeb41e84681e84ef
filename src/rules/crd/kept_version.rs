//! How to append a version that a manifest dropped, so that the API server accepts the CRD.
//!
//! Before admission, the API server moves a schema that all sent versions share to the top level of its internal
//! object, and likewise their subresources, columns and selectable fields. No patch undoes that, and a version that
//! then has its own is invalid. So a kept version takes what the others share.

use super::definition::{Definition, Version};
use crate::object::patch::Edit;
use crate::object::{Json, Path};

/// What only a served version has a use for.
const SERVING_PARTS: [&str; 3] = [
    "subresources",
    "additionalPrinterColumns",
    "selectableFields",
];
/// etcd's default limit on a request, less some room for the status.
const MAX_STORED_BYTES: usize = 1_536 * 1_024 - 8_192;

pub struct Keeper<'a> {
    live: Definition<'a>,
    sent: Definition<'a>,
    /// What all sent versions have in common, or absent.
    shared_schema: Json<'a>,
    shared_parts: [Json<'a>; 3],
}

impl<'a> Keeper<'a> {
    pub fn new(live: Definition<'a>, sent: Definition<'a>) -> Self {
        // The review is written from the internal object, so what was moved up is the same text in each version.
        let shared = |key: &str| {
            let mut values = sent.versions().map(|version| version.0.get(key));
            values
                .next()
                .filter(|first| values.all(|value| value.text() == first.text()))
                .unwrap_or_default()
        };
        Self {
            live,
            sent,
            shared_schema: shared("schema"),
            shared_parts: SERVING_PARTS.map(shared),
        }
    }

    fn replaces_schemas(&self) -> bool {
        self.shared_schema.is_present()
    }

    /// Why the CRD would not work with `versions` appended.
    pub fn obstacle(&self, versions: &[Version<'_>]) -> Option<&'static str> {
        let own_schemas = || {
            versions
                .iter()
                .filter(|_| !self.replaces_schemas())
                .map(|version| version.schema().json())
        };
        let gains_status = self.shared_parts[0].get("status").is_present();
        let own_bytes: usize = own_schemas().map(|schema| schema.text().len()).sum();
        if self.live.converts_by_webhook() || self.sent.converts_by_webhook() {
            Some("the conversion webhook may not know it")
        } else if self
            .sent
            .versions()
            .filter(|version| version.is_storage())
            .count()
            != 1
        {
            Some("the manifest does not have exactly one storage version")
        } else if self.replaces_schemas() {
            None
        } else if !self.live.prunes() && self.sent.prunes() {
            Some("its schema was not written for pruning")
        } else if gains_status && own_schemas().any(|schema| !allows_status(schema)) {
            Some("its schema does not allow the status subresource of the others")
        } else {
            (self.sent.0.text().len() + own_bytes > MAX_STORED_BYTES)
                .then_some("the CRD would be too large to store")
        }
    }

    /// Appends `version`, unserved.
    pub fn edits(&self, version: Version<'a>, position: usize) -> Vec<Edit<'a>> {
        let path = Path::of("spec.versions").item(position, position);
        let schema = if self.replaces_schemas() {
            self.shared_schema
        } else {
            version.0.get("schema")
        };
        let members = [
            ("served", Json::FALSE),
            ("storage", Json::FALSE),
            ("schema", schema),
        ];
        let own = ["name", "deprecated", "deprecationWarning"].map(|key| (key, version.0.get(key)));
        let members = own
            .into_iter()
            .chain(members)
            .chain(SERVING_PARTS.into_iter().zip(self.shared_parts));
        let present = members.filter(|(_, value)| value.is_present());
        let fill = present.map(|(key, value)| Edit::Set(path.clone().key(key), value));
        std::iter::once(Edit::Insert(path.clone(), Json::EMPTY_OBJECT))
            .chain(fill)
            .collect()
    }
}

/// With a status subresource, the root of a schema may have nothing that ties the status to the rest.
fn allows_status(schema: Json<'_>) -> bool {
    const ALLOWED: [&str; 9] = [
        "description",
        "example",
        "externalDocs",
        "properties",
        "required",
        "title",
        "type",
        "x-kubernetes-preserve-unknown-fields",
        "x-kubernetes-validations",
    ];
    schema.members().all(|(key, _)| ALLOWED.contains(&&*key))
}
