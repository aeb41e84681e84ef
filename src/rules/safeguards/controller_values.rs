//! Finds what a replace would take from a controller, by walking that controller's entry in managedFields. The rule in
//! the `controller_metadata` module does so for each controller.
//!
//! An author, here, is any field manager that is not a controller: a GitOps tool, a person, or a tool that Git has
//! replaced. A replace wipes what an author set, as it would without the guard.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::changed_children::ChangedChildren;
use super::wiped::WipedValues;
use crate::model::Write;
use crate::object::lookup::Members;
use crate::object::managed::Entry;
use crate::object::text::json_string;
use crate::object::{Json, Pair, Path, PathStep};
use crate::rules::merge::unions;

const MAX_DEPTH: usize = 32;
/// The maps whose members are independent, so that a controller's members can be restored without an author's. In any
/// other object that both wrote, the controller's part makes no sense alone.
const COLLECTIONS: [&str; 5] = ["metadata", "labels", "annotations", "data", "binaryData"];

/// How much of its `fieldsV1`, or of a part of it, a controller still owns after the repair.
pub enum StillOwned {
    All,
    /// The remaining part, as JSON text.
    Part(String),
    Nothing,
}

impl StillOwned {
    /// Combines what remains of each member of `fields`. `reduced` has, by index, those that do not remain whole.
    fn from_members(fields: Json<'_>, reduced: &HashMap<usize, Self>) -> Self {
        if reduced.is_empty() {
            return Self::All;
        }
        let mut members = Vec::new();
        for (index, (field, inner_fields)) in fields.members().enumerate() {
            let still_owned = reduced.get(&index).unwrap_or(&Self::All);
            if let Some(inner_text) = still_owned.text(inner_fields) {
                members.push(format!("{}:{inner_text}", json_string(&field)));
            }
        }
        if members.is_empty() {
            return Self::Nothing;
        }
        Self::Part(format!("{{{}}}", members.join(",")))
    }

    /// The JSON text of what remains of `all_fields`.
    pub fn text<'t>(&'t self, all_fields: Json<'t>) -> Option<&'t str> {
        match self {
            Self::All => Some(all_fields.text()),
            Self::Part(text) => Some(text),
            Self::Nothing => None,
        }
    }
}

/// Adds to `wiped` what the write takes from `controller`. If that is anything, it returns the fields
/// that the controller should go on owning. `authors_fields` has the `fieldsV1` of each author.
pub fn collect<'a>(
    write: &Write<'a>,
    controller: &Entry<'a>,
    authors_fields: &[Json<'a>],
    wiped: &mut WipedValues<'_, 'a>,
) -> Option<StillOwned> {
    let mut walk = Walk {
        unions: unions::of_kind(write.kind),
        found: Vec::new(),
    };
    let whole_object = Pair {
        path: Path::default(),
        live: write.live,
        sent: write.sent,
    };
    let still_owned = walk.visit(&whole_object, controller.fields(), authors_fields);
    if walk.found.is_empty() {
        return None;
    }
    for value in walk.found {
        wiped.add(value.path, value.live);
    }
    Some(still_owned)
}

struct Walk<'a> {
    unions: Option<unions::Field>,
    /// The controller's values that the sent object lacks, and that can be restored.
    found: Vec<Pair<'a>>,
}

