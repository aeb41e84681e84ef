//! Adds a version that a manifest dropped back to the CRD, unserved. It is then called a kept version. This is the
//! repair of the rule in the `stored_versions` module.
//!
//! Before admission, the API server moves a schema that all sent versions share to the top level of its internal
//! object, and likewise their subresources, columns and selectable fields. No patch undoes that, and a version with a
//! schema of its own is then invalid. So a kept version copies whatever the other versions share. If that replaces a
//! schema which had more fields, the kept version gets a note, from which `migrate` learns that a rewrite would lose
//! data.

use super::definition::{Definition, Version};
use crate::object::patch::Edit;
use crate::object::text::json_string;
use crate::object::{Json, Path};
use crate::schema::pruning::dropped_property;

/// The members that a kept version copies from its live definition.
const OWN_MEMBERS: [&str; 3] = ["name", "deprecated", "deprecationWarning"];
/// The members that only a served version needs. A kept version gets one only if all sent versions share it.
const SERVING_MEMBERS: [&str; 3] = [
    "subresources",
    "additionalPrinterColumns",
    "selectableFields",
];
/// The only members that the API server allows at the root of a schema if the CRD has a status subresource.
const ROOT_MEMBERS_WITH_STATUS: [&str; 9] = [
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
/// The largest CRD that can be stored: etcd's default limit on a request, less some room for the status.
const MAX_STORED_BYTES: usize = 1_536 * 1_024 - 8_192;

/// The start of the note on a kept version, which is stored as its `deprecationWarning`. Clusters store these words, so
/// they must not change. No client sees the warning of an unserved version, and a revert in Git removes it.
const NOTE_PREFIX: &str = "gitops-guard: its stored objects may have ";
/// The API server's limit on the length of a `deprecationWarning`, which must also be printable.
const MAX_WARNING_BYTES: usize = 256;

/// The update of a CRD that drops versions.
pub struct Upgrade<'a> {
    live: Definition<'a>,
    sent: Definition<'a>,
    /// The member `schema` of the sent versions if it is the same in all, and absent otherwise.
    shared_schema: Json<'a>,
    shared_serving_members: Vec<Member<'a>>,
}

#[derive(Clone, Copy)]
struct Member<'a> {
    key: &'static str,
    value: Json<'a>,
}

impl<'a> Upgrade<'a> {
    pub fn new(live: Definition<'a>, sent: Definition<'a>) -> Self {
        let shared_serving_members = SERVING_MEMBERS
            .into_iter()
            .map(|key| Member {
                key,
                value: shared_value(sent, key),
            })
            .collect();
        Self {
            live,
            sent,
            shared_schema: shared_value(sent, "schema"),
            shared_serving_members,
        }
    }

    /// Why the CRD would not work with `dropped` appended, as a clause to follow "It cannot be kept, since".
    pub fn reason_not_to_keep(&self, dropped: &[Version<'_>]) -> Option<&'static str> {
        if self.live.converts_by_webhook() || self.sent.converts_by_webhook() {
            return Some("the conversion webhook may not know it");
        }
        let storage_versions = self.sent.versions().filter(|version| version.is_storage());
        if storage_versions.count() != 1 {
            return Some("the manifest does not have exactly one storage version");
        }
        // The remaining reasons concern the kept versions' schemas, which a shared schema replaces.
        if self.shared_schema.is_present() {
            return None;
        }
        if !self.live.prunes() && self.sent.prunes() {
            return Some("its schema was written for preserveUnknownFields");
        }
        let schemas: Vec<Json<'_>> = dropped
            .iter()
            .map(|version| version.schema().json())
            .collect();
        let gains_status = shared_value(self.sent, "subresources")
            .get("status")
            .is_present();
        if gains_status && !schemas.iter().copied().all(allows_status_subresource) {
            return Some(
                "its schema does not allow the status subresource that the other versions have",
            );
        }
        let added_bytes: usize = schemas.iter().map(|schema| schema.text().len()).sum();
        if self.sent.0.text().len() + added_bytes > MAX_STORED_BYTES {
            return Some("the CRD would be too large to store");
        }
        None
    }

    /// The edits that add `version`, unserved, at `index` of `spec.versions`.
    pub fn edits_to_keep(&self, version: Version<'a>, index: usize) -> Vec<Edit<'a>> {
        let path = Path::of("spec.versions").item(index, index);
        let mut edits = vec![Edit::Insert(path.clone(), Json::EMPTY_OBJECT)];
        let mut set = |key: &str, value: Json<'a>| {
            if value.is_present() {
                edits.push(Edit::Set(path.clone().key(key), value));
            }
        };

        for key in OWN_MEMBERS {
            set(key, version.0.get(key));
        }
        set("served", Json::FALSE);
        set("storage", Json::FALSE);
        if self.shared_schema.is_present() {
            set("schema", self.shared_schema);
        } else {
            set("schema", version.0.get("schema"));
        }
        for member in &self.shared_serving_members {
            set(member.key, member.value);
        }

        // Without a new note, the note of an earlier repair survives, since it was copied with `OWN_MEMBERS`.
        if let Some(note) = self.note_on_lost_field(version) {
            edits.push(Edit::SetNew(
                path.clone().key("deprecated"),
                "true".to_owned(),
            ));
            edits.push(Edit::SetNew(
                path.key("deprecationWarning"),
                json_string(&note),
            ));
        }
        edits
    }

    /// Returns a note that names a field of `version` which is lost when the shared schema replaces its schema.
    fn note_on_lost_field(&self, version: Version<'_>) -> Option<String> {
        if self.shared_schema.is_absent() {
            return None;
        }
        let property = dropped_property(version.schema(), self.sent.storage().schema())?;
        let mut note = format!("{NOTE_PREFIX}{property}");
        note.retain(|character| character == ' ' || character.is_ascii_graphic());
        note.truncate(MAX_WARNING_BYTES);
        Some(note)
    }
}

/// Reads the note on a kept version. It names a field that stored objects may have, although the schema no longer does.
pub fn noted_lost_field(version: Version<'_>) -> Option<String> {
    let warning = version.0.get("deprecationWarning").string();
    warning.strip_prefix(NOTE_PREFIX).map(str::to_owned)
}

/// The value that all versions have under `key`, or an absent value if they differ. Comparing text is enough, because
/// the API server serializes a shared value identically in each version.
fn shared_value<'a>(crd: Definition<'a>, key: &str) -> Json<'a> {
    let mut values = crd.versions().map(|version| version.0.get(key));
    let first = values.next().unwrap_or_default();
    if values.all(|value| value.text() == first.text()) {
        first
    } else {
        Json::ABSENT
    }
}

fn allows_status_subresource(schema: Json<'_>) -> bool {
    schema
        .members()
        .all(|(key, _)| ROOT_MEMBERS_WITH_STATUS.contains(&&*key))
}
