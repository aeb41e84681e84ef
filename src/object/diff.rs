//! Compares a live and a sent value by their meaning, for the rules that ask whether a field has changed.
//!
//! A difference is reported only where the API server is sure to see one, since the guard must not refuse or repair a
//! write that would have passed.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::lookup::{ItemPair, ListItem, paired_items};
use super::{Json, Pair, Path, PathStep, Pattern, Quantity};

/// The deepest level that is compared. Values that differ only below it count as equal. The limit bounds the stack, and
/// how often each byte is read.
const MAX_DEPTH: usize = 32;

/// In built-in kinds, the values at or below these keys are quantities.
const QUANTITY_KEYS: [&str; 5] = ["resources", "overhead", "capacity", "sizeLimit", "divisor"];

/// How the API server represents an object while it compares it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// As Go structs: an empty list equals none, and quantities are compared by amount.
    #[default]
    BuiltIn,
    /// As plain JSON, which is how custom resources are represented.
    Custom,
}

/// A special way of comparing one field, which overrides the [`Dialect`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exception {
    /// The value may change.
    Free,
    /// The server compares the value in a way of its own, as with durations, so only its presence counts.
    Opaque,
    /// An object with unknown or nullable fields. If both sides have the same number of keys, CEL compares only the
    /// keys that both have, so `{"a":1}` equals `{"b":2}`. If the numbers differ, all keys are compared.
    SharedKeysOnly,
    /// A number that the server compares as a 64-bit float.
    Float,
    /// A list of values in no order.
    Set,
    /// A list of objects in no order, which these keys identify.
    Keyed(Box<[Box<str>]>),
}

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub dialect: Dialect,
    /// A field gets the exception of the first pattern that matches it.
    pub exceptions: Vec<(Pattern, Exception)>,
}

impl Comparison {
    /// Visits the deepest places inside `pair` at which its two values differ.
    pub fn visit_differences<'a>(&self, pair: Pair<'a>, visit: &mut dyn FnMut(Pair<'a>)) {
        let mut walk = Walk {
            comparison: self,
            path: pair.path,
            visit,
        };
        walk.compare(pair.live, pair.sent);
    }

    pub fn equal(&self, live: Json<'_>, sent: Json<'_>) -> bool {
        let path = Path::default();
        let mut is_equal = true;
        self.visit_differences(Pair { path, live, sent }, &mut |_| is_equal = false);
        is_equal
    }

    fn exception_at(&self, path: &Path) -> Option<&Exception> {
        let mut exceptions = self.exceptions.iter();
        let (_, exception) = exceptions.find(|(pattern, _)| pattern.matches(path))?;
        Some(exception)
    }

    /// Whether `object`, which is at `path`, may be there only to hold a field that is free to change.
    fn may_hold_free_field(&self, path: &Path, object: Json<'_>) -> bool {
        self.exceptions.iter().any(|(pattern, exception)| {
            *exception == Exception::Free && pattern.reaches_into(path, object)
        })
    }

    fn is_unset(&self, value: Json<'_>) -> bool {
        let is_empty_list = value.is_array() && value.is_blank();
        value.is_absent() || (is_empty_list && self.dialect == Dialect::BuiltIn)
    }
}

/// Which members of two objects are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ComparedMembers {
    All,
    OnBothSides,
}

/// A walk down both values at once.
struct Walk<'w, 'a> {
    comparison: &'w Comparison,
    /// Where the walk is now.
    path: Path,
    visit: &'w mut dyn FnMut(Pair<'a>),
}

