//! The parts of a finding that the `failures` and `losses` modules both use.

use crate::check::comments::acceptance_template;
use crate::check::pair::SyncedObject;
use crate::manifest::Identity;
use crate::model::Finding;
use crate::output::{Diagnostic, FileLocation, Location};

/// Makes an error out of a finding about `subject`.
pub fn diagnostic(
    finding: &Finding<'_>,
    subject: SyncedObject<'_>,
    location: FileLocation,
) -> Diagnostic {
    Diagnostic::of(finding, Location::File(location), subject.object.shown())
}

/// Tells the user how to accept the loss of this object's data, as the end of a sentence.
pub fn how_to_accept(object: &Identity) -> String {
    let comment = acceptance_template(&object.to_string());
    format!("add `{comment}` to any YAML file that does not belong to another cluster")
}
