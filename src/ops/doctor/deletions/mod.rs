//! `doctor`'s check that what the policy protects cannot be deleted.
//!
//! The settings alone prove nothing, since anyone may have edited the webhook entries. So the `protected` module finds
//! the objects whose delete the policy refuses, and the `trial` module dry-runs such deletes. A dry run cannot show
//! what happens while no replica answers, so the `entries` module also compares the registered webhooks with the
//! policy.

mod entries;
mod guard;
mod protected;
mod trial;

use anyhow::Result;

pub use self::guard::Guard;
use self::guard::{NAME, PROTECT, default_mode};
use self::protected::Survey;
use self::trial::Trials;
use super::check::{Check, some_names};
use crate::cluster::Cluster;
use crate::policy::Deleters;

/// The result of this check when the policy cannot be fetched, or is invalid.
pub fn without_policy() -> Check {
    Check::skipped(
        NAME,
        "the guard's configuration cannot be read, so it is not known what should be protected",
    )
}

/// Runs the check. The first result is the overall verdict, which is `ok` only if none of the `earlier` checks is a
/// fault.
pub async fn check(cluster: &Cluster, guard: Guard<'_>, earlier: &[Check]) -> Vec<Check> {
    // A label or an annotation protects an object in any mode, so the deletes are always tried.
    let mut findings = entries::check_made_for_policy(guard);
    let refused = match try_deletes(cluster, guard, &mut findings).await {
        Ok(refused) => refused,
        Err(error) => {
            findings.push(Check::skipped(
                NAME,
                format!("no delete could be tried: {error:#}"),
            ));
            Vec::new()
        }
    };

    let mode = default_mode(guard.policy);
    let verdict = if mode == PROTECT {
        findings.extend(uncovered_deleters(guard));
        let has_fault = earlier.iter().chain(&findings).any(Check::is_fault);
        let has_gap = findings.iter().any(Check::is_skipped) || !guard.enforced.is_confirmed;
        if has_fault || has_gap || refused.is_empty() {
            not_shown(&refused)
        } else {
            Check::ok(
                NAME,
                format!(
                    "the guard refused a dry run of the delete of {}",
                    some_names(&refused)
                ),
            )
        }
    } else {
        Check::note(
            NAME,
            format!(
                "protection from deletes is off: deletions.mode is {mode}, so by default a GitOps tool can delete data"
            ),
            "set the chart's config.deletions.mode to protect",
        )
    };
    findings.insert(0, verdict);
    findings
}

/// Gives the names of the objects whose delete the guard has refused. All else that it finds goes to `findings`.
async fn try_deletes(
    cluster: &Cluster,
    guard: Guard<'_>,
    findings: &mut Vec<Check>,
) -> Result<Vec<String>> {
    let survey = Survey::read(cluster, guard).await?;
    findings.extend(entries::check_coverage(guard, &survey));
    if !survey.left_out.is_empty() {
        let names = some_names(&survey.left_out);
        findings.push(Check::note(
            NAME,
            format!("these objects hold data and are not protected, because the webhooks exclude their namespaces: \
                     {names}"),
            "keep data out of kube-system, the guard's own namespace and the chart's webhook.excludeNamespaces",
        ));
    }
    if !survey.errors.is_empty() {
        let errors = some_names(&survey.errors);
        findings.push(Check::skipped(
            NAME,
            format!("not every kind could be searched for data: {errors}"),
        ));
    } else if survey.protected.is_empty() && default_mode(guard.policy) == PROTECT {
        findings.push(Check::skipped(
            NAME,
            "the cluster has nothing yet that the guard should protect, so no delete was tried",
        ));
    }

    let trials = Trials::run(cluster, &survey).await;
    findings.extend(gaps_in(&trials));
    Ok(trials.refused)
}

/// Reports the deletes that have passed, and those that could not be tried.
fn gaps_in(trials: &Trials) -> Vec<Check> {
    let mut findings = Vec::new();
    if !trials.passed.is_empty() {
        let names = some_names(&trials.passed);
        findings.push(Check::fault(
            NAME,
            format!("the guard should protect these objects, but a dry run of their delete passed: {names}"),
            "fix the other faults; if there are none, `helm upgrade` restores the chart's webhooks",
        ));
    }
    if !trials.inconclusive.is_empty() {
        let names = some_names(&trials.inconclusive);
        findings.push(Check::skipped(
            NAME,
            format!("the delete of these objects could not be tried: {names}"),
        ));
    }
    if !trials.untried_accounts.is_empty() {
        let names = some_names(&trials.untried_accounts);
        findings.push(Check::skipped(
            NAME,
            format!("no delete could be tried as these service accounts of GitOps tools: {names}"),
        ));
    }
    if !trials.accounts_without_rights.is_empty() {
        let names = some_names(&trials.accounts_without_rights);
        findings.push(Check::note(
            NAME,
            format!(
                "the guard was not tested with these service accounts of GitOps tools, because RBAC refused each \
                 delete that doctor sent as them: {names}"
            ),
            "none is needed if they cannot delete data; otherwise test one with `kubectl delete --dry-run=server --as`",
        ));
    }
    findings
}

fn not_shown(refused: &[String]) -> Check {
    let mut detail =
        "the guard is set to refuse deletes of data, but doctor could not confirm that it does"
            .to_owned();
    if !refused.is_empty() {
        detail += "; so far it refused a dry run of the delete of ";
        detail += &some_names(refused);
    }
    Check::skipped(NAME, detail)
}

/// Reports the GitOps tools whose deletes the policy does not apply to.
fn uncovered_deleters(guard: Guard<'_>) -> Vec<Check> {
    const FIX_APPLIES_TO: &str = "set the chart's config.deletions.appliesTo to synced";

    let applies_to = guard.policy.deletions.applies_to;
    let mut checks = Vec::new();
    if applies_to == Deleters::Gitops && guard.enforced.uncovered_writes > 0 {
        let detail = "a GitOps tool writes as a user whose deletes the guard does not check; the guard's log names \
                      that user";
        checks.push(Check::fault(NAME, detail, FIX_APPLIES_TO));
    } else if applies_to == Deleters::Gitops {
        let detail = "a GitOps tool can still delete data if it runs as a cloud role, an administrator, or an unknown \
                      account in kube-system";
        checks.push(Check::note(NAME, detail, FIX_APPLIES_TO));
    }
    if applies_to != Deleters::Everyone && !guard.policy.managers.is_field_manager("helm") {
        checks.push(Check::note(
            NAME,
            "the Helm CLI can still delete PVCs and CRDs, as in `helm upgrade` and `helm uninstall`",
            "none is needed for PVCs while the trash keeps their volumes; to refuse these deletes too, add helm to \
             the chart's config.managers.presets",
        ));
    }
    checks
}
