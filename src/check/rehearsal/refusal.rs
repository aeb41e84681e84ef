//! Reads why the API server refuses an object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause};
use serde_json::Value;

use crate::check::blame::follow;
use crate::object::Path;

/// One fault. A refusal can name several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    /// Empty if the API server names none.
    pub field: Path,
    /// The API server's own, which can quote any value.
    pub words: String,
}

/// It displays as what can be said of a fault without the API server's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Reason {
    #[strum(to_string = "a value is required")]
    Required,
    #[strum(to_string = "it is not allowed there")]
    Forbidden,
    #[strum(to_string = "it refers to something that is not there")]
    NotFound,
    #[strum(to_string = "it cannot be changed")]
    Immutable,
    #[strum(to_string = "the value is invalid")]
    Invalid,
    #[strum(to_string = "the schema has no such field")]
    Undeclared,
    #[strum(to_string = "another field manager owns it")]
    Conflict,
    #[strum(to_string = "the sender lacks the right")]
    MissingRight,
    #[strum(to_string = "a policy or a quota denies it")]
    Denied,
    #[strum(to_string = "its API version is not served")]
    NotServed,
}

impl Cause {
    pub fn not_served(manifest: &Value) -> Self {
        let [version, kind] =
            ["apiVersion", "kind"].map(|key| manifest[key].as_str().unwrap_or_default());
        Self {
            reason: Reason::NotServed,
            field: Path::of("apiVersion"),
            words: format!("{version} has no {kind}"),
        }
    }

    /// What stays the same when an item moves or a value changes, and the fault remains.
    fn likeness(&self) -> (Reason, Vec<&str>, &str) {
        let detail = self
            .words
            .rsplit(": ")
            .next()
            .and_then(|detail| detail.split(", got ").next());
        (
            self.reason,
            self.field.keys().collect(),
            detail.unwrap_or_default(),
        )
    }
}

/// Each of `known` takes out one cause that is like it.
pub fn remove_known(causes: &mut Vec<Cause>, known: &[Cause]) {
    for known in known {
        let same = causes.iter().position(|it| it == known);
        if let Some(index) = same.or_else(|| {
            causes
                .iter()
                .position(|it| it.likeness() == known.likeness())
        }) {
            causes.remove(index);
        }
    }
}

pub fn causes(status: &Status, manifest: &Value) -> Vec<Cause> {
    let message = status
        .message
        .as_deref()
        .unwrap_or("the API server gives no reason");
    let listed = status
        .details
        .iter()
        .flat_map(|details| details.causes.iter().flatten());
    // This one only follows from the others.
    let is_own = |cause: &Cause| {
        !cause
            .words
            .contains("some validation rules were not checked")
    };
    let mut causes: Vec<_> = listed
        .map(|cause| of_listed(cause, manifest))
        .filter(is_own)
        .collect();
    let whole = |reason| {
        vec![Cause {
            reason,
            field: Path::default(),
            words: message.to_owned(),
        }]
    };
    if message.contains(" denied request") || message.contains(" denied the request") {
        return whole(Reason::Denied);
    } else if message.starts_with("failed to create typed patch object") {
        let lines = message
            .split_once("): ")
            .into_iter()
            .flat_map(|(_, faults)| faults.lines());
        causes.extend(lines.filter_map(|line| of_schema(line.trim(), manifest)));
    }
    let lacks_right =
        message.contains(" cannot ") || message.contains("attempting to grant RBAC permissions");
    match status.code {
        Some(403) if lacks_right && message.to_lowercase().contains("forbidden: user ") => {
            whole(Reason::MissingRight)
        }
        Some(403) => whole(Reason::Denied),
        _ if !causes.is_empty() => causes,
        Some(404) => whole(Reason::NotFound),
        _ => whole(Reason::Invalid),
    }
}

