use smallvec::SmallVec;

use super::decision::{Action, Decision, Outcome, Refusal, Verdict};
use crate::model::{Class, Doubt, Finding, Operation, Phase, Rule, Write};
use crate::object::Json;
use crate::object::patch::{self, Inapplicable};
use crate::policy::{DeletionMode, Mode, Policy, Tool};
use crate::rules::data::Deleter;
use crate::rules::{self, Context, Facts, LockHeld, Run};

/// An object that the rules cannot make sense of. The write is left to the API server.
#[derive(Debug, thiserror::Error)]
pub enum MalformedObject {
    #[error("the {0} is not a JSON object")]
    NotAnObject(&'static str),
    #[error(transparent)]
    Patch(#[from] Inapplicable),
}

pub fn admit<'a>(
    policy: &'a Policy,
    write: Write<'a>,
    facts: Facts<'a>,
    phase: Phase,
) -> Result<Decision<'a>, MalformedObject> {
    let (tool, binds_anyway) = if write.operation == Operation::Delete {
        let deleter = rules::data::deleter(policy, &write);
        (deleter.and_then(Deleter::tool), deleter.is_some())
    } else {
        let may_lose_data = phase == Phase::Validate && write.kind.is_claim_or_volume();
        (
            policy.managers.identify(write.sender),
            !policy.frozen.is_empty() || may_lose_data,
        )
    };
    if (tool.is_none() && !binds_anyway) || policy.excludes(write.kind, write.namespace) {
        return Ok(Decision::untouched(tool));
    }
    let context = Context::new(policy, write, facts, phase, tool);
    if tool.is_some() && write.operation != Operation::Delete {
        check_shape(&context)?;
    }
    conclude(&context, run_checks(&context).unwrap_or_default())
}

fn check_shape(context: &Context<'_>) -> Result<(), MalformedObject> {
    let Write {
        live, sent, kind, ..
    } = context.write;
    let [live_spec, sent_spec] = if kind.is_built_in() {
        context.objects.spec
    } else {
        [Json::ABSENT; 2]
    };
    let parts = [
        ("old object", live),
        ("object's metadata", context.sent_metadata),
        ("old object's metadata", context.live_metadata),
        ("object's spec", sent_spec),
        ("old object's spec", live_spec),
    ];
    match parts
        .iter()
        .find(|(_, part)| part.is_present() && !part.is_object())
    {
        _ if !sent.is_object() => Err(MalformedObject::NotAnObject("object")),
        Some((name, _)) => Err(MalformedObject::NotAnObject(name)),
        None => Ok(()),
    }
}

fn run_checks<'a>(context: &Context<'a>) -> Result<Vec<Outcome<'a>>, LockHeld> {
    let mut outcomes = Vec::<Outcome<'a>>::new();
    for check in rules::checks() {
        let mut applying = check
            .rules
            .iter()
            .filter(|rule| rule.applies_to(&context.write, context.phase));
        let findings = match check.run {
            Run::Gate(gate) if applying.next().is_some() => gate(context)?,
            Run::Find(find) if applying.any(|rule| binds_sender(context, rule)) => find(context),
            Run::AfterRepair(find)
                if outcomes.iter().any(lets_through) && applying.next().is_some() =>
            {
                let made = outcomes.iter().filter(|outcome| outcome.action.edits());
                find(
                    context,
                    &SmallVec::<[_; 8]>::from_iter(
                        made.flat_map(|outcome| &outcome.finding.repair),
                    ),
                )
            }
            _ => continue,
        };
        judge(context, &mut outcomes, findings);
    }
    Ok(outcomes)
}

fn binds_sender(context: &Context<'_>, rule: &Rule) -> bool {
    context.tool.is_some() || matches!(rule.class, Class::Policy | Class::Loss | Class::Trash)
}

/// A write in which only a frozen field or a place in the trash was kept would have passed without the guard.
fn lets_through(outcome: &Outcome<'_>) -> bool {
    outcome.action.edits() && !matches!(outcome.finding.rule.class, Class::Policy | Class::Trash)
}

