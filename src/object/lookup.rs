//! Finds many members of one object, or many items of one list. The rules use these where a search for each would take
//! quadratic time on a large object.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use super::{Json, PathStep};

/// How many linear searches to make before building a hash table. Most objects are only asked for a few keys.
const SEARCHES_BEFORE_HASHING: u8 = 16;

/// Looks up the members of one object.
pub struct Members<'a> {
    object: Json<'a>,
    searches: u8,
    by_key: Option<HashMap<Cow<'a, str>, Json<'a>>>,
}

impl<'a> Members<'a> {
    pub fn of(object: Json<'a>) -> Self {
        Self {
            object,
            searches: 0,
            by_key: None,
        }
    }

    pub fn get(&mut self, key: &str) -> Json<'a> {
        if self.searches < SEARCHES_BEFORE_HASHING {
            self.searches += 1;
            return self.object.get(key);
        }
        let by_key = self
            .by_key
            .get_or_insert_with(|| self.object.members().collect());
        by_key.get(key).copied().unwrap_or_default()
    }
}

/// An item of a list, with its position there.
#[derive(Clone, Copy, Debug)]
pub struct ListItem<'a> {
    pub position: usize,
    pub value: Json<'a>,
}

impl<'a> ListItem<'a> {
    pub fn all_of(list: Json<'a>) -> impl Iterator<Item = Self> {
        let items = list.items().enumerate();
        items.map(|(position, value)| Self { position, value })
    }
}

/// The values that distinguish an item from the others in its list.
pub type Identity<'a> = Vec<Cow<'a, str>>;

/// The values of `keys` in `item`. With no keys, an item is its own identity.
pub fn identity<'a>(item: Json<'a>, keys: &[impl AsRef<str>]) -> Identity<'a> {
    if keys.is_empty() {
        return vec![unquoted_text(item)];
    }
    keys.iter()
        .map(|key| unquoted_text(item.get(key.as_ref())))
        .collect()
}

/// The content of a string, which does not depend on how it is escaped, or the text of any other value.
fn unquoted_text(value: Json<'_>) -> Cow<'_, str> {
    value.as_str().unwrap_or(value.text().into())
}

/// The items of `list`, by their [`identity`].
pub fn items_by_identity<'a>(
    list: Json<'a>,
    keys: &[impl AsRef<str>],
) -> HashMap<Identity<'a>, ListItem<'a>> {
    ListItem::all_of(list)
        .map(|item| (identity(item.value, keys), item))
        .collect()
}

/// One item, as the live and as the sent list have it.
#[derive(Clone, Copy)]
pub(super) struct ItemPair<'a> {
    pub live: ListItem<'a>,
    pub sent: ListItem<'a>,
}

impl ItemPair<'_> {
    pub fn step(&self) -> PathStep {
        PathStep::Item {
            live: self.live.position,
            sent: self.sent.position,
        }
    }
}

/// The items that both lists have, in the order of the live list. Items are paired by `keys`, or by `name` if there are
/// no keys. Items with equal keys are paired in order, so items with no name are paired by position.
pub(super) fn paired_items<'a>(
    live_list: Json<'a>,
    sent_list: Json<'a>,
    keys: &[Box<str>],
) -> Vec<ItemPair<'a>> {
    let mut unpaired: HashMap<_, VecDeque<_>> = HashMap::new();
    for sent in ListItem::all_of(sent_list) {
        let alike = unpaired.entry(pairing_key(sent.value, keys)).or_default();
        alike.push_back(sent);
    }
    let mut pairs = Vec::new();
    for live in ListItem::all_of(live_list) {
        if let Some(alike) = unpaired.get_mut(&pairing_key(live.value, keys))
            && let Some(sent) = alike.pop_front()
        {
            pairs.push(ItemPair { live, sent });
        }
    }
    pairs
}

fn pairing_key<'a>(item: Json<'a>, keys: &[Box<str>]) -> Vec<&'a str> {
    if keys.is_empty() {
        return vec![item.get("name").text()];
    }
    keys.iter().map(|key| item.get(key).text()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::testing::parse;

    #[test]
    fn searching_and_hashing_find_the_same() {
        let numbers: Value = (0..40).map(|number| (number.to_string(), number)).collect();
        let mut members = Members::of(parse(numbers));
        for number in 0..40 {
            assert_eq!(members.get(&number.to_string()).as_integer(), Some(number));
        }
        assert!(members.get("other").is_absent());
    }

    #[test]
    fn an_identity_does_not_depend_on_escapes() {
        let keys = ["n", "k"];
        let list = parse(r#"[{"k":1,"n":"a"},{"k":1,"n":"\u003c"}]"#);
        let wanted = identity(parse(r#"{"n":"<","k":1}"#), &keys);
        assert_eq!(items_by_identity(list, &keys)[&wanted].position, 1);
    }
}
