//! Finds the fields that a pattern names and that an update changes. The rules for immutable and frozen fields start
//! here, and pass what they find to the `diff` module.

use std::collections::HashMap;

use super::lookup::paired_items;
use super::{Json, Path, PathStep, Pattern, Segment};

/// The live and the sent value at one path.
#[derive(Clone, Debug)]
pub struct Pair<'a> {
    pub path: Path,
    pub live: Json<'a>,
    pub sent: Json<'a>,
}

/// The two objects of a write.
#[derive(Clone, Copy, Debug)]
pub struct Objects<'a> {
    live: Json<'a>,
    sent: Json<'a>,
}

impl<'a> Objects<'a> {
    pub fn new(live: Json<'a>, sent: Json<'a>) -> Self {
        Self { live, sent }
    }

    /// Visits each field that `pattern` matches and whose live and sent JSON text differ. A wildcard expands to the
    /// keys or items of the live object. It skips a list item that the sent object lacks, but not a missing key.
    pub fn visit_changed(&self, pattern: &Pattern, visit: &mut dyn FnMut(Pair<'a>)) {
        let mut search = Search {
            path: Path::default(),
            visit,
        };
        search.follow(&pattern.0, self.live, self.sent);
    }
}

/// A walk down both objects along a pattern.
struct Search<'v, 'a> {
    /// Where the walk is now.
    path: Path,
    visit: &'v mut dyn FnMut(Pair<'a>),
}

impl<'a> Search<'_, 'a> {
    /// Follows the remaining segments from the two values at the current path.
    fn follow(&mut self, segments: &[Segment], live: Json<'a>, sent: Json<'a>) {
        let Some((segment, rest)) = segments.split_first() else {
            let path = self.path.clone();
            (self.visit)(Pair { path, live, sent });
            return;
        };
        match segment {
            Segment::Key(key) => self.enter_member(key, rest, live.get(key), sent.get(key)),
            Segment::AnyKey => {
                let sent_members: HashMap<_, _> = sent.members().collect();
                for (key, live_value) in live.members() {
                    let sent_value = sent_members.get(&key).copied().unwrap_or_default();
                    self.enter_member(&key, rest, live_value, sent_value);
                }
            }
            &Segment::Index(index) => {
                let step = PathStep::Item {
                    live: index,
                    sent: index,
                };
                self.enter_item(step, rest, live.item(index), sent.item(index));
            }
            Segment::AnyItem(keys) => {
                for items in paired_items(live, sent, keys) {
                    self.enter_item(items.step(), rest, items.live.value, items.sent.value);
                }
            }
        }
    }

    fn enter_member(&mut self, key: &str, rest: &[Segment], live: Json<'a>, sent: Json<'a>) {
        if live.text() != sent.text() {
            self.path.push(PathStep::Key(key.to_owned()));
            self.follow(rest, live, sent);
            self.path.pop();
        }
    }

    fn enter_item(&mut self, step: PathStep, rest: &[Segment], live: Json<'a>, sent: Json<'a>) {
        if live.text() != sent.text() {
            self.path.push(step);
            self.follow(rest, live, sent);
            self.path.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    fn changed_values(live: &str, sent: &str) -> Vec<Path> {
        let pattern: Pattern = "l[*].v".parse().unwrap();
        let objects = Objects::new(parse(live), parse(sent));
        let mut paths = Vec::new();
        objects.visit_changed(&pattern, &mut |pair| paths.push(pair.path));
        paths
    }

    #[test]
    fn pairs_items_by_name_and_else_by_position() {
        let live = r#"{"l":[{"name":"a","v":1},{"name":"b","v":2},{"name":"c","v":3}]}"#;
        let sent = r#"{"l":[{"name":"b","v":9},{"name":"a","v":1}]}"#;
        let by_name = changed_values(live, sent);
        assert_eq!(by_name, [Path::of("l").item(1, 0).key("v")]);

        let by_position =
            changed_values(r#"{"l":[{"v":1},{"v":2}]}"#, r#"{"l":[{"v":1},{"v":3}]}"#);
        assert_eq!(by_position, [Path::of("l").item(1, 1).key("v")]);
    }
}
