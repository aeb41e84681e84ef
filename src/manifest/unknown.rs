//! Values that a manifest does not show: Flux fills in `${NAME}` and decrypts `ENC[...]` just before it applies.

use serde_json::{Map, Value};

use crate::gitops::allows_substitution;
use crate::object::Kind;

pub fn is_unknown(text: &str) -> bool {
    Outline::of(text).is_some()
}

/// Whether two texts can turn out the same.
pub fn may_be_equal(a: &str, b: &str) -> bool {
    if a == b {
        return true;
    }
    // Two dollars escape a variable, and the cluster gets one.
    let (a, b) = (a.replace("$${", "${"), b.replace("$${", "${"));
    match (Outline::of(&a), Outline::of(&b)) {
        (None, None) => false,
        (Some(outline), None) => outline.fits(&b),
        (None, Some(outline)) => outline.fits(&a),
        (Some(one), Some(other))
            if one.variables == other.variables && !one.variables.is_empty() =>
        {
            a == b
        }
        (Some(one), Some(other)) => {
            (one.head.starts_with(other.head) || other.head.starts_with(one.head))
                && (one.tail.ends_with(other.tail) || other.tail.ends_with(one.tail))
        }
    }
}

/// Gives `sent` the earlier value wherever the two may turn out the same.
pub fn assume_unchanged(kind: Kind<'_>, earlier: &Value, sent: &mut Value) {
    let is_literal = !allows_substitution(sent);
    let is_encrypted = [earlier, &*sent]
        .iter()
        .any(|object| object.get("sops").is_some());
    let (Value::Object(earlier), Value::Object(sent)) = (earlier, sent) else {
        return;
    };
    if is_literal && !is_encrypted {
        return;
    }
    // One value can be written in either map, and is encoded in one of them.
    let maps = ["data", "stringData"];
    let has_unknown = |secret: &Map<String, Value>| {
        let values = maps
            .iter()
            .filter_map(|map| secret.get(*map)?.as_object())
            .flat_map(Map::values);
        values.filter_map(Value::as_str).any(is_unknown)
    };
    if kind == Kind::SECRET && (has_unknown(earlier) || has_unknown(sent)) {
        maps.iter().for_each(|map| copy(earlier, sent, map));
    }
    align_members(earlier, sent);
}

fn copy(earlier: &Map<String, Value>, sent: &mut Map<String, Value>, key: &str) {
    match earlier.get(key) {
        Some(value) => sent.insert(key.to_owned(), value.clone()),
        None => sent.remove(key),
    };
}

fn align_members(earlier: &Map<String, Value>, sent: &mut Map<String, Value>) {
    // A variable may be empty, or hold the default.
    let alone = |map: &Map<String, Value>, other: &Map<String, Value>| -> Vec<String> {
        let is_alone = |(key, value): &(&String, &Value)| {
            is_wholly_unknown(value) && !other.contains_key(*key)
        };
        map.iter()
            .filter(is_alone)
            .map(|(key, _)| key.clone())
            .collect()
    };
    for key in [alone(earlier, sent), alone(sent, earlier)].concat() {
        copy(earlier, sent, &key);
    }
    for (key, value) in sent {
        earlier
            .get(key)
            .into_iter()
            .for_each(|before| align(before, value));
    }
}

fn align(earlier: &Value, sent: &mut Value) {
    let is_same = match (earlier, &mut *sent) {
        (Value::Object(earlier), Value::Object(sent)) => return align_members(earlier, sent),
        (Value::Array(earlier), Value::Array(sent)) => {
            return earlier
                .iter()
                .zip(sent)
                .for_each(|(earlier, sent)| align(earlier, sent));
        }
        (Value::String(earlier), Value::String(sent)) => {
            earlier != sent && may_be_equal(earlier, sent)
        }
        (_, sent) => is_wholly_unknown(earlier) || is_wholly_unknown(sent),
    };
    if is_same {
        sent.clone_from(earlier);
    }
}

pub fn is_wholly_unknown(value: &Value) -> bool {
    value
        .as_str()
        .and_then(Outline::of)
        .is_some_and(|outline| outline.head.is_empty() && outline.tail.is_empty())
}

/// What is known of a text: how it starts and ends, around its variables.
struct Outline<'a> {
    head: &'a str,
    variables: Vec<&'a str>,
    tail: &'a str,
}

impl<'a> Outline<'a> {
    fn of(text: &'a str) -> Option<Self> {
        if text.starts_with("ENC[") {
            return Some(Self {
                head: "",
                variables: Vec::new(),
                tail: "",
            });
        }
        let (head, rest) = text.split_once("${")?;
        let variables = rest
            .split("${")
            .map(|part| part.split('}').next().unwrap_or_default())
            .collect();
        let (_, tail) = rest.rsplit("${").next()?.split_once('}')?;
        // A default can hold a variable of its own, and so leave more braces to close.
        Some(Self {
            head,
            variables,
            tail: tail.trim_start_matches('}'),
        })
    }

    fn fits(&self, known: &str) -> bool {
        known
            .strip_prefix(self.head)
            .is_some_and(|rest| rest.ends_with(self.tail))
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
            assert_eq!(
                [may_be_equal(a, b), may_be_equal(b, a)],
                [expected; 2],
                "{a} and {b}"
            );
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
