//! Works out a rule's truth table when its CRD is read, so that a review only looks a transition up.
//!
//! Each field that the rule names gets a table of its own, with all other fields unknown. A transition counts as
//! refused only if the rule fails whatever those hold.

use super::syntax::{self, Expression, Field};
use crate::model::{FieldState, Literal, Transitions};
use crate::object::Side;

/// These bound a rule's tables. Further fields and literals stay unknown.
const MAX_FIELDS: usize = 32;
const MAX_LITERALS: usize = 6;

/// The tables that refuse something, each with the properties that lead from `self` to the value that it is for.
pub fn truth_tables(rule: &str) -> Vec<(Vec<String>, Transitions)> {
    let rule = syntax::parse(rule);
    let mut subjects: Vec<&[String]> = Vec::new();
    visit(&rule, Role::Condition, &mut |part, _| {
        if let Expression::Field(field) | Expression::Has(field) | Expression::Size(field) = part {
            for keys in (0..=field.keys.len()).map(|length| &field.keys[..length]) {
                if subjects.len() < MAX_FIELDS && !subjects.contains(&keys) {
                    subjects.push(keys);
                }
            }
        }
    });
    subjects
        .into_iter()
        .filter_map(|subject| table(&rule, subject))
        .collect()
}

fn table(rule: &Expression, subject: &[String]) -> Option<(Vec<String>, Transitions)> {
    let mut literals = Vec::new();
    visit(rule, Role::Condition, &mut |part, role| {
        if let Some((field, literal)) = test_for_literal(part)
            && (role == Role::Condition || is_condition(part))
            && field.keys == subject
            && literals.len() < MAX_LITERALS
            && !literals.contains(&literal)
        {
            literals.push(literal);
        }
    });
    // The API server runs a rule only if both objects have `self`.
    let absent = (!subject.is_empty()).then_some(FieldState::Absent);
    let states: Vec<_> = absent
        .into_iter()
        .chain((0..literals.len()).map(FieldState::Is))
        .chain([FieldState::Other])
        .collect();
    let may_pass = |live, sent, same| {
        Line {
            subject,
            literals: &literals,
            live,
            sent,
            same,
        }
        .outcome(rule)
        .may_be_true
    };

    let mut refused = Vec::new();
    // If even an unchanged value fails the rule, the change is not at fault, and the live value would be no repair.
    for &live in states.iter().filter(|&&live| may_pass(live, live, true)) {
        let others = states
            .iter()
            .filter(|&&sent| sent != live || sent == FieldState::Other);
        refused.extend(
            others
                .filter(|&&sent| !may_pass(live, sent, false))
                .map(|&sent| (live, sent)),
        );
    }
    let mut parents = subject.to_vec();
    let key = parents.pop().map(Into::into);
    (!refused.is_empty()).then(|| {
        (
            parents,
            Transitions {
                key,
                literals: literals.into(),
                refused: refused.into(),
            },
        )
    })
}

/// A field by itself is known to be a boolean only where it is a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Condition,
    Operand,
}

fn visit<'e>(expression: &'e Expression, role: Role, see: &mut dyn FnMut(&'e Expression, Role)) {
    see(expression, role);
    let (parts, role) = match expression {
        Expression::Not(part) => (std::slice::from_ref(&**part), Role::Condition),
        Expression::Equal(parts) => (&parts[..], Role::Operand),
        Expression::Choice(parts) => (&parts[..], Role::Condition),
        Expression::All(parts) | Expression::Any(parts) => (&parts[..], Role::Condition),
        _ => return,
    };
    parts.iter().for_each(|part| visit(part, role, see));
}

fn test_for_literal(expression: &Expression) -> Option<(&Field, Literal)> {
    use Expression::{Field as Value, Literal as Is, Size};
    match expression {
        Value(field) => Some((field, Literal::Boolean(true))),
        Expression::Equal(sides) => match &**sides {
            [Value(field), Is(literal)] | [Is(literal), Value(field)] => {
                Some((field, literal.clone()))
            }
            [Size(field), Is(Literal::Integer(0))] | [Is(Literal::Integer(0)), Size(field)] => {
                Some((field, Literal::Empty))
            }
            _ => None,
        },
        _ => None,
    }
}

/// What a condition may come to. An error is neither true nor false: `||` and `&&` can absorb it, and `!` cannot.
#[derive(Clone, Copy)]
struct Outcome {
    may_be_true: bool,
    may_be_false: bool,
}

impl Outcome {
    const UNKNOWN: Self = Self {
        may_be_true: true,
        may_be_false: true,
    };
    const ERROR: Self = Self {
        may_be_true: false,
        may_be_false: false,
    };

    fn of(value: bool) -> Self {
        Self {
            may_be_true: value,
            may_be_false: !value,
        }
    }

