//! The rules of `scan`: failures that wait in a live object for its next sync.

mod assigned_fields;
mod stamped_annotation;
mod versions;

pub use assigned_fields::OWNS_ASSIGNED_FIELD;
pub use stamped_annotation::{POISONED_LAST_APPLIED, cleaned_annotation};
pub use versions::{OLD_STORED_VERSION, REMOVED_VERSION};

use crate::model::{Finding, Release, Rule, last_applied};
use crate::object::{Json, Kind};
use crate::policy::Policy;

pub(super) const RULES: &[&Rule] = &[
    &OWNS_ASSIGNED_FIELD,
    &POISONED_LAST_APPLIED,
    &REMOVED_VERSION,
    &OLD_STORED_VERSION,
];

/// Checks the objects of one kind.
#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub policy: &'a Policy,
    pub release: Release,
    pub kind: Kind<'a>,
    /// The API versions that a custom kind has. If there are none, managedFields may name any.
    pub api_versions: &'a [String],
}

impl Inspector<'_> {
    /// Whether [`Self::check`] needs more of an object than its metadata.
    pub fn needs_whole_object(self) -> bool {
        self.kind == Kind::CRD || assigned_fields::exist_in(self.kind)
    }

    pub fn check(self, object: Json<'_>) -> Vec<Finding<'static>> {
        let metadata = object.get("metadata");
        let mut found = last_applied::with_manifest(metadata, |manifest| {
            let mut found =
                assigned_fields::check(self.policy, self.release, self.kind, object, manifest);
            found.extend(stamped_annotation::check(self.kind, manifest));
            found
        });
        found.extend(versions::in_managed_fields(metadata, self.api_versions));
        if self.kind == Kind::CRD {
            found.extend(versions::still_stored(object));
        }
        found
    }
}
