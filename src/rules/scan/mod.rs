//! The rules of `scan`, which find what in a live object will make its next sync fail.

mod assigned_fields;
mod poisoned_annotation;
mod versions;

pub use assigned_fields::OWNS_ASSIGNED_FIELD;
pub use poisoned_annotation::{POISONED_LAST_APPLIED, cleaned_annotation};
pub use versions::{OLD_STORED_VERSION, REMOVED_VERSION};

use crate::model::{Finding, Release, Rule, last_applied};
use crate::object::{Json, Kind};
use crate::policy::Policy;
use crate::rules::crd::Definition;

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
        self.kind == Kind::CRD || assigned_fields::has_assigned_fields(self.kind)
    }

    pub fn check(self, object: Json<'_>) -> Vec<Finding<'static>> {
        let metadata = object.get("metadata");
        let mut findings = last_applied::with_manifest(metadata, |manifest| {
            let mut findings =
                assigned_fields::check(self.policy, self.release, self.kind, object, manifest);
            if let Some(finding) = poisoned_annotation::check(self.kind, manifest) {
                findings.push(finding);
            }
            findings
        });
        if let Some(finding) = versions::check_managed_fields(metadata, self.api_versions) {
            findings.push(finding);
        }
        if self.kind == Kind::CRD {
            findings.extend(versions::check_stored_versions(Definition(object)));
        }
        findings
    }
}
