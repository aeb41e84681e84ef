//! What a CRD's transition rule lets an update do to one field, as a truth table.
//!
//! A transition rule is a CEL rule that mentions `oldSelf`. The `schema` module computes the table once, when it reads
//! the CRD, so that a review only has to look a transition up.

use crate::object::{Json, Pair};

/// A constant that a rule compares a field with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Literal {
    /// A string, list or map of size 0.
    Empty,
    Text(Box<str>),
    Integer(i64),
    Boolean(bool),
}

impl Literal {
    fn matches(&self, value: Json<'_>) -> bool {
        match self {
            Self::Empty => value.is_blank(),
            Self::Text(text) => value.is(text),
            Self::Integer(number) => value.as_integer() == Some(*number),
            Self::Boolean(flag) => value.is_true() == *flag,
        }
    }
}

/// A field's value, reduced to the cases that the rule distinguishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldState {
    Absent,
    /// The value equals the literal at this index of [`Transitions::literals`].
    Literal(usize),
    /// The value equals none of the literals.
    Other,
}

/// A field's state before and after an update. Only changed fields are looked up, so a transition from `Other` to
/// `Other` means that one value was replaced by a different one, and neither is among the literals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transition {
    pub live: FieldState,
    pub sent: FieldState,
}

/// The transitions of one field that a rule refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transitions {
    /// The name of the field inside the object that the constraint's path leads to. The table then applies only if the
    /// live and the sent side both have that parent object. `None` means that the path leads to the field itself.
    pub key: Option<Box<str>>,
    /// The values that the rule compares the field with.
    pub literals: Box<[Literal]>,
    pub refused: Box<[Transition]>,
}

impl Transitions {
    /// Returns the field if the rule refuses its transition. `value` is the pair of values at the constraint's path.
    pub fn refused_field<'a>(&self, value: Pair<'a>) -> Option<Pair<'a>> {
        let field = self.field_in(value)?;
        let transition = Transition {
            live: self.state_of(field.live),
            sent: self.state_of(field.sent),
        };
        self.refused.contains(&transition).then_some(field)
    }

    /// Whether the rule refuses a change from one value to another, and not just adding or removing the field.
    pub fn compares_values(&self) -> bool {
        self.refused.iter().any(|transition| {
            transition.live != FieldState::Absent && transition.sent != FieldState::Absent
        })
    }

    fn field_in<'a>(&self, value: Pair<'a>) -> Option<Pair<'a>> {
        let Some(key) = &self.key else {
            return Some(value);
        };
        if !value.live.is_object() || !value.sent.is_object() {
            return None;
        }
        Some(Pair {
            path: value.path.key(key),
            live: value.live.get(key),
            sent: value.sent.get(key),
        })
    }

    fn state_of(&self, value: Json<'_>) -> FieldState {
        if value.is_absent() {
            return FieldState::Absent;
        }
        match self
            .literals
            .iter()
            .position(|literal| literal.matches(value))
        {
            Some(index) => FieldState::Literal(index),
            None => FieldState::Other,
        }
    }
}
