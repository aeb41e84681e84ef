//! Fields that the configuration freezes, although the API server would let them change.

use crate::model::constraint::{Added, Constraint, MAX_DIFFERENCES};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::diff::{Comparison, Dialect};
use crate::policy::{Audience, FreezeAction, Frozen, Mode};
use crate::rules::{Check, Context, Run, data};

pub static FROZEN_FIELD: Rule = Rule {
    id: "frozen-field",
    class: Class::Policy,
    scope: Scope::Writes {
        phases: &[Phase::Mutate, Phase::Validate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An update changes a field that the configuration freezes. The guard denies it, or with `action: keep` \
            puts the live value back.",
};

pub const CHECK: Check = Check { rules: &[&FROZEN_FIELD], run: Run::Find(check) };

/// Denials wait for the validating phase, since a later mutator may yet put the field right.
fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    match (context.phase, context.settings.mode(&FROZEN_FIELD)) {
        (Phase::Mutate, Mode::Repair | Mode::Strip) => {
            changes(context).into_iter().filter(|finding| !finding.repair.is_empty()).collect()
        }
        (Phase::Mutate, _) => Vec::new(),
        (Phase::Validate, _) => changes(context).into_iter().map(|finding| finding.repaired_by(Vec::new())).collect(),
    }
}

/// Only a `keep` rule offers a repair.
fn changes<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let applies = |rule: &&Frozen| {
        rule.covers(write.kind, write.namespace) && (context.tool.is_some() || rule.applies_to == Audience::Everyone)
    };
    let dialect = if write.kind.is_built_in() { Dialect::BuiltIn } else { Dialect::Custom };
    let (mut findings, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for rule in context.settings.policy.frozen.iter().filter(applies) {
        let comparison = Comparison { dialect, exceptions: Vec::new() };
        let constraint = Constraint {
            paths: vec![rule.path.0.clone()],
            added: Added::Accepted,
            comparison,
            ..Constraint::default()
        };
        let violations = constraint.violations(&context.write, &context.objects);
        let keeps = rule.action == FreezeAction::Keep && violations.len() <= MAX_DIFFERENCES;
        let remedy = rule.message.as_deref().unwrap_or("Revert it, or ask the cluster's administrator");
        for pair in violations.into_iter().map(|violation| violation.pair) {
            if seen.insert((pair.path.clone(), keeps)) {
                let repairable = keeps && data::may_show(write.kind, &pair.path);
                let finding = Finding::new(&FROZEN_FIELD, pair, "is frozen by the cluster's policy", remedy);
                findings.push(if repairable { finding.repaired_by_live_value() } else { finding });
            }
        }
    }
    findings
}
