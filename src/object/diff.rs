//! Semantic comparison. A difference is reported only where the API server is sure to see one.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::iter::{self, Peekable};

use super::pattern::paired_items;
use super::{Json, Pair, Path, Pattern, Quantity, Step};

/// Values that differ only below this depth count as equal. It bounds the stack, and how often a byte is read.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Go structs: an empty list equals none, and quantities are compared by amount.
    #[default]
    BuiltIn,
    /// Custom resources: plain JSON.
    Custom,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exception {
    /// The value may change.
    Free,
    /// The server compares the value in a way of its own, as with durations, so only its presence counts.
    Opaque,
    /// An object with unknown fields. Given as many keys as before, CEL compares only those that both sides have.
    Counted,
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
    pub exceptions: Vec<(Pattern, Exception)>,
}

impl Comparison {
    /// Reports the deepest places inside `pair` at which its two values differ.
    pub fn visit_differences<'a>(&self, pair: Pair<'a>, visit: &mut dyn FnMut(Pair<'a>)) {
        Walk {
            comparison: self,
            path: pair.path,
            visit,
        }
        .compare(pair.live, pair.sent);
    }

    pub fn equal(&self, live: Json<'_>, sent: Json<'_>) -> bool {
        let mut equal = true;
        self.visit_differences(
            Pair {
                path: Path::default(),
                live,
                sent,
            },
            &mut |_| equal = false,
        );
        equal
    }
}

struct Walk<'w, 'a> {
    comparison: &'w Comparison,
    path: Path,
    visit: &'w mut dyn FnMut(Pair<'a>),
}

impl<'a> Walk<'_, 'a> {
    fn compare(&mut self, live: Json<'a>, sent: Json<'a>) {
        if live.text() == sent.text()
            || (self.is_unset(live) && self.is_unset(sent))
            || self.path.0.len() > MAX_DEPTH
        {
            return;
        }
        let exceptions = &self.comparison.exceptions;
        let exception = exceptions
            .iter()
            .find(|(pattern, _)| pattern.matches(&self.path));
        let both_lists = live.is_array() && sent.is_array();
        match exception.map(|(_, exception)| exception) {
            Some(Exception::Free) => {}
            Some(Exception::Opaque) if live.is_present() && sent.is_present() => {}
            Some(Exception::Float)
                if live
                    .text()
                    .parse::<f64>()
                    .is_ok_and(|live| sent.text().parse() == Ok(live)) => {}
            Some(Exception::Set) if both_lists => self.compare_sets(live, sent),
            Some(Exception::Keyed(keys)) if both_lists => self.compare_keyed(live, sent, keys),
            Some(Exception::Counted)
                if live.is_object() && live.members().count() == sent.members().count() =>
            {
                self.compare_objects(live, sent, |live, sent| {
                    live.is_present() && sent.is_present()
                });
            }
            _ if both_lists => self.compare_lists(live, sent),
            _ if self.opens_as_objects(live, sent) => self.compare_objects(live, sent, |_, _| true),
            _ if live.is_present() && sent.is_present() && self.same_scalar(live, sent) => {}
            _ => self.report(live, sent),
        }
    }

    fn is_unset(&self, value: Json<'_>) -> bool {
        value.is_absent()
            || (self.comparison.dialect == Dialect::BuiltIn && value.is_array() && value.is_blank())
    }

    /// An object that one side lacks is opened only if it may be there just to hold something that is free.
    fn opens_as_objects(&self, live: Json<'_>, sent: Json<'_>) -> bool {
        let lone = match (live.is_absent(), sent.is_absent()) {
            (true, _) => sent,
            (_, true) => live,
            _ => return live.is_object() && sent.is_object(),
        };
        let holds_free = |(pattern, exception): &(Pattern, Exception)| {
            *exception == Exception::Free && pattern.reaches_into(&self.path, lone)
        };
        lone.is_object() && self.comparison.exceptions.iter().any(holds_free)
    }

    fn compare_objects(
        &mut self,
        live: Json<'a>,
        sent: Json<'a>,
        counts: fn(Json<'a>, Json<'a>) -> bool,
    ) {
        let mut sides = [live, sent].map(sorted_members);
        while let Some(key) = sides
            .iter_mut()
            .filter_map(|side| Some(&side.peek()?.0))
            .min()
            .cloned()
        {
            // Of two members with one key, the last counts.
            let value = |side: &mut Sorted<'a>| {
                Some(iter::from_fn(|| side.next_if(|it| it.0 == key)).last()?.1)
            };
            let [live, sent] = sides.each_mut().map(|side| value(side).unwrap_or_default());
            if live.text() != sent.text() && counts(live, sent) {
                self.descend(Step::Key(key.into()), live, sent);
            }
        }
    }

    fn compare_sets(&mut self, live: Json<'a>, sent: Json<'a>) {
        let members = |list: Json<'a>| list.items().map(Json::text).collect::<BTreeSet<_>>();
        if members(live) != members(sent) {
            self.report(live, sent);
        }
    }

    fn compare_keyed(&mut self, live: Json<'a>, sent: Json<'a>, keys: &[Box<str>]) {
        let pairs = paired_items(live, sent, keys);
        if pairs.len() != live.items().count() || pairs.len() != sent.items().count() {
            return self.report(live, sent);
        }
        for ((live_index, live), (sent_index, sent)) in pairs {
            self.descend(
                Step::Item {
                    live: live_index,
                    sent: sent_index,
                },
                live,
                sent,
            );
        }
    }

    fn compare_lists(&mut self, live: Json<'a>, sent: Json<'a>) {
        let (live_count, sent_count) = (live.items().count(), sent.items().count());
        if live_count == sent_count {
            for (index, (live, sent)) in live.items().zip(sent.items()).enumerate() {
                self.descend(
                    Step::Item {
                        live: index,
                        sent: index,
                    },
                    live,
                    sent,
                );
            }
            return;
        }
        let (longer, shorter) = if live_count > sent_count {
            (live, sent)
        } else {
            (sent, live)
        };
        let Some(aligned) = align(longer, shorter) else {
            return self.report(live, sent);
        };
        for (long_index, (long_item, short_index, short_item)) in aligned.into_iter().enumerate() {
            if live_count > sent_count {
                self.descend(
                    Step::Item {
                        live: long_index,
                        sent: short_index,
                    },
                    long_item,
                    short_item,
                );
            } else {
                self.descend(
                    Step::Item {
                        live: short_index,
                        sent: long_index,
                    },
                    short_item,
                    long_item,
                );
            }
        }
    }

    fn same_scalar(&self, live: Json<'_>, sent: Json<'_>) -> bool {
        let holds_quantities = |key| {
            matches!(
                key,
                "resources" | "overhead" | "capacity" | "sizeLimit" | "divisor"
            )
        };
        if self.comparison.dialect == Dialect::BuiltIn
            && self.path.keys().any(holds_quantities)
            && let (Some(live), Some(sent)) = (Quantity::of(live), Quantity::of(sent))
        {
            return live == sent;
        }
        if let (Some(live), Some(sent)) = (live.as_integer(), sent.as_integer()) {
            return live == sent;
        }
        match (live.text().parse::<f64>(), sent.text().parse::<f64>()) {
            (Ok(live), Ok(sent)) => live
                .partial_cmp(&sent)
                .is_some_and(std::cmp::Ordering::is_eq),
            _ => live.as_str().is_some_and(|live| sent.is(&live)),
        }
    }

    fn descend(&mut self, step: Step, live: Json<'a>, sent: Json<'a>) {
        let lone_item =
            matches!(step, Step::Item { .. }) && live.text().is_empty() != sent.text().is_empty();
        self.path.0.push(step);
        if lone_item {
            self.report(live, sent);
        } else {
            self.compare(live, sent);
        }
        self.path.0.pop();
    }

    fn report(&mut self, live: Json<'a>, sent: Json<'a>) {
        (self.visit)(Pair {
            path: self.path.clone(),
            live,
            sent,
        });
    }
}

