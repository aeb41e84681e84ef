//! A delete that nobody has sent yet, for `check` and `scan`.

use super::admit::admit;
use super::decision::Action;
use super::knowledge::Knowledge;
use crate::model::{Operation, Phase, Sender, Write};
use crate::object::{Json, Kind};
use crate::policy::Policy;
use crate::rules::Context;

pub struct ForeseenLoss {
    /// Continues "would destroy".
    pub destroys: String,
    /// What the webhook would do. `None` if its settings leave the object or the sender out.
    pub action: Option<Action>,
}

/// What is lost if `sender` deletes the object, or `None` if nothing is.
pub fn foresee_delete(
    policy: &Policy,
    knowledge: &Knowledge,
    sender: &Sender<'_>,
    kind: Kind<'_>,
    live: Json<'_>,
) -> Option<ForeseenLoss> {
    let namespace = live
        .get("metadata")
        .get(if kind == Kind::NAMESPACE {
            "name"
        } else {
            "namespace"
        })
        .string();
    let (operation, sent) = (Operation::Delete, Json::ABSENT);
    let write = Write {
        operation,
        dry_run: true,
        kind,
        namespace: &namespace,
        sender,
        live,
        sent,
        release: None,
    };
    let facts = knowledge.facts(kind, "", &namespace);
    let destroys = Context::new(policy, write, facts, Phase::Validate, None)
        .loss()?
        .text()
        .into_owned();
    let decision = admit(policy, write, facts, Phase::Validate).ok()?;
    Some(ForeseenLoss {
        destroys,
        action: decision.outcomes.first().map(|outcome| outcome.action),
    })
}
