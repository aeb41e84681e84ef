//! Turns the edits of findings into a JSON Patch that is known to apply. The engine answers a review with it.
//!
//! A patch that does not apply fails the write with a 500, whatever the failure policy. So each operation is first
//! tried on a draft of the sent object. The draft is opened only along the edited paths, because the object may be too
//! large or too deeply nested to parse as a whole.

use std::collections::HashMap;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation};
use serde_json::Value;

use super::{Json, Pair, Path, PathStep};

/// The most JSON objects that the values of one patch may contain. A parsed object takes about 700 bytes however short
/// its text, so this limit bounds the memory of a review.
const MAX_OBJECTS: usize = 1 << 15;

/// A change to the sent object. Positions in its path are those of the sent object, whatever other edits come first.
#[derive(Clone, Debug)]
pub enum Edit<'a> {
    Set(Path, Json<'a>),
    /// Sets a value that neither object has, given as JSON text.
    SetNew(Path, String),
    /// Inserts a list item before the item that the path names, or at the end if the list has no such item.
    Insert(Path, Json<'a>),
    Remove(Path),
}

impl<'a> Edit<'a> {
    /// The edit that replaces the sent value with the live one.
    pub fn restoring(Pair { path, live, sent }: Pair<'a>) -> Self {
        if live.is_absent() {
            return Self::Remove(path);
        }
        let is_item = matches!(path.last(), Some(PathStep::Item { .. }));
        // A missing item has empty text, and must be inserted. An item that is `null` exists, and can be overwritten.
        if is_item && sent.text().is_empty() {
            Self::Insert(path, live)
        } else {
            Self::Set(path, live)
        }
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Set(path, _)
            | Self::SetNew(path, _)
            | Self::Insert(path, _)
            | Self::Remove(path) => path,
        }
    }
}

/// Why there is no patch for an edit.
#[derive(Debug, thiserror::Error)]
pub enum Inapplicable {
    #[error("the object does not have the shape that {0} needs")]
    Shape(Path),
    #[error("the value for {0} is too large or too deeply nested for a patch")]
    Value(Path),
}

/// The patch that makes the edits to `sent`, in their order.
pub fn build<'a: 'e, 'e>(
    sent: Json<'a>,
    edits: impl IntoIterator<Item = &'e Edit<'a>>,
) -> Result<Patch, Inapplicable> {
    let mut draft = Draft::Closed(sent);
    let mut recorder = Recorder::default();
    for edit in edits {
        recorder.pointer = PointerBuf::root();
        match draft.apply(edit, &mut recorder) {
            Ok(()) => {}
            Err(Failure::Shape) => return Err(Inapplicable::Shape(edit.path().clone())),
            Err(Failure::Value) => return Err(Inapplicable::Value(edit.path().clone())),
        }
    }
    Ok(Patch(recorder.operations))
}

/// An [`Inapplicable`] that lacks its path.
enum Failure {
    Shape,
    Value,
}

/// A value of the sent object, as the edits so far have left it.
enum Draft<'e> {
    /// No edit has gone inside this value.
    Closed(Json<'e>),
    Object {
        original: Json<'e>,
        /// The members that edits have reached. The others are as in `original`.
        reached: HashMap<&'e str, Draft<'e>>,
    },
    Array(Vec<DraftItem<'e>>),
}

struct DraftItem<'e> {
    /// The position that the item had in the sent object. An inserted item has none.
    sent_position: Option<usize>,
    value: Draft<'e>,
}

