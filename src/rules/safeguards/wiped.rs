//! Finds what a write would take from a controller, by walking that controller's entry in managedFields.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::object::lookup::{Identity, Members, by_identity, identity};
use crate::object::managed::Entry;
use crate::object::patch::Edit;
use crate::object::text::push_escaped;
use crate::object::{Document, Json, Pair, Path, Step};
use crate::rules::Context;
use crate::rules::merge::unions::{self, Place};

const MAX_DEPTH: usize = 32;
/// Maps whose members have nothing to do with each other. Of any other object that an author had a part in, and that
/// the manifest now lacks, a controller's part makes no sense alone.
const COLLECTIONS: [&str; 5] = ["metadata", "labels", "annotations", "data", "binaryData"];

/// How much of a set of fields its controller goes on owning.
pub enum Lasting {
    All,
    /// As JSON text.
    Part(String),
    Nothing,
}

impl Lasting {
    /// `reduced` has the members of which less than all lasts, by their positions.
    fn of(fields: Json<'_>, reduced: Vec<(usize, Self)>) -> Self {
        if reduced.is_empty() {
            return Self::All;
        }
        let (mut text, mut reduced) = (String::new(), reduced.into_iter().peekable());
        for (position, (field, inner)) in fields.members().enumerate() {
            let lasting = reduced
                .next_if(|(at, _)| *at == position)
                .map_or(Self::All, |(_, less)| less);
            let Some(inner) = lasting.text(inner) else {
                continue;
            };
            text.push_str(if text.is_empty() { "{\"" } else { ",\"" });
            push_escaped(&mut text, &field);
            text.extend(["\":", inner]);
        }
        if text.is_empty() {
            Self::Nothing
        } else {
            Self::Part(text + "}")
        }
    }

    pub fn text<'t>(&'t self, all: Json<'t>) -> Option<&'t str> {
        match self {
            Self::All => Some(all.text()),
            Self::Part(text) => Some(text),
            Self::Nothing => None,
        }
    }
}

pub struct Wiped<'c, 'a> {
    context: &'c Context<'a>,
    made: &'c [&'c Edit<'a>],
    unions: Option<&'static Place>,
    values: BTreeMap<Path, Json<'a>>,
    /// Whether the entry at hand lists any of them.
    is_affected: bool,
}

impl<'c, 'a> Wiped<'c, 'a> {
    pub fn new(context: &'c Context<'a>, made: &'c [&'c Edit<'a>]) -> Self {
        Self {
            context,
            made,
            unions: unions::root(context.write.kind),
            values: BTreeMap::new(),
            is_affected: false,
        }
    }

    /// Notes what the write takes from `controller`. If that is anything, gives the fields that it should go on owning.
    /// `authored` has the fields of each entry that is no controller's.
    pub fn take_from(&mut self, controller: &Entry<'a>, authored: &[Json<'a>]) -> Option<Lasting> {
        let write = self.context.write;
        self.is_affected = false;
        let whole = Pair {
            path: Path::default(),
            live: write.live,
            sent: write.sent,
        };
        let lasting = self.walk(controller.fields(), authored, &whole);
        self.is_affected.then_some(lasting)
    }

    /// Notes a value, unless a repair has dealt with it.
    pub fn note(&mut self, path: Path, live: Json<'a>) {
        if !self.made.iter().any(|edit| covers(edit.path(), &path)) {
            self.values.insert(path, live);
        }
    }

    /// The members of the map at `path` that are noted, in order.
    pub fn keys_in(&self, path: &Path) -> impl Iterator<Item = &str> {
        let inside = self
            .values
            .range(path..)
            .map(|(noted, _)| noted)
            .take_while(|noted| noted.starts_with(path));
        inside.filter_map(|noted| noted.0.get(path.0.len())?.as_key())
    }

    /// The live values to put back, in the order in which a list had them. None is part of another.
    pub fn into_values(self) -> Vec<(Path, Json<'a>)> {
        let mut values = Vec::from_iter(self.values);
        values.dedup_by(|(path, _), (outer, _)| path.starts_with(outer));
        values
    }

    /// Notes an item of the list at `list`, to go to its `end`, unless it has a place already.
    pub fn note_item(&mut self, list: &Path, position: usize, end: usize, live: Json<'a>) {
        if self
            .values
            .range(list.clone().item(position, 0)..list.clone().item(position + 1, 0))
            .next()
            .is_none()
        {
            self.note(list.clone().item(position, end), live);
        }
    }

    fn walk(&mut self, fields: Json<'a>, authored: &[Json<'a>], parent: &Pair<'a>) -> Lasting {
        let mut children = Children::of(parent, fields);
        let mut authored: SmallVec<[_; 2]> = authored.iter().copied().map(Members::of).collect();
        let mut reduced = Vec::new();
        for (position, (field, inner)) in fields.members().enumerate() {
            let Some(child) = children.changed(&field) else {
                continue;
            };
            // A value with no parts is the controller's, whatever the authors have.
            let asked = if inner.is_blank() {
                &mut [][..]
            } else {
                &mut authored[..]
            };
            let authored: SmallVec<[_; 2]> = asked
                .iter_mut()
                .map(|all| all.get(&field))
                .filter(|it| it.is_present())
                .collect();
            let is_controllers = || {
                authored
                    .iter()
                    .all(|fields| !fields.is_blank() && is_within(*fields, inner, MAX_DEPTH))
            };
            if child.sent.is_absent() && is_controllers() && self.fits(&child, &mut children) {
                self.is_affected = true;
                self.note(child.path, child.live);
                continue;
            }
            let opens = child.sent.is_present() || (is_collection(&child) && !authored.is_empty());
            let goes_on = opens && !inner.is_blank() && child.path.0.len() < MAX_DEPTH;
            match if goes_on {
                self.walk(inner, &authored, &child)
            } else {
                Lasting::Nothing
            } {
                Lasting::All => {}
                less => reduced.push((position, less)),
            }
        }
        Lasting::of(fields, reduced)
    }

    /// Whether the object stays valid with the live value beside what the manifest has.
    fn fits(&self, child: &Pair<'a>, siblings: &mut Children<'_, 'a>) -> bool {
        match child.path.0.last() {
            Some(Step::Key(key)) => !self
                .unions
                .is_some_and(|root| root.excludes(key, siblings.parent.sent)),
            _ => !siblings.has_rival_of(child.live),
        }
    }
}

