//! Finds the live and the sent value that a key of `fieldsV1` names, for `controller_values`.
//!
//! Such a key is `f:name` for a member, `k:{"name":"a"}` for an item with merge keys, and `v:"a"` for
//! an item that is its own identity.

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
    /// `fields` is what some entry of managedFields lists inside `parent`.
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

    /// `item_name` is the JSON that follows `k:` or `v:`.
    fn item(&self, item_name: &str) -> Option<Child<'a>> {
        let document = Document::parse(item_name).ok()?;
        let wanted: Identity<'a> = identity(document.root(), &self.merge_keys)
            .into_iter()
            .map(|part| Cow::Owned(part.into_owned()))
            .collect();
        self.live_items.get(&wanted).cloned()
    }
}

/// All items of a list are named by the same merge keys, so the first `k:` tells them.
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

/// Each live item with its sent counterpart. An item that the sent list lacks gets the position
/// behind the item that it followed.
fn match_items<'a>(list: &Pair<'a>, merge_keys: &[String]) -> HashMap<Identity<'a>, Child<'a>> {
    let sent_items = items_by_identity(list.sent, merge_keys);
    let mut items = HashMap::new();
    let mut behind_last_match = 0;
    for (live_index, live) in list.live.items().enumerate() {
        let item_identity = identity(live, merge_keys);
        let mut sent_index = behind_last_match;
        let mut sent = Json::ABSENT;
        if let Some(sent_item) = sent_items.get(&item_identity) {
            sent_index = sent_item.position;
            sent = sent_item.value;
            behind_last_match = sent_item.position + 1;
        }
        let step = PathStep::Item {
            live: live_index,
            sent: sent_index,
        };
        items.insert(item_identity, Child { step, live, sent });
    }
    items
}
