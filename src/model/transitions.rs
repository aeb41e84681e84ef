//! The truth table of a CRD's transition rule, for one field.

use crate::object::{Json, Pair};

/// A value that a rule names.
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

/// All that a rule can tell of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldState {
    Absent,
    /// The table's literal at this position.
    Is(usize),
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transitions {
    /// With a key, the table is about that member of the constraint's value, and holds if both objects have the value.
    pub key: Option<Box<str>>,
    pub literals: Box<[Literal]>,
    /// From the live state to the sent one. `Other` twice stands for two values that differ.
    pub refused: Box<[(FieldState, FieldState)]>,
}

impl Transitions {
    /// The field, if the rule refuses what happens to it. `value` is what the constraint's path leads to.
    pub fn refused<'a>(&self, value: Pair<'a>) -> Option<Pair<'a>> {
        let field = match &self.key {
            None => value,
            Some(_) if !value.live.is_object() || !value.sent.is_object() => return None,
            Some(key) => Pair {
                path: value.path.key(key),
                live: value.live.get(key),
                sent: value.sent.get(key),
            },
        };
        self.refused
            .contains(&(self.state_of(field.live), self.state_of(field.sent)))
            .then_some(field)
    }

    pub fn compares_values(&self) -> bool {
        self.refused
            .iter()
            .any(|(live, sent)| *live != FieldState::Absent && *sent != FieldState::Absent)
    }

    fn state_of(&self, value: Json<'_>) -> FieldState {
        if value.is_absent() {
            return FieldState::Absent;
        }
        self.literals
            .iter()
            .position(|literal| literal.matches(value))
            .map_or(FieldState::Other, FieldState::Is)
    }
}