type Sorted<'a> = Peekable<std::vec::IntoIter<(Cow<'a, str>, Json<'a>)>>;

/// These lists set the peak memory of a review with very many keys, so they get no room to spare.
fn sorted_members(object: Json<'_>) -> Sorted<'_> {
    let mut members = Vec::with_capacity(object.members().count());
    members.extend(object.members());
    members.sort_by(|a, b| a.0.cmp(&b.0));
    members.into_iter().peekable()
}

/// Finds the named items of `shorter` in `longer`, in order. Gives each item of `longer` with a position in `shorter`
/// and the item there, which is absent if it has no match.
fn align<'a>(longer: Json<'a>, shorter: Json<'a>) -> Option<Vec<(Json<'a>, usize, Json<'a>)>> {
    let identity = |item: Json<'a>| item.pick(["name", "mountPath"]).map(Json::text);
    let mut wanted = shorter
        .items()
        .map(|item| (identity(item), item))
        .peekable();
    let (mut aligned, mut position) = (Vec::new(), 0);
    for item in longer.items() {
        let name = Some(identity(item)).filter(|[name, _]| !name.is_empty())?;
        let found = wanted.next_if(|(wanted, _)| *wanted == name);
        aligned.push((item, position, found.map_or(Json::ABSENT, |(_, item)| item)));
        position += usize::from(found.is_some());
    }
    wanted.next().is_none().then_some(aligned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    fn differences(
        dialect: Dialect,
        exceptions: &[(&str, Exception)],
        live: &str,
        sent: &str,
    ) -> Vec<String> {
        let exceptions = exceptions
            .iter()
            .map(|(path, e)| (path.parse().unwrap(), e.clone()))
            .collect();
        let (mut paths, pair) = (
            Vec::new(),
            Pair {
                path: Path::default(),
                live: parse(live),
                sent: parse(sent),
            },
        );
        Comparison {
            dialect,
            exceptions,
        }
        .visit_differences(pair, &mut |pair| paths.push(pair.path.to_string()));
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
        let (long, short) = (
            r#"{"l":[{"name":"a"},{"name":"b","v":1}]}"#,
            r#"{"l":[{"name":"b","v":2}]}"#,
        );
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
