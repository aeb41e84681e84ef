//! Flux's `postBuild` substitution, which the collector applies to what kustomize prints. An expression whose variable
//! only the cluster knows stays as it is.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

const MAX_DEPTH: usize = 16;
const MAX_BYTES: usize = 64 << 20;
/// The longest value that `${NAME#PATTERN}` or `${NAME%PATTERN}` may trim. Trimming is slow, as it tries the pattern at
/// every length.
const MAX_TRIMMED_BYTES: usize = 4_096;

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Variables {
    pub known: BTreeMap<String, String>,
    /// For each known variable, the values of Secrets that went into it.
    pub secrets: BTreeMap<String, BTreeSet<String>>,
    /// Each encrypted variable with a digest of its ciphertext, so that a new value counts as a change.
    pub encrypted: BTreeMap<String, u64>,
    /// Whether `substituteFrom` names a `ConfigMap` or Secret that is not in Git, and so may set any other variable.
    pub has_unknown_source: bool,
}

impl Variables {
    /// Whether Flux may have a value for a variable that is not among the known ones.
    pub fn may_be_set_in_cluster(&self, name: &str) -> bool {
        self.has_unknown_source || self.encrypted.contains_key(name)
    }
}

/// Why a substitution failed. The messages never quote the text, which may come from a Secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SubstitutionError {
    #[error("has a ${{...}} that Flux cannot parse")]
    Syntax,
    #[error("has variables that are too large or too deeply nested")]
    TooLarge,
}

pub struct Substitution<'a> {
    variables: &'a Variables,
    /// The variables met so far that have no value here, and no default that is sure to apply.
    pub names_without_value: BTreeSet<String>,
}

/// What is between `${` and `}`.
struct Expression<'a> {
    /// Whether it starts with `#`, which asks for the length of the value.
    is_length: bool,
    name: &'a str,
    /// All that follows the name, such as `:=default` or `^^`.
    operation: &'a str,
}

impl<'a> Expression<'a> {
    fn parse(text: &'a str) -> Result<Self, SubstitutionError> {
        let is_length = text.starts_with('#');
        let text = text.strip_prefix('#').unwrap_or(text);
        let name_end =
            text.find(|character: char| !character.is_alphanumeric() && character != '_');
        let (name, operation) = text.split_at(name_end.unwrap_or(text.len()));
        if name.is_empty() {
            return Err(SubstitutionError::Syntax);
        }
        Ok(Self {
            is_length,
            name,
            operation,
        })
    }
}

impl<'a> Substitution<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        Self {
            variables,
            names_without_value: BTreeSet::new(),
        }
    }

    pub fn expand(&mut self, text: &str) -> Result<String, SubstitutionError> {
        self.expand_nested(text, 0)
    }

    fn expand_nested(&mut self, text: &str, depth: usize) -> Result<String, SubstitutionError> {
        let mut expanded = String::with_capacity(text.len());
        let mut rest = text;
        while let Some((plain, after_dollar)) = rest.split_once('$') {
            expanded.push_str(plain);
            let Some(after_brace) = after_dollar.strip_prefix('{') else {
                // `$NAME` stays as it is, and `$$` is one dollar sign.
                expanded.push('$');
                rest = after_dollar.strip_prefix('$').unwrap_or(after_dollar);
                continue;
            };
            if depth > MAX_DEPTH || expanded.len() > MAX_BYTES {
                return Err(SubstitutionError::TooLarge);
            }
            let end = closing_brace(after_brace).ok_or(SubstitutionError::Syntax)?;
            let expression = Expression::parse(&after_brace[..end])?;
            expanded.push_str(&self.evaluate(&expression, depth)?);
            rest = &after_brace[end + 1..];
        }
        expanded.push_str(rest);
        Ok(expanded)
    }

    fn evaluate(
        &mut self,
        expression: &Expression,
        depth: usize,
    ) -> Result<String, SubstitutionError> {
        let Expression {
            is_length,
            name,
            operation,
        } = *expression;
        let value = self.variables.known.get(name);
        if value.is_none() && self.variables.may_be_set_in_cluster(name) {
            self.names_without_value.insert(name.to_owned());
            let length_sign = if is_length { "#" } else { "" };
            let operation = self.expand_nested(operation, depth + 1)?;
            return Ok(format!("${{{length_sign}{name}{operation}}}"));
        }

        let has_default = default_in(operation).is_some();
        if value.is_none() && !has_default {
            self.names_without_value.insert(name.to_owned());
        }
        let value = value.map_or("", String::as_str);
        let result = if has_default && !value.is_empty() {
            value.to_owned()
        } else {
            let operation = self.expand_nested(operation, depth + 1)?;
            apply(&operation, value)?
        };
        if is_length {
            return Ok(result.len().to_string());
        }
        Ok(result)
    }
}

