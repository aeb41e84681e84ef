//! Works out a rule's truth tables when its CRD is read, so that a review only looks a transition up.
//!
//! Each field that the rule names gets a table of its own, and is called that table's subject. All other fields are
//! treated as unknown, and a transition counts as refused only if the rule fails whatever their values are.

use super::evaluate::Assumption;
use super::syntax::{self, Expression};
use crate::model::{FieldState, Literal, Transition, Transitions};

// These bound the number and the size of a rule's tables. Further fields and literals stay unknown.
const MAX_FIELDS: usize = 32;
const MAX_LITERALS: usize = 6;

/// The transitions of one field that a rule refuses.
pub struct TruthTable {
    /// The properties that lead from `self` to the field's parent. The field's own key is in `transitions`.
    pub parents: Vec<String>,
    pub transitions: Transitions,
}

/// The rule's truth tables, except those that refuse nothing.
pub fn truth_tables(rule: &str) -> Vec<TruthTable> {
    let rule = syntax::parse(rule);
    subjects(&rule)
        .into_iter()
        .filter_map(|subject| truth_table(&rule, subject))
        .collect()
}

/// The keys of each field that the rule names, and of its parents, since removing a parent can fail the rule too.
fn subjects(rule: &Expression) -> Vec<&[String]> {
    let mut subjects = Vec::new();
    walk(rule, Role::Condition, &mut |expression, _| {
        let (Expression::Field(field) | Expression::Has(field) | Expression::Size(field)) =
            expression
        else {
            return;
        };
        for length in 0..=field.keys.len() {
            let keys = &field.keys[..length];
            if subjects.len() < MAX_FIELDS && !subjects.contains(&keys) {
                subjects.push(keys);
            }
        }
    });
    subjects
}

fn truth_table(rule: &Expression, subject: &[String]) -> Option<TruthTable> {
    let literals = literals_compared_with(rule, subject);
    let refused = refused_transitions(rule, subject, &literals);
    if refused.is_empty() {
        return None;
    }
    let mut parents = subject.to_vec();
    let key = parents.pop();
    let transitions = Transitions {
        key: key.map(String::into_boxed_str),
        literals: literals.into(),
        refused: refused.into(),
    };
    Some(TruthTable {
        parents,
        transitions,
    })
}

fn literals_compared_with(rule: &Expression, subject: &[String]) -> Vec<Literal> {
    let mut literals = Vec::new();
    walk(rule, Role::Condition, &mut |expression, role| {
        if role == Role::Operand && !expression.is_boolean() {
            return;
        }
        let Some(test) = expression.as_literal_test() else {
            return;
        };
        let is_new = test.field.keys == subject && !literals.contains(&test.literal);
        if is_new && literals.len() < MAX_LITERALS {
            literals.push(test.literal);
        }
    });
    literals
}

fn refused_transitions(
    rule: &Expression,
    subject: &[String],
    literals: &[Literal],
) -> Vec<Transition> {
    let states = possible_states(subject, literals);
    let mut refused = Vec::new();
    for &live in &states {
        let unchanged = Assumption {
            subject,
            literals,
            transition: Transition { live, sent: live },
            is_unchanged: true,
        };
        // Skip a live state that fails the rule even when unchanged. The change is not the cause of that failure, so
        // restoring the live value would not repair it.
        if !unchanged.may_pass(rule) {
            continue;
        }
        for &sent in &states {
            // A value can change and keep its state only if that state is `Other`, which covers many values.
            let can_differ = sent != live || sent == FieldState::Other;
            let changed = Assumption {
                transition: Transition { live, sent },
                is_unchanged: false,
                ..unchanged
            };
            if can_differ && !changed.may_pass(rule) {
                refused.push(changed.transition);
            }
        }
    }
    refused
}

fn possible_states(subject: &[String], literals: &[Literal]) -> Vec<FieldState> {
    let mut states = Vec::new();
    // The API server runs a transition rule only if both objects have `self`, so that is never absent.
    let is_self = subject.is_empty();
    if !is_self {
        states.push(FieldState::Absent);
    }
    states.extend((0..literals.len()).map(FieldState::Literal));
    states.push(FieldState::Other);
    states
}

/// How an expression is used. A bare field is known to be a boolean only where it is used as a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Condition,
    /// The expression is one side of a comparison.
    Operand,
}

