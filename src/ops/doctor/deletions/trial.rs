//! Dry-runs the deletes of a sample of the protected objects, for `doctor`'s check of deletions.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};

use super::protected::ProtectedObject;
use crate::cluster::{Address, ApiErrorKind, Cluster};

/// The maximum number of namespaces in the sample. The sample also has one object of each kind.
const MAX_NAMESPACES: usize = 100;
const CONCURRENT_TRIALS: usize = 8;

/// The names of the objects that were tried, by what became of their delete.
#[derive(Default)]
pub struct Trials {
    pub refused: Vec<String>,
    /// Each name is followed by the user who sent the delete.
    pub passed: Vec<String>,
    /// Each name is followed by the reason.
    pub inconclusive: Vec<String>,
}

enum Outcome {
    RefusedByGuard,
    Passed {
        sender: String,
    },
    /// The object has been deleted or replaced since it was listed.
    Gone,
    /// The request failed before the guard decided on it, for example for lack of a permission.
    Inconclusive {
        reason: String,
    },
}

impl Trials {
    pub async fn run(cluster: &Cluster, protected: &[ProtectedObject]) -> Self {
        let sample = choose_sample(protected);
        let outcomes: Vec<Outcome> = stream::iter(&sample)
            .map(|object| try_object(cluster, object))
            .buffered(CONCURRENT_TRIALS)
            .collect()
            .await;

        let mut trials = Self::default();
        for (object, outcome) in sample.iter().zip(outcomes) {
            match outcome {
                Outcome::RefusedByGuard => trials.refused.push(object.to_string()),
                Outcome::Passed { sender } => trials.passed.push(format!("{object} (as {sender})")),
                Outcome::Inconclusive { reason } => {
                    trials.inconclusive.push(format!("{object} ({reason})"));
                }
                Outcome::Gone => {}
            }
        }
        trials
    }
}

/// Picks an object of each kind and an object in each namespace, since webhooks match by kind and by namespace.
fn choose_sample(protected: &[ProtectedObject]) -> Vec<&ProtectedObject> {
    // Objects that no webhook seems to match come first, since their deletes are the most likely to pass.
    let mut candidates: Vec<&ProtectedObject> = protected.iter().collect();
    candidates.sort_by_key(|object| object.is_sent_to_guard);

    let mut sample = Vec::new();
    let mut kinds = HashSet::new();
    let mut namespaces = HashSet::new();
    for object in candidates {
        let is_new_kind = kinds.insert(object.resource.kind());
        let is_new_namespace =
            namespaces.len() < MAX_NAMESPACES && namespaces.insert(&object.namespace);
        if is_new_kind || is_new_namespace {
            sample.push(object);
        }
    }
    sample
}

/// Tries the delete as a GitOps tool and as the user, but only as those to whom the policy refuses it. If either delete
/// passes, that is the outcome.
async fn try_object(cluster: &Cluster, object: &ProtectedObject) -> Outcome {
    let as_tool = try_as_tool(cluster, object).await;
    if !object.is_refused_to_user || matches!(as_tool, Outcome::Passed { .. }) {
        return as_tool;
    }
    match try_delete(cluster, object, None).await {
        Outcome::Inconclusive { .. } if matches!(as_tool, Outcome::RefusedByGuard) => as_tool,
        as_user => as_user,
    }
}

/// Impersonates each account in turn until the outcome is conclusive, since not every account may delete the object.
async fn try_as_tool(cluster: &Cluster, object: &ProtectedObject) -> Outcome {
    let mut outcome = Outcome::Inconclusive {
        reason: "the policy refuses it neither to you nor to a GitOps tool's service account in this cluster".to_owned(),
    };
    for account in &object.refused_accounts {
        outcome = try_delete(cluster, object, Some(account)).await;
        if !matches!(outcome, Outcome::Inconclusive { .. }) {
            break;
        }
    }
    outcome
}

/// Without an `account` to impersonate, the delete is the user's own.
async fn try_delete(cluster: &Cluster, object: &ProtectedObject, account: Option<&str>) -> Outcome {
    let address = Address {
        resource: &object.resource,
        namespace: &object.namespace,
        name: &object.name,
    };
    let refusal = match cluster.dry_run_delete(address, &object.uid, account).await {
        Ok(Err(refusal)) => refusal,
        Ok(Ok(())) => {
            let sender = account.unwrap_or("you").to_owned();
            return Outcome::Passed { sender };
        }
        Err(error) => {
            let reason = format!("{error:#}");
            return Outcome::Inconclusive { reason };
        }
    };
    match refusal.kind {
        // Only a 403 is a real refusal. With any other code, the guard reports that it could not evaluate the delete.
        ApiErrorKind::DeniedByGuard(_) if refusal.is_forbidden() => Outcome::RefusedByGuard,
        ApiErrorKind::NotFound | ApiErrorKind::Conflict => Outcome::Gone,
        _ => Outcome::Inconclusive {
            reason: refusal.message,
        },
    }
}
