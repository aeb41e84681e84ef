//! Makes a tool's error safe to show.
//!
//! An error about any object can hold a Secret's value, because Flux substitutes such values into manifests, and Helm
//! passes them to templates. Two things are hidden:
//!
//! 1. Every value that is known to be in a Secret, wherever it stands. A chart's `fail` can print one without quotes.
//! 2. Everything that the error quotes, unless the words around it show that it is a name. This covers the values that
//!    are not in the cluster yet, and those that the error has escaped or cut short.

use std::collections::HashMap;
use std::rc::Rc;

const HIDDEN: &str = "(hidden)";
/// A shorter value cannot be told from the error's own words.
const MIN_VALUE_BYTES: usize = 4;
/// A value of this length is hidden even inside a longer word.
const UNMISTAKABLE_VALUE_BYTES: usize = 8;
/// How far to look for the colon that tells a list of errors from a list of values.
const LOOKAHEAD_BYTES: usize = 200;

/// A word in quotes is a name if it follows one of these.
const BEFORE_NAME: [&str; 27] = [
    "API group ",
    "Get ",
    "Policy ",
    "Post ",
    "Release ",
    "Rollback ",
    "Upgrade ",
    "User ",
    " at ",
    "binding ",
    "clone ",
    "conflict with ",
    "conflicts with ",
    "dependency ",
    "failed for ",
    "field ",
    "kind ",
    "name: ",
    "namespace ",
    "reference ",
    "resource ",
    "source ",
    "status: ",
    "substitute from ",
    "version ",
    "webhook ",
    "with key ",
];
/// A word in quotes is a name if one of these follows it.
const AFTER_NAME: [&str; 8] = [
    " already exists",
    " at <",
    " in namespace",
    " is forbidden",
    " is invalid: ",
    " must not be empty",
    " not found",
    " with kind",
];
/// After one of these, an error prints a value or a part of a manifest with no quotes, so its end cannot be found.
const BEFORE_BARE_VALUE: [&str; 8] = [
    // Go's templates and Go's formatting.
    "can't iterate over ",
    "%!",
    // Helm's flags.
    "--set-json data ",
    "unexpected arguments: ",
    // The JSON decoders of Go and of older API servers.
    "cannot unmarshal number ",
    " byte of ",
    // kustomize and kustomize-controller.
    "node contents:",
    "kind and name from: ",
];
/// The commands that the guard's own refusals give. They hold only names.
const ADVISED_COMMANDS: [&str; 3] = ["`gitops-guard ", "`kubectl annotate ", "`kubectl label "];

/// The values in the Secrets of one namespace, indexed by their first bytes.
#[derive(Default)]
pub struct SecretValues(HashMap<[u8; MIN_VALUE_BYTES], Vec<String>>);

impl SecretValues {
    pub fn insert(&mut self, value: &str) {
        let value = value.trim();
        if let Some(start) = value.as_bytes().first_chunk() {
            self.0.entry(*start).or_default().push(value.to_owned());
        }
    }

    /// The length of the longest value that stands between `before` and the end of `rest`, at the start of `rest`.
    fn length_at(&self, before: &str, rest: &str) -> Option<usize> {
        let candidates = self.0.get(rest.as_bytes().first_chunk()?)?;
        let stands_here = |value: &&String| {
            rest.strip_prefix(value.as_str()).is_some_and(|after| {
                let is_whole_word = !before.ends_with(char::is_alphanumeric)
                    && !after.starts_with(char::is_alphanumeric);
                is_whole_word || value.len() >= UNMISTAKABLE_VALUE_BYTES
            })
        };
        candidates.iter().filter(stands_here).map(String::len).max()
    }
}

/// Knows the Secrets that one sync can have read or written.
#[derive(Default)]
pub struct Redactor {
    pub secrets: Vec<Rc<SecretValues>>,
}

impl Redactor {
    /// The error on one line, without anything that may be a Secret's value.
    pub fn safe_to_show(&self, error: &str) -> String {
        let without_values = self.without_known_values(error);
        let words: Vec<String> = without_values
            .split_whitespace()
            .map(without_credentials)
            .collect();
        without_quotations(&words.join(" "))
    }

