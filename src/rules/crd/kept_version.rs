//! Appends a version that a manifest dropped, in a way that the API server accepts. This is the
//! repair of the rule in `stored_versions`.
//!
//! Before admission, the API server moves a schema that all sent versions share to the top level of
//! its internal object, and likewise their subresources, columns and selectable fields. No patch
//! undoes that, and a version that then has its own is invalid. So a kept version takes what the
//! others share. If that replaces a schema which had more fields, the kept version gets a note, from
//! which `migrate` learns that a rewrite would lose data.

use super::definition::{Definition, Version};
use crate::object::patch::Edit;
use crate::object::text::json_string;
use crate::object::{Json, Path};
use crate::schema::pruning::dropped_property;

/// A kept version takes these members from the live one.
const OWN_MEMBERS: [&str; 3] = ["name", "deprecated", "deprecationWarning"];
/// Only a served version has a use for these members, so a kept one has them only if it must.
const SERVING_MEMBERS: [&str; 3] = [
    "subresources",
    "additionalPrinterColumns",
    "selectableFields",
];
/// With a status subresource, the root of a schema may have only these members, none of which ties
/// the status to the rest.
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
/// This is etcd's default limit on a request, less some room for the status.
const MAX_STORED_BYTES: usize = 1_536 * 1_024 - 8_192;

/// The note is a `deprecationWarning` that starts with these words. Clusters store it, so they must
/// not change. No client sees the warning of an unserved version, and a revert in Git removes it.
const NOTE_PREFIX: &str = "gitops-guard: its stored objects may have ";
/// The API server allows a warning this many bytes, all of them printable.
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

    /// Why the CRD would not work with `dropped` appended, as words that continue "since".
    pub fn reason_not_to_keep(&self, dropped: &[Version<'_>]) -> Option<&'static str> {
        if self.live.converts_by_webhook() || self.sent.converts_by_webhook() {
            return Some("the conversion webhook may not know it");
        }
        let storage_versions = self.sent.versions().filter(|version| version.is_storage());
        if storage_versions.count() != 1 {
            return Some("the manifest does not have exactly one storage version");
        }
        // The other reasons lie in the kept versions' own schemas.
        if self.shared_schema.is_present() {
            return None;
        }
        if !self.live.prunes() && self.sent.prunes() {
            return Some("its schema was not written for pruning");
        }
        let schemas: Vec<Json<'_>> = dropped
            .iter()
            .map(|version| version.schema().json())
            .collect();
        let gains_status = shared_value(self.sent, "subresources")
            .get("status")
            .is_present();
        if gains_status && !schemas.iter().copied().all(allows_status_subresource) {
            return Some("its schema does not allow the status subresource of the others");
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

        // The note of an earlier repair has been copied with the version's own members.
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

    /// Names a field of `version` that the shared schema lacks, if that schema replaces its own.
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

/// A field that objects stored in `version` may have, although a repair has replaced the schema that
/// showed it.
pub fn noted_lost_field(version: Version<'_>) -> Option<String> {
    let warning = version.0.get("deprecationWarning").string();
    warning.strip_prefix(NOTE_PREFIX).map(str::to_owned)
}

/// The value that all versions have under `key`, or an absent one if they differ. A review is
/// written from the API server's internal object, so a shared value is the same text in each.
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