/// Gives each finding its action, unless an earlier step has already restored that field.
fn judge<'a>(context: &Context<'a>, outcomes: &mut Vec<Outcome<'a>>, findings: Vec<Finding<'a>>) {
    let earlier = outcomes.len();
    for finding in findings {
        let restored = |outcome: &Outcome<'_>| {
            outcome.action.edits() && finding.path.starts_with(&outcome.finding.path)
        };
        if !outcomes[..earlier].iter().any(restored)
            && let Some(action) = action(context, &finding)
        {
            outcomes.push(Outcome { finding, action });
        }
    }
}

fn action(context: &Context<'_>, finding: &Finding<'_>) -> Option<Action> {
    use {
        Class::{Advice, Loss, Notice, Policy, RealChange, Repairable, Safeguard, Trash},
        Mode::{Audit, Off, Reject, Repair, Strip},
    };
    let if_repairable = |action| {
        if finding.repair.is_empty() {
            Action::Denied
        } else {
            action
        }
    };
    let action = match (context.settings.mode(finding.rule), finding.rule.class) {
        (Off, _) => return None,
        (_, Notice) | (Repair | Strip, Advice) => Action::Warned,
        (Audit, _) => return Some(Action::Audited),
        // People also delete a claim in order to get an empty one.
        (_, Trash) if context.write.operation == Operation::Create => Action::Warned,
        (Repair | Strip | Reject, Loss) => match context.deletion_mode()? {
            DeletionMode::Allow => Action::Allowed,
            DeletionMode::Warn => Action::Warned,
            DeletionMode::Protect => Action::Denied,
        },
        (Reject, _) | (Repair, RealChange) => Action::Denied,
        (Strip, RealChange) | (Repair | Strip, Policy | Trash) => if_repairable(Action::Kept),
        (Repair | Strip, Repairable | Safeguard) => if_repairable(Action::Repaired),
    };
    Some(match finding.doubt {
        // Whatever runs later can still set the field again.
        Some(Doubt::LaterMutator) if action != Action::Denied => action,
        Some(_) => Action::Warned,
        None => action,
    })
}

fn conclude<'a>(
    context: &Context<'a>,
    mut outcomes: Vec<Outcome<'a>>,
) -> Result<Decision<'a>, MalformedObject> {
    let refusals = outcomes
        .iter()
        .filter(|outcome| outcome.action == Action::Denied)
        .map(|o| refusal(context, &o.finding));
    let verdict = if let Some(refusal) = refusals.max() {
        outcomes.retain(|outcome| {
            !(outcome.action.edits() && outcome.finding.rule.class == Class::Safeguard)
        });
        outcomes
            .iter_mut()
            .filter(|outcome| outcome.action.edits())
            .for_each(|outcome| outcome.action = Action::Withheld);
        Verdict::Deny(refusal)
    } else if outcomes.iter().any(|outcome| outcome.action.edits()) {
        let edits = outcomes
            .iter()
            .filter(|outcome| outcome.action.edits())
            .flat_map(|outcome| &outcome.finding.repair);
        Verdict::Patch(patch::render(context.write.sent, edits)?)
    } else {
        Verdict::Allow
    };
    let holds_data = !outcomes.is_empty() && rules::data::holds_data(context);
    Ok(Decision {
        tool: context.tool,
        outcomes,
        verdict,
        holds_data,
        is_uncovered: is_uncovered(context),
    })
}

fn is_uncovered(context: &Context<'_>) -> bool {
    let Context {
        write, settings, ..
    } = context;
    settings.deletions == DeletionMode::Protect
        && (context.phase, write.dry_run) == (Phase::Mutate, false)
        && context.tool.is_some_and(|tool| tool != Tool::GitopsGuard)
        && rules::data::escapes_protection(settings.policy, write.sender)
}

fn refusal(context: &Context<'_>, finding: &Finding<'_>) -> Refusal {
    let class = finding.rule.class;
    let is_real_change =
        class == Class::RealChange || (class == Class::Repairable && finding.repair.is_empty());
    match is_real_change {
        false if matches!(class, Class::Loss | Class::Trash) => Refusal::DataProtection,
        false => Refusal::Policy,
        true if rules::data::holds_data(context) && !context.settings.allow_recreate => {
            Refusal::DataProtection
        }
        true => Refusal::Invalid,
    }
}
