//! Evaluates a rule when only one of its fields is known. The `truth` module fills in each row of that field's truth
//! table with this.

use super::syntax::{Expression, Field, LiteralTest};
use crate::model::{FieldState, Literal, Transition};
use crate::object::Side;

/// What a condition may evaluate to. An error is neither true nor false: `||` and `&&` can absorb it, and `!` cannot.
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

    fn known(value: bool) -> Self {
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
        Self {
            may_be_true: self.may_be_true || other.may_be_true,
            may_be_false: self.may_be_false && other.may_be_false,
        }
    }

    /// The outcome of `self ? if_true : if_false`.
    fn choose(self, if_true: Self, if_false: Self) -> Self {
        Self {
            may_be_true: (self.may_be_true && if_true.may_be_true)
                || (self.may_be_false && if_false.may_be_true),
            may_be_false: (self.may_be_true && if_true.may_be_false)
                || (self.may_be_false && if_false.may_be_false),
        }
    }
}

/// What an update is assumed to do to one field, the subject. Both objects have the subject's parents, and nothing is
/// known of any other field.
pub struct Assumption<'a> {
    /// The properties that lead from `self` to the subject.
    pub subject: &'a [String],
    /// The literals that the states of `transition` refer to.
    pub literals: &'a [Literal],
    pub transition: Transition,
    /// Whether the subject's value is unchanged. The transition does not show that if both of its states are `Other`.
    pub is_unchanged: bool,
}

impl Assumption<'_> {
    /// Whether there are values of the other fields with which the rule passes.
    pub fn may_pass(&self, rule: &Expression) -> bool {
        self.evaluate(rule).may_be_true
    }

    fn evaluate(&self, expression: &Expression) -> Outcome {
        if let Some(test) = expression.as_literal_test() {
            return self.evaluate_literal_test(&test);
        }
        match expression {
            Expression::Literal(Literal::Boolean(value)) => Outcome::known(*value),
            Expression::Has(field) => self.evaluate_has(field),
            Expression::Not(operand) => self.evaluate(operand).not(),
            Expression::And(operands) => {
                let outcomes = operands.iter().map(|operand| self.evaluate(operand));
                outcomes.fold(Outcome::known(true), Outcome::and)
            }
            Expression::Or(operands) => {
                let outcomes = operands.iter().map(|operand| self.evaluate(operand));
                outcomes.fold(Outcome::known(false), Outcome::or)
            }
            Expression::Conditional {
                condition,
                if_true,
                if_false,
            } => {
                let condition = self.evaluate(condition);
                condition.choose(self.evaluate(if_true), self.evaluate(if_false))
            }
            Expression::Equal { left, right } => self.evaluate_equal(left, right),
            _ => Outcome::UNKNOWN,
        }
    }

    fn evaluate_has(&self, field: &Field) -> Outcome {
        let is_subject_or_parent = self.subject.starts_with(&field.keys);
        if is_subject_or_parent {
            Outcome::known(!self.is_missing(field))
        } else if self.is_missing(field) {
            Outcome::ERROR
        } else {
            Outcome::UNKNOWN
        }
    }

    fn evaluate_literal_test(&self, test: &LiteralTest<'_>) -> Outcome {
        if self.is_missing(test.field) {
            return Outcome::ERROR;
        }
        if test.field.keys != self.subject {
            return Outcome::UNKNOWN;
        }
        let Some(index) = self
            .literals
            .iter()
            .position(|known| *known == test.literal)
        else {
            return Outcome::UNKNOWN;
        };
        Outcome::known(self.subject_state(test.field.side) == FieldState::Literal(index))
    }

    fn evaluate_equal(&self, left: &Expression, right: &Expression) -> Outcome {
        for operand in [left, right] {
            if matches!(operand, Expression::Field(field) if self.is_missing(field)) {
                return Outcome::ERROR;
            }
        }
        if let Expression::Field(left) = left
            && let Expression::Field(right) = right
            && self.are_subject_on_both_sides(left, right)
        {
            return Outcome::known(self.is_unchanged);
        }
        if left.is_boolean() && right.is_boolean() {
            // For booleans, `a == b` is `a ? b : !b`.
            let right = self.evaluate(right);
            return self.evaluate(left).choose(right, right.not());
        }
        Outcome::UNKNOWN
    }

    fn are_subject_on_both_sides(&self, left: &Field, right: &Field) -> bool {
        let sides_differ = matches!(
            (left.side, right.side),
            (Side::Live, Side::Sent) | (Side::Sent, Side::Live)
        );
        sides_differ && left.keys == self.subject && right.keys == self.subject
    }

    /// Whether the field is an absent subject, or lies inside one. Reading such a field is an error in CEL.
    fn is_missing(&self, field: &Field) -> bool {
        self.subject_state(field.side) == FieldState::Absent && field.keys.starts_with(self.subject)
    }

    fn subject_state(&self, side: Side) -> FieldState {
        match side {
            Side::Live => self.transition.live,
            Side::Sent => self.transition.sent,
        }
    }
}
