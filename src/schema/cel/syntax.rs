//! Parses a CEL rule into an [`Expression`], for the `truth` and `evaluate` modules. Only a subset of CEL is
//! understood: boolean operators, `?:`, `==`, `!=`, `has`, `size`, fields and literals. Any other part of the rule,
//! such as arithmetic or a macro like `all`, becomes [`Expression::Unknown`].

use super::tokens::Token::{Symbol, Text, Word};
use super::tokens::{Token, tokenize};
use crate::model::Literal;
use crate::object::Side;

// A longer rule, or a more deeply nested part, is parsed as `Unknown`. That bounds the time and stack that a CRD can
// use.
const MAX_BYTES: usize = 4096;
const MAX_NESTING: usize = 32;

/// A reference such as `oldSelf.spec.size`.
#[derive(Debug)]
pub struct Field {
    /// `oldSelf` is the live side, and `self` is the sent one.
    pub side: Side,
    /// The properties that follow `self` or `oldSelf`.
    pub keys: Vec<String>,
}

#[derive(Debug)]
pub enum Expression {
    Unknown,
    Literal(Literal),
    Field(Field),
    /// `has(field)`
    Has(Field),
    /// `size(field)` or `field.size()`
    Size(Field),
    Not(Box<Self>),
    Equal {
        left: Box<Self>,
        right: Box<Self>,
    },
    And(Vec<Self>),
    Or(Vec<Self>),
    /// `condition ? if_true : if_false`
    Conditional {
        condition: Box<Self>,
        if_true: Box<Self>,
        if_false: Box<Self>,
    },
}

/// A test of whether a field has a constant value.
pub struct LiteralTest<'a> {
    pub field: &'a Field,
    pub literal: Literal,
}

impl Expression {
    /// Whether the expression is a boolean, whatever the schema says about the fields in it.
    pub fn is_boolean(&self) -> bool {
        matches!(
            self,
            Self::Has(_)
                | Self::Not(_)
                | Self::Equal { .. }
                | Self::And(_)
                | Self::Or(_)
                | Self::Literal(Literal::Boolean(_))
        )
    }

    /// Reads the expression as a condition that compares a field with a constant. A field by itself is then a test
    /// for `true`.
    pub fn as_literal_test(&self) -> Option<LiteralTest<'_>> {
        match self {
            Self::Field(field) => Some(LiteralTest {
                field,
                literal: Literal::Boolean(true),
            }),
            Self::Equal { left, right } => {
                literal_comparison(left, right).or_else(|| literal_comparison(right, left))
            }
            _ => None,
        }
    }
}

fn literal_comparison<'a>(
    operand: &'a Expression,
    constant: &Expression,
) -> Option<LiteralTest<'a>> {
    let Expression::Literal(literal) = constant else {
        return None;
    };
    match operand {
        Expression::Field(field) => Some(LiteralTest {
            field,
            literal: literal.clone(),
        }),
        Expression::Size(field) if *literal == Literal::Integer(0) => Some(LiteralTest {
            field,
            literal: Literal::Empty,
        }),
        _ => None,
    }
}

pub fn parse(rule: &str) -> Expression {
    if rule.len() > MAX_BYTES {
        return Expression::Unknown;
    }
    match tokenize(rule) {
        Some(tokens) => parse_expression(&tokens, 0),
        None => Expression::Unknown,
    }
}

