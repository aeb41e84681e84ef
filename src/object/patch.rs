//! Turns edits into a JSON Patch that is known to apply.
//!
//! A patch that does not apply fails the write with a 500, whatever the failure policy. So each operation is tried on
//! a draft of the sent object, which is opened only along the edited paths and so has no limit on nesting.

use std::fmt::Write;

use super::json::same_key;
use super::text::{is_plain_key, push_escaped};
use super::{Json, Pair, Path, Step};

/// Positions in the path are those of the sent object, whatever other edits come first.
#[derive(Clone, Debug)]
pub enum Edit<'a> {
    Set(Path, Json<'a>),
    /// Sets a value that neither object has, given as JSON text.
    SetNew(Path, String),
    /// Puts an item before the one that the path names, or else at the end.
    Insert(Path, Json<'a>),
    Remove(Path),
}

impl<'a> Edit<'a> {
    /// The edit that makes the sent value the live one.
    pub fn restoring(Pair { path, live, sent }: Pair<'a>) -> Self {
        match path.0.last() {
            _ if live.is_absent() => Self::Remove(path),
            Some(Step::Item { .. }) if sent.text().is_empty() => Self::Insert(path, live),
            _ => Self::Set(path, live),
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Set(path, _)
        | Self::SetNew(path, _)
        | Self::Insert(path, _)
        | Self::Remove(path)) = self;
        path
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the object does not have the shape that {0} needs")]
pub struct Inapplicable(Path);

/// RFC 6902 text for the edits.
pub fn render<'a: 'e, 'e>(
    sent: Json<'a>,
    edits: impl Iterator<Item = &'e Edit<'a>>,
) -> Result<String, Inapplicable> {
    let mut draft = Draft::Closed(sent);
    let mut patch = Writer {
        text: String::with_capacity(768),
        pointer: String::with_capacity(96),
    };
    patch.text.push('[');
    for edit in edits {
        patch.pointer.clear();
        draft
            .apply(edit, &mut patch)
            .ok_or_else(|| Inapplicable(edit.path().clone()))?;
    }
    Ok(patch.text + "]")
}

enum Draft<'e> {
    Closed(Json<'e>),
    /// The object as it was sent, and the members that edits have reached.
    Object(Json<'e>, Vec<(&'e str, Draft<'e>)>),
    /// Each item has the position that it had in the sent object. An inserted one has none.
    Array(Vec<(Option<usize>, Draft<'e>)>),
}

impl<'e> Draft<'e> {
    fn apply(&mut self, edit: &'e Edit<'e>, patch: &mut Writer) -> Option<()> {
        let (steps, mut node) = (&edit.path().0, self);
        for [step, next] in steps.array_windows() {
            node = node.child(step, &mut patch.pointer)?;
            if node.is_absent() {
                if matches!(edit, Edit::Remove(_)) {
                    return Some(());
                }
                node.set(
                    step,
                    if next.as_key().is_some() {
                        Json::EMPTY_OBJECT
                    } else {
                        Json::EMPTY_ARRAY
                    },
                    patch,
                );
            }
        }
        match (steps.last()?, edit) {
            (step, Edit::Set(_, value)) => node
                .child(step, &mut patch.pointer)?
                .set(step, *value, patch),
            (step, Edit::SetNew(_, text)) => {
                node.child(step, &mut patch.pointer)?
                    .set(step, Json::literal(text), patch);
            }
            (step @ Step::Key(_), Edit::Remove(_)) => {
                if !std::mem::replace(
                    node.child(step, &mut patch.pointer)?,
                    Self::Closed(Json::ABSENT),
                )
                .is_absent()
                {
                    patch.write(Operation::Remove);
                }
            }
            (Step::Item { sent, .. }, Edit::Insert(_, value)) => {
                let items = node.items()?;
                let position = items
                    .iter()
                    .position(|(was, _)| *was >= Some(*sent))
                    .unwrap_or(items.len());
                items.insert(position, (None, Self::Closed(*value)));
                write!(patch.pointer, "/{position}").ok()?;
                patch.write(Operation::Add(*value));
            }
            (Step::Item { sent, .. }, Edit::Remove(_)) => {
                let items = node.items()?;
                let position = position_of(items, *sent)?;
                items.remove(position);
                write!(patch.pointer, "/{position}").ok()?;
                patch.write(Operation::Remove);
            }
            (Step::Key(_), Edit::Insert(..)) => return None,
        }
        Some(())
    }

    fn set(&mut self, step: &Step, value: Json<'e>, patch: &mut Writer) {
        *self = Self::Closed(value);
        patch.write(if step.as_key().is_some() {
            Operation::Add(value)
        } else {
            Operation::Replace(value)
        });
    }

    fn is_absent(&self) -> bool {
        matches!(self, Self::Closed(value) if value.is_absent())
    }

    fn child(&mut self, step: &'e Step, pointer: &mut String) -> Option<&mut Self> {
        match step {
            Step::Key(key) => {
                push_token(pointer, key);
                self.member(key)
            }
            Step::Item { sent, .. } => {
                let items = self.items()?;
                let position = position_of(items, *sent)?;
                write!(pointer, "/{position}").ok()?;
                Some(&mut items[position].1)
            }
        }
    }

    fn member(&mut self, key: &'e str) -> Option<&mut Self> {
        if let Self::Closed(value) = *self
            && value.is_object()
        {
            *self = Self::Object(value, Vec::new());
        }
        let Self::Object(sent, reached) = self else {
            return None;
        };
        let position = reached
            .iter()
            .position(|(name, _)| same_key(name.as_bytes(), key.as_bytes()))
            .unwrap_or_else(|| {
                reached.push((key, Self::Closed(sent.get(key))));
                reached.len() - 1
            });
        Some(&mut reached[position].1)
    }

    fn items(&mut self) -> Option<&mut Vec<(Option<usize>, Self)>> {
        if let Self::Closed(value) = *self
            && value.is_array()
        {
            *self = Self::Array(
                value
                    .items()
                    .enumerate()
                    .map(|(at, item)| (Some(at), Self::Closed(item)))
                    .collect(),
            );
        }
        if let Self::Array(items) = self {
            Some(items)
        } else {
            None
        }
    }
}

/// Escapes the key for a JSON pointer, and then for a JSON string.
fn push_token(pointer: &mut String, mut key: &str) {
    pointer.push('/');
    if is_plain_key(key) {
        return pointer.push_str(key);
    }
    while let Some(at) = memchr::memchr2(b'~', b'/', key.as_bytes()) {
        push_escaped(pointer, &key[..at]);
        pointer.push_str(if key.as_bytes()[at] == b'~' {
            "~0"
        } else {
            "~1"
        });
        key = &key[at + 1..];
    }
    push_escaped(pointer, key);
}

/// Positions past the sent list name the items that were appended to it, in order.
fn position_of(items: &[(Option<usize>, Draft<'_>)], sent: usize) -> Option<usize> {
    let appended = || {
        items
            .get(sent)
            .filter(|(was, _)| was.is_none())
            .map(|_| sent)
    };
    items
        .iter()
        .position(|(was, _)| *was == Some(sent))
        .or_else(appended)
}

#[derive(Clone, Copy)]
enum Operation<'a> {
    Add(Json<'a>),
    Replace(Json<'a>),
    Remove,
}

struct Writer {
    text: String,
    /// Where the next operation acts, as it goes between quotes.
    pointer: String,
}

impl Writer {
    fn write(&mut self, operation: Operation<'_>) {
        if self.text.len() > 1 {
            self.text.push(',');
        }
        match operation {
            Operation::Add(_) => self.text.push_str(r#"{"op":"add","path":""#),
            Operation::Replace(_) => self.text.push_str(r#"{"op":"replace","path":""#),
            Operation::Remove => self.text.push_str(r#"{"op":"remove","path":""#),
        }
        self.text.push_str(&self.pointer);
        self.text.push('"');
        if let Operation::Add(value) | Operation::Replace(value) = operation {
            self.text.push_str(r#","value":"#);
            self.text.push_str(value.text());
        }
        self.text.push('}');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{apply_patch, parse};

    fn edited(sent: &Value, edits: &[Edit]) -> Value {
        apply_patch(sent, &render(parse(sent), edits.iter()).unwrap())
    }

    #[test]
    fn makes_each_missing_parent_once_and_escapes_keys() {
        let set = |key| Edit::Set(Path::of("a.b").key(key), Json::FALSE);
        let edits = [set("x/~\"\n"), set("y"), Edit::Remove(Path::of("gone.too"))];
        assert_eq!(
            edited(&json!({"a": null}), &edits),
            json!({"a": {"b": {"x/~\"\n": false, "y": false}}})
        );
    }

    #[test]
    fn positions_are_those_of_the_sent_list() {
        let item = |index| Path::of("l").item(0, index);
        let edits = [
            Edit::Insert(item(0), parse("1")),
            Edit::Insert(item(0), parse("2")),
            Edit::Remove(item(0)),
            Edit::Set(item(1).key("k"), Json::FALSE),
            Edit::Insert(item(2), parse("3")),
        ];
        assert_eq!(
            edited(&json!({"l": ["a", {}]}), &edits),
            json!({"l": [1, 2, {"k": false}, 3]})
        );
    }

    #[test]
    fn refuses_an_edit_that_would_not_apply() {
        let error = render(
            parse(r#"{"a":"text"}"#),
            [Edit::Set(Path::of("a.b"), Json::FALSE)].iter(),
        )
        .unwrap_err();
        assert_eq!(
            error.to_string(),
            "the object does not have the shape that a.b needs"
        );
    }
}
