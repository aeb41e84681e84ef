//! Decides on one write, in three steps. The rules report findings, the mode of each finding's rule selects an action
//! for it, and the actions together determine the verdict.

use super::decision::{Action, Decision, Outcome, Refusal, Verdict};
use crate::model::{Class, Doubt, Finding, Operation, Phase, Rule, Write};
use crate::object::patch::{self, Edit, Inapplicable};
use crate::policy::{DeletionMode, Mode, Policy, Tool};
use crate::rules::loss::deleter;
use crate::rules::{self, Check, Context, Facts, Run, StalePrecondition};

/// An object that the rules cannot make sense of.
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
    let is_delete = write.operation == Operation::Delete;
    let tool = if is_delete {
        deleter::deleting_tool(policy, &write)
    } else {
        policy.managers.identify(write.sender)
    };
    let is_concerned = tool.is_some() || concerns_every_sender(policy, &write, phase);
    if !is_concerned || policy.excludes(write.kind, write.namespace) {
        return Ok(Decision::untouched(tool));
    }

    let context = Context::new(policy, write, facts, phase, tool);
    if tool.is_some() && !is_delete {
        check_shape(&context)?;
    }
    // A write with a stale resourceVersion or uid gets no findings, so the API server answers with its own conflict.
    let outcomes = run_checks(&context).unwrap_or_default();
    conclude(&context, outcomes)
}

/// Whether the write needs checking even if no GitOps tool sent it. Most rules apply only to GitOps tools, but those
/// about data loss and frozen fields can apply to anyone.
fn concerns_every_sender(policy: &Policy, write: &Write<'_>, phase: Phase) -> bool {
    let may_lose_data = write.operation == Operation::Delete
        || (phase == Phase::Validate && write.kind.is_claim_or_volume());
    may_lose_data || !policy.frozen.is_empty()
}

fn check_shape(context: &Context<'_>) -> Result<(), MalformedObject> {
    let Write {
        live, sent, kind, ..
    } = context.write;
    if !sent.is_object() {
        return Err(MalformedObject::NotAnObject("object"));
    }
    let mut parts = vec![
        ("old object", live),
        ("object's metadata", context.sent_metadata),
        ("old object's metadata", context.live_metadata),
    ];
    // The spec of a custom resource may be of any type.
    if kind.is_built_in() {
        parts.push(("object's spec", sent.get("spec")));
        parts.push(("old object's spec", live.get("spec")));
    }
    for (name, part) in parts {
        if part.is_present() && !part.is_object() {
            return Err(MalformedObject::NotAnObject(name));
        }
    }
    Ok(())
}

fn run_checks<'a>(context: &Context<'a>) -> Result<Vec<Outcome<'a>>, StalePrecondition> {
    let mut outcomes = Vec::new();
    for check in rules::checks() {
        let mut findings = run_check(context, check, &outcomes)?;
        findings.retain(|finding| !is_already_restored(finding, &outcomes));
        for finding in findings {
            if let Some(action) = action_for(context, &finding) {
                outcomes.push(Outcome { finding, action });
            }
        }
    }
    Ok(outcomes)
}

fn run_check<'a>(
    context: &Context<'a>,
    check: &Check,
    earlier: &[Outcome<'a>],
) -> Result<Vec<Finding<'a>>, StalePrecondition> {
    let applies = |rule: &&Rule| rule.applies_to(&context.write, context.phase);
    let applies_to_sender = |rule: &&Rule| applies(rule) && rule_covers_sender(context, rule);
    match check.run {
        Run::Precondition(verify) if check.rules.iter().any(applies) => verify(context),
        Run::Find(find) if check.rules.iter().any(applies_to_sender) => Ok(find(context)),
        Run::AfterRepair(find)
            if check.rules.iter().any(applies) && earlier.iter().any(lets_write_pass) =>
        {
            let edits: Vec<&Edit<'a>> = edits_of(earlier).collect();
            Ok(find(context, &edits))
        }
        _ => Ok(Vec::new()),
    }
}

fn rule_covers_sender(context: &Context<'_>, rule: &Rule) -> bool {
    context.tool.is_some() || matches!(rule.class, Class::Policy | Class::Loss | Class::Trash)
}

/// Whether the write passes only thanks to this outcome's edit. Restoring a frozen field, or keeping a volume in the
/// trash, does not count: the API server would have accepted that write without the guard.
fn lets_write_pass(outcome: &Outcome<'_>) -> bool {
    let class = outcome.finding.rule.class;
    outcome.action.edits() && !matches!(class, Class::Policy | Class::Trash)
}

/// Whether an earlier check's repair has put back the field of this finding, or a field above it.
fn is_already_restored(finding: &Finding<'_>, earlier: &[Outcome<'_>]) -> bool {
    earlier
        .iter()
        .any(|outcome| outcome.action.edits() && finding.path.starts_with(&outcome.finding.path))
}