impl<'e> Draft<'e> {
    /// Makes the edit in the draft, and records the operations that do the same to the real object.
    fn apply(&mut self, edit: &'e Edit<'e>, recorder: &mut Recorder) -> Result<(), Failure> {
        let steps = edit.path().steps();
        let last_step = steps.last().ok_or(Failure::Shape)?;

        let mut parent = self;
        for [step, next_step] in steps.array_windows() {
            parent = parent.enter(step, recorder)?;
            if !parent.is_absent() {
                continue;
            }
            if matches!(edit, Edit::Remove(_)) {
                return Ok(());
            }
            // JSON Patch does not create missing parents by itself.
            let empty_container = match next_step {
                PathStep::Key(_) => Json::EMPTY_OBJECT,
                PathStep::Item { .. } => Json::EMPTY_ARRAY,
            };
            parent.overwrite(step, empty_container, recorder)?;
        }

        match edit {
            Edit::Set(_, value) => parent.set_child(last_step, *value, recorder),
            Edit::SetNew(_, text) => parent.set_child(last_step, Json::literal(text), recorder),
            Edit::Insert(_, value) => parent.insert_item(last_step, *value, recorder),
            Edit::Remove(_) => parent.remove_child(last_step, recorder),
        }
    }

    fn set_child(
        &mut self,
        step: &'e PathStep,
        value: Json<'e>,
        recorder: &mut Recorder,
    ) -> Result<(), Failure> {
        let child = self.enter(step, recorder)?;
        child.overwrite(step, value, recorder)
    }

    /// Replaces this value, which `step` has led to.
    fn overwrite(
        &mut self,
        step: &PathStep,
        value: Json<'e>,
        recorder: &mut Recorder,
    ) -> Result<(), Failure> {
        *self = Self::Closed(value);
        // In an object, `add` sets a member whether or not it exists. In a list it would shift the items.
        match step {
            PathStep::Key(_) => recorder.add(value),
            PathStep::Item { .. } => recorder.replace(value),
        }
    }

    fn insert_item(
        &mut self,
        step: &PathStep,
        value: Json<'e>,
        recorder: &mut Recorder,
    ) -> Result<(), Failure> {
        let &PathStep::Item { sent, .. } = step else {
            return Err(Failure::Shape);
        };
        let items = self.open_array()?;
        let comes_after = |item: &DraftItem<'_>| item.sent_position.is_some_and(|at| at >= sent);
        let position = items.iter().position(comes_after).unwrap_or(items.len());
        let item = DraftItem {
            sent_position: None,
            value: Self::Closed(value),
        };
        items.insert(position, item);
        recorder.pointer.push_back(position);
        recorder.add(value)
    }

    fn remove_child(&mut self, step: &'e PathStep, recorder: &mut Recorder) -> Result<(), Failure> {
        if let &PathStep::Item { sent, .. } = step {
            let items = self.open_array()?;
            let position = current_position(items, sent)?;
            items.remove(position);
            recorder.pointer.push_back(position);
            recorder.remove();
            return Ok(());
        }
        let member = self.enter(step, recorder)?;
        if !member.is_absent() {
            *member = Self::Closed(Json::ABSENT);
            recorder.remove();
        }
        Ok(())
    }

    fn is_absent(&self) -> bool {
        matches!(self, Self::Closed(value) if value.is_absent())
    }

    /// Goes down to a child, and moves the recorder's pointer along.
    fn enter(&mut self, step: &'e PathStep, recorder: &mut Recorder) -> Result<&mut Self, Failure> {
        match step {
            PathStep::Key(key) => {
                recorder.pointer.push_back(key.as_str());
                self.open_member(key)
            }
            &PathStep::Item { sent, .. } => {
                let items = self.open_array()?;
                let position = current_position(items, sent)?;
                recorder.pointer.push_back(position);
                Ok(&mut items[position].value)
            }
        }
    }

    fn open_member(&mut self, key: &'e str) -> Result<&mut Self, Failure> {
        if let Self::Closed(original) = *self
            && original.is_object()
        {
            let reached = HashMap::new();
            *self = Self::Object { original, reached };
        }
        let Self::Object { original, reached } = self else {
            return Err(Failure::Shape);
        };
        let member = reached.entry(key);
        Ok(member.or_insert_with(|| Self::Closed(original.get(key))))
    }

