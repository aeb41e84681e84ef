//! The webhook's rule for fields that the configuration freezes, although the API server would let
//! them change.

use std::collections::HashSet;

use crate::model::constraint::{Added, Constraint, MAX_DIFFERENCES};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::diff::{Comparison, Dialect};
use crate::object::{Kind, Pair};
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
    about: "An update changes a field that is listed under `frozen` in the guard's configuration. The guard refuses \
            it with a 403. With `action: keep` it puts the live value back instead, unless that value is in a Secret.",
};

pub const CHECK: Check = Check {
    rules: &[&FROZEN_FIELD],
    run: Run::Find(check),
};

const FROZEN: &str = "is frozen by the guard's configuration";
const FROZEN_SECRET: &str = "is frozen by the guard's configuration, and `action: keep` cannot put back a Secret's value, because the value \
     would reach the audit log";
const DEFAULT_REMEDY: &str = "Revert it, or ask the cluster's administrator";

/// Reports repairs in the mutating phase, and denials only in the validating phase, since a later mutating webhook may
/// still restore the field.
fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let may_repair = matches!(
        context.settings.mode(&FROZEN_FIELD),
        Mode::Repair | Mode::Strip
    );
    if context.phase == Phase::Mutate && !may_repair {
        return Vec::new();
    }
    let mut findings = changed_frozen_fields(context);
    match context.phase {
        Phase::Mutate => findings.retain(|finding| !finding.repair.is_empty()),
        Phase::Validate => {
            for finding in &mut findings {
                finding.repair.clear();
            }
        }
    }
    findings
}

fn changed_frozen_fields<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let mut findings = Vec::new();
    // Two entries of the configuration may freeze the same field. Such a field gets one finding for each action.
    let mut kept_paths = HashSet::new();
    let mut denied_paths = HashSet::new();
    for frozen in &context.settings.policy.frozen {
        let applies_to_sender = context.tool.is_some() || frozen.applies_to == Audience::Everyone;
        if !applies_to_sender || !frozen.covers(write.kind, write.namespace) {
            continue;
        }
        let violations = as_constraint(frozen, write.kind).violations(write, &context.objects);
        // Above MAX_DIFFERENCES some changes are not reported and cannot be undone, so the write is denied instead.
        let keeps = frozen.action == FreezeAction::Keep && violations.len() <= MAX_DIFFERENCES;
        let remedy = frozen.message.as_deref().unwrap_or(DEFAULT_REMEDY);
        for violation in violations {
            let change = violation.pair;
            if keeps && kept_paths.insert(change.path.clone()) {
                findings.push(finding_that_keeps(write.kind, change, remedy));
            } else if !keeps && denied_paths.insert(change.path.clone()) {
                findings.push(Finding::new(&FROZEN_FIELD, change, FROZEN, remedy));
            }
        }
    }
    findings
}

/// Expresses a frozen field as a constraint: it may be set once, and can then be neither changed nor removed.
fn as_constraint(frozen: &Frozen, kind: Kind<'_>) -> Constraint {
    let dialect = if kind.is_built_in() {
        Dialect::BuiltIn
    } else {
        Dialect::Custom
    };
    Constraint {
        paths: vec![frozen.path.0.clone()],
        added: Added::Accepted,
        comparison: Comparison {
            dialect,
            exceptions: Vec::new(),
        },
        ..Constraint::default()
    }
}

fn finding_that_keeps<'a>(kind: Kind<'_>, change: Pair<'a>, remedy: &'a str) -> Finding<'a> {
    let needs_secret_value = change.live.is_present() && !data::may_show(kind, &change.path);
    if needs_secret_value {
        return Finding::new(&FROZEN_FIELD, change, FROZEN_SECRET, remedy);
    }
    Finding::new(&FROZEN_FIELD, change, FROZEN, remedy).repaired_by_live_value()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::rules::test_write::TestWrite;

    const CONFIG: &str = "
        frozen:
          - {kind: Secret, path: data, action: keep}
          - {kind: Secret, path: metadata.labels.a, action: keep}";

    #[test]
    fn on_a_secret_keep_repairs_what_needs_no_secret_value_and_says_why_it_denies_the_rest() {
        let live = json!({"metadata": {"labels": {"a": "1"}}, "data": {"old": "YQ=="}});
        let update = |edit: Value| {
            let mut test_write = TestWrite::new(Kind::SECRET, &live, &edit);
            test_write.config = CONFIG;
            test_write
        };

        let harmless = update(json!({"metadata": {"labels": {"a": "2"}}, "data": {"new": "Yg=="}}));
        assert_eq!(harmless.repaired(&harmless.find(&CHECK)), live);

        let changed = update(json!({"data": {"old": "Yg=="}}));
        assert!(changed.find(&CHECK).is_empty());
        let denials = check(&changed.context(Phase::Validate));
        assert_eq!(denials[0].problem, FROZEN_SECRET);
    }
}
