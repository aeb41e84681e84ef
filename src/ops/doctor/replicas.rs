//! `doctor`'s check of each replica. An endpoint shows only that a pod is unready, so the pod's `/readyz` is asked why.

use futures_util::{StreamExt, stream};

use super::check::Check;
use crate::cluster::{Cluster, Readiness, Replica, Webhook};

const NAME: &str = "replica";
const CONCURRENT_CALLS: usize = 8;

/// Checks each replica of the webhook's Service. `dry_run` is the result of the test write through the API server.
pub async fn check(cluster: &Cluster, webhook: &Webhook, dry_run: &Check) -> Vec<Check> {
    let Some(service) = &webhook.client_config.service else {
        return Vec::new();
    };
    let mut replicas = match cluster.replicas(service).await {
        Ok(replicas) => replicas,
        Err(error) => {
            return vec![Check::skipped(
                NAME,
                format!("the guard's pods cannot be listed: {error:#}"),
            )];
        }
    };
    replicas.retain(|replica| !replica.is_terminating);
    stream::iter(&replicas)
        .map(|replica| check_one(cluster, replica, dry_run))
        .buffered(CONCURRENT_CALLS)
        .collect()
        .await
}

async fn check_one(cluster: &Cluster, replica: &Replica, dry_run: &Check) -> Check {
    if let Some(reason) = &replica.waiting_reason {
        let detail = format!("{replica} is not running: {reason}");
        return not_serving(detail, "`kubectl describe pod` says why", dry_run);
    }
    match cluster.readiness(replica).await {
        Ok(Readiness::Ready) => Check::ok(NAME, format!("{replica} answers that it is ready")),
        Ok(Readiness::Unready(reason)) => {
            let detail = format!("{replica} answers that it is not ready: {reason}");
            not_serving(detail, "its log says more", dry_run)
        }
        Err(error) => Check::skipped(
            NAME,
            format!("{replica} cannot be reached by port-forward: {error:#}"),
        ),
    }
}

/// Reports a replica that does not serve. That is only a note while other replicas serve, as during a rollout.
fn not_serving(detail: String, fix: &'static str, dry_run: &Check) -> Check {
    if dry_run.is_ok() {
        Check::note(NAME, detail, fix)
    } else {
        Check::fault(NAME, detail, fix)
    }
}