/// Splits the tokens at the operator with the lowest precedence, and parses the parts.
fn parse_expression(tokens: &[Token<'_>], nesting: usize) -> Expression {
    if nesting > MAX_NESTING {
        return Expression::Unknown;
    }
    let nesting = nesting + 1;

    let conditional_signs = find_operators(tokens, &["?", ":"]);
    if !conditional_signs.is_empty() {
        return parse_conditional(tokens, &conditional_signs, nesting);
    }
    let ors = find_operators(tokens, &["||"]);
    if !ors.is_empty() {
        return Expression::Or(parse_between(tokens, &ors, nesting));
    }
    let ands = find_operators(tokens, &["&&"]);
    if !ands.is_empty() {
        return Expression::And(parse_between(tokens, &ands, nesting));
    }
    // Comparisons are left-associative, so the split is at the last one.
    if let Some(&operator) = find_operators(tokens, &["==", "!="]).last() {
        return parse_comparison(tokens, operator, nesting);
    }
    match tokens {
        [Symbol("!"), rest @ ..] => Expression::Not(Box::new(parse_expression(rest, nesting))),
        [Symbol("("), inner @ .., Symbol(")")] if !closes_outer_bracket(inner) => {
            parse_expression(inner, nesting)
        }
        _ => parse_operand(tokens).unwrap_or(Expression::Unknown),
    }
}

/// `signs` are the indexes of each `?` and `:`. Any after the first two belong to the last branch.
fn parse_conditional(tokens: &[Token<'_>], signs: &[usize], nesting: usize) -> Expression {
    let [question_mark, colon, ..] = *signs else {
        return Expression::Unknown;
    };
    Expression::Conditional {
        condition: Box::new(parse_expression(&tokens[..question_mark], nesting)),
        if_true: Box::new(parse_expression(&tokens[question_mark + 1..colon], nesting)),
        if_false: Box::new(parse_expression(&tokens[colon + 1..], nesting)),
    }
}

/// Parses the operands before, between and after the tokens at the indexes `operators`.
fn parse_between(tokens: &[Token<'_>], operators: &[usize], nesting: usize) -> Vec<Expression> {
    let mut operands = Vec::new();
    let mut start = 0;
    for &operator in operators {
        operands.push(parse_expression(&tokens[start..operator], nesting));
        start = operator + 1;
    }
    operands.push(parse_expression(&tokens[start..], nesting));
    operands
}

fn parse_comparison(tokens: &[Token<'_>], operator: usize, nesting: usize) -> Expression {
    let equal = Expression::Equal {
        left: Box::new(parse_expression(&tokens[..operator], nesting)),
        right: Box::new(parse_expression(&tokens[operator + 1..], nesting)),
    };
    if tokens[operator] == Symbol("==") {
        equal
    } else {
        Expression::Not(Box::new(equal))
    }
}

/// The indexes of the tokens that are one of `operators`, outside any brackets.
fn find_operators(tokens: &[Token<'_>], operators: &[&str]) -> Vec<usize> {
    let mut indexes = Vec::new();
    let mut depth = 0;
    for (index, &token) in tokens.iter().enumerate() {
        depth += depth_change(token);
        let is_wanted = matches!(token, Symbol(symbol) if operators.contains(&symbol));
        // The `?` in `self.?name` is not an operator.
        let follows_dot = tokens[..index].ends_with(&[Symbol(".")]);
        if depth == 0 && is_wanted && !follows_dot {
            indexes.push(index);
        }
    }
    indexes
}

/// Whether the tokens close a bracket that they did not open, as the inside of `(a) + (b)` does.
fn closes_outer_bracket(tokens: &[Token<'_>]) -> bool {
    let mut depth = 0;
    for &token in tokens {
        depth += depth_change(token);
        if depth < 0 {
            return true;
        }
    }
    false
}

fn depth_change(token: Token<'_>) -> i32 {
    match token {
        Symbol("(" | "[" | "{") => 1,
        Symbol(")" | "]" | "}") => -1,
        _ => 0,
    }
}

fn parse_operand(tokens: &[Token<'_>]) -> Option<Expression> {
    match tokens {
        [Text("")] => Some(Expression::Literal(Literal::Empty)),
        [Text(text)] => Some(Expression::Literal(Literal::Text((*text).into()))),
        [Word("true")] => Some(Expression::Literal(Literal::Boolean(true))),
        [Word("false")] => Some(Expression::Literal(Literal::Boolean(false))),
        [Word(digits)] if digits.starts_with(char::is_numeric) => {
            let number = digits.parse().ok()?;
            Some(Expression::Literal(Literal::Integer(number)))
        }
        [Word("has"), Symbol("("), field @ .., Symbol(")")] => {
            parse_field(field).map(Expression::Has)
        }
        [Word("size"), Symbol("("), field @ .., Symbol(")")]
        | [
            field @ ..,
            Symbol("."),
            Word("size"),
            Symbol("("),
            Symbol(")"),
        ] => parse_field(field).map(Expression::Size),
        _ => parse_field(tokens).map(Expression::Field),
    }
}

fn parse_field(tokens: &[Token<'_>]) -> Option<Field> {
    let (variable, selectors) = tokens.split_first()?;
    let side = match variable {
        Word("oldSelf") => Side::Live,
        Word("self") => Side::Sent,
        _ => return None,
    };
    let mut keys = Vec::new();
    for selector in selectors.chunks(2) {
        let [Symbol("."), Word(name)] = selector else {
            return None;
        };
        keys.push(unescape_property(name));
    }
    Some(Field { side, keys })
}

/// Undoes the escaping that Kubernetes applies to property names that are not CEL identifiers: `a-b` is written
/// `a__dash__b`, and the keyword `in` is written `__in__`.
fn unescape_property(name: &str) -> String {
    let mut unescaped = String::new();
    for (index, mut part) in name.split("__").enumerate() {
        let is_escape = index % 2 == 1;
        // `a_-b` is written `a___dash__b`, where the split leaves the name's own underscore in front of `dash`.
        if is_escape && let Some(escape) = part.strip_prefix('_') {
            unescaped.push('_');
            part = escape;
        }
        let text = match part {
            "underscores" if is_escape => "__",
            "dot" if is_escape => ".",
            "dash" if is_escape => "-",
            "slash" if is_escape => "/",
            plain_text_or_keyword => plain_text_or_keyword,
        };
        unescaped.push_str(text);
    }
    unescaped
}
