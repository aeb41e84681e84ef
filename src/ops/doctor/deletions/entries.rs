//! Compares the registered entries (the webhooks in the guard's validating configuration) with the policy, for
//! `doctor`'s check of deletions.
//!
//! While a replica runs, the fail-open entry is enough to refuse a delete. So a dry run cannot reveal that the
//! fail-closed entry has been removed or narrowed. This module matches that entry's rules and selectors as the API
//! server would. Its matchConditions are CEL, which cannot be evaluated here, so the chart records their digest and the
//! settings that it generated them from.

use serde_json::Value;

use super::guard::{Guard, NAME, PROTECT, default_mode};
use super::protected::{ProtectedObject, Survey};
use crate::cluster::Webhook;
use crate::object::text::sha256_hex;
use crate::ops::doctor::check::{Check, some_names};
use crate::policy::{DELETIONS_KEY, MODE_KEY, Policy};

/// The entry that keeps deletes of data from passing while no replica answers.
const PROTECT_ENTRY: &str = "protect.gitops-guard.io";
/// The annotation that holds, as JSON, the settings that the chart made the entries from.
const MADE_FOR: &str = "gitops-guard.io/made-for";
/// The annotation with the SHA-256 of the matchConditions of `PROTECT_ENTRY`, or `none` if the chart's values turn that
/// entry off.
const PROTECT_CONDITIONS: &str = "gitops-guard.io/protect-conditions";
/// Besides the mode, the entries' conditions depend on these keys of the policy.
const SETTINGS_IN_CONDITIONS: [&str; 5] =
    ["deletions", "dataKinds", "exclude", "managers", "overrides"];

const FIX_ENTRIES: &str =
    "`helm upgrade` restores the chart's webhooks; also stop whatever edits them";

/// Checks that the entries are as the chart made them, and that it made them for the installed policy.
pub fn check_made_for_policy(guard: Guard<'_>) -> Vec<Check> {
    let annotation = |key| guard.configuration.annotation(key);
    let (Some(made_for), Some(digest)) = (annotation(MADE_FOR), annotation(PROTECT_CONDITIONS))
    else {
        let detail = format!(
            "{} lacks the annotation {MADE_FOR} or {PROTECT_CONDITIONS}, so its webhooks cannot be compared with the \
             guard's configuration",
            guard.configuration
        );
        return vec![Check::fault(NAME, detail, FIX_ENTRIES)];
    };

    let mut checks = Vec::new();
    let changed = changed_settings(guard, made_for);
    if !changed.is_empty() {
        let changed = changed.join(", ");
        checks.push(Check::fault(
            NAME,
            format!("the webhooks were made for other settings than the guard's ConfigMap has ({changed}), so a \
                     delete may pass while the guard is down"),
            "change the configuration through the chart's values, not in the ConfigMap",
        ));
    }
    if digest != "none" {
        if let Some(problem) = problem_of_protect_entry(guard, digest) {
            let detail = format!(
                "the webhook {PROTECT_ENTRY} {problem}, so deletes of data can pass while the guard is down"
            );
            checks.push(Check::fault(NAME, detail, FIX_ENTRIES));
        }
    } else if default_mode(guard.policy) == PROTECT && changed.is_empty() {
        checks.push(Check::note(
            NAME,
            "deletes fail open: while the guard is down, they are not refused",
            "set the chart's webhook.dataFailurePolicy to \"\"; --reuse-values may have kept an old Ignore",
        ));
    }
    checks
}

/// The keys in which the installed policy differs from the settings that the entries were made for.
fn changed_settings(guard: Guard<'_>, made_for: &str) -> Vec<&'static str> {
    // Text that cannot be parsed is treated as having no settings, so every setting on the other side counts as
    // changed.
    let recorded: Value = serde_json::from_str(made_for).unwrap_or_default();
    let installed: Value =
        serde_saphyr::from_str(&guard.installation.policy_text).unwrap_or_default();
    let mut changed: Vec<&str> = SETTINGS_IN_CONDITIONS
        .into_iter()
        .filter(|key| recorded[key] != installed[key])
        .collect();

    // Most values of `mode` and `rules` have no bearing on deletes, so only their effect is compared.
    let recorded_mode = Policy::from_yaml(made_for).ok().as_ref().map(default_mode);
    if recorded_mode != Some(default_mode(guard.policy)) {
        changed.push("mode");
    }
    changed
}

fn protect_entry(guard: Guard<'_>) -> Option<&Webhook> {
    let mut webhooks = guard.configuration.webhooks.iter();
    webhooks.find(|webhook| webhook.name == PROTECT_ENTRY)
}

fn problem_of_protect_entry(guard: Guard<'_>, recorded_digest: &str) -> Option<&'static str> {
    let Some(entry) = protect_entry(guard) else {
        return Some("has been removed");
    };
    if !entry.fails_closed() {
        return Some("has been set to fail open");
    }
    let expressions: String = entry.match_expressions().collect();
    if sha256_hex(&expressions) != recorded_digest {
        return Some("has other matchConditions than the chart gave it");
    }
    None
}

/// Checks that the entries' rules and selectors match every kind that can hold data, and every protected object.
pub fn check_coverage(guard: Guard<'_>, survey: &Survey) -> Vec<Check> {
    let mut checks = Vec::new();
    let unsent: Vec<String> = survey
        .protected
        .iter()
        .filter(|object| !object.is_sent_to_guard)
        .map(ProtectedObject::to_string)
        .collect();
    if !unsent.is_empty() {
        let detail = format!(
            "the rules and selectors of the guard's webhooks do not match the delete of {}",
            some_names(&unsent)
        );
        checks.push(Check::fault(NAME, detail, FIX_ENTRIES));
    }

    // In any other mode, the fail-closed entry is meant to match only the labelled namespaces.
    if default_mode(guard.policy) == PROTECT
        && let Some(entry) = protect_entry(guard)
    {
        let missed = missed_by(entry, survey);
        if !missed.is_empty() {
            let missed = some_names(&missed);
            let detail = format!(
                "the webhook {PROTECT_ENTRY} has been narrowed, so these can be deleted while the guard is down: \
                 {missed}"
            );
            checks.push(Check::fault(NAME, detail, FIX_ENTRIES));
        }
    }
    checks
}

/// The kinds that the entry's rules miss, and then the objects that its selectors miss.
fn missed_by(entry: &Webhook, survey: &Survey) -> Vec<String> {
    let mut missed = Vec::new();
    for kind in &survey.data_kinds {
        if !entry.gets_deletes_of(kind) {
            missed.push(kind.resource.to_string());
        }
    }
    for object in &survey.protected {
        // The guard's own labels are removed before matching. The chart's selector deliberately skips a namespace whose
        // label turns protection off, even if an object in it is protected, and that is not a fault.
        let mut labels = object.labels.clone();
        if let Some(namespace_labels) = &mut labels.of_namespace {
            namespace_labels.remove(DELETIONS_KEY);
            namespace_labels.remove(MODE_KEY);
        }
        if !entry.selects(&labels) {
            missed.push(object.to_string());
        }
    }
    missed
}