impl<'a> Walk<'_, 'a> {
    fn compare(&mut self, live: Json<'a>, sent: Json<'a>) {
        let both_unset = self.comparison.is_unset(live) && self.comparison.is_unset(sent);
        if live.text() == sent.text() || both_unset || self.path.depth() > MAX_DEPTH {
            return;
        }
        let both_lists = live.is_array() && sent.is_array();
        match self.comparison.exception_at(&self.path) {
            Some(Exception::Free) => {}
            Some(Exception::Opaque) if live.is_present() && sent.is_present() => {}
            Some(Exception::Float) if is_same_float(live, sent) => {}
            Some(Exception::Set) if both_lists => self.compare_sets(live, sent),
            Some(Exception::Keyed(keys)) if both_lists => self.compare_keyed(live, sent, keys),
            Some(Exception::SharedKeysOnly) if has_as_many_members(live, sent) => {
                self.compare_objects(live, sent, ComparedMembers::OnBothSides);
            }
            _ => self.compare_by_type(live, sent),
        }
    }

    fn compare_by_type(&mut self, live: Json<'a>, sent: Json<'a>) {
        if live.is_array() && sent.is_array() {
            self.compare_lists(live, sent);
        } else if self.is_compared_by_members(live, sent) {
            self.compare_objects(live, sent, ComparedMembers::All);
        } else if !self.is_same_scalar(live, sent) {
            self.report(live, sent);
        }
    }

    /// Whether to compare the two values member by member. An object that one side lacks is reported as a single
    /// difference instead, unless a field inside it is free to change.
    fn is_compared_by_members(&self, live: Json<'_>, sent: Json<'_>) -> bool {
        if live.is_present() && sent.is_present() {
            return live.is_object() && sent.is_object();
        }
        let present = if live.is_present() { live } else { sent };
        present.is_object() && self.comparison.may_hold_free_field(&self.path, present)
    }

    /// Goes through the keys of both objects in alphabetical order.
    fn compare_objects(&mut self, live: Json<'a>, sent: Json<'a>, compared: ComparedMembers) {
        let mut live_members = SortedMembers::of(live);
        let mut sent_members = SortedMembers::of(sent);
        loop {
            let key = match (live_members.next_key(), sent_members.next_key()) {
                (Some(live_key), Some(sent_key)) => live_key.min(sent_key),
                (Some(key), None) | (None, Some(key)) => key,
                (None, None) => return,
            };
            let live_value = live_members.take(&key);
            let sent_value = sent_members.take(&key);
            let is_on_both_sides = live_value.is_present() && sent_value.is_present();
            let is_compared = compared == ComparedMembers::All || is_on_both_sides;
            if is_compared && live_value.text() != sent_value.text() {
                self.path.push(PathStep::Key(key.into_owned()));
                self.compare(live_value, sent_value);
                self.path.pop();
            }
        }
    }

    fn compare_sets(&mut self, live: Json<'a>, sent: Json<'a>) {
        let live_items: BTreeSet<_> = live.items().map(Json::text).collect();
        let sent_items: BTreeSet<_> = sent.items().map(Json::text).collect();
        if live_items != sent_items {
            self.report(live, sent);
        }
    }

    fn compare_keyed(&mut self, live: Json<'a>, sent: Json<'a>, keys: &[Box<str>]) {
        let pairs = paired_items(live, sent, keys);
        if pairs.len() != live.items().count() || pairs.len() != sent.items().count() {
            self.report(live, sent);
            return;
        }
        for items in pairs {
            self.compare_items(items);
        }
    }

    /// Compares two ordered lists. Lists of the same length are compared item by item. Otherwise each added or removed
    /// item is reported if the items can be matched by name, and the whole list is reported if they cannot.
    fn compare_lists(&mut self, live: Json<'a>, sent: Json<'a>) {
        let live_count = live.items().count();
        let sent_count = sent.items().count();
        if live_count == sent_count {
            for (live, sent) in ListItem::all_of(live).zip(ListItem::all_of(sent)) {
                self.compare_items(ItemPair { live, sent });
            }
            return;
        }
        let pairs = if live_count > sent_count {
            align(live, sent, |live, sent| ItemPair { live, sent })
        } else {
            align(sent, live, |sent, live| ItemPair { live, sent })
        };
        let Some(pairs) = pairs else {
            self.report(live, sent);
            return;
        };
        for items in pairs {
            self.compare_items(items);
        }
    }

    fn compare_items(&mut self, items: ItemPair<'a>) {
        let live = items.live.value;
        let sent = items.sent.value;
        self.path.push(items.step());
        // A missing item has empty text, unlike a `null`. An added or removed item is a difference under any exception.
        if live.text().is_empty() || sent.text().is_empty() {
            self.report(live, sent);
        } else {
            self.compare(live, sent);
        }
        self.path.pop();
    }

    fn is_same_scalar(&self, live: Json<'_>, sent: Json<'_>) -> bool {
        if self.is_at_quantity()
            && let Some(live_amount) = Quantity::of(live)
            && let Some(sent_amount) = Quantity::of(sent)
        {
            return live_amount == sent_amount;
        }
        // Integers are compared first, because two different large integers can round to the same float.
        if let Some(live_integer) = live.as_integer()
            && let Some(sent_integer) = sent.as_integer()
        {
            return live_integer == sent_integer;
        }
        is_same_float(live, sent) || live.as_str().is_some_and(|string| sent.is(&string))
    }

    fn is_at_quantity(&self) -> bool {
        self.comparison.dialect == Dialect::BuiltIn
            && self.path.keys().any(|key| QUANTITY_KEYS.contains(&key))
    }

    fn report(&mut self, live: Json<'a>, sent: Json<'a>) {
        let path = self.path.clone();
        (self.visit)(Pair { path, live, sent });
    }
}

fn is_same_float(live: Json<'_>, sent: Json<'_>) -> bool {
    let live_number = live.text().parse::<f64>();
    live_number.is_ok() && live_number == sent.text().parse()
}

fn has_as_many_members(live: Json<'_>, sent: Json<'_>) -> bool {
    live.is_object() && live.members().count() == sent.members().count()
}

