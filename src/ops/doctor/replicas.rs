//! What each replica says of itself. An endpoint shows only that a pod is unready, and its `/readyz` says why.

use futures_util::StreamExt;

use super::report::Check;
use crate::cluster::{Cluster, Readiness, Replica, Webhook};

const AT_ONCE: usize = 8;

pub async fn check(cluster: &Cluster, webhook: &Webhook, dry_run_passed: bool) -> Vec<Check> {
    let Some(service) = &webhook.client_config.service else {
        return Vec::new();
    };
    match cluster.replicas(service).await {
        Ok(replicas) => {
            let checks = replicas
                .iter()
                .filter(|replica| !replica.is_leaving)
                .map(|replica| check_one(cluster, replica, dry_run_passed));
            futures_util::stream::iter(checks)
                .buffered(AT_ONCE)
                .collect()
                .await
        }
        Err(error) => vec![Check::skipped(
            "replica",
            format!("the pods cannot be listed: {error:#}"),
        )],
    }
}

async fn check_one(cluster: &Cluster, replica: &Replica, dry_run_passed: bool) -> Check {
    let (detail, fix) = match &replica.holdup {
        Some(holdup) => (
            format!("{replica} is not running: {holdup}"),
            "`kubectl describe pod` says why",
        ),
        None => match cluster.readiness(replica).await {
            Ok(Readiness::Ready) => {
                return Check::ok("replica", format!("{replica} answers that it is ready"));
            }
            Ok(Readiness::Unready(cause)) => (
                format!("{replica} answers that it is not ready: {cause}"),
                "its log says more",
            ),
            Err(error) => {
                return Check::skipped(
                    "replica",
                    format!("{replica} cannot be reached by port-forward: {error:#}"),
                );
            }
        },
    };
    // The other replicas serve, as during a rollout.
    if dry_run_passed {
        Check::note("replica", detail, fix)
    } else {
        Check::fault("replica", detail, fix)
    }
}
