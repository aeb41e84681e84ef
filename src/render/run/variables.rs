//! Flux's `postBuild` substitution. An expression whose variable only the cluster knows stays as it is.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::render::job::Variables;

const MAX_DEPTH: usize = 16;
const MAX_BYTES: usize = 64 << 20;
/// Trimming tries each length, so it is for values as short as names.
const MAX_TRIMMED_BYTES: usize = 4_096;

/// It never quotes the text, which may be a Secret's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("has a ${{...}} that Flux cannot parse")]
    Syntax,
    #[error("has variables that are too large or too deeply nested")]
    TooLarge,
}

/// `unknown` gets the names that have no value here, and no default that applies.
pub fn substitute(
    text: &str,
    variables: &Variables,
    unknown: &mut BTreeSet<String>,
) -> Result<String, Fault> {
    expand(text, variables, unknown, 0)
}

fn expand(
    mut text: &str,
    variables: &Variables,
    unknown: &mut BTreeSet<String>,
    depth: usize,
) -> Result<String, Fault> {
    let mut expanded = String::with_capacity(text.len());
    while let Some((plain, rest)) = text.split_once('$') {
        expanded.push_str(plain);
        let Some(rest) = rest.strip_prefix('{') else {
            expanded.push('$');
            text = rest.strip_prefix('$').unwrap_or(rest);
            continue;
        };
        if depth > MAX_DEPTH || expanded.len() > MAX_BYTES {
            return Err(Fault::TooLarge);
        }
        let end = closing_brace(rest).ok_or(Fault::Syntax)?;
        let (length, body) = rest[..end]
            .strip_prefix('#')
            .map_or(("", &rest[..end]), |body| ("#", body));
        let (name, operation) = body.split_at(
            body.find(|next: char| !next.is_alphanumeric() && next != '_')
                .unwrap_or(body.len()),
        );
        if name.is_empty() {
            return Err(Fault::Syntax);
        }
        let value = variables.known.get(name);
        if value.is_none() && (variables.is_open || variables.encrypted.contains_key(name)) {
            unknown.insert(name.to_owned());
            expanded.extend([
                "${",
                length,
                name,
                &expand(operation, variables, unknown, depth + 1)?,
                "}",
            ]);
        } else {
            unknown
                .extend((value.is_none() && default(operation).is_none()).then(|| name.to_owned()));
            let value = value.map_or("", String::as_str);
            let is_unused_default = !value.is_empty() && default(operation).is_some();
            let operation = if is_unused_default { "" } else { operation };
            let result = apply(value, &expand(operation, variables, unknown, depth + 1)?)?;
            expanded.push_str(&if length.is_empty() {
                result
            } else {
                result.len().to_string()
            });
        }
        text = &rest[end + 1..];
    }
    Ok(expanded + text)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0_usize;
    for (at, brace) in text.match_indices(['{', '}']) {
        match brace {
            "}" if open == 0 => return Some(at),
            "}" => open -= 1,
            _ => open += usize::from(text[..at].ends_with('$')),
        }
    }
    None
}

/// Flux reads all five operators alike.
fn default(operation: &str) -> Option<&str> {
    [":=", ":-", ":?", ":+", "="]
        .iter()
        .find_map(|operator| operation.strip_prefix(operator))
}

fn apply(value: &str, operation: &str) -> Result<String, Fault> {
    if let Some(default) = default(operation) {
        return Ok(default.to_owned());
    }
    let (first, others) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
    Ok(match (operation, operation.split_at_checked(1)) {
        ("", _) => value.to_owned(),
        ("^^", _) => value.to_uppercase(),
        (",,", _) => value.to_lowercase(),
        ("^", _) => first.to_uppercase() + others,
        (",", _) => first.to_lowercase() + others,
        (_, Some((":", range))) => substring(value, range).unwrap_or(value).to_owned(),
        (_, Some(("/", rest))) => replace(value, rest)?,
        (_, Some(("#" | "%", _))) if value.len() > MAX_TRIMMED_BYTES => {
            return Err(Fault::TooLarge);
        }
        (_, Some((end @ ("#" | "%"), pattern))) => trim(value, end, pattern).to_owned(),
        _ => return Err(Fault::Syntax),
    })
}

