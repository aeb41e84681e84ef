//! Values that cannot be known from a manifest: Flux fills in `${NAME}` and decrypts `ENC[...]` just before it applies.
//! `check` assumes that such a value is unchanged whenever it could be, so that it raises no false alarm.

use serde_json::{Map, Value};

use crate::gitops::allows_substitution;
use crate::object::Kind;

/// The maps in which a Secret can have a value. The value is base64-encoded in `data`, and plain in `stringData`.
const SECRET_MAPS: [&str; 2] = ["data", "stringData"];

/// Whether the text's final value is unknown until Flux applies it, because it has a `${VARIABLE}` or is encrypted.
pub fn is_unknown(text: &str) -> bool {
    PartlyKnown::of(text).is_some()
}

/// Whether nothing is known of how the value starts or ends. After substitution it may not even be a string.
pub fn is_wholly_unknown(value: &Value) -> bool {
    let partly_known = value.as_str().and_then(PartlyKnown::of);
    partly_known.is_some_and(|text| text.prefix.is_empty() && text.suffix.is_empty())
}

/// Whether two texts can turn out the same.
pub fn may_be_equal(first: &str, second: &str) -> bool {
    if first == second {
        return true;
    }
    // `$${A}` escapes a variable, and the cluster gets `${A}`.
    let first = first.replace("$${", "${");
    let second = second.replace("$${", "${");
    match (PartlyKnown::of(&first), PartlyKnown::of(&second)) {
        (None, None) => false,
        (Some(partly_known), None) => partly_known.may_become(&second),
        (None, Some(partly_known)) => partly_known.may_become(&first),
        // The same variables get the same values, so the texts differ if anything around them does.
        (Some(one), Some(other)) if one.has_same_variables(&other) => first == second,
        (Some(one), Some(other)) => one.has_compatible_ends(&other),
    }
}

/// Gives `sent` the earlier value wherever the two may turn out the same.
pub fn assume_unchanged(kind: Kind<'_>, earlier: &Value, sent: &mut Value) {
    let is_encrypted = earlier.get("sops").is_some() || sent.get("sops").is_some();
    if !allows_substitution(sent) && !is_encrypted {
        return;
    }
    let (Value::Object(earlier), Value::Object(sent)) = (earlier, sent) else {
        return;
    };
    if kind == Kind::SECRET && (has_unknown_data(earlier) || has_unknown_data(sent)) {
        for map in SECRET_MAPS {
            copy_member(earlier, sent, map);
        }
    }
    assume_members_unchanged(earlier, sent);
}

fn has_unknown_data(secret: &Map<String, Value>) -> bool {
    let maps = SECRET_MAPS
        .iter()
        .filter_map(|map| secret.get(*map)?.as_object());
    let values = maps.flat_map(Map::values);
    values.filter_map(Value::as_str).any(is_unknown)
}

/// Makes `sent` the same as `earlier` at one key, which removes a member that `earlier` lacks.
fn copy_member(earlier: &Map<String, Value>, sent: &mut Map<String, Value>, key: &str) {
    match earlier.get(key) {
        Some(value) => sent.insert(key.to_owned(), value.clone()),
        None => sent.remove(key),
    };
}

fn assume_members_unchanged(earlier: &Map<String, Value>, sent: &mut Map<String, Value>) {
    // A variable may be empty or hold the default, which is the same as leaving its member out.
    for (key, value) in earlier {
        if is_wholly_unknown(value) && !sent.contains_key(key) {
            sent.insert(key.clone(), value.clone());
        }
    }
    sent.retain(|key, value| earlier.contains_key(key) || !is_wholly_unknown(value));

    for (key, sent_value) in sent {
        if let Some(earlier_value) = earlier.get(key) {
            assume_value_unchanged(earlier_value, sent_value);
        }
    }
}