/// The position of the `}` that ends an expression, past any expressions inside it.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open_expressions = 0_usize;
    for (position, brace) in text.match_indices(['{', '}']) {
        match brace {
            "}" if open_expressions == 0 => return Some(position),
            "}" => open_expressions -= 1,
            _ if text[..position].ends_with('$') => open_expressions += 1,
            _ => {}
        }
    }
    None
}

/// Returns the default value in an operation, if it has one. Unlike a shell, Flux reads all five of these operators as
/// giving a default.
fn default_in(operation: &str) -> Option<&str> {
    [":=", ":-", ":?", ":+", "="]
        .iter()
        .find_map(|operator| operation.strip_prefix(operator))
}

fn apply(operation: &str, value: &str) -> Result<String, SubstitutionError> {
    if let Some(default) = default_in(operation) {
        return Ok(default.to_owned());
    }
    if let Some(range) = operation.strip_prefix(':') {
        return Ok(substring(value, range).unwrap_or(value).to_owned());
    }
    if let Some(arguments) = operation.strip_prefix('/') {
        return replace(value, arguments);
    }
    if operation.starts_with(['#', '%']) {
        if value.len() > MAX_TRIMMED_BYTES {
            return Err(SubstitutionError::TooLarge);
        }
        return Ok(trim(value, operation).to_owned());
    }
    let first_length = value.chars().next().map_or(0, char::len_utf8);
    let (first, others) = value.split_at(first_length);
    match operation {
        "" => Ok(value.to_owned()),
        "^^" => Ok(value.to_uppercase()),
        ",," => Ok(value.to_lowercase()),
        "^" => Ok(first.to_uppercase() + others),
        "," => Ok(first.to_lowercase() + others),
        _ => Err(SubstitutionError::Syntax),
    }
}

/// Returns a part of `value`. `range` is `START` or `START:LENGTH`.
fn substring<'a>(value: &'a str, range: &str) -> Option<&'a str> {
    let (start, length) = match range.split_once(':') {
        Some((start, length)) => (start, length.parse().ok()?),
        None => (range, value.len()),
    };
    let start = start.parse::<usize>().ok()?.min(value.len());
    let end = start.saturating_add(length).min(value.len());
    value.get(start..end)
}

/// Replaces text in `value`. `arguments` is `OLD/NEW`. A `/` before it replaces every match, a `#` only a prefix, and a
/// `%` only a suffix.
fn replace(value: &str, arguments: &str) -> Result<String, SubstitutionError> {
    let old_and_new = arguments.strip_prefix(['/', '#', '%']).unwrap_or(arguments);
    let divider = first_unescaped_slash(old_and_new).ok_or(SubstitutionError::Syntax)?;
    let old = old_and_new[..divider].replace("\\/", "/");
    let new = old_and_new[divider + 1..].replace("\\/", "/");
    if value.len().saturating_mul(new.len()) > MAX_BYTES {
        return Err(SubstitutionError::TooLarge);
    }
    let replaced = match arguments.chars().next() {
        Some('/') => Some(value.replace(&old, &new)),
        Some('#') => value.strip_prefix(&old).map(|rest| format!("{new}{rest}")),
        Some('%') => value.strip_suffix(&old).map(|rest| format!("{rest}{new}")),
        _ => Some(value.replacen(&old, &new, 1)),
    };
    Ok(replaced.unwrap_or_else(|| value.to_owned()))
}