fn edits_of<'o, 'a>(outcomes: &'o [Outcome<'a>]) -> impl Iterator<Item = &'o Edit<'a>> {
    let editing = outcomes.iter().filter(|outcome| outcome.action.edits());
    editing.flat_map(|outcome| &outcome.finding.repair)
}

/// Returns `None` for a finding that is to be ignored.
fn action_for(context: &Context<'_>, finding: &Finding<'_>) -> Option<Action> {
    let action = action_by_mode(context, finding)?;
    Some(match finding.doubt {
        _ if action == Action::Audited => action,
        None => action,
        // A repair is safe even if a later mutating webhook may run, because that webhook can still set the field.
        Some(Doubt::LaterMutator) if action != Action::Denied => action,
        // The API server might accept the write, so the guard lets it answer.
        Some(_) => Action::Warned,
    })
}

fn action_by_mode(context: &Context<'_>, finding: &Finding<'_>) -> Option<Action> {
    use Class::{Advice, Loss, Notice, Policy, RealChange, Repairable, Safeguard, Trash};
    use Mode::{Audit, Off, Reject, Repair, Strip};

    let or_denied = |editing_action: Action| {
        if finding.repair.is_empty() {
            Action::Denied
        } else {
            editing_action
        }
    };
    let mode = context.settings.mode(finding.rule);
    Some(match (mode, finding.rule.class) {
        (Off, _) => return None,
        (_, Notice) | (Repair | Strip, Advice) => Action::Warned,
        (Audit, _) => Action::Audited,
        // On a create, the trash's only finding is that a new claim starts empty. That is a warning in every enforcing
        // mode, because people also delete a claim on purpose to get an empty one.
        (_, Trash) if context.write.operation == Operation::Create => Action::Warned,
        (Repair | Strip | Reject, Loss) => match context.deletion_mode(context.loss()?) {
            DeletionMode::Allow => Action::Allowed,
            DeletionMode::Warn => Action::Warned,
            DeletionMode::Protect => Action::Denied,
        },
        (Reject, _) | (Repair, RealChange) => Action::Denied,
        (Strip, RealChange) | (Repair | Strip, Policy | Trash) => or_denied(Action::Kept),
        (Repair | Strip, Repairable | Safeguard) => or_denied(Action::Repaired),
    })
}

fn conclude<'a>(
    context: &Context<'a>,
    mut outcomes: Vec<Outcome<'a>>,
) -> Result<Decision<'a>, MalformedObject> {
    let strongest_refusal = outcomes
        .iter()
        .filter(|outcome| outcome.action == Action::Denied)
        .map(|outcome| refusal_for(context, &outcome.finding))
        .max();
    let verdict = if let Some(refusal) = strongest_refusal {
        withhold_repairs(&mut outcomes);
        Verdict::Deny(refusal)
    } else if outcomes.iter().any(|outcome| outcome.action.edits()) {
        Verdict::Patch(patch::build(context.write.sent, edits_of(&outcomes))?)
    } else {
        Verdict::Allow
    };
    Ok(Decision {
        tool: context.tool,
        holds_data: !outcomes.is_empty() && rules::data::holds_data(context),
        is_uncovered: is_uncovered(context),
        outcomes,
        verdict,
    })
}

/// Withholds all repairs, because a refused write gets no patch. A safeguard's finding is dropped altogether,
/// since the harm that it prevents arises only if the write is repaired.
fn withhold_repairs(outcomes: &mut Vec<Outcome<'_>>) {
    outcomes.retain(|outcome| {
        let is_safeguard = outcome.finding.rule.class == Class::Safeguard;
        !(is_safeguard && outcome.action.edits())
    });
    for outcome in outcomes {
        if outcome.action.edits() {
            outcome.action = Action::Withheld;
        }
    }
}

/// Computes [`Decision::is_uncovered`]. Only the mutating phase counts: a write passes through both phases and must be
/// counted once, and deletes, which name no field manager, never reach that phase.
fn is_uncovered(context: &Context<'_>) -> bool {
    let is_real_write = context.phase == Phase::Mutate && !context.write.dry_run;
    let is_from_tool = context.tool.is_some_and(|tool| tool != Tool::GitopsGuard);
    context.settings.deletions == DeletionMode::Protect
        && is_real_write
        && is_from_tool
        && deleter::escapes_protection(context.settings.policy, context.write.sender)
}

fn refusal_for(context: &Context<'_>, finding: &Finding<'_>) -> Refusal {
    let api_server_would_refuse = match finding.rule.class {
        Class::Loss | Class::Trash => return Refusal::DataProtection,
        Class::RealChange => true,
        Class::Repairable => finding.repair.is_empty(),
        _ => false,
    };
    if !api_server_would_refuse {
        Refusal::Policy
    } else if rules::data::holds_data(context) && !context.settings.allow_recreate {
        Refusal::DataProtection
    } else {
        Refusal::Invalid
    }
}