/// Whether `outer` lists all that `fields` does, as it does where an author has only repeated a controller's values.
fn is_within(fields: Json<'_>, outer: Json<'_>, depth: usize) -> bool {
    let mut outer_members = Members::of(outer);
    let mut parts = fields.members().filter(|(field, _)| field != ".");
    outer.is_present()
        && depth > 0
        && parts.all(|(field, inner)| is_within(inner, outer_members.get(&field), depth - 1))
}

fn is_collection(value: &Pair<'_>) -> bool {
    value.live.is_array()
        || value
            .path
            .0
            .last()
            .and_then(Step::as_key)
            .is_some_and(|key| COLLECTIONS.contains(&key))
}

/// Whether an edit at `edited` has dealt with `path`. An item that the sent list lacks is known by its live position.
fn covers(edited: &Path, path: &Path) -> bool {
    let same = |steps: (&Step, &Step)| match steps {
        (Step::Item { live: a, .. }, Step::Item { live: b, .. }) => a == b,
        (a, b) => a == b,
    };
    edited.0.len() <= path.0.len() && edited.0.iter().zip(&path.0).all(same)
}

/// The values that the keys of a set of fields name: `f:name`, `k:{"name":"a"}` and `v:"a"`.
struct Children<'p, 'a> {
    parent: &'p Pair<'a>,
    members: [Members<'a>; 2],
    item_keys: Vec<String>,
    /// Each live item, with the sent one and both positions.
    items: HashMap<Identity<'a>, (Step, [Json<'a>; 2])>,
    sent_marks: Option<HashSet<&'a str>>,
}

impl<'p, 'a> Children<'p, 'a> {
    fn of(parent: &'p Pair<'a>, fields: Json<'a>) -> Self {
        let (mut item_keys, mut items) = (Vec::new(), HashMap::default());
        if parent.live.is_array() {
            let first = fields
                .members()
                .find_map(|(field, _)| field.strip_prefix("k:").map(str::to_owned));
            if let Some(keys) = first.as_deref().and_then(|keys| Document::parse(keys).ok()) {
                item_keys.extend(keys.root().members().map(|(key, _)| key.into_owned()));
            }
            let (sent, mut next) = (by_identity(parent.sent, &item_keys), 0);
            for (position, live) in parent.live.items().enumerate() {
                let name = identity(live, &item_keys);
                // An item goes back behind the one that it followed.
                let (place, twin) = sent.get(&name).copied().unwrap_or((next, Json::ABSENT));
                next = place + usize::from(twin.is_present());
                items.insert(
                    name,
                    (
                        Step::Item {
                            live: position,
                            sent: place,
                        },
                        [live, twin],
                    ),
                );
            }
        }
        Self {
            parent,
            members: [parent.live, parent.sent].map(Members::of),
            item_keys,
            items,
            sent_marks: None,
        }
    }

    /// The value that `field` names, if the live object has it and the write does not leave it as it is.
    fn changed(&mut self, field: &str) -> Option<Pair<'a>> {
        let (step, [live, sent]) = match field.split_at_checked(2)? {
            ("f:", key) => (
                Step::Key(key.into()),
                self.members.each_mut().map(|members| members.get(key)),
            ),
            (_, name) => {
                let name = Document::parse(name).ok()?;
                let name = identity(name.root(), &self.item_keys)
                    .into_iter()
                    .map(|part| part.into_owned().into());
                self.items.get(&name.collect::<Identity<'a>>())?.clone()
            }
        };
        (live.is_present() && live.text() != sent.text()).then(|| {
            let mut path = self.parent.path.clone();
            path.0.push(step);
            Pair { path, live, sent }
        })
    }

    /// Ports cannot share a name, nor can two owners both be the controller.
    fn has_rival_of(&mut self, item: Json<'a>) -> bool {
        let mark = |item: Json<'a>| match item.pick(["controller", "protocol", "name"]) {
            [controller, ..] if controller.is_true() => Some(controller.text()),
            [_, protocol, name] => {
                (protocol.is_present() && name.is_present()).then(|| name.text())
            }
        };
        let sent = self.parent.sent;
        mark(item).is_some_and(|own| {
            self.sent_marks
                .get_or_insert_with(|| sent.items().filter_map(mark).collect())
                .contains(own)
        })
    }
}
