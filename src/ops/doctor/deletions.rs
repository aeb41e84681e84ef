//! Which deletes are refused, and which are not.

use super::check::Check;
use super::policy::Enforced;
use crate::cluster::WebhookConfiguration;
use crate::policy::{Deleters, Mode, Policy};
use crate::rules::data::DATA_DELETION;

const NAME: &str = "deletions";
const MODE: &str = "gitops-guard.io/deletions-mode";
const APPLIES_TO: &str = "gitops-guard.io/deletions-apply-to";

/// `is_sound` says that no other check has found a fault.
pub fn check(
    registration: &WebhookConfiguration,
    policy: Option<&Policy>,
    enforced: &Enforced,
    is_sound: bool,
) -> Vec<Check> {
    let Some(mode) = policy.map(mode_of).or(registration.annotation(MODE)) else {
        return vec![Check::skipped(
            NAME,
            format!("the configuration has no annotation {MODE}"),
        )];
    };
    if mode != "protect" {
        let detail = format!(
            "protect is off: deletions.mode is {mode}, so by default a GitOps tool can delete data"
        );
        return vec![Check::note(
            NAME,
            detail,
            "set the chart's config.deletions.mode to protect",
        )];
    }
    let mut gaps = Vec::new();
    if !registration
        .webhooks
        .iter()
        .any(|webhook| webhook.name == "protect.gitops-guard.io" && webhook.fails_closed())
    {
        gaps.push(Check::note(
            NAME,
            "deletes fail open: while no replica answers, they pass",
            "set the chart's webhook.dataFailurePolicy to \"\"; --reuse-values may have kept an old Ignore",
        ));
    }
    gaps.extend(
        policy
            .into_iter()
            .flat_map(|policy| gaps_of(registration, policy, enforced)),
    );
    let verdict = if is_sound && enforced.is_confirmed && !gaps.iter().any(Check::is_fault) {
        Check::ok(NAME, "deletions.mode is protect")
    } else {
        Check::skipped(
            NAME,
            "the settings ask to refuse deletes of data, which is not shown to be in force",
        )
    };
    [verdict].into_iter().chain(gaps).collect()
}

fn mode_of(policy: &Policy) -> &'static str {
    match policy.mode_of(&DATA_DELETION) {
        Mode::Audit => "audit",
        Mode::Off => "off",
        Mode::Repair | Mode::Strip | Mode::Reject => policy.deletions.mode.into(),
    }
}

fn gaps_of(
    registration: &WebhookConfiguration,
    policy: &Policy,
    enforced: &Enforced,
) -> Vec<Check> {
    const SYNCED: &str = "set the chart's config.deletions.appliesTo to synced";
    let (mut gaps, applies_to) = (Vec::new(), policy.deletions.applies_to);
    let differs = |key, wanted: &str| {
        registration
            .annotation(key)
            .is_some_and(|made_for| made_for != wanted)
    };
    if differs(MODE, mode_of(policy)) || differs(APPLIES_TO, applies_to.into()) {
        let detail = "the webhooks were made for other settings than the policy has, and may not send every delete";
        gaps.push(Check::fault(
            NAME,
            detail,
            "change the policy through the chart's values, not in its ConfigMap",
        ));
    }
    if applies_to == Deleters::Gitops && enforced.uncovered_writes > 0 {
        let detail = "a GitOps tool writes as a user whose deletes are not judged; the replicas' logs name it";
        gaps.push(Check::fault(NAME, detail, SYNCED));
    } else if applies_to == Deleters::Gitops {
        let detail = "a GitOps tool is not covered if it is a cloud role, an administrator, or an unknown account in kube-system";
        gaps.push(Check::note(NAME, detail, SYNCED));
    }
    if applies_to != Deleters::Everyone && !policy.managers.is_field_manager("helm") {
        let detail = "Helm's own command is not covered, as in `helm upgrade` and `helm uninstall`";
        gaps.push(Check::note(
            NAME,
            detail,
            "add helm to the chart's config.managers.presets",
        ));
    }
    gaps
}
