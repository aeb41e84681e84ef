//! The installed guard, as the parts of `doctor`'s check of deletions see it.

use crate::cluster::{Installation, WebhookConfiguration};
use crate::ops::doctor::policy::Enforced;
use crate::policy::{Mode, Policy};
use crate::rules::data::DATA_DELETION;

/// The name of the check in the report.
pub const NAME: &str = "deletions";
/// The `default_mode` under which deletes of data are refused.
pub const PROTECT: &str = "protect";

/// An installation whose policy is valid.
#[derive(Clone, Copy)]
pub struct Guard<'a> {
    pub configuration: &'a WebhookConfiguration,
    pub installation: &'a Installation,
    pub policy: &'a Policy,
    pub enforced: &'a Enforced,
}

/// What becomes of a delete of data where no label or annotation says otherwise.
pub fn default_mode(policy: &Policy) -> &'static str {
    match policy.mode_of(&DATA_DELETION) {
        Mode::Audit => "audit",
        Mode::Off => "off",
        Mode::Repair | Mode::Strip | Mode::Reject => policy.deletions.mode.into(),
    }
}
