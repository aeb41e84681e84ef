//! The rules that only `check` applies, since it takes a file or a whole change to see their faults.
//!
//! `check` gathers the facts that these rules need, and reaches them through `engine::foresight`.

mod declared;
pub mod default_class;
mod exported;
pub mod regenerated_secret;
pub mod starts_empty;
pub mod stateful_set;
pub mod sync_settings;
mod unseen_removal;
pub mod volume_shrinks;

pub use declared::DeclaredObject;
pub use exported::{
    ASSIGNED_ADDRESS, BINDING_ANNOTATION, CLAIM_REFERENCE, JOB_SELECTOR, LAST_APPLIED_STAMPS,
    MANAGED_FIELDS, OWNER_REFERENCE, RESOURCE_VERSION, UID,
};
pub use unseen_removal::UNSEEN_REMOVAL;

use crate::model::{Class, Rule, Scope};

pub(super) static RULES: [&Rule; 17] = [
    &RESOURCE_VERSION,
    &UID,
    &MANAGED_FIELDS,
    &LAST_APPLIED_STAMPS,
    &JOB_SELECTOR,
    &CLAIM_REFERENCE,
    &BINDING_ANNOTATION,
    &OWNER_REFERENCE,
    &ASSIGNED_ADDRESS,
    &starts_empty::STARTS_EMPTY,
    &regenerated_secret::REGENERATED_SECRET,
    &volume_shrinks::VOLUME_SHRINKS,
    &API_REFUSAL,
    &UNSEEN_REMOVAL,
    &sync_settings::FORCED_SERVER_SIDE_APPLY,
    &sync_settings::ENDLESS_RETRY,
    &sync_settings::UNSTORED_FIELD,
];

pub static API_REFUSAL: Rule = Rule {
    id: "api-refusal",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "A real API server refuses a dry run of the object, so the sync would fail. Only `check --rehearse` finds this.",
};
