//! Finds the live and the sent value that a key of `fieldsV1` names, for the `controller_values` module.
//!
//! Such a key is `f:name` for a member of an object, `k:{"name":"a"}` for a list item with merge keys, and `v:"a"` for
//! an item of a set, such as a finalizer, which is identified by its value.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::object::lookup::{Identity, Members, identity, items_by_identity};
use crate::object::{Document, Json, Pair, PathStep};

/// The members or items of one value, indexed so that many lookups take linear time.
pub struct ChangedChildren<'p, 'a> {
    parent: &'p Pair<'a>,
    live_members: Members<'a>,
    sent_members: Members<'a>,
    merge_keys: Vec<String>,
    live_items: HashMap<Identity<'a>, Child<'a>>,
}

#[derive(Clone)]
struct Child<'a> {
    step: PathStep,
    live: Json<'a>,
    sent: Json<'a>,
}

impl<'p, 'a> ChangedChildren<'p, 'a> {
    /// Indexes the children of `parent`. `fields` is what some entry of managedFields lists inside `parent`.
    pub fn of(parent: &'p Pair<'a>, fields: Json<'a>) -> Self {
        let mut children = Self {
            parent,
            live_members: Members::of(parent.live),
            sent_members: Members::of(parent.sent),
            merge_keys: Vec::new(),
            live_items: HashMap::new(),
        };
        if parent.live.is_array() {
            children.merge_keys = merge_keys_in(fields);
            children.live_items = match_items(parent, &children.merge_keys);
        }
        children
    }

    /// The child that `field` names, if the live object has it and the write changes or removes it.
    pub fn get(&mut self, field: &str) -> Option<Pair<'a>> {
        let Child { step, live, sent } = match field.split_at_checked(2)? {
            ("f:", key) => self.member(key),
            (_, item_name) => self.item(item_name)?,
        };
        if live.is_absent() || live.text() == sent.text() {
            return None;
        }
        let mut path = self.parent.path.clone();
        path.push(step);
        Some(Pair { path, live, sent })
    }

    fn member(&mut self, key: &str) -> Child<'a> {
        Child {
            step: PathStep::Key(key.into()),
            live: self.live_members.get(key),
            sent: self.sent_members.get(key),
        }
    }

    /// Looks up a live list item. `item_name` is the JSON that follows `k:` or `v:`.
    fn item(&self, item_name: &str) -> Option<Child<'a>> {
        let document = Document::parse(item_name).ok()?;
        let wanted: Identity<'a> = identity(document.root(), &self.merge_keys)
            .into_iter()
            .map(|part| Cow::Owned(part.into_owned()))
            .collect();
        self.live_items.get(&wanted).cloned()
    }
}

/// The merge keys of a list, read from its first `k:` key. All items of a list have the same merge keys.
fn merge_keys_in(fields: Json<'_>) -> Vec<String> {
    for (field, _) in fields.members() {
        let Some(item_name) = field.strip_prefix("k:") else {
            continue;
        };
        let Ok(document) = Document::parse(item_name) else {
            break;
        };
        let members = document.root().members();
        return members.map(|(key, _)| key.into_owned()).collect();
    }
    Vec::new()
}

/// Pairs each live item with its sent counterpart. An item that the sent list lacks gets the position at which to
/// reinsert it: right after the nearest earlier live item that was sent.
fn match_items<'a>(list: &Pair<'a>, merge_keys: &[String]) -> HashMap<Identity<'a>, Child<'a>> {
    let sent_items = items_by_identity(list.sent, merge_keys);
    let mut items = HashMap::new();
    let mut after_last_match = 0;
    for (live_index, live) in list.live.items().enumerate() {
        let item_identity = identity(live, merge_keys);
        let mut sent_index = after_last_match;
        let mut sent = Json::ABSENT;
        if let Some(sent_item) = sent_items.get(&item_identity) {
            sent_index = sent_item.position;
            sent = sent_item.value;
            after_last_match = sent_item.position + 1;
        }
        let step = PathStep::Item {
            live: live_index,
            sent: sent_index,
        };
        items.insert(item_identity, Child { step, live, sent });
    }
    items
}
