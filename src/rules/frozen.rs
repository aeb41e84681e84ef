//! Fields that the configuration freezes, although the API server would let them change.

use super::row::{Added, MAX_DIFFERENCES, Row};
use super::{Case, Finding, Rule, data};
use crate::object::diff::{Comparison, Dialect};
use crate::policy::{Audience, FreezeAction, Frozen};

/// Only a `keep` rule offers a repair.
pub fn check<'a>(case: &Case<'a>) -> Vec<Finding<'a>> {
    let change = &case.change;
    let applies = |rule: &&Frozen| {
        rule.covers(change.kind, change.namespace) && (case.tool.is_some() || rule.applies_to == Audience::Everyone)
    };
    let dialect = if change.kind.is_built_in() { Dialect::BuiltIn } else { Dialect::Custom };
    let (mut findings, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for rule in case.settings.policy.frozen.iter().filter(applies) {
        let comparison = Comparison { dialect, exceptions: Vec::new() };
        let row = Row { paths: vec![rule.path.0.clone()], added: Added::Accepted, comparison, ..Row::default() };
        let violations = row.violations(case);
        let keeps = rule.action == FreezeAction::Keep && violations.len() <= MAX_DIFFERENCES;
        let remedy = rule.message.as_deref().unwrap_or("Revert it, or ask the cluster's administrator");
        for pair in violations.into_iter().map(|violation| violation.pair) {
            if seen.insert((pair.path.clone(), keeps)) {
                let repairable = keeps && data::may_show(change.kind, &pair.path);
                let finding = Finding::new(Rule::FrozenField, pair, "is frozen by the cluster's policy", remedy);
                findings.push(if repairable { finding.repaired_by_live_value() } else { finding });
            }
        }
    }
    findings
}
