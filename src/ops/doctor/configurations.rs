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
            "these mutators run after the guard, so what they set looks like a change: {later}"
        ),
        "set the chart's webhook.name to a name that sorts after theirs",
    ))
}

/// Names the webhooks and policies that may change an update after the guard has seen it.
pub async fn check_later_mutators(cluster: &Cluster) -> Result<Check> {
    const NAME: &str = "mutators";

    let mut names = Vec::new();
    for webhook in cluster.mutating_webhooks().await?.after_the_guard() {
        if webhook.gets_updates() {
            names.push(describe("webhook", webhook));
        }
    }
    for policy in cluster.reinvoked_policies().await {
        if policy.gets_updates() {
            names.push(describe("policy", &policy));
        }
    }
    if names.is_empty() {
        return Ok(Check::ok(
            NAME,
            "none may change an update after the guard has seen it",
        ));
    }
    let names = names.join(", ");
    Ok(Check::note(
        NAME,
        format!(
            "on the kinds that these get, the guard only warns where it would deny with 422, as they may run after it: {names}"
        ),
        "none is needed, as the API server still refuses such a write and data is still protected; for the guard's own \
         denials, give them reinvocationPolicy: Never and a name that sorts earlier",
    ))
}

fn describe(noun: &str, mutator: &Mutator) -> String {
    let reinvocation = if mutator.is_reinvoked {
        " (IfNeeded)"
    } else {
        ""
    };
    format!("{noun} {}{reinvocation}", mutator.name)
}
