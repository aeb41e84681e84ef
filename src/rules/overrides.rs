//! Warns of a `gitops-guard.io` label or annotation whose value the guard does not understand.

use super::{Check, Context, Run};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::Path;
use crate::policy::Mistake;

pub static INVALID_OVERRIDE: Rule = Rule {
    id: "invalid-override",
    class: Class::Notice,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Create, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A `gitops-guard.io` label or annotation has a value that the guard does not know. The guard ignores the \
            value, and warns.",
};

pub const CHECK: Check = Check {
    rules: &[&INVALID_OVERRIDE],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let mut findings = Vec::new();
    for Mistake { key, advice } in &context.settings.mistakes {
        let path = Path::default().key(key);
        findings.push(Finding::at(
            &INVALID_OVERRIDE,
            path,
            "has a value that the guard does not know, and is ignored",
            advice.clone(),
        ));
    }
    findings
}
