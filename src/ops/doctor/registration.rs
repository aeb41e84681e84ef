//! What the webhook configurations show.

use anyhow::Result;

use super::report::Check;
use crate::cluster::{Cluster, Registration, Webhook};
use crate::model::Phase;

pub fn is_ours(registration: &Registration) -> bool {
    registration.webhooks.iter().any(Webhook::is_ours)
}

pub fn presence(phase: Phase, all: &[Registration]) -> Check {
    match all.iter().find(|registration| is_ours(registration)) {
        Some(found) => Check::ok("registration", format!("{found} exists")),
        None => Check::fault(
            "registration",
            format!(
                "the {} is missing: none has a webhook named *.gitops-guard.io",
                Registration::kind(phase)
            ),
            "install the chart, or run `helm upgrade` to put it back",
        ),
    }
}

pub fn order(mutating: &[Registration]) -> Option<Check> {
    let ours = mutating
        .iter()
        .filter(|registration| is_ours(registration))
        .map(Registration::name)
        .max()?;
    let later: Vec<_> = mutating
        .iter()
        .filter(|other| other.name() > ours && !other.webhooks.is_empty())
        .map(Registration::name)
        .collect();
    Some(if later.is_empty() {
        Check::ok(
            "order",
            "no other mutating webhook sorts after the guard".into(),
        )
    } else {
        let detail = format!(
            "these mutators run after the guard, so what they set looks like a change: {}",
            later.join(", ")
        );
        Check::fault(
            "order",
            detail,
            "set the chart's webhook.name to a name that sorts after theirs",
        )
    })
}

pub async fn later_mutators(cluster: &Cluster) -> Result<Check> {
    let (webhooks, policies) = (
        cluster.mutating_webhooks().await?,
        cluster.reinvoked_policies().await,
    );
    let later = webhooks
        .after_the_guard()
        .map(|it| ("webhook", it))
        .chain(policies.iter().map(|it| ("policy", it)));
    let names = Vec::from_iter(later.filter(|(_, mutator)| mutator.gets_updates()).map(
        |(kind, mutator)| {
            format!(
                "{kind} {}{}",
                mutator.name,
                if mutator.is_reinvoked {
                    " (IfNeeded)"
                } else {
                    ""
                }
            )
        },
    ));
    if names.is_empty() {
        return Ok(Check::ok(
            "mutators",
            "none may change an update after the guard has seen it".into(),
        ));
    }
    let detail = format!(
        "on the kinds that these get, the guard only warns where it would deny with 422, as they may run after it: {}",
        names.join(", ")
    );
    let fix = "none is needed, as the API server still refuses such a write and data is still protected; for the guard's own denials, give them reinvocationPolicy: Never and a name that sorts earlier";
    Ok(Check::note("mutators", detail, fix))
}
