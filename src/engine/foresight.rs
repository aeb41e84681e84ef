//! Predicts the decision on writes that nobody has sent yet, for `check` and `scan`.
//!
//! The callers gather facts, from a repository or from a cluster. The predictions come from the webhook's rules, and
//! from those in `rules::manifests` for the losses that the webhook never sees as a delete.

use serde_json::json;

use super::admit::admit;
use super::decision::Action;
use super::knowledge::Knowledge;
use crate::gitops::{SyncPolicy, UpdateStrategy};
use crate::model::{Finding, Operation, Phase, Sender, Write};
use crate::object::{Document, Json, Kind};
use crate::policy::{Policy, Tool};
use crate::rules::Context;
use crate::rules::manifests::regenerated_secret::{self, SecretSync};
use crate::rules::manifests::starts_empty::{self, Rename};
use crate::rules::manifests::{DeclaredObject, stateful_set};

pub struct ForeseenLoss {
    /// What is lost, as a noun phrase such as "its databases".
    pub destroys: String,
    /// What the webhook would do, or `None` if its settings exempt the object or the sender.
    pub action: Option<Action>,
}

/// What a repository shows of one cluster.
pub trait FactsInGit {
    /// Returns the facts that bear on a delete of this object, such as its namespace's labels and its CRD.
    fn knowledge_about(&self, object: DeclaredObject<'_>) -> Knowledge;
}

/// Returns what is lost if `sender` deletes the object, or `None` if nothing is.
pub fn foresee_delete(
    policy: &Policy,
    knowledge: &Knowledge,
    sender: &Sender<'_>,
    kind: Kind<'_>,
    live: Json<'_>,
) -> Option<ForeseenLoss> {
    // In an admission review, the namespace of a Namespace is its own name.
    let namespace = if kind == Kind::NAMESPACE {
        live.at("metadata.name").string()
    } else {
        live.at("metadata.namespace").string()
    };
    let write = Write {
        operation: Operation::Delete,
        dry_run: true,
        kind,
        namespace: &namespace,
        sender,
        live,
        sent: Json::ABSENT,
        release: None,
    };
    let facts = knowledge.facts(kind, "", &namespace);
    let context = Context::new(policy, write, facts, Phase::Validate, None);
    let destroys = context.loss()?.text();
    let decision = admit(policy, write, facts, Phase::Validate).ok()?;
    let action = decision.outcomes.first().map(|outcome| outcome.action);
    Some(ForeseenLoss { destroys, action })
}

/// Returns what is destroyed if a GitOps tool deletes this object, as a noun phrase such as "its databases".
///
/// Returns `None` if nothing is destroyed, or if the settings allow the loss.
pub fn foresee_prune(
    policy: &Policy,
    facts: &impl FactsInGit,
    object: DeclaredObject<'_>,
) -> Option<String> {
    // Remove the status, so that the claim or volume counts as bound. A status exported into Git may be out of date.
    let mut live = object.manifest.clone();
    if object.kind.is_claim_or_volume() {
        json_patch::merge(&mut live, &json!({"status": null}));
    }
    let live_text = live.to_string();
    let live = Document::parse(&live_text).ok()?;

    let gitops_tool = Sender {
        field_manager: Tool::OWN_FIELD_MANAGER.into(),
        ..Sender::default()
    };
    let knowledge = facts.knowledge_about(object);
    let loss = foresee_delete(policy, &knowledge, &gitops_tool, object.kind, live.root())?;
    if loss.action? == Action::Allowed {
        return None;
    }
    // The webhook's wording is about claims that the guard cannot see, which makes no sense in a pull request.
    if object.kind == Kind::NAMESPACE {
        return Some("everything in it".to_owned());
    }
    Some(loss.destroys)
}

/// Returns how many pods lose their data if a sync applies the `StatefulSet` `new` over `old`, or `None` if none does.
pub fn foresee_scale_down(
    policy: &Policy,
    facts: &impl FactsInGit,
    sync_policy: &SyncPolicy,
    old: DeclaredObject<'_>,
    new: DeclaredObject<'_>,
) -> Option<u64> {
    let ordinals = stateful_set::ordinals_losing_claims(old.manifest, new.manifest)?;
    if sync_policy.update_strategy(new.manifest) == UpdateStrategy::Never {
        return None;
    }
    // Checking one pod is enough, because the claims of all pods come from the same templates.
    for claim in stateful_set::claims_of_pod(old, ordinals.start) {
        if foresee_prune(policy, facts, claim.as_declared()).is_some() {
            return Some(ordinals.end - ordinals.start);
        }
    }
    None
}

/// Returns a finding if the renamed object does not get the volumes of the old one.
pub fn foresee_empty_start(rename: &Rename<'_>) -> Option<Finding<'static>> {
    starts_empty::find(rename)
}

/// Returns a finding if the sync replaces a random value that the Helm release's data may depend on.
///
/// `release` is every object that was synced together with the old Secret.
pub fn foresee_regenerated_secret<'a>(
    policy: &Policy,
    facts: &impl FactsInGit,
    sync: &SecretSync<'_>,
    release: impl IntoIterator<Item = DeclaredObject<'a>>,
) -> Option<Finding<'static>> {
    let finding = regenerated_secret::find(sync)?;
    for object in release {
        let is_operators_data =
            !object.kind.is_built_in() && foresee_prune(policy, facts, object).is_some();
        if is_operators_data || regenerated_secret::declares_storage(object) {
            return Some(finding);
        }
    }
    None
}
