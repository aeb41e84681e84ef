//! Reports the sync settings with which a sync fails every time, or never ends.

use serde_json::Value;

use super::wording::diagnostic;
use crate::check::comparison::Comparison;
use crate::check::pair::{ObjectChange, declared};
use crate::output::{Diagnostic, Severity};
use crate::rules::manifests::sync_settings;

/// Returns an error if Argo CD refuses the object's sync options. `live` is what the object is applied over.
pub fn forced_server_side_apply(
    comparison: &Comparison<'_>,
    change: ObjectChange<'_>,
    live: &Value,
) -> Option<Diagnostic> {
    let after = change.after;
    let finding =
        sync_settings::forced_server_side_apply(after.sync_policy(), live, after.manifest())?;
    let failed_in_base = change.before.is_some_and(|before| {
        let manifest = before.manifest();
        before
            .sync_policy()
            .forces_server_side_apply(manifest, manifest)
    });
    // If the base has failed like this, the live object may never have got the option that the change removes.
    let is_corrected = !after
        .sync_policy()
        .forces_server_side_apply(after.manifest(), after.manifest());
    if failed_in_base && (comparison.options.only_new || is_corrected) {
        return None;
    }
    let location = comparison.blame.update(change, &finding.path);
    Some(diagnostic(&finding, after, location))
}

/// Returns a warning if a new or changed Application would retry one commit for ever.
pub fn endless_retry(comparison: &Comparison<'_>, change: ObjectChange<'_>) -> Option<Diagnostic> {
    let after = change.after;
    let finding = sync_settings::endless_retry(after.as_declared())?;
    if let Some(before) = change.before
        && sync_settings::endless_retry(before.as_declared()).is_some()
        && (comparison.options.only_new || before.manifest() == after.manifest())
    {
        return None;
    }
    // One warning about an ApplicationSet's template stands for all the Applications that it generates.
    if after.root.generates_roots()
        && let Some(set) = after.root.declaring_object()
        && sync_settings::endless_retry(declared(set)).is_some()
    {
        return None;
    }
    let location = comparison.blame.update(change, &finding.path);
    Some(Diagnostic {
        severity: Severity::Warning,
        ..diagnostic(&finding, after, location)
    })
}