    fn open_array(&mut self) -> Result<&mut Vec<DraftItem<'e>>, Failure> {
        if let Self::Closed(original) = *self
            && original.is_array()
        {
            let items = original.items().enumerate();
            let items = items.map(|(position, item)| DraftItem {
                sent_position: Some(position),
                value: Self::Closed(item),
            });
            *self = Self::Array(items.collect());
        }
        match self {
            Self::Array(items) => Ok(items),
            Self::Closed(_) | Self::Object { .. } => Err(Failure::Shape),
        }
    }
}

/// Where the item that was sent at `sent_position` is now. A position past the end of the sent list names an item that
/// an earlier edit has appended.
fn current_position(items: &[DraftItem<'_>], sent_position: usize) -> Result<usize, Failure> {
    let was_sent_there = |item: &DraftItem<'_>| item.sent_position == Some(sent_position);
    if let Some(position) = items.iter().position(was_sent_there) {
        return Ok(position);
    }
    match items.get(sent_position) {
        Some(item) if item.sent_position.is_none() => Ok(sent_position),
        _ => Err(Failure::Shape),
    }
}

/// Collects the operations of a patch.
#[derive(Default)]
struct Recorder {
    operations: Vec<PatchOperation>,
    /// Where the next operation acts.
    pointer: PointerBuf,
    /// An upper bound on the number of JSON objects in the values recorded so far.
    objects: usize,
}

impl Recorder {
    fn add(&mut self, value: Json<'_>) -> Result<(), Failure> {
        let operation = AddOperation {
            path: self.pointer.clone(),
            value: self.parse(value)?,
        };
        self.operations.push(PatchOperation::Add(operation));
        Ok(())
    }

    fn replace(&mut self, value: Json<'_>) -> Result<(), Failure> {
        let operation = ReplaceOperation {
            path: self.pointer.clone(),
            value: self.parse(value)?,
        };
        self.operations.push(PatchOperation::Replace(operation));
        Ok(())
    }

    fn remove(&mut self) {
        let path = self.pointer.clone();
        let operation = RemoveOperation { path };
        self.operations.push(PatchOperation::Remove(operation));
    }

    /// Parses a value for the patch, within [`MAX_OBJECTS`]. `serde_json` refuses a value that is nested 128 levels
    /// deep, which prevents a stack overflow.
    fn parse(&mut self, value: Json<'_>) -> Result<Value, Failure> {
        if value.is_object() || value.is_array() {
            // An empty object takes no memory of its own.
            self.objects += value.text().matches('{').count() - value.text().matches("{}").count();
        }
        if self.objects > MAX_OBJECTS {
            return Err(Failure::Value);
        }
        serde_json::from_str(value.text()).map_err(|_| Failure::Value)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{apply_patch, parse};

    fn edited(sent: &Value, edits: &[Edit]) -> Value {
        apply_patch(sent, &build(parse(sent), edits).unwrap())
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

    /// By default `serde_json` can misread the last digit of a float, which would change the value that is restored.
    #[test]
    fn a_float_keeps_its_last_digit() {
        for numerator in 1..1_000 {
            let value = json!(f64::from(numerator) / 7.0);
            let edit = Edit::Set(Path::of("a"), parse(&value));
            assert_eq!(edited(&json!({}), &[edit]), json!({"a": value}));
        }
    }

    #[test]
    fn refuses_an_edit_that_would_not_apply() {
        let edit = Edit::Set(Path::of("a.b"), Json::FALSE);
        let error = build(parse(r#"{"a":"text"}"#), [&edit]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the object does not have the shape that a.b needs"
        );
    }

    #[test]
    fn refuses_a_value_that_would_exhaust_the_stack_or_the_memory() {
        let too_deep = "[".repeat(10_000) + &"]".repeat(10_000);
        let too_many_objects = json!(vec![json!({"a": 1}); MAX_OBJECTS + 1]).to_string();
        for value in [too_deep, too_many_objects] {
            let edit = Edit::Set(Path::of("a"), parse(value));
            let error = build(Json::EMPTY_OBJECT, [&edit]).unwrap_err();
            assert_eq!(
                error.to_string(),
                "the value for a is too large or too deeply nested for a patch"
            );
        }
    }
}
