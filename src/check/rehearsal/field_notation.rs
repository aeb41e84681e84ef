//! Turns the API server's name for a field into a path in the manifest, so that a finding can point at its line.
//!
//! Validation writes `spec.ports[0].name` and `data[tls.crt]`. A server-side apply writes `.spec.ports[port=80].name`.

use serde_json::Value;

use crate::check::pair::value_at;
use crate::object::Path as FieldPath;

/// Returns the path that `notation` names. It ends early at a list item that the manifest does not have.
pub fn parse(notation: &str, manifest: &Value) -> FieldPath {
    let mut path = FieldPath::default();
    let mut rest = notation;
    loop {
        rest = rest.trim_start_matches('.');
        let parent = value_at(manifest, &path);
        let Some((step, remainder)) = next_step(rest, parent) else {
            return path;
        };
        path = match step {
            NotationStep::Key(key) => path.key(key),
            NotationStep::Index(index) => path.item(index, index),
        };
        rest = remainder;
    }
}

enum NotationStep<'a> {
    Key(&'a str),
    Index(usize),
}

/// Reads the step into `parent` with which `text` starts, and returns it with the text after it.
fn next_step<'a>(text: &'a str, parent: &Value) -> Option<(NotationStep<'a>, &'a str)> {
    if let Some(after_bracket) = text.strip_prefix('[')
        && let Some((subscript, rest)) = after_bracket.split_once(']')
    {
        return Some((subscript_step(subscript, parent)?, rest));
    }

    // A server-side apply does not put brackets around a key that has dots in it.
    let key_length = if parent.get(text).is_some() {
        text.len()
    } else {
        text.find(['.', '[']).unwrap_or(text.len())
    };
    let (key, rest) = text.split_at(key_length);
    if key.is_empty() {
        return None;
    }
    Some((NotationStep::Key(key), rest))
}

/// Reads what is between brackets: an index, the keys of a list item, or the key of a map.
fn subscript_step<'a>(subscript: &'a str, parent: &Value) -> Option<NotationStep<'a>> {
    if let Ok(index) = subscript.parse() {
        return Some(NotationStep::Index(index));
    }
    if let Some(items) = parent.as_array() {
        let index = items
            .iter()
            .position(|item| has_list_keys(item, subscript))?;
        return Some(NotationStep::Index(index));
    }
    // A subscript with `=` selects an item of a list that the manifest lacks. It is not a map key, and it may quote a
    // secret value.
    if subscript.contains('=') {
        return None;
    }
    Some(NotationStep::Key(subscript))
}

/// Whether the item fits keys such as `port=80,protocol="TCP"`. A key that the item lacks is taken to be defaulted.
fn has_list_keys(item: &Value, list_keys: &str) -> bool {
    list_keys.split(',').all(|assignment| {
        let Some((key, json_text)) = assignment.split_once('=') else {
            return false;
        };
        let Some(actual) = item.get(key) else {
            return true;
        };
        json_text
            .parse::<Value>()
            .is_ok_and(|expected| expected == *actual)
    })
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
            assert_eq!(parse(text, &manifest).to_string(), expected);
        }
    }
}