/// The members of an object that have not been compared yet, in the order of their keys.
struct SortedMembers<'a>(std::iter::Peekable<std::vec::IntoIter<(Cow<'a, str>, Json<'a>)>>);

impl<'a> SortedMembers<'a> {
    fn of(object: Json<'a>) -> Self {
        // These lists set the peak memory of a review with very many keys, so they get no spare capacity.
        let mut members = Vec::with_capacity(object.members().count());
        members.extend(object.members());
        members.sort_by(|(a, _), (b, _)| a.cmp(b));
        Self(members.into_iter().peekable())
    }

    fn next_key(&mut self) -> Option<Cow<'a, str>> {
        let (key, _) = self.0.peek()?;
        Some(key.clone())
    }

    /// Takes the value of `key` if that key comes next. If the key is duplicated, the last value wins.
    fn take(&mut self, key: &str) -> Json<'a> {
        let mut taken = Json::ABSENT;
        while let Some((_, value)) = self.0.next_if(|(next_key, _)| next_key == key) {
            taken = value;
        }
        taken
    }
}

/// Pairs two lists of named items, of which `shorter` is `longer` with some items left out. Returns `None` for any
/// other lists.
///
/// `pair` is given each item of `longer`, and then its match in `shorter`. A match that is missing has an absent value,
/// and the position at which it would go.
fn align<'a>(
    longer: Json<'a>,
    shorter: Json<'a>,
    pair: fn(ListItem<'a>, ListItem<'a>) -> ItemPair<'a>,
) -> Option<Vec<ItemPair<'a>>> {
    let mut unmatched = shorter.items().peekable();
    let mut position = 0;
    let mut pairs = Vec::new();
    for item in ListItem::all_of(longer) {
        if item.value.get("name").text().is_empty() {
            return None;
        }
        let found = unmatched.next_if(|candidate| is_same_item(item.value, *candidate));
        let value = found.unwrap_or(Json::ABSENT);
        pairs.push(pair(item, ListItem { position, value }));
        if found.is_some() {
            position += 1;
        }
    }
    if unmatched.next().is_some() {
        return None;
    }
    Some(pairs)
}

/// Whether two list items have the same name and `mountPath`. A container can mount one volume several times, so the
/// name alone does not identify a mount.
fn is_same_item(a: Json<'_>, b: Json<'_>) -> bool {
    a.get("name").text() == b.get("name").text()
        && a.get("mountPath").text() == b.get("mountPath").text()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    /// The paths at which the two texts differ.
    fn differences(
        dialect: Dialect,
        exceptions: &[(&str, Exception)],
        live: &str,
        sent: &str,
    ) -> Vec<String> {
        let exceptions = exceptions
            .iter()
            .map(|(pattern, exception)| (pattern.parse().unwrap(), exception.clone()))
            .collect();
        let comparison = Comparison {
            dialect,
            exceptions,
        };
        let roots = Pair {
            path: Path::default(),
            live: parse(live),
            sent: parse(sent),
        };
        let mut paths = Vec::new();
        comparison.visit_differences(roots, &mut |pair| paths.push(pair.path.to_string()));
        paths
    }

    #[test]
    fn built_in_kinds_compare_quantities_by_amount_and_other_strings_by_text() {
        let live = r#"{"resources":{"cpu":"1"},"env":"1k","list":[],"s":"\u003c","n":1}"#;
        let sent = r#"{"resources":{"cpu":"1000m"},"env":"1000","s":"<","n":1.0}"#;
        assert_eq!(differences(Dialect::BuiltIn, &[], live, sent), ["env"]);
        assert_eq!(
            differences(Dialect::Custom, &[], live, sent),
            ["env", "list", "resources.cpu"]
        );
    }

    #[test]
    fn names_the_item_that_came_or_went() {
        let long = r#"{"l":[{"name":"a"},{"name":"b","v":1}]}"#;
        let short = r#"{"l":[{"name":"b","v":2}]}"#;
        assert_eq!(
            differences(Dialect::BuiltIn, &[], long, short),
            ["l[0]", "l[0].v"]
        );
        assert_eq!(
            differences(Dialect::BuiltIn, &[], short, long),
            ["l[0]", "l[1].v"]
        );
        assert_eq!(
            differences(Dialect::BuiltIn, &[], r#"{"l":[1,2]}"#, r#"{"l":[1]}"#),
            ["l"]
        );
    }

    #[test]
    fn exceptions_hold_inside_a_parent_that_one_side_lacks() {
        let exceptions = [("a.free", Exception::Free), ("set", Exception::Set)];
        let sent = r#"{"a":{"free":1,"fixed":1},"set":[2,1]}"#;
        assert_eq!(
            differences(Dialect::BuiltIn, &exceptions, r#"{"set":[1,2]}"#, sent),
            ["a.fixed"]
        );
    }
}