fn first_unescaped_slash(text: &str) -> Option<usize> {
    let mut slashes = text.match_indices('/').map(|(position, _)| position);
    slashes.find(|position| !text[..*position].ends_with('\\'))
}

/// `#PATTERN` takes the shortest match off the front, and `%PATTERN` off the back. `##` and `%%` take the longest.
fn trim<'a>(value: &'a str, operation: &str) -> &'a str {
    let (operator, pattern) = operation.split_at(1);
    let takes_longest = pattern.starts_with(operator);
    let pattern = WildMatch::new(pattern.strip_prefix(operator).unwrap_or(pattern));

    let mut remainders = Vec::new();
    for position in 0..=value.len() {
        let Some((front, back)) = value.split_at_checked(position) else {
            continue;
        };
        if operator == "#" && pattern.matches(front) {
            remainders.push(back);
        } else if operator == "%" && pattern.matches(back) {
            remainders.push(front);
        }
    }
    let remainder = if takes_longest {
        remainders
            .into_iter()
            .min_by_key(|remainder| remainder.len())
    } else {
        remainders
            .into_iter()
            .max_by_key(|remainder| remainder.len())
    };
    remainder.unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> Variables {
        let mut variables = Variables::default();
        for (name, value) in [("APP", "shop"), ("HOST", "a.b.c"), ("EMPTY", "")] {
            variables.known.insert(name.to_owned(), value.to_owned());
        }
        variables.encrypted.insert("KEY".to_owned(), 0);
        variables
    }

    fn expand(text: &str) -> Result<String, SubstitutionError> {
        Substitution::new(&variables()).expand(text)
    }

    #[test]
    fn substitutes_as_flux_does() {
        let cases = [
            ("${APP}-$APP-$${APP}-$$-$", "shop-$APP-${APP}-$-$"),
            (
                "${NONE}|${NONE:=a}|${EMPTY:-b}|${NONE=c}|${APP:=${KEY}}",
                "|a|b|c|shop",
            ),
            ("${NONE:=${APP}-data}", "shop-data"),
            (
                "${APP^} ${APP^^} ${#APP} ${APP:1} ${APP:1:2} ${APP:9}",
                "Shop SHOP 4 hop ho ",
            ),
            (
                "${HOST/./-} ${HOST//./-} ${HOST/#a/x} ${HOST/%c/x} ${HOST//./}",
                "a-b.c a-b-c x.b.c a.b.x abc",
            ),
            (
                "${HOST#*.} ${HOST##*.} ${HOST%.*} ${HOST%%.*}",
                "b.c c a.b a",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(expand(text).unwrap(), expected);
        }
    }

    #[test]
    fn keeps_what_only_the_cluster_knows() {
        let mut variables = variables();
        let mut substitution = Substitution::new(&variables);
        assert_eq!(substitution.expand("${KEY}${NONE}").unwrap(), "${KEY}");
        assert_eq!(
            substitution.names_without_value,
            ["KEY".into(), "NONE".into()].into()
        );

        variables.has_unknown_source = true;
        let mut substitution = Substitution::new(&variables);
        assert_eq!(
            substitution.expand("${CLAIM:=${APP}}").unwrap(),
            "${CLAIM:=shop}"
        );
        assert_eq!(substitution.names_without_value, ["CLAIM".into()].into());
    }

    #[test]
    fn refuses_what_flux_refuses() {
        for text in ["${", "${}", "${APP", "${a.b}", "${é€}"] {
            assert_eq!(expand(text), Err(SubstitutionError::Syntax), "{text}");
        }
        assert_eq!(
            expand(&("${A:=".repeat(99) + &"}".repeat(99))),
            Err(SubstitutionError::TooLarge)
        );
    }
}