/// Visits an expression and then each of its parts, from left to right.
fn walk<'e>(expression: &'e Expression, role: Role, visit: &mut dyn FnMut(&'e Expression, Role)) {
    visit(expression, role);
    match expression {
        Expression::Not(operand) => walk(operand, Role::Condition, visit),
        Expression::Equal { left, right } => {
            walk(left, Role::Operand, visit);
            walk(right, Role::Operand, visit);
        }
        Expression::Conditional {
            condition,
            if_true,
            if_false,
        } => {
            walk(condition, Role::Condition, visit);
            walk(if_true, Role::Condition, visit);
            walk(if_false, Role::Condition, visit);
        }
        Expression::And(operands) | Expression::Or(operands) => {
            for operand in operands {
                walk(operand, Role::Condition, visit);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each table as `field: live>sent`, with `-` for absent and `*` for any value that the rule does not name.
    fn refused(rule: &str) -> String {
        let tables: Vec<String> = truth_tables(rule).iter().map(describe_table).collect();
        tables.join("; ")
    }

    fn describe_table(table: &TruthTable) -> String {
        let mut keys = table.parents.clone();
        if let Some(key) = &table.transitions.key {
            keys.push(key.to_string());
        }
        let mut description = format!("{}:", keys.join("."));
        for transition in &table.transitions.refused {
            let live = describe_state(transition.live, &table.transitions.literals);
            let sent = describe_state(transition.sent, &table.transitions.literals);
            description = format!("{description} {live}>{sent}");
        }
        description
    }

    fn describe_state(state: FieldState, literals: &[Literal]) -> String {
        match state {
            FieldState::Absent => "-".to_owned(),
            FieldState::Other => "*".to_owned(),
            FieldState::Literal(index) => format!("{:?}", literals[index]),
        }
    }

    #[test]
    fn derives_what_a_rule_refuses() {
        for (rule, table) in [
            ("oldSelf ==\n self // fixed", ": *>*"),
            ("!(self != oldSelf)", ": *>*"),
            ("self == oldSelf || oldSelf == ''", ": *>Empty *>*"),
            (
                "(oldSelf.size() == 0) || (self == oldSelf)",
                ": *>Empty *>*",
            ),
            ("oldSelf != 'A' || self == oldSelf", r#": Text("A")>*"#),
            ("!oldSelf || self", ": Boolean(true)>*"),
            ("!has(oldSelf.size) || has(self.size)", "size: *>-"),
            ("has(self.a) == has(oldSelf.a)", "a: ->* *>-"),
            ("self.a__dash__b == oldSelf.a__dash__b", "a-b: *>- *>*"),
            ("self.a___dash__b == oldSelf.a___dash__b", "a_-b: *>- *>*"),
            (
                "has(oldSelf.a) ? self.a == oldSelf.a : !has(self.a)",
                "a: ->* *>- *>*",
            ),
            (
                "!has(self.a) ? true : !has(oldSelf.a) ? true : self.a == oldSelf.a",
                "a: *>*",
            ),
            (
                "self.a == oldSelf.a && self.__in__ == oldSelf.__in__",
                "a: *>- *>*; in: *>- *>*",
            ),
            ("self.a.b == oldSelf.a.b", "a: *>-; a.b: *>- *>*"),
            (
                "self == oldSelf && self.all(x, x ? true : false || true)",
                ": *>*",
            ),
        ] {
            assert_eq!(refused(rule), table, "{rule}");
        }
    }

    #[test]
    fn refuses_nothing_that_an_unknown_part_could_let_pass() {
        let deep = format!("{}self == oldSelf{}", "(".repeat(1000), ")".repeat(1000));
        for rule in [
            "self >= oldSelf",
            "!has(oldSelf.a) || has(self.b)",
            "self.size() == oldSelf.size()",
            "self != oldSelf",
            "!has(oldSelf.a) || has(self.a) || self.force",
            "self == oldSelf || self.startsWith('a && b')",
            r"self == oldSelf || self == '\' && self == \''",
            "self == oldSelf || self == '''a' && self == 'b'''",
            "self.?a == oldSelf.?a",
            "(self) + (oldSelf) == oldSelf",
            "self == oldSelf < true",
            "self == oldSelf ?",
            ")self == oldSelf(",
            &deep,
            "",
        ] {
            assert_eq!(refused(rule), "", "{rule}");
        }
    }
}