fn assume_value_unchanged(earlier: &Value, sent: &mut Value) {
    match (earlier, sent) {
        (Value::Object(earlier), Value::Object(sent)) => assume_members_unchanged(earlier, sent),
        (Value::Array(earlier), Value::Array(sent)) => {
            for (earlier_item, sent_item) in earlier.iter().zip(sent) {
                assume_value_unchanged(earlier_item, sent_item);
            }
        }
        (Value::String(earlier), Value::String(sent)) => {
            if may_be_equal(earlier, sent) {
                sent.clone_from(earlier);
            }
        }
        (earlier, sent) => {
            if is_wholly_unknown(earlier) || is_wholly_unknown(sent) {
                sent.clone_from(earlier);
            }
        }
    }
}

/// What is known of a text with variables: how it starts and ends. For an encrypted text, all parts are empty.
#[derive(Default)]
struct PartlyKnown<'a> {
    /// The text before the first variable.
    prefix: &'a str,
    variables: Vec<&'a str>,
    /// The text after the last variable.
    suffix: &'a str,
}

impl<'a> PartlyKnown<'a> {
    /// Returns `None` for a text that is known in full.
    fn of(text: &'a str) -> Option<Self> {
        if text.starts_with("ENC[") {
            return Some(Self::default());
        }
        let (prefix, from_first_variable) = text.split_once("${")?;
        let variables = from_first_variable
            .split("${")
            .map(|part| part.split('}').next().unwrap_or_default())
            .collect();
        let (_, from_last_variable) = text.rsplit_once("${")?;
        let (_, after_last_variable) = from_last_variable.split_once('}')?;
        // A default can hold a variable of its own, as in `${A:=${B}}`, and so leave more braces to close.
        let suffix = after_last_variable.trim_start_matches('}');
        Some(Self {
            prefix,
            variables,
            suffix,
        })
    }

    fn may_become(&self, known: &str) -> bool {
        let after_prefix = known.strip_prefix(self.prefix);
        after_prefix.is_some_and(|rest| rest.ends_with(self.suffix))
    }

    fn has_same_variables(&self, other: &Self) -> bool {
        !self.variables.is_empty() && self.variables == other.variables
    }

    fn has_compatible_ends(&self, other: &Self) -> bool {
        let prefixes_agree =
            self.prefix.starts_with(other.prefix) || other.prefix.starts_with(self.prefix);
        let suffixes_agree =
            self.suffix.ends_with(other.suffix) || other.suffix.ends_with(self.suffix);
        prefixes_agree && suffixes_agree
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_variable_stands_for_any_text_and_the_rest_for_itself() {
        for (a, b, expected) in [
            ("quick", "${CLASS}", true),
            ("app:2", "app:${TAG:=1}", true),
            ("${A}-data", "${B}", true),
            ("${A:=${B}}", "x", true),
            ("echo ${HOME}", "echo $${HOME}", true),
            ("ENC[AES256_GCM,data:a]", "ENC[AES256_GCM,data:b]", true),
            ("app:2", "other:${TAG}", false),
            ("${A}-data", "${B}-logs", false),
            ("${A} up ${B}", "${A} down ${B}", false),
            ("a", "a${B}a", false),
            ("$A", "b", false),
        ] {
            assert_eq!(may_be_equal(a, b), expected, "{a} and {b}");
            assert_eq!(may_be_equal(b, a), expected, "{b} and {a}");
        }
    }

    #[test]
    fn only_what_is_unknown_is_assumed() {
        let earlier =
            json!({"spec": {"count": 2, "gone": "${A}", "list": ["a", "b"], "real": "a"}});
        let written =
            json!({"spec": {"count": "${N}", "new": "${B}", "list": ["${C}", "c"], "real": "b"}});
        let mut sent = written.clone();
        assume_unchanged(Kind::JOB, &earlier, &mut sent);
        assert_eq!(
            sent,
            json!({"spec": {"count": 2, "gone": "${A}", "list": ["a", "c"], "real": "b"}})
        );

        let mut literal = written.clone();
        literal["metadata"] =
            json!({"annotations": {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}});
        assume_unchanged(Kind::JOB, &earlier, &mut literal);
        assert_eq!(literal["spec"], written["spec"]);
    }
}