    fn without_known_values(&self, text: &str) -> String {
        let mut shown = String::new();
        let mut hidden_until = 0;
        for (position, character) in text.char_indices() {
            let (before, rest) = text.split_at(position);
            let secrets = self.secrets.iter();
            let lengths = secrets.filter_map(|values| values.length_at(before, rest));
            // Two values can overlap, so the search goes on inside a value that is being hidden.
            if let Some(length) = lengths.max() {
                if position >= hidden_until {
                    shown.push_str(HIDDEN);
                }
                hidden_until = hidden_until.max(position + length);
            }
            if position >= hidden_until {
                shown.push(character);
            }
        }
        shown
    }
}

/// Hides the user and password of a URL such as `https://user:token@example.com`.
fn without_credentials(word: &str) -> String {
    if let Some((scheme, rest)) = word.split_once("://")
        && let Some((_credentials, address)) = rest.rsplit_once('@')
    {
        return format!("{scheme}://{HIDDEN}@{address}");
    }
    word.to_owned()
}

fn without_quotations(text: &str) -> String {
    let mut shown = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        if BEFORE_BARE_VALUE.iter().any(|words| shown.ends_with(words)) {
            shown.push_str(HIDDEN);
            break;
        }
        let Some(length) = length_of_quotation(&shown, rest) else {
            shown.push(first);
            rest = &rest[first.len_utf8()..];
            continue;
        };
        let (quotation, after) = rest.split_at(length);
        let is_advice = ADVISED_COMMANDS
            .iter()
            .any(|command| quotation.starts_with(command));
        if is_advice || is_name(&shown, quotation, after) {
            shown.push_str(quotation);
        } else {
            shown.push_str(HIDDEN);
        }
        rest = after;
    }
    shown
}

/// The length of the quotation at the start of `rest`, if one starts there. A quotation that has been cut off reaches
/// to the end of the text.
fn length_of_quotation(before: &str, rest: &str) -> Option<usize> {
    let is_inside_word = before.ends_with(char::is_alphanumeric);
    let end = match rest.chars().next()? {
        // An apostrophe, or the index of a field as in `containers[0]`.
        '\'' if is_inside_word => return None,
        '[' if is_inside_word && !before.ends_with("map") => return None,
        '[' if !is_inside_word && is_list_of_errors(rest) => return None,
        '[' | '{' => end_of_brackets(rest),
        mark @ ('"' | '\'' | '`') => end_of_quotes(rest, mark),
        _ => return None,
    };
    Some(end.unwrap_or(rest.len()))
}

/// Kubernetes and Flux put several errors in square brackets, and each of them has a colon.
fn is_list_of_errors(rest: &str) -> bool {
    let head = &rest[..rest.floor_char_boundary(LOOKAHEAD_BYTES)];
    let list = head.split("] ").next().unwrap_or(head);
    list.contains(": ")
}

