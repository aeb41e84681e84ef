//! `gitops-guard doctor` checks an installation, and changes nothing.
//!
//! It follows the path of a request: the webhook configurations, the Service and its certificate, the replicas, and a
//! dry run through all of them. Then it checks what they enforce: the policy, the protection of deletes, and the trash.

mod backend;
mod check;
mod configurations;
mod deletions;
mod dry_run;
mod policy;
mod replicas;
mod secrets;
mod trash;

use std::collections::HashSet;

use anyhow::Result;

use self::check::Check;
use self::deletions::Guard;
use self::policy::Enforced;
use crate::cluster::{Cluster, WebhookConfiguration};
use crate::model::Phase;
use crate::output::{Format, Status};

/// `namespace` is where the dry run of a write goes.
pub async fn run(cluster: &Cluster, namespace: &str, format: Format) -> Result<Status> {
    // The policy check runs first, because it waits for the old replicas of a rollout to stop, and the other checks
    // depend on the replicas too.
    let (installation, enforced) = match cluster.installation().await {
        Ok(Some(installation)) => {
            let enforced = policy::check(cluster, &installation).await;
            (Some(installation), enforced)
        }
        Ok(None) => (None, Enforced::default()),
        Err(error) => (None, Enforced::unreadable(&error)),
    };

    let mutating = cluster.webhook_configurations(Phase::Mutate).await?;
    let validating = cluster.webhook_configurations(Phase::Validate).await?;
    let mut checks = vec![
        configurations::check_exists(Phase::Mutate, &mutating),
        configurations::check_exists(Phase::Validate, &validating),
    ];
    if let Some(order) = configurations::check_order(&mutating) {
        checks.push(order);
    }

    let ours: Vec<&WebhookConfiguration> = mutating
        .iter()
        .chain(&validating)
        .filter(|configuration| configuration.is_ours())
        .collect();
    if !ours.is_empty() {
        checks.extend(configurations::check_later_mutators(cluster).await?);
        checks.extend(check_reachable(cluster, &ours, namespace).await?);
    }

    if let Some(configuration) = validating
        .iter()
        .find(|configuration| configuration.is_ours())
    {
        checks.extend(enforced.checks.iter().cloned());
        if let Some(installation) = &installation
            && let Ok(policy) = &installation.policy
        {
            let guard = Guard {
                configuration,
                installation,
                policy,
                enforced: &enforced,
            };
            let deletions = deletions::check(cluster, guard, &checks).await;
            checks.extend(deletions);
            checks.extend(trash::check(cluster, &configuration.webhooks, policy, &enforced).await);
            checks.extend(secrets::check(cluster, configuration, policy, &enforced).await);
        } else {
            checks.push(deletions::without_policy());
        }
    }
    check::print(&checks, format)
}

/// Checks that the API server reaches the guard. Most webhooks share a backend and a caBundle, which are checked once.
async fn check_reachable(
    cluster: &Cluster,
    ours: &[&WebhookConfiguration],
    namespace: &str,
) -> Result<Vec<Check>> {
    let dry_run = dry_run::check(cluster, namespace).await?;
    let mut checks = Vec::new();
    let mut checked_bundles = HashSet::new();
    let mut asked_backends = HashSet::new();
    for configuration in ours {
        for webhook in configuration
            .webhooks
            .iter()
            .filter(|webhook| webhook.is_ours())
        {
            let backend_name = backend::name(webhook);
            if checked_bundles.insert((backend_name.clone(), webhook.ca_bundle())) {
                checks.extend(backend::check(cluster, configuration, webhook, &dry_run).await);
            }
            if asked_backends.insert(backend_name) {
                checks.extend(replicas::check(cluster, webhook, &dry_run).await);
            }
        }
    }
    checks.push(dry_run);
    Ok(checks)
}
