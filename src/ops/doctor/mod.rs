//! Checks an installation from its webhook configurations to a dry run, and changes nothing.

mod backend;
mod deletions;
mod policy;
mod registration;
mod replicas;
mod report;
mod trash;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::policy::Enforced;
use self::registration::{is_ours, later_mutators, order, presence};
use self::report::{Check, Grade};
use crate::cluster::{Cluster, Registration};
use crate::model::Phase;
use crate::output::{Format, Status};
use crate::policy::Policy;
use crate::rules::identity::stamps::SET_ON_CREATE;

const ROUTING_DELAY: Duration = Duration::from_secs(5);

/// The dry run goes to `namespace`.
pub async fn run(cluster: &Cluster, namespace: &str, format: Format) -> Result<Status> {
    // This waits for replicas that a rollout has replaced, so it comes first.
    let installation = cluster.installation().await;
    let enforced = match &installation {
        Ok(Some(installation)) => policy::check(cluster, installation).await,
        Ok(None) => Enforced::default(),
        Err(error) => Enforced {
            checks: vec![Check::skipped("policy", format!("{error:#}"))],
            ..Enforced::default()
        },
    };
    let (mutating, validating) = (
        cluster.registrations(Phase::Mutate).await?,
        cluster.registrations(Phase::Validate).await?,
    );
    let mut checks = vec![
        presence(Phase::Mutate, &mutating),
        presence(Phase::Validate, &validating),
    ];
    checks.extend(order(&mutating));

    let ours: Vec<_> = mutating
        .iter()
        .chain(&validating)
        .flat_map(|found| {
            found
                .webhooks
                .iter()
                .filter(|w| w.is_ours())
                .map(move |w| (found, w))
        })
        .collect();
    if !ours.is_empty() {
        checks.push(later_mutators(cluster).await?);
        let dry_run = patient_dry_run(cluster, namespace).await?;
        let (passed, mut seen, mut asked) =
            (dry_run.grade == Grade::Ok, HashSet::new(), HashSet::new());
        for (registration, webhook) in ours {
            if seen.insert((backend::name(webhook), webhook.ca_bundle())) {
                checks.extend(backend::check(cluster, registration, webhook, passed).await);
            }
            if asked.insert(backend::name(webhook)) {
                checks.extend(replicas::check(cluster, webhook, passed).await);
            }
        }
        checks.push(dry_run);
    }
    if let Some(registration) = validating.iter().find(|registration| is_ours(registration)) {
        let policy = installation
            .ok()
            .flatten()
            .and_then(|installation| installation.policy.ok());
        let is_sound = !checks.iter().any(Check::is_fault);
        checks.extend(protection(cluster, registration, policy.as_ref(), enforced, is_sound).await);
    }
    report::print(&checks, format)
}

async fn protection(
    cluster: &Cluster,
    registration: &Registration,
    policy: Option<&Policy>,
    enforced: Enforced,
    is_sound: bool,
) -> Vec<Check> {
    let mut checks = deletions::check(registration, policy, &enforced, is_sound);
    if let Some(policy) = policy {
        checks.extend(trash::check(cluster, &registration.webhooks, policy, &enforced).await);
    }
    enforced.checks.into_iter().chain(checks).collect()
}

/// `helm --wait` returns when the pods are ready, which is a moment before their Service leads to them.
async fn patient_dry_run(cluster: &Cluster, namespace: &str) -> Result<Check> {
    let started = Instant::now();
    loop {
        let check = dry_run(cluster, namespace).await?;
        if !check.is_fault() || started.elapsed() > ROUTING_DELAY {
            return Ok(check);
        }
        tokio::time::sleep(ROUTING_DELAY / 10).await;
    }
}

async fn dry_run(cluster: &Cluster, namespace: &str) -> Result<Check> {
    let answer = cluster.probe(namespace).await?;
    // The validating webhook warns too, in other words, and must not stand in for the mutating one.
    let is_guard = |text: &String| text.contains("gitops-guard: ") && text.contains(SET_ON_CREATE);
    Ok(match answer.error {
        _ if answer.warnings.iter().chain(&answer.error).any(is_guard) => Check::ok(
            "dry run",
            format!("a write in namespace {namespace} came back with the guard's warning"),
        ),
        Some(error) => Check::fault(
            "dry run",
            format!("the API server refused it: {error}"),
            "mend the faults above, or pass -n with a namespace in which you may create ConfigMaps",
        ),
        None => Check::fault(
            "dry run",
            format!("a write in namespace {namespace} came back without the guard's warning"),
            "mend the faults above; if there are none, pass -n with a namespace that is neither excluded nor in mode off, and check that the API server may reach the pods",
        ),
    })
}
