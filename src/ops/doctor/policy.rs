//! Whether the installed policy is the one that the replicas enforce. Only they can say.

use std::time::Duration;

use tokio::time::Instant;

use super::report::Check;
use crate::cluster::{Cluster, Enforcement, Installation, Replica};
use crate::policy::Policy;

/// A replica serves on for some time after a rollout has replaced it.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const NAME: &str = "policy";

#[derive(Default)]
pub struct Enforced {
    pub checks: Vec<Check>,
    /// Whether there are replicas, and each has said that it has this policy.
    pub is_confirmed: bool,
    pub uncovered_writes: u64,
    pub service_account: Option<String>,
}

pub async fn check(cluster: &Cluster, installation: &Installation) -> Enforced {
    let source = &installation.source;
    let only = |check| Enforced {
        checks: vec![check],
        ..Enforced::default()
    };
    let policy = match &installation.policy {
        Ok(policy) => policy,
        Err(error) => {
            let detail = format!(
                "{source} is invalid, so no replica enforces it and none can start: {error}"
            );
            return only(Check::fault(
                NAME,
                detail,
                "mend the chart's config and upgrade, or run `helm rollback`",
            ));
        }
    };
    let answers = match ask_all(cluster, installation, policy).await {
        Ok(answers) if answers.is_empty() => {
            return only(Check::skipped(
                NAME,
                "no running replica can be asked".into(),
            ));
        }
        Ok(answers) => answers,
        Err(error) => {
            return only(Check::skipped(
                NAME,
                format!("the pods cannot be listed: {error:#}"),
            ));
        }
    };
    let mut checks = Vec::from_iter(
        answers
            .iter()
            .filter_map(|(replica, answer)| objection(replica, answer, policy)),
    );
    let is_confirmed = checks.is_empty();
    checks
        .extend(is_confirmed.then(|| Check::ok(NAME, format!("every replica enforces {source}"))));
    Enforced {
        checks,
        is_confirmed,
        uncovered_writes: answers
            .iter()
            .flat_map(|(_, answer)| answer)
            .flatten()
            .map(|it| it.uncovered_writes)
            .sum(),
        service_account: answers.into_iter().next().map(|(replica, _)| replica.user),
    }
}

type Answer = anyhow::Result<Option<Enforcement>>;

async fn ask_all(
    cluster: &Cluster,
    of: &Installation,
    policy: &Policy,
) -> anyhow::Result<Vec<(Replica, Answer)>> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let running = cluster
            .replicas(&of.service)
            .await?
            .into_iter()
            .filter(|replica| replica.holdup.is_none());
        let ask = async |replica| {
            let answer = cluster.enforcement(&replica).await;
            (replica, answer)
        };
        let mut answers = futures_util::future::join_all(running.map(ask)).await;
        answers.retain(|(replica, answer)| !(replica.is_leaving && answer.is_err()));
        let lingers = |(replica, answer): &(Replica, Answer)| {
            replica.is_leaving && objection(replica, answer, policy).is_some()
        };
        if !answers.iter().any(lingers) || Instant::now() > deadline {
            return Ok(answers);
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn objection(pod: &Replica, answer: &Answer, policy: &Policy) -> Option<Check> {
    Some(match answer {
        Err(error) => Check::skipped(
            NAME,
            format!("{pod} cannot be asked by port-forward: {error:#}"),
        ),
        Ok(None) => Check::skipped(
            NAME,
            format!("{pod} is of a release that does not say what it enforces"),
        ),
        Ok(Some(Enforcement {
            digest,
            has_rejected_file: true,
            ..
        })) if *digest != policy.digest => Check::fault(
            NAME,
            format!("{pod} has rejected the policy, and enforces an earlier one"),
            "its log says why; if its image is older than the chart, upgrade that too",
        ),
        Ok(Some(Enforcement { digest, .. })) if *digest != policy.digest => Check::fault(
            NAME,
            format!("{pod} still enforces an earlier policy"),
            "wait with `kubectl rollout status`, or for a minute or two after an edit of the ConfigMap",
        ),
        Ok(Some(Enforcement { unseen, .. })) if !unseen.is_empty() => Check::fault(
            NAME,
            format!(
                "{pod} cannot follow {}, and refuses the deletes that it cannot judge",
                unseen.join(" or ")
            ),
            "its log says why; it needs to reach the API server, with the rights of the chart's ClusterRole",
        ),
        Ok(Some(_)) => return None,
    })
}