    fn not(self) -> Self {
        Self {
            may_be_true: self.may_be_false,
            may_be_false: self.may_be_true,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            may_be_true: self.may_be_true && other.may_be_true,
            may_be_false: self.may_be_false || other.may_be_false,
        }
    }

    fn or(self, other: Self) -> Self {
        self.not().and(other.not()).not()
    }

    fn choose(self, then: Self, otherwise: Self) -> Self {
        Self {
            may_be_true: (self.may_be_true && then.may_be_true)
                || (self.may_be_false && otherwise.may_be_true),
            may_be_false: (self.may_be_true && then.may_be_false)
                || (self.may_be_false && otherwise.may_be_false),
        }
    }
}

/// One line of a table. Both objects have the subject's parents.
struct Line<'t> {
    subject: &'t [String],
    literals: &'t [Literal],
    live: FieldState,
    sent: FieldState,
    same: bool,
}

impl Line<'_> {
    fn outcome(&self, condition: &Expression) -> Outcome {
        if let Some((field, literal)) = test_for_literal(condition) {
            return self.is(field, &literal);
        }
        let of = |part| self.outcome(part);
        match condition {
            Expression::Literal(Literal::Boolean(value)) => Outcome::of(*value),
            Expression::Has(field) => self.has(field),
            Expression::Not(part) => of(part).not(),
            Expression::All(parts) => parts.iter().map(of).fold(Outcome::of(true), Outcome::and),
            Expression::Any(parts) => parts.iter().map(of).fold(Outcome::of(false), Outcome::or),
            Expression::Choice(parts) => of(&parts[0]).choose(of(&parts[1]), of(&parts[2])),
            Expression::Equal(sides) => self.equal(sides),
            _ => Outcome::UNKNOWN,
        }
    }

    fn state(&self, side: Side) -> FieldState {
        match side {
            Side::Live => self.live,
            Side::Sent => self.sent,
        }
    }

    /// Reading an absent field, or anything inside it, is an error.
    fn is_missing(&self, field: &Field) -> bool {
        self.state(field.side) == FieldState::Absent && field.keys.starts_with(self.subject)
    }

    fn has(&self, field: &Field) -> Outcome {
        if self.subject.starts_with(&field.keys) {
            Outcome::of(!self.is_missing(field))
        } else if self.is_missing(field) {
            Outcome::ERROR
        } else {
            Outcome::UNKNOWN
        }
    }

    fn is(&self, field: &Field, literal: &Literal) -> Outcome {
        match self.literals.iter().position(|known| known == literal) {
            _ if self.is_missing(field) => Outcome::ERROR,
            Some(position) if field.keys == self.subject => {
                Outcome::of(self.state(field.side) == FieldState::Is(position))
            }
            _ => Outcome::UNKNOWN,
        }
    }

    fn equal(&self, sides: &[Expression; 2]) -> Outcome {
        match sides {
            [Expression::Field(field), _] | [_, Expression::Field(field)]
                if self.is_missing(field) =>
            {
                Outcome::ERROR
            }
            [Expression::Field(a), Expression::Field(b)]
                if a.keys == self.subject && b.keys == self.subject =>
            {
                let are_opposite = matches!(
                    (a.side, b.side),
                    (Side::Live, Side::Sent) | (Side::Sent, Side::Live)
                );
                if are_opposite {
                    Outcome::of(self.same)
                } else {
                    Outcome::UNKNOWN
                }
            }
            [a, b] if is_condition(a) && is_condition(b) => {
                let b = self.outcome(b);
                self.outcome(a).choose(b, b.not())
            }
            _ => Outcome::UNKNOWN,
        }
    }
}

/// Whether the expression is a boolean, whatever the schema says.
fn is_condition(expression: &Expression) -> bool {
    use Expression::{All, Any, Equal, Has, Not};
    matches!(
        expression,
        Has(_) | Not(_) | Equal(_) | All(_) | Any(_) | Expression::Literal(Literal::Boolean(_))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each table as `field: live>sent`, with `-` for absent and `*` for any value that the rule does not name.
    fn refused(rule: &str) -> String {
        let show = |(parents, table): (Vec<String>, Transitions)| {
            let state = |state: &FieldState| match state {
                FieldState::Absent => "-".to_owned(),
                FieldState::Other => "*".to_owned(),
                FieldState::Is(position) => format!("{:?}", table.literals[*position]),
            };
            let field = Vec::from_iter(
                parents
                    .iter()
                    .map(String::as_str)
                    .chain(table.key.as_deref()),
            )
            .join(".");
            let lines = Vec::from_iter(
                table
                    .refused
                    .iter()
                    .map(|(live, sent)| state(live) + ">" + &state(sent)),
            );
            format!("{field}: {}", lines.join(" "))
        };
        Vec::from_iter(truth_tables(rule).into_iter().map(show)).join("; ")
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