fn of_listed(cause: &StatusCause, manifest: &Value) -> Cause {
    let [reason, field, words] =
        [&cause.reason, &cause.field, &cause.message].map(|it| it.as_deref().unwrap_or(""));
    let is_fixed = [
        "immutable",
        "may not change",
        "cannot change",
        "updates to ",
    ]
    .iter()
    .any(|it| words.contains(it));
    let reason = match reason {
        "FieldManagerConflict" => Reason::Conflict,
        _ if is_fixed => Reason::Immutable,
        "FieldValueRequired" => Reason::Required,
        "FieldValueForbidden" => Reason::Forbidden,
        "FieldValueNotFound" => Reason::NotFound,
        _ => Reason::Invalid,
    };
    let (field, words) = match field {
        // The value that it quotes is the whole object.
        "patch" => ("", words.rsplit("\": ").next().unwrap_or(words)),
        "<nil>" => ("", words),
        _ => (field, words),
    };
    let mut field = parse_field(field, manifest);
    // A label's fault is reported at the whole map.
    let is_quoted = |text: &str| words.starts_with(&format!("Invalid value: {text:?}"));
    let mut members = follow(manifest, &field).as_object().into_iter().flatten();
    if let Some((key, _)) =
        members.find(|(key, value)| is_quoted(key) || value.as_str().is_some_and(is_quoted))
    {
        field = field.key(key);
    }
    Cause {
        reason,
        field,
        words: words.to_owned(),
    }
}

/// A line such as `.spec.replica: field not declared in schema`.
fn of_schema(line: &str, manifest: &Value) -> Option<Cause> {
    let (field, words) = line.strip_prefix('.')?.split_once(": ")?;
    let reason = if words == "field not declared in schema" {
        Reason::Undeclared
    } else {
        Reason::Invalid
    };
    Some(Cause {
        reason,
        field: parse_field(field, manifest),
        words: words.to_owned(),
    })
}

/// Reads `a.b[0]`, `data[tls.crt]` and an apply's `.a[name="b"]`. It stops at an item that the manifest does not have.
fn parse_field(mut text: &str, manifest: &Value) -> Path {
    let mut path = Path::default();
    loop {
        text = text.trim_start_matches('.');
        let parent = follow(manifest, &path);
        if let Some((inside, rest)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) {
            path = match parent.as_array() {
                Some(items) => match inside
                    .parse()
                    .ok()
                    .or_else(|| items.iter().position(|it| has_keys(it, inside)))
                {
                    Some(index) => path.item(index, index),
                    None => return path,
                },
                None if inside.contains('=') => return path,
                None => inside.parse().map_or_else(
                    |_| path.clone().key(inside),
                    |index| path.clone().item(index, index),
                ),
            };
            text = rest;
        } else {
            // An apply does not set off a key that has dots in it.
            let whole = Some(text.len()).filter(|_| parent.get(text).is_some());
            let (key, rest) = text.split_at(
                whole
                    .or_else(|| text.find(['.', '[']))
                    .unwrap_or(text.len()),
            );
            if key.is_empty() {
                return path;
            }
            (path, text) = (path.key(key), rest);
        }
    }
}

/// A key that the item lacks has its default.
fn has_keys(item: &Value, keys: &str) -> bool {
    let has = |(key, text): (&str, &str)| {
        item.get(key)
            .is_none_or(|it| text.parse().is_ok_and(|own: Value| own == *it))
    };
    keys.split(',')
        .all(|pair| pair.split_once('=').is_some_and(has))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_each_notation_of_a_field() {
        let manifest =
            json!({"spec": {"ports": [{"port": 1}, {"port": 2}]}, "labels": {"a.io/b": 1}});
        for (text, expected) in [
            ("spec.ports[1].name", "spec.ports[1].name"),
            (
                r#".spec.ports[port=2,protocol="TCP"].name"#,
                "spec.ports[1].name",
            ),
            (".spec.ports[port=3].name", "spec.ports"),
            (r#".spec.other[name="hunter2"].value"#, "spec.other"),
            ("data[tls.crt]", r#"data["tls.crt"]"#),
            (".labels.a.io/b", r#"labels["a.io/b"]"#),
            ("spec.[", "spec"),
        ] {
            assert_eq!(parse_field(text, &manifest).to_string(), expected);
        }
    }

    #[test]
    fn a_known_fault_hides_one_like_it_and_no_more() {
        let cause = |index, value: &str| Cause {
            reason: Reason::Invalid,
            field: Path::of("env").item(index, index),
            words: format!("Invalid value: {value:?}: too odd"),
        };
        let mut causes = vec![cause(1, "a"), cause(2, "b")];
        remove_known(&mut causes, &[cause(0, "c")]);
        assert_eq!(causes, [cause(2, "b")]);
    }
}
