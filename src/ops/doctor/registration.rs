//! What the webhook configurations show.

use super::report::Check;
use crate::cluster::{Registration, Webhook};
use crate::model::Phase;

pub fn is_ours(webhook: &Webhook) -> bool {
    webhook.name.ends_with(".gitops-guard.io")
}

pub fn presence(phase: Phase, all: &[Registration]) -> Check {
    match all.iter().find(|registration| registration.webhooks.iter().any(is_ours)) {
        Some(found) => Check::ok("registration", format!("{found} exists")),
        None => Check::fault(
            "registration",
            format!("the {} is missing: none has a webhook named *.gitops-guard.io", Registration::kind(phase)),
            "install the chart, or run `helm upgrade` to put it back",
        ),
    }
}

pub fn order(mutating: &[Registration]) -> Option<Check> {
    let ours = mutating
        .iter()
        .filter(|registration| registration.webhooks.iter().any(is_ours))
        .map(Registration::name)
        .max()?;
    let later: Vec<_> = mutating
        .iter()
        .filter(|other| other.name() > ours && !other.webhooks.is_empty())
        .map(Registration::name)
        .collect();
    Some(if later.is_empty() {
        Check::ok("order", "no other mutating webhook runs after the guard".into())
    } else {
        let detail =
            format!("these mutators run after the guard, so what they set looks like a change: {}", later.join(", "));
        Check::fault("order", detail, "set the chart's webhook.name to a name that sorts after theirs")
    })
}
