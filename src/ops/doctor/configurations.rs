//! `doctor`'s checks of the webhook configurations: that the guard's exist, and that no other mutator runs after it.

use anyhow::Result;

use super::check::Check;
use crate::cluster::{Cluster, Mutator, WebhookConfiguration};
use crate::model::Phase;

pub fn check_exists(phase: Phase, configurations: &[WebhookConfiguration]) -> Check {
    const NAME: &str = "registration";

    if let Some(ours) = configurations
        .iter()
        .find(|configuration| configuration.is_ours())
    {
        return Check::ok(NAME, format!("{ours} exists"));
    }
    let kind = WebhookConfiguration::kind(phase);
    Check::fault(
        NAME,
        format!("the {kind} is missing: none has a webhook named *.gitops-guard.io"),
        "install the chart, or run `helm upgrade` to put it back",
    )
}

/// Checks that the guard's mutating configuration sorts last by name, which is the order in which the API server calls
/// them. Gives `None` if the guard has no mutating configuration.
pub fn check_order(mutating: &[WebhookConfiguration]) -> Option<Check> {
    const NAME: &str = "order";

    let our_name = mutating
        .iter()
        .filter(|configuration| configuration.is_ours())
        .map(WebhookConfiguration::name)
        .max()?;
    let later: Vec<&str> = mutating
        .iter()
        .filter(|other| other.name() > our_name && !other.webhooks.is_empty())
        .map(WebhookConfiguration::name)
        .collect();
    if later.is_empty() {
        return Some(Check::ok(
            NAME,
            "no other mutating webhook sorts after the guard",
        ));
    }
    let later = later.join(", ");
    Some(Check::fault(
        NAME,
        format!(
            "these mutating webhook configurations run after the guard, which takes the fields that they set for \
             changes: {later}"
        ),
        "set the chart's webhook.name to a name that sorts after theirs",
    ))
}

/// Names the webhooks and policies that may change an update after the guard has seen it.
pub async fn check_later_mutators(cluster: &Cluster) -> Result<Vec<Check>> {
    const NAME: &str = "mutators";

    let mut checks = Vec::new();
    let mut names = Vec::new();
    for webhook in cluster.mutating_webhooks().await?.after_the_guard() {
        if webhook.gets_updates() {
            names.push(describe("webhook", webhook));
        }
    }
    match cluster.read_reinvoked_policies().await {
        Ok(policies) => {
            for policy in policies.iter().filter(|policy| policy.gets_updates()) {
                names.push(describe("policy", policy));
            }
        }
        Err(error) => checks.push(Check::skipped(NAME, format!("{error:#}"))),
    }

    if !names.is_empty() {
        let names = names.join(", ");
        checks.push(Check::note(
            NAME,
            format!(
                "these may change an update after the guard has checked it, so for their kinds the guard only warns \
                 where it would refuse with a 422: {names}"
            ),
            "none is needed, because the API server still refuses such a write and data is still protected; to get \
             the guard's more exact refusals, give them reinvocationPolicy: Never and a name that sorts before the \
             guard's",
        ));
    }
    if checks.is_empty() {
        checks.push(Check::ok(
            NAME,
            "no other webhook or admission policy can change an update after the guard has checked it",
        ));
    }
    Ok(checks)
}

fn describe(noun: &str, mutator: &Mutator) -> String {
    let reinvocation = if mutator.is_reinvoked {
        " (IfNeeded)"
    } else {
        ""
    };
    format!("{noun} {}{reinvocation}", mutator.name)
}
