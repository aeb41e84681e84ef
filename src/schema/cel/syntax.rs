//! Parses the logic of a CEL rule. Whatever else it holds, such as arithmetic or a macro, becomes one unknown part.

use crate::model::Literal;
use crate::object::Side;

const MAX_BYTES: usize = 4096;
const MAX_NESTING: usize = 32;

/// `oldSelf` or `self`, and the properties that lead on from it.
#[derive(Debug)]
pub struct Field {
    pub side: Side,
    pub keys: Vec<String>,
}

#[derive(Debug)]
pub enum Expression {
    Unknown,
    Literal(Literal),
    Field(Field),
    Has(Field),
    Size(Field),
    Not(Box<Self>),
    Equal(Box<[Self; 2]>),
    All(Vec<Self>),
    Any(Vec<Self>),
    /// The condition and the two branches of `?:`.
    Choice(Box<[Self; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Token<'a> {
    Word(&'a str),
    Text(&'a str),
    Sign(&'a str),
}
use Token::{Sign, Text, Word};

pub fn parse(rule: &str) -> Expression {
    let tokens = Some(rule)
        .filter(|rule| rule.len() <= MAX_BYTES)
        .and_then(tokens);
    tokens.map_or(Expression::Unknown, |tokens| expression(&tokens, 0))
}

/// Gives up on escapes, triple quotes and backticks, where a wrong guess could take text for an operator.
fn tokens(rule: &str) -> Option<Vec<Token<'_>>> {
    let (mut tokens, mut rest) = (Vec::new(), rule.trim_start());
    while let Some(first) = rest.chars().next() {
        let word_length = rest
            .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .unwrap_or(rest.len());
        let (token, length) = match first {
            '`' => return None,
            '"' | '\'' => {
                let (text, after) = rest[1..].split_once(first)?;
                if text.contains('\\') || after.starts_with(first) {
                    return None;
                }
                (Some(Text(text)), text.len() + 2)
            }
            '/' if rest.starts_with("//") => (None, rest.find('\n').unwrap_or(rest.len())),
            _ if word_length > 0 => (Some(Word(&rest[..word_length])), word_length),
            _ => {
                let pair = ["==", "!=", "&&", "||"]
                    .into_iter()
                    .find(|pair| rest.starts_with(pair));
                let sign = pair.unwrap_or(&rest[..first.len_utf8()]);
                (Some(Sign(sign)), sign.len())
            }
        };
        tokens.extend(token);
        rest = rest[length..].trim_start();
    }
    Some(tokens)
}

/// Splits at the operator that binds least.
fn expression(tokens: &[Token<'_>], nesting: usize) -> Expression {
    if nesting > MAX_NESTING {
        return Expression::Unknown;
    }
    let part = |tokens: &[Token<'_>]| expression(tokens, nesting + 1);
    let parts = |cuts: Vec<usize>| {
        let starts = std::iter::once(0).chain(cuts.iter().map(|cut| cut + 1));
        let ends = cuts.iter().copied().chain([tokens.len()]);
        starts
            .zip(ends)
            .map(|(start, end)| part(&tokens[start..end]))
            .collect()
    };
    let find =
        |signs: &[&str]| Some(outside_brackets(tokens, signs)).filter(|cuts| !cuts.is_empty());

    if let Some(cuts) = find(&["?", ":"]) {
        let [question, colon, ..] = cuts[..] else {
            return Expression::Unknown;
        };
        let choice = [
            &tokens[..question],
            &tokens[question + 1..colon],
            &tokens[colon + 1..],
        ];
        Expression::Choice(Box::new(choice.map(part)))
    } else if let Some(cuts) = find(&["||"]) {
        Expression::Any(parts(cuts))
    } else if let Some(cuts) = find(&["&&"]) {
        Expression::All(parts(cuts))
    } else if let Some(cut) = find(&["==", "!="]).and_then(|mut cuts| cuts.pop()) {
        let equal = Expression::Equal(Box::new([part(&tokens[..cut]), part(&tokens[cut + 1..])]));
        if tokens[cut] == Sign("==") {
            equal
        } else {
            Expression::Not(Box::new(equal))
        }
    } else {
        match tokens {
            [Sign("!"), rest @ ..] => Expression::Not(Box::new(part(rest))),
            [Sign("("), inner @ .., Sign(")")] if depths(inner).all(|depth| depth >= 0) => {
                part(inner)
            }
            _ => operand(tokens).unwrap_or(Expression::Unknown),
        }
    }
}

fn depths<'t>(tokens: &'t [Token<'_>]) -> impl Iterator<Item = i32> + 't {
    tokens.iter().scan(0, |depth, token| {
        *depth += i32::from(matches!(token, Sign("(" | "[" | "{")))
            - i32::from(matches!(token, Sign(")" | "]" | "}")));
        Some(*depth)
    })
}

/// The positions of `signs`. The `?` in `self.?name` is no operator.
fn outside_brackets(tokens: &[Token<'_>], signs: &[&str]) -> Vec<usize> {
    let is_wanted = |at: usize| {
        matches!(tokens[at], Sign(sign) if signs.contains(&sign))
            && !tokens[..at].ends_with(&[Sign(".")])
    };
    depths(tokens)
        .enumerate()
        .filter(|(at, depth)| *depth == 0 && is_wanted(*at))
        .map(|(at, _)| at)
        .collect()
}

fn operand(tokens: &[Token<'_>]) -> Option<Expression> {
    Some(match tokens {
        [Text("")] => Expression::Literal(Literal::Empty),
        [Text(text)] => Expression::Literal(Literal::Text((*text).into())),
        [Word(flag @ ("true" | "false"))] => Expression::Literal(Literal::Boolean(*flag == "true")),
        [Word(digits)] if digits.starts_with(char::is_numeric) => {
            Expression::Literal(Literal::Integer(digits.parse().ok()?))
        }
        [Word("has"), Sign("("), inner @ .., Sign(")")] => Expression::Has(field(inner)?),
        [Word("size"), Sign("("), inner @ .., Sign(")")]
        | [inner @ .., Sign("."), Word("size"), Sign("("), Sign(")")] => {
            Expression::Size(field(inner)?)
        }
        _ => Expression::Field(field(tokens)?),
    })
}

fn field(tokens: &[Token<'_>]) -> Option<Field> {
    let (side, selectors) = match tokens {
        [Word("oldSelf"), selectors @ ..] => (Side::Live, selectors),
        [Word("self"), selectors @ ..] => (Side::Sent, selectors),
        _ => return None,
    };
    let key = |selector: &[Token<'_>]| match selector {
        [Sign("."), Word(name)] => Some(unescape(name)),
        _ => None,
    };
    Some(Field {
        side,
        keys: selectors.chunks(2).map(key).collect::<Option<_>>()?,
    })
}

/// Kubernetes escapes the property names that are no CEL identifiers, and CEL's keywords.
fn unescape(name: &str) -> String {
    let mut parts = name.split("__");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    while let Some(escape) = parts.next() {
        plain.push_str(match escape {
            "underscores" => "__",
            "dot" => ".",
            "dash" => "-",
            "slash" => "/",
            keyword => keyword,
        });
        plain.push_str(parts.next().unwrap_or_default());
    }
    plain
}