fn substring<'a>(value: &'a str, range: &str) -> Option<&'a str> {
    let (start, length) = range
        .split_once(':')
        .map_or((range, None), |(start, length)| (start, Some(length)));
    let start = start.parse::<usize>().ok()?.min(value.len());
    let length = length.map_or(Ok(value.len()), str::parse).ok()?;
    value.get(start..start.saturating_add(length).min(value.len()))
}

fn replace(value: &str, operation: &str) -> Result<String, Fault> {
    let (mode, rest) = operation.split_at(usize::from(operation.starts_with(['/', '#', '%'])));
    let divider = rest
        .match_indices('/')
        .map(|(at, _)| at)
        .find(|at| !rest[..*at].ends_with('\\'));
    let divider = divider.ok_or(Fault::Syntax)?;
    let [old, new] = [&rest[..divider], &rest[divider + 1..]].map(|part| part.replace("\\/", "/"));
    if value.len().saturating_mul(new.len()) > MAX_BYTES {
        return Err(Fault::TooLarge);
    }
    Ok(match mode {
        "/" => value.replace(&old, &new),
        "#" => value
            .strip_prefix(&old)
            .map_or_else(|| value.to_owned(), |rest| format!("{new}{rest}")),
        "%" => value
            .strip_suffix(&old)
            .map_or_else(|| value.to_owned(), |rest| format!("{rest}{new}")),
        _ => value.replacen(&old, &new, 1),
    })
}

/// `end` is `#` for the front or `%` for the back. A second one asks for the longest match.
fn trim<'a>(value: &'a str, end: &str, pattern: &str) -> &'a str {
    let (is_longest, pattern) = pattern
        .strip_prefix(end)
        .map_or((false, pattern), |pattern| (true, pattern));
    let pattern = WildMatch::new(pattern);
    let cuts = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let kept = cuts.map(|(front, back)| {
        if end == "#" {
            (front, back)
        } else {
            (back, front)
        }
    });
    let kept = kept
        .filter(|(trimmed, _)| pattern.matches(trimmed))
        .map(|(_, kept)| kept);
    if is_longest {
        kept.min_by_key(|kept| kept.len())
    } else {
        kept.max_by_key(|kept| kept.len())
    }
    .unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(is_open: bool, text: &str) -> Result<(String, Vec<String>), Fault> {
        let known = [("APP", "shop"), ("HOST", "a.b.c"), ("EMPTY", "")]
            .map(|(name, value)| (name.into(), value.into()));
        let variables = Variables {
            known: known.into(),
            encrypted: [("KEY".into(), 0)].into(),
            is_open,
            ..Variables::default()
        };
        let mut unknown = BTreeSet::new();
        substitute(text, &variables, &mut unknown).map(|text| (text, unknown.into_iter().collect()))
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
            assert_eq!(with(false, text).unwrap().0, expected);
        }
    }

    #[test]
    fn keeps_what_only_the_cluster_knows() {
        assert_eq!(
            with(false, "${KEY}${NONE}"),
            Ok(("${KEY}".into(), vec!["KEY".into(), "NONE".into()]))
        );
        assert_eq!(
            with(true, "${CLAIM:=${APP}}"),
            Ok(("${CLAIM:=shop}".into(), vec!["CLAIM".into()]))
        );
    }

    #[test]
    fn refuses_what_flux_refuses() {
        for text in ["${", "${}", "${APP", "${a.b}", "${é€}"] {
            assert_eq!(with(false, text), Err(Fault::Syntax), "{text}");
        }
        assert_eq!(
            with(false, &("${A:=".repeat(99) + &"}".repeat(99))),
            Err(Fault::TooLarge)
        );
    }
}