/// Not every tool escapes a mark inside a value, so a mark ends the quotation only if it also ends a word.
fn end_of_quotes(text: &str, mark: char) -> Option<usize> {
    let mut characters = text.char_indices().skip(1);
    while let Some((position, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == mark {
            let after = text[position + 1..].trim_start_matches([',', '.', ':', ';', ')', ']']);
            if after.is_empty() || after.starts_with(' ') {
                return Some(position + 1);
            }
        }
    }
    None
}

fn end_of_brackets(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut characters = text.char_indices();
    while let Some((position, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => is_in_string = !is_in_string,
            '[' | '{' if !is_in_string => depth += 1,
            ']' | '}' if !is_in_string => {
                depth = depth.saturating_sub(1);
                // Go prints the strings in a map without quotes, so a bracket inside a word can be part of a value.
                if depth == 0 && !text[position + 1..].starts_with(char::is_alphanumeric) {
                    return Some(position + 1);
                }
            }
            _ => {}
        }
    }
    None
}

fn is_name(before: &str, quotation: &str, after: &str) -> bool {
    let between_quotes = ['"', '\''].into_iter().find_map(|mark| {
        let opened = quotation.strip_prefix(mark)?;
        opened.strip_suffix(mark)
    });
    let is_name_character = |byte: u8| byte.is_ascii_alphanumeric() || b"-._/:@[]".contains(&byte);
    let looks_like_name = between_quotes.is_some_and(|word| word.bytes().all(is_name_character));
    let stands_for_name = BEFORE_NAME.iter().any(|words| before.ends_with(words))
        || AFTER_NAME.iter().any(|words| after.starts_with(words));
    looks_like_name && stands_for_name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_tools_quote_is_hidden_and_their_own_words_stay() {
        for (error, shown) in [
            (
                "error when applying patch:\n{\"data\":{\"a\":\"x} hunter2\"}} to: illegal base64 data",
                "error when applying patch: (hidden) to: illegal base64 data",
            ),
            (
                r#"Service "web" is invalid: [spec.ports[0].name: Invalid value: "hunter2\" x": too long, spec.type: Required value]"#,
                r#"Service "web" is invalid: [spec.ports[0].name: Invalid value: (hidden): too long, spec.type: Required value]"#,
            ),
            (
                "`helm template . --set password=hunter2` failed exit status 1: Error: no such file",
                "(hidden) failed exit status 1: Error: no such file",
            ),
            (
                "- at '/auth/password': 'it's hunter2' does not match pattern '^a'",
                "- at '/auth/password': (hidden) does not match pattern (hidden)",
            ),
            (
                r#"values reference 'shop/db' with key 'pw': key "hunter2" has no value"#,
                "values reference 'shop/db' with key 'pw': key (hidden) has no value",
            ),
            (
                "yaml: cannot unmarshal !!str `hunter2...` into int; unknown anchor 'hunter2' referenced",
                "yaml: cannot unmarshal !!str (hidden) into int; unknown anchor (hidden) referenced",
            ),
            (
                r#"executing "db/a.yaml" at <.Values.pw>: range can't iterate over hunter2"#,
                r#"executing "db/a.yaml" at <.Values.pw>: range can't iterate over (hidden)"#,
            ),
            (
                "expected string, got &value.valueUnstructured{Value:12345} and [hunter2 b] or map[a:x]hunter2]",
                "expected string, got &value.valueUnstructured(hidden) and (hidden) or map(hidden)",
            ),
            (
                "cannot clone https://bot:hunter2@example.com/a.git",
                "cannot clone https://(hidden)@example.com/a.git",
            ),
            (
                "wrong node kind: node contents:\npassword: hunter2",
                "wrong node kind: node contents:(hidden)",
            ),
            (r#"cut off in {"a":"b": hunter2"#, "cut off in (hidden)"),
            (r#"no namespace "hunter2"#, "no namespace (hidden)"),
        ] {
            assert_eq!(Redactor::default().safe_to_show(error), shown);
        }
    }

    #[test]
    fn names_and_the_guards_advice_stay() {
        for error in [
            r#"namespaces "shop" not found"#,
            r#"no matches for kind "Widget" in version "example.com/v1""#,
            r#"pods is forbidden: User "system:serviceaccount:a:b" cannot create resource "pods" in API group """#,
            "timeout waiting for: [Deployment/shop/web status: 'InProgress']",
            r#"admission webhook "a.example.com" denied the request: run `kubectl annotate pvc data a=b`"#,
        ] {
            assert_eq!(Redactor::default().safe_to_show(error), error);
        }
    }

    #[test]
    fn a_known_value_is_hidden_without_quotes_too() {
        let mut values = SecretValues::default();
        for value in ["user", "hunter2\n", "pass\"word-1", "word-1 und zwei", "no"] {
            values.insert(value);
        }
        let redactor = Redactor {
            secrets: vec![Rc::new(values)],
        };
        assert_eq!(
            redactor.safe_to_show("no username for user: hunter2, xpass\"word-1 und zwei ü"),
            "no username for (hidden): (hidden), x(hidden) ü"
        );
    }
}