impl<'a> Walk<'a> {
    /// Collects the controller's wiped values inside `parent`, and returns what it still owns there. `fields` and
    /// `authors_fields` are what the controller and the authors list inside `parent`.
    fn visit(
        &mut self,
        parent: &Pair<'a>,
        fields: Json<'a>,
        authors_fields: &[Json<'a>],
    ) -> StillOwned {
        let mut children = ChangedChildren::of(parent, fields);
        let siblings = Siblings::in_sent_object(parent.sent);
        let mut authors: Vec<Members<'a>> =
            authors_fields.iter().copied().map(Members::of).collect();
        let mut reduced = HashMap::new();

        for (index, (field, child_fields)) in fields.members().enumerate() {
            let Some(child) = children.get(&field) else {
                continue;
            };
            // A value that the controller owns as a whole counts as the controller's, even if authors own it too.
            let has_parts = !child_fields.is_blank();
            let authors_child_fields = if has_parts {
                listed_under(&mut authors, &field)
            } else {
                Vec::new()
            };

            let is_all_controllers = authors_child_fields
                .iter()
                .all(|authors| !authors.is_blank() && is_subset(*authors, child_fields, MAX_DEPTH));
            if child.sent.is_absent() && is_all_controllers && self.can_go_back(&child, &siblings) {
                self.found.push(child);
                continue;
            }

            let is_shared_collection = is_collection(&child) && !authors_child_fields.is_empty();
            let parts_can_go_back = child.sent.is_present() || is_shared_collection;
            let still_owned = if has_parts && parts_can_go_back && child.path.depth() < MAX_DEPTH {
                self.visit(&child, child_fields, &authors_child_fields)
            } else {
                StillOwned::Nothing
            };
            if !matches!(still_owned, StillOwned::All) {
                reduced.insert(index, still_owned);
            }
        }
        StillOwned::from_members(fields, &reduced)
    }

    /// Whether the object stays valid with the live value beside what the manifest has.
    fn can_go_back(&self, child: &Pair<'a>, siblings: &Siblings<'a>) -> bool {
        let Some(PathStep::Key(key)) = child.path.last() else {
            return !siblings.conflict_with_item(child.live);
        };
        match &self.unions {
            Some(unions) => !unions.forbids(key, siblings.parent),
            None => true,
        }
    }
}

/// The siblings, in the sent object, of a value that is about to be restored.
struct Siblings<'a> {
    parent: Json<'a>,
    unique_values: OnceCell<HashSet<UniqueValue<'a>>>,
}

/// What only one item of a list may have.
#[derive(PartialEq, Eq, Hash)]
enum UniqueValue<'a> {
    /// Only one owner reference may name the controller.
    Controller,
    PortName(&'a str),
}

impl<'a> Siblings<'a> {
    fn in_sent_object(parent: Json<'a>) -> Self {
        Self {
            parent,
            unique_values: OnceCell::new(),
        }
    }

    fn conflict_with_item(&self, item: Json<'a>) -> bool {
        let Some(value) = unique_value(item) else {
            return false;
        };
        let taken = self
            .unique_values
            .get_or_init(|| self.parent.items().filter_map(unique_value).collect());
        taken.contains(&value)
    }
}

fn unique_value(item: Json<'_>) -> Option<UniqueValue<'_>> {
    if item.get("controller").is_true() {
        return Some(UniqueValue::Controller);
    }
    let is_port = item.get("protocol").is_present();
    let name = item.get("name");
    if is_port && name.is_present() {
        return Some(UniqueValue::PortName(name.text()));
    }
    None
}

/// What each author that lists `field` has inside it.
fn listed_under<'a>(authors: &mut [Members<'a>], field: &str) -> Vec<Json<'a>> {
    authors
        .iter_mut()
        .map(|author| author.get(field))
        .filter(|fields| fields.is_present())
        .collect()
}

/// Whether `outer` lists all that `fields` does, as when an author has only repeated a controller's values. The key `.`
/// is ignored, since it marks the block itself rather than a value.
fn is_subset(fields: Json<'_>, outer: Json<'_>, depth_left: usize) -> bool {
    if outer.is_absent() || depth_left == 0 {
        return false;
    }
    let mut outer_members = Members::of(outer);
    fields.members().all(|(field, inner_fields)| {
        field == "." || is_subset(inner_fields, outer_members.get(&field), depth_left - 1)
    })
}

fn is_collection(value: &Pair<'_>) -> bool {
    let key = value.path.last().and_then(PathStep::as_key);
    value.live.is_array() || key.is_some_and(|key| COLLECTIONS.contains(&key))
}
