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
            puts the live value back, unless that is a Secret's.",
};

pub const CHECK: Check = Check {
    rules: &[&FROZEN_FIELD],
    run: Run::Find(check),
};

const FROZEN: &str = "is frozen by the cluster's policy";
const UNKEPT: &str = "is frozen by the cluster's policy, and `keep` cannot put back a Secret's value, which would reach the audit log";

/// Denials wait for the validating phase, since a later mutator may yet put the field right.
fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    match (context.phase, context.settings.mode(&FROZEN_FIELD)) {
        (Phase::Mutate, Mode::Repair | Mode::Strip) => changes(context)
            .into_iter()
            .filter(|finding| !finding.repair.is_empty())
            .collect(),
        (Phase::Mutate, _) => Vec::new(),
        (Phase::Validate, _) => changes(context)
            .into_iter()
            .map(|finding| finding.repaired_by(Vec::new()))
            .collect(),
    }
}

/// Only a `keep` rule offers a repair.
fn changes<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let applies = |rule: &&Frozen| {
        rule.covers(write.kind, write.namespace)
            && (context.tool.is_some() || rule.applies_to == Audience::Everyone)
    };
    let dialect = if write.kind.is_built_in() {
        Dialect::BuiltIn
    } else {
        Dialect::Custom
    };
    let (mut findings, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for rule in context.settings.policy.frozen.iter().filter(applies) {
        let comparison = Comparison {
            dialect,
            exceptions: Vec::new(),
        };
        let constraint = Constraint {
            paths: vec![rule.path.0.clone()],
            added: Added::Accepted,
            comparison,
            ..Constraint::default()
        };
        let violations = constraint.violations(&context.write, &context.objects);
        let keeps = rule.action == FreezeAction::Keep && violations.len() <= MAX_DIFFERENCES;
        let remedy = rule
            .message
            .as_deref()
            .unwrap_or("Revert it, or ask the cluster's administrator");
        for pair in violations.into_iter().map(|violation| violation.pair) {
            if seen.insert((pair.path.clone(), keeps)) {
                let is_secret = pair.live.is_present() && !data::may_show(write.kind, &pair.path);
                let problem = if keeps && is_secret { UNKEPT } else { FROZEN };
                let finding = Finding::new(&FROZEN_FIELD, pair, problem, remedy);
                findings.push(if keeps && !is_secret {
                    finding.repaired_by_live_value()
                } else {
                    finding
                });
            }
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;
    use crate::rules::trial::Trial;

    #[test]
    fn on_a_secret_keep_repairs_what_needs_no_secret_value_and_says_why_it_denies_the_rest() {
        let config = "frozen: [{kind: Secret, path: data, action: keep}, {kind: Secret, path: metadata.labels.a, action: keep}]";
        let live = json!({"metadata": {"labels": {"a": "1"}}, "data": {"old": "YQ=="}});
        let trial = |edit: Value| Trial {
            config,
            ..Trial::new(Kind::SECRET, &live, &edit)
        };

        let harmless = trial(json!({"metadata": {"labels": {"a": "2"}}, "data": {"new": "Yg=="}}));
        assert_eq!(harmless.repaired(&harmless.find(&CHECK)), live);
        let changed = trial(json!({"data": {"old": "Yg=="}}));
        assert!(changed.find(&CHECK).is_empty());
        assert_eq!(check(&changed.context(Phase::Validate))[0].problem, UNKEPT);
    }
}
