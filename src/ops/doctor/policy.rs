//! `doctor`'s check that the replicas enforce the installed policy. A replica keeps its earlier policy until the
//! kubelet has updated its file, or if it rejects the new one, so only the replicas themselves can say.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::check::Check;
use crate::cluster::{Cluster, Enforcement, Installation, Replica};
use crate::policy::Policy;

const NAME: &str = "policy";
/// How long to wait for terminating replicas, which go on serving for some time after a rollout has replaced them.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// What the replicas have said. The checks of deletions and of the trash build on it.
#[derive(Default)]
pub struct Enforced {
    pub checks: Vec<Check>,
    /// Whether there are replicas, and each has said that it has the installed policy.
    pub is_confirmed: bool,
    /// How many writes the replicas have seen from GitOps tools whose deletes the policy does not apply to.
    pub uncovered_writes: u64,
    /// The user name of their service account.
    pub service_account: Option<String>,
}

impl Enforced {
    /// The result when the installed policy cannot be fetched.
    pub fn unreadable(error: &anyhow::Error) -> Self {
        Self::unconfirmed(Check::skipped(NAME, format!("{error:#}")))
    }

    fn unconfirmed(why: Check) -> Self {
        Self {
            checks: vec![why],
            ..Self::default()
        }
    }
}

struct ReplicaAnswer {
    replica: Replica,
    enforcement: Result<Enforcement>,
}

pub async fn check(cluster: &Cluster, installation: &Installation) -> Enforced {
    let source = &installation.source;
    let policy = match &installation.policy {
        Ok(policy) => policy,
        Err(error) => {
            return Enforced::unconfirmed(Check::fault(
                NAME,
                format!(
                    "{source} is invalid, so no replica enforces it and none can start: {error}"
                ),
                "correct `config` in the chart's values and upgrade, or run `helm rollback`",
            ));
        }
    };
    let answers = match ask_after_rollout(cluster, installation, policy).await {
        Ok(answers) => answers,
        Err(error) => {
            return Enforced::unconfirmed(Check::skipped(
                NAME,
                format!("the guard's pods cannot be listed: {error:#}"),
            ));
        }
    };
    let Some(first) = answers.first() else {
        return Enforced::unconfirmed(Check::skipped(
            NAME,
            "no replica of the guard is running that could be asked for its configuration",
        ));
    };

    let mut checks: Vec<Check> = answers
        .iter()
        .filter_map(|answer| answer.problem(policy))
        .collect();
    let is_confirmed = checks.is_empty();
    if is_confirmed {
        checks.push(Check::ok(
            NAME,
            format!("every replica enforces the configuration in {source}"),
        ));
    }
    let enforcements = answers
        .iter()
        .filter_map(|answer| answer.enforcement.as_ref().ok());
    Enforced {
        checks,
        is_confirmed,
        uncovered_writes: enforcements
            .map(|enforcement| enforcement.uncovered_writes)
            .sum(),
        service_account: Some(first.replica.user.clone()),
    }
}

/// Asks the replicas, and retries while a terminating replica has a problem, since the problem ends when that replica
/// stops.
async fn ask_after_rollout(
    cluster: &Cluster,
    installation: &Installation,
    policy: &Policy,
) -> Result<Vec<ReplicaAnswer>> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let answers = ask_running_replicas(cluster, installation).await?;
        let is_rolling_out = answers
            .iter()
            .any(|answer| answer.replica.is_terminating && answer.problem(policy).is_some());
        if !is_rolling_out || Instant::now() > deadline {
            return Ok(answers);
        }
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

async fn ask_running_replicas(
    cluster: &Cluster,
    installation: &Installation,
) -> Result<Vec<ReplicaAnswer>> {
    let mut replicas = cluster.replicas(&installation.service).await?;
    replicas.retain(|replica| replica.waiting_reason.is_none());
    let ask = async |replica| ReplicaAnswer {
        enforcement: cluster.enforcement(&replica).await,
        replica,
    };
    let mut answers = join_all(replicas.into_iter().map(ask)).await;
    // A terminating replica that does not answer has stopped serving.
    answers.retain(|answer| answer.enforcement.is_ok() || !answer.replica.is_terminating);
    Ok(answers)
}

impl ReplicaAnswer {
    /// Why this replica is not known to enforce `policy`, if it is not.
    fn problem(&self, policy: &Policy) -> Option<Check> {
        let replica = &self.replica;
        let enforcement = match &self.enforcement {
            Ok(enforcement) => enforcement,
            Err(error) => {
                return Some(Check::skipped(
                    NAME,
                    format!("{replica} cannot be asked by port-forward: {error:#}"),
                ));
            }
        };
        let has_other_policy = enforcement.digest != policy.digest;
        if has_other_policy && enforcement.has_rejected_file {
            return Some(Check::fault(
                NAME,
                format!("{replica} has rejected the configuration, and enforces an earlier one"),
                "its log says why; if its image is older than the chart, upgrade that too",
            ));
        }
        if has_other_policy {
            return Some(Check::fault(
                NAME,
                format!("{replica} still enforces an earlier configuration"),
                "wait with `kubectl rollout status`, or for a minute or two after an edit of the ConfigMap",
            ));
        }
        if !enforcement.unseen.is_empty() {
            let kinds = enforcement.unseen.join(" or ");
            return Some(Check::fault(
                NAME,
                format!(
                    "{replica} cannot watch {kinds}, so it refuses any delete that might destroy data"
                ),
                "its log says why; it needs to reach the API server, with the permissions of the chart's ClusterRole",
            ));
        }
        None
    }
}
