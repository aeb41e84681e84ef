//! Writes an outline: a manifest without the values that a client-side apply does not need. The rule in the
//! `long_annotation` module uses it.
//!
//! An apply removes whatever the recorded manifest has and the new one lacks. That depends on the keys of every map
//! and, in a list that is merged item by item, on what identifies each item. An outline keeps all of those.

use crate::object::text::json_string;
use crate::object::{Json, Kind};

/// A value of up to this many bytes of JSON counts as short.
const SHORT_VALUE: usize = 64;
/// This bounds the recursion. A manifest that is nested deeper gets no outline.
const MAX_DEPTH: usize = 100;
/// The members by which a strategic merge patch identifies the items of a built-in kind's lists.
const MERGE_KEYS: [&str; 9] = [
    "name",
    "containerPort",
    "port",
    "mountPath",
    "devicePath",
    "ip",
    "topologyKey",
    "type",
    "uid",
];
/// The lists of strings that a strategic merge patch merges. Each item is identified by its value.
const MERGED_STRING_LISTS: [&str; 2] = ["finalizers", "podCIDRs"];
/// The members of the top-level metadata that are copied in full. The guard reads the first two from the annotation,
/// and kubectl reads the others.
const WHOLE_METADATA: [&str; 6] = [
    "resourceVersion",
    "uid",
    "name",
    "namespace",
    "finalizers",
    "ownerReferences",
];

/// What to do with the values that an apply does not need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    KeepShort,
    Drop,
}

/// The outline as JSON text, or `None` if it would take more than `room` bytes.
pub fn outline(kind: Kind<'_>, manifest: Json<'_>, values: Values, room: usize) -> Option<String> {
    let is_secret = kind == Kind::SECRET;
    let mut writer = Writer {
        text: String::new(),
        room,
        values,
        is_secret,
        // A custom resource gets a JSON merge patch, which replaces each list as a whole. CRDs and
        // Secrets have no merged list outside their metadata.
        has_merged_lists: kind.is_built_in() && kind != Kind::CRD && !is_secret,
    };
    writer.write_object(manifest, Position::Root, 0).ok()?;
    Some(writer.text)
}

/// Where an object lies in the manifest, which decides the members that stay whole.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Root,
    Metadata,
    MergedItem,
    Elsewhere,
}

impl Position {
    fn keeps_whole(self, key: &str, value: Json<'_>) -> bool {
        match self {
            Self::Root => key == "apiVersion" || key == "kind",
            Self::Metadata => WHOLE_METADATA.contains(&key),
            Self::MergedItem => is_merge_key(key, value),
            Self::Elsewhere => false,
        }
    }
}

struct DoesNotFit;

struct Writer {
    text: String,
    room: usize,
    values: Values,
    is_secret: bool,
    has_merged_lists: bool,
}

impl Writer {
    fn write(&mut self, text: &str) -> Result<(), DoesNotFit> {
        if self.text.len() + text.len() > self.room {
            return Err(DoesNotFit);
        }
        self.text.push_str(text);
        Ok(())
    }

    fn write_object(
        &mut self,
        object: Json<'_>,
        position: Position,
        depth: usize,
    ) -> Result<(), DoesNotFit> {
        if depth > MAX_DEPTH {
            return Err(DoesNotFit);
        }
        self.write("{")?;
        for (index, (key, value)) in object.members().enumerate() {
            if index > 0 {
                self.write(",")?;
            }
            self.write(&json_string(&key))?;
            self.write(":")?;

            if position.keeps_whole(&key, value) {
                self.write(value.text())?;
            } else if value.is_array() {
                self.write_list(&key, value, depth + 1)?;
            } else if !value.is_object() {
                self.write_scalar(value)?;
            } else if position == Position::Root && key == "metadata" {
                self.write_object(value, Position::Metadata, depth + 1)?;
            } else {
                self.write_object(value, Position::Elsewhere, depth + 1)?;
            }
        }
        self.write("}")
    }

    fn write_list(&mut self, key: &str, list: Json<'_>, depth: usize) -> Result<(), DoesNotFit> {
        if self.has_merged_lists && MERGED_STRING_LISTS.contains(&key) {
            return self.write(list.text());
        }
        if !self.has_merged_lists || !list.items().any(has_merge_key) {
            return self.write(replaced_list_placeholder(list));
        }
        self.write("[")?;
        for (index, item) in list.items().enumerate() {
            if index > 0 {
                self.write(",")?;
            }
            self.write_object(item, Position::MergedItem, depth + 1)?;
        }
        self.write("]")
    }

    /// Writes a scalar, or a placeholder for it. A placeholder is not empty, because other rules take an empty value in
    /// the annotation for one that the cluster fills in. A Secret's values can be empty, since no rule restores them.
    fn write_scalar(&mut self, value: Json<'_>) -> Result<(), DoesNotFit> {
        let text = value.text();
        let is_kept_as_short = self.values == Values::KeepShort && text.len() <= SHORT_VALUE;
        if matches!(text, "true" | "false" | "null" | "\"\"") {
            self.write(text)
        } else if self.is_secret {
            self.write("\"\"")
        } else if is_kept_as_short {
            self.write(text)
        } else if text.starts_with('"') {
            self.write("\"-\"")
        } else {
            self.write("0")
        }
    }
}

fn is_merge_key(key: &str, value: Json<'_>) -> bool {
    MERGE_KEYS.contains(&key) && !value.is_object() && !value.is_array()
}

fn has_merge_key(item: Json<'_>) -> bool {
    item.members().any(|(key, value)| is_merge_key(&key, value))
}

/// The placeholder for a list that an apply replaces as a whole. It shows only whether the list had any item.
fn replaced_list_placeholder(list: Json<'_>) -> &'static str {
    match list.items().next() {
        None => "[]",
        Some(first) if first.is_object() => "[{}]",
        Some(_) => "[\"-\"]",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn keys_only(kind: Kind<'_>, manifest: &Value) -> Option<Value> {
        let text = outline(kind, parse(manifest), Values::Drop, usize::MAX)?;
        Some(serde_json::from_str(&text).unwrap())
    }

    fn nested(levels: usize) -> Value {
        (0..levels).fold(json!(0), |inner, _| json!({"a": inner}))
    }

    #[test]
    fn merged_lists_keep_what_identifies_their_items_and_other_lists_shrink() {
        let finalizer = "f".repeat(100);
        let template = json!({
            "metadata": {"finalizers": [finalizer]},
            "args": ["--one", "--two"],
            "rules": [{"verbs": ["get"]}, {"verbs": ["list"]}],
            "ports": [{"containerPort": 8080, "hostPort": 80, "protocol": "TCP"}],
        });
        let expected = json!({
            "metadata": {"finalizers": [finalizer]},
            "args": ["-"],
            "rules": [{}],
            "ports": [{"containerPort": 8080, "hostPort": 0, "protocol": "-"}],
        });
        assert_eq!(
            keys_only(Kind::DEPLOYMENT, &json!({"template": template})),
            Some(json!({"template": expected}))
        );
    }

    #[test]
    fn deep_keys_stay_or_there_is_no_outline() {
        let widget = Kind::new("example.com", "Widget");
        assert_eq!(keys_only(widget, &nested(60)), Some(nested(60)));
        assert_eq!(keys_only(widget, &nested(MAX_DEPTH + 2)), None);
    }
}
