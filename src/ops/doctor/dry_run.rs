//! `doctor`'s check that a write gets through the API server to the guard. It covers what cannot be seen from outside
//! the cluster, such as a firewall between the control plane and the pods.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::check::Check;
use crate::cluster::{Cluster, ProbeOutcome};

const NAME: &str = "dry run";
/// How long to retry. `helm --wait` returns when the pods are ready, a moment before their Service routes to them.
const ROUTING_DELAY: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

pub async fn check(cluster: &Cluster, namespace: &str) -> Result<Check> {
    let started = Instant::now();
    loop {
        let check = try_once(cluster, namespace).await?;
        if check.is_ok() || started.elapsed() > ROUTING_DELAY {
            return Ok(check);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

async fn try_once(cluster: &Cluster, namespace: &str) -> Result<Check> {
    let check = match cluster.probe_mutating_webhook(namespace).await? {
        ProbeOutcome::SeenByGuard => Check::ok(
            NAME,
            format!(
                "a test write in namespace {namespace} reached the guard, and came back with the guard's warning"
            ),
        ),
        ProbeOutcome::Refused(refusal) => Check::fault(
            NAME,
            format!("the API server refused a test write: {refusal}"),
            "fix the faults above, or pass -n with a namespace in which you may create ConfigMaps",
        ),
        ProbeOutcome::Unseen => Check::fault(
            NAME,
            format!("a test write in namespace {namespace} came back without the guard's warning"),
            "fix the faults above; if there are none, pass -n with a namespace that is neither excluded nor in mode \
             off, and check that the API server can reach the guard's pods",
        ),
    };
    Ok(check)
}
