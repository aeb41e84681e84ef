//! Turns an operator's object that asks for smaller volumes into a finding.

use serde_json::Value;

use super::wording::diagnostic;
use crate::check::comparison::Comparison;
use crate::check::pair::ObjectChange;
use crate::output::{Diagnostic, Severity};
use crate::rules::manifests::volume_shrinks;

/// `earlier` is the object that the change is applied over.
pub fn shrinking(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    earlier: &Value,
) -> Option<Diagnostic> {
    let mut finding = volume_shrinks::find(earlier, change.after.as_declared())?;
    let location = comparison.blame.update(change, &finding.path);
    finding.path = change.showable_part(&finding.path);
    let severity = if volume_shrinks::is_refused_for(change.after.kind()) {
        Severity::Error
    } else {
        Severity::Warning
    };
    Some(Diagnostic {
        severity,
        ..diagnostic(&finding, change.after, location)
    })
}
