//! The one place where a write is judged: findings first, then the mode.

mod decision;
mod message;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;

pub use decision::{Action, Decision, Outcome, Refusal, Verdict};
pub use message::{Message, defused};
use strum::IntoStaticStr;

use crate::object::patch::{self, Inapplicable};
use crate::object::{Json, Path};
use crate::policy::{Mode, Policy};
use crate::rules::{self, Case, Change, Finding, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    /// Before the API server's own checks. All repairs, and the denials that must come before its errors.
    Mutate,
    /// After them, on the final object. Only what the API server would accept is left to judge.
    Validate,
}

/// An object that the rules cannot make sense of. The write is left to the API server.
#[derive(Debug, thiserror::Error)]
pub enum Confusion {
    #[error("the {0} is not a JSON object")]
    NotAnObject(&'static str),
    #[error(transparent)]
    Patch(#[from] Inapplicable),
}

pub fn decide<'a>(policy: &'a Policy, change: Change<'a>, phase: Phase) -> Result<Decision<'a>, Confusion> {
    let tool = policy.managers.identify(change.sender);
    if (tool.is_none() && policy.frozen.is_empty()) || policy.excludes(change.kind, change.namespace) {
        return Ok(Decision::untouched(tool));
    }
    let case = Case::new(change, policy, tool);
    if tool.is_some() {
        check_shape(&case)?;
    }
    let outcomes = match phase {
        Phase::Mutate => mutate(&case),
        Phase::Validate => validate(&case),
    };
    conclude(&case, outcomes)
}

fn check_shape(case: &Case<'_>) -> Result<(), Confusion> {
    let Change { live, sent, kind, .. } = case.change;
    let [live_spec, sent_spec] = if kind.is_built_in() { case.objects.spec } else { [Json::ABSENT; 2] };
    let parts = [
        ("old object", live),
        ("object's metadata", case.sent_metadata),
        ("old object's metadata", case.live_metadata),
        ("object's spec", sent_spec),
        ("old object's spec", live_spec),
    ];
    match parts.iter().find(|(_, part)| part.is_present() && !part.is_object()) {
        _ if !sent.is_object() => Err(Confusion::NotAnObject("object")),
        Some((name, _)) => Err(Confusion::NotAnObject(name)),
        None => Ok(()),
    }
}

fn mutate<'a>(case: &Case<'a>) -> Vec<Outcome<'a>> {
    let mut outcomes = Vec::new();
    let is_gitops = case.tool.is_some();
    if case.change.live.is_absent() {
        judge(case, &mut outcomes, rules::identity::on_create(case).filter(|_| is_gitops));
    } else {
        let Ok(identity) = rules::identity::on_update(case) else { return outcomes };
        judge(case, &mut outcomes, identity);
        // Other frozen fields wait for the validating phase, since a later mutator may yet put them right.
        if matches!(case.settings.mode(Rule::FrozenField), Mode::Repair | Mode::Strip) {
            judge(case, &mut outcomes, rules::frozen::check(case).into_iter().filter(|f| !f.repair.is_empty()));
        }
        if is_gitops {
            judge(case, &mut outcomes, rules::opt_in::check(case));
            judge(case, &mut outcomes, rules::immutable::check(case));
            judge(case, &mut outcomes, rules::stored_versions::check(case));
        }
        if outcomes.iter().any(|outcome| outcome.action.edits() && outcome.finding.rule != Rule::FrozenField) {
            judge(case, &mut outcomes, rules::controller_metadata::check(case));
        }
    }
    let mistakes = case.settings.mistakes.iter().filter(|_| is_gitops).map(|mistake| {
        Finding::at(
            Rule::InvalidOverride,
            Path::default().key(mistake.key),
            "is not understood",
            mistake.advice.clone(),
        )
    });
    judge(case, &mut outcomes, mistakes);
    outcomes
}

fn validate<'a>(case: &Case<'a>) -> Vec<Outcome<'a>> {
    let mut outcomes = Vec::new();
    if case.tool.is_some() {
        judge(case, &mut outcomes, rules::pinned::check(case));
    }
    if case.change.live.is_present() {
        judge(
            case,
            &mut outcomes,
            rules::frozen::check(case).into_iter().map(|finding| finding.repaired_by(Vec::new())),
        );
    }
    outcomes
}

/// Gives each finding its action, unless an earlier step has already restored that field.
fn judge<'a>(case: &Case<'a>, outcomes: &mut Vec<Outcome<'a>>, findings: impl IntoIterator<Item = Finding<'a>>) {
    let earlier = outcomes.len();
    for finding in findings {
        let restored =
            |outcome: &Outcome<'_>| outcome.action.edits() && finding.path.starts_with(&outcome.finding.path);
        if !outcomes[..earlier].iter().any(restored)
            && let Some(action) = action(case.settings.mode(finding.rule), &finding)
        {
            outcomes.push(Outcome { finding, action });
        }
    }
}

fn action(mode: Mode, finding: &Finding<'_>) -> Option<Action> {
    let repairable = !finding.repair.is_empty();
    Some(match (mode, finding.rule) {
        (Mode::Off, _) => return None,
        (_, Rule::InvalidOverride) | (Mode::Repair | Mode::Strip, Rule::PinnedResourceVersion) => Action::Warned,
        (Mode::Audit, _) => Action::Audited,
        _ if finding.doubtful => Action::Warned,
        (Mode::Strip, Rule::ImmutableField) | (Mode::Repair | Mode::Strip, Rule::FrozenField) if repairable => {
            Action::Kept
        }
        (Mode::Repair | Mode::Strip, rule) if repairable && rule != Rule::ImmutableField => Action::Repaired,
        _ => Action::Denied,
    })
}

fn conclude<'a>(case: &Case<'a>, mut outcomes: Vec<Outcome<'a>>) -> Result<Decision<'a>, Confusion> {
    let refusals =
        outcomes.iter().filter(|outcome| outcome.action == Action::Denied).map(|o| refusal(case, &o.finding));
    let verdict = if let Some(refusal) = refusals.max() {
        outcomes.retain(|outcome| !(outcome.action.edits() && outcome.finding.rule == Rule::ControllerMetadata));
        outcomes
            .iter_mut()
            .filter(|outcome| outcome.action.edits())
            .for_each(|outcome| outcome.action = Action::Withheld);
        Verdict::Deny(refusal)
    } else if outcomes.iter().any(|outcome| outcome.action.edits()) {
        let edits =
            outcomes.iter().filter(|outcome| outcome.action.edits()).flat_map(|outcome| &outcome.finding.repair);
        Verdict::Patch(patch::render(case.change.sent, edits)?)
    } else {
        Verdict::Allow
    };
    let holds_data = !outcomes.is_empty() && rules::data::holds_data(case);
    Ok(Decision { tool: case.tool, outcomes, verdict, holds_data })
}

fn refusal(case: &Case<'_>, finding: &Finding<'_>) -> Refusal {
    let is_real_change =
        finding.rule == Rule::ImmutableField || (finding.rule == Rule::StoredVersion && finding.repair.is_empty());
    match is_real_change {
        false => Refusal::Policy,
        true if rules::data::holds_data(case) && !case.settings.allow_recreate => Refusal::DataProtection,
        true => Refusal::Invalid,
    }
}
