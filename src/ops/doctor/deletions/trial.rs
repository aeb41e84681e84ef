//! Dry-runs deletes of protected objects, for `doctor`'s check of deletions.
//!
//! A webhook can match by kind, by namespace and by user. So a delete is tried for each kind, in each namespace, and as
//! each service account of a GitOps tool. Trying every combination would take too long.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};

use super::protected::{ProtectedObject, Survey, ToolAccount};
use crate::cluster::{Address, ApiErrorKind, Cluster};

/// RBAC lets some accounts delete only some objects, so a trial may have to look for a pair that reaches the guard. It
/// gives up after this many, and is then reported as not tried.
const MAX_ATTEMPTS: usize = 10;
const CONCURRENT_TRIALS: usize = 8;

/// What became of the deletes that were tried.
#[derive(Default)]
pub struct Trials {
    /// The objects whose delete the guard has refused.
    pub refused: Vec<String>,
    /// The objects whose delete has passed, each followed by the user who sent it.
    pub passed: Vec<String>,
    /// The objects whose delete has not reached the guard, each followed by the reason.
    pub inconclusive: Vec<String>,
    /// The accounts that RBAC lets delete none of the objects that they were tried on.
    pub accounts_without_rights: Vec<String>,
    /// The other accounts of which no delete has reached the guard, each followed by the reason.
    pub untried_accounts: Vec<String>,
}

/// One dry run.
#[derive(Clone, Copy)]
struct Delete<'a> {
    object: &'a ProtectedObject,
    /// Without an account to impersonate, the delete is the user's own.
    account: Option<&'a ToolAccount>,
}

enum Outcome {
    RefusedByGuard,
    /// The description names the object and the sender.
    Passed {
        description: String,
    },
    /// The object has been deleted or replaced since it was listed.
    Gone,
    /// RBAC does not let the sender delete the object.
    MissingRight {
        reason: String,
    },
    /// The request failed in another way before the guard decided on it.
    Inconclusive {
        reason: String,
    },
}

impl Outcome {
    fn is_conclusive(&self) -> bool {
        matches!(self, Self::RefusedByGuard | Self::Passed { .. })
    }
}

impl Trials {
    pub async fn run(cluster: &Cluster, survey: &Survey) -> Self {
        let sample = choose_sample(&survey.protected);
        let mut trials = Self::default();
        trials
            .try_objects(cluster, &sample, &survey.tool_accounts)
            .await;
        trials
            .try_accounts(cluster, &sample, &survey.tool_accounts)
            .await;
        trials
    }

    async fn try_objects(
        &mut self,
        cluster: &Cluster,
        sample: &[&ProtectedObject],
        accounts: &[ToolAccount],
    ) {
        let outcomes: Vec<Outcome> = stream::iter(sample)
            .map(|object| try_object(cluster, object, accounts))
            .buffered(CONCURRENT_TRIALS)
            .collect()
            .await;
        for (object, outcome) in sample.iter().zip(outcomes) {
            match outcome {
                Outcome::RefusedByGuard => self.refused.push(object.to_string()),
                Outcome::Passed { description } => self.passed.push(description),
                Outcome::MissingRight { reason } | Outcome::Inconclusive { reason } => {
                    self.inconclusive.push(format!("{object} ({reason})"));
                }
                Outcome::Gone => {}
            }
        }
    }

    async fn try_accounts(
        &mut self,
        cluster: &Cluster,
        sample: &[&ProtectedObject],
        accounts: &[ToolAccount],
    ) {
        let outcomes: Vec<Option<Outcome>> = stream::iter(accounts)
            .map(|account| first_conclusive(cluster, deletes_by(account, sample)))
            .buffered(CONCURRENT_TRIALS)
            .collect()
            .await;
        for (account, outcome) in accounts.iter().zip(outcomes) {
            let user = account.user();
            match outcome {
                None | Some(Outcome::RefusedByGuard) => {}
                Some(Outcome::Passed { description }) => {
                    if !self.passed.contains(&description) {
                        self.passed.push(description);
                    }
                }
                Some(Outcome::MissingRight { .. }) => self.accounts_without_rights.push(user),
                Some(Outcome::Gone) => self
                    .untried_accounts
                    .push(format!("{user} (the object is gone)")),
                Some(Outcome::Inconclusive { reason }) => {
                    self.untried_accounts.push(format!("{user} ({reason})"));
                }
            }
        }
    }
}

/// Picks an object of each kind and an object in each namespace.
fn choose_sample(protected: &[ProtectedObject]) -> Vec<&ProtectedObject> {
    // Objects that no webhook seems to match come first, since their deletes are the most likely to pass.
    let mut candidates: Vec<&ProtectedObject> = protected.iter().collect();
    candidates.sort_by_key(|object| object.is_sent_to_guard);

    let mut sample = Vec::new();
    let mut kinds = HashSet::new();
    let mut namespaces = HashSet::new();
    for object in candidates {
        let is_new_kind = kinds.insert(object.resource.kind());
        let is_new_namespace = namespaces.insert(&object.namespace);
        if is_new_kind || is_new_namespace {
            sample.push(object);
        }
    }
    sample
}

/// Tries the delete as a GitOps tool and as the user, but only as those to whom the policy refuses it. If either delete
/// passes, that is the outcome.
async fn try_object(
    cluster: &Cluster,
    object: &ProtectedObject,
    accounts: &[ToolAccount],
) -> Outcome {
    let as_tool = first_conclusive(cluster, deletes_of(object, accounts)).await;
    let as_tool = as_tool.unwrap_or_else(|| Outcome::Inconclusive {
        reason: "the guard is set to refuse it neither to you nor to a GitOps tool's service account in this cluster"
            .to_owned(),
    });
    if !object.is_refused_to_user || matches!(as_tool, Outcome::Passed { .. }) {
        return as_tool;
    }
    let own_delete = Delete {
        object,
        account: None,
    };
    let as_user = own_delete.send(cluster).await;
    if as_tool.is_conclusive() && !as_user.is_conclusive() {
        return as_tool;
    }
    as_user
}

/// The deletes of one object, by the accounts that are most likely to have the right. Those are the accounts in its
/// namespace, and then one account of each name, since the accounts of tenants tend to share a name.
fn deletes_of<'a>(object: &'a ProtectedObject, accounts: &'a [ToolAccount]) -> Vec<Delete<'a>> {
    if !object.is_refused_to_tools {
        return Vec::new();
    }
    let is_local = |account: &&ToolAccount| account.namespace == object.namespace;
    let mut names = HashSet::new();
    let local = accounts.iter().filter(is_local);
    let others = accounts
        .iter()
        .filter(|account| !is_local(account) && names.insert(&account.name));
    let likeliest = local.chain(others).take(MAX_ATTEMPTS);
    likeliest
        .map(|account| Delete {
            object,
            account: Some(account),
        })
        .collect()
}

/// The deletes by one account, of the objects that it is most likely to have the right to delete. Those are the objects
/// in its namespace, and then one object of each kind.
fn deletes_by<'a>(account: &'a ToolAccount, sample: &[&'a ProtectedObject]) -> Vec<Delete<'a>> {
    let refused = sample
        .iter()
        .copied()
        .filter(|object| object.is_refused_to_tools);
    let is_local = |object: &&ProtectedObject| object.namespace == account.namespace;
    let mut kinds = HashSet::new();
    let local = refused.clone().filter(is_local);
    let others = refused.filter(|object| !is_local(object) && kinds.insert(object.resource.kind()));
    let likeliest = local.chain(others).take(MAX_ATTEMPTS);
    likeliest
        .map(|object| Delete {
            object,
            account: Some(account),
        })
        .collect()
}

/// Sends each delete in turn until one is conclusive, and gives the last outcome. A missing right is the outcome only
/// if nothing else has gone wrong.
async fn first_conclusive(cluster: &Cluster, deletes: Vec<Delete<'_>>) -> Option<Outcome> {
    let mut result = None;
    for delete in deletes {
        let outcome = delete.send(cluster).await;
        if outcome.is_conclusive() {
            return Some(outcome);
        }
        if result.is_none() || !matches!(outcome, Outcome::MissingRight { .. }) {
            result = Some(outcome);
        }
    }
    result
}

impl Delete<'_> {
    async fn send(self, cluster: &Cluster) -> Outcome {
        let object = self.object;
        let address = Address {
            resource: &object.resource,
            namespace: &object.namespace,
            name: &object.name,
        };
        let user = self.account.map(ToolAccount::user);
        let refusal = match cluster
            .dry_run_delete(address, &object.uid, user.as_deref())
            .await
        {
            Ok(Err(refusal)) => refusal,
            Ok(Ok(())) => {
                let sender = user.as_deref().unwrap_or("you");
                let description = format!("{object} (as {sender})");
                return Outcome::Passed { description };
            }
            Err(error) => {
                let reason = format!("{error:#}");
                return Outcome::Inconclusive { reason };
            }
        };
        match refusal.kind {
            // Only a 403 is a real refusal. With any other code, the guard reports that it could not evaluate the
            // delete.
            ApiErrorKind::DeniedByGuard(_) if refusal.is_forbidden() => Outcome::RefusedByGuard,
            ApiErrorKind::NotFound | ApiErrorKind::Conflict => Outcome::Gone,
            ApiErrorKind::MissingRight => Outcome::MissingRight {
                reason: refusal.message,
            },
            _ => Outcome::Inconclusive {
                reason: refusal.message,
            },
        }
    }
}
